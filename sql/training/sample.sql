-- The rows at the given indices, in order.
select * exclude (_nb_index)
from (
    select
        *,
        row_number() over () - 1 as _nb_index
    from _nb_rows
)
where _nb_index in (select _nb_indices.row_index from _nb_indices)
order by _nb_index;
