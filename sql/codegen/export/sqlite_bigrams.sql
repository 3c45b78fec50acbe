-- sqlfluff:dialect:sqlite
-- A JSON array of a text's substrings that are two characters of one class.
with recursive _nb_scan (position) as (
    values (1)
    union all
    select position + 1 as position from _nb_scan
    where position < length(${text}) and glob('*' || ${character_glob} || '*', ${text})
)

select json_group_array(substr(${text}, position, 2)) from _nb_scan
where glob(${character_glob} || ${character_glob}, substr(${text}, position, 2));
