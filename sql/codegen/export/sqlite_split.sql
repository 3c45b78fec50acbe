-- sqlfluff:dialect:sqlite
-- A JSON array of the parts of a text between delimiters.
with recursive _nb_parts (part, remainder) as (
    values (null, ${text} || ${delimiter})
    union all
    select
        substr(remainder, 1, instr(remainder, ${delimiter}) - 1) as part,
        substr(remainder, instr(remainder, ${delimiter}) + 1) as remainder
    from _nb_parts
    where instr(remainder, ${delimiter})
)

select json_group_array(part) from _nb_parts
where part is not null;
