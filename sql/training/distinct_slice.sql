-- One row per value in one hash partition of the values, and a null row for all other non-empty cells. The size of the
-- partition estimates the number of distinct values, however the rows are split.
select
    if(hash(raw) % ${partition_count} = 0, hash(raw) >> 1, null)::bigint as value,
    count(*) as n
from (select _nb_text(cell) as raw from _nb_cells)
where raw != ''
group by all;
