-- One row per column of a sample of text cells, with the SQL type of most of its distinct values.
-- A double would lose the zeros of a padded number, and the last digits of a long integer.
with distinct_cells as (
    select distinct
        column_index,
        cell
    from _nb_cells
),

parsed_cells as (
    select
        column_index,
        cell,
        _nb_number(cell) as number
    from distinct_cells
)

select
    column_index,
    case
        when avg(isfinite(number)::integer) > 0.5 then 'double'
        when bool_and(lower(cell) in ('true', 'false')) then 'boolean'
        when avg(regexp_full_match(cell, '\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?')::integer) <= 0.5 then 'varchar'
        when bool_or(regexp_matches(cell, '\d\d:\d\d')) then 'timestamp'
        else 'date'
    end as sql_type,
    bool_or(_nb_is_padded(cell)) as is_padded,
    bool_or(regexp_full_match(cell, '-?\d{16,}')) as is_long_integer
from parsed_cells
where number is not null
group by column_index;
