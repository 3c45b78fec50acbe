-- The row to keep of each key that one source of the batch has more than once. It runs in the transaction that
-- inserted the batch, where the scan order is still the order of the source.
create or replace temp table _nb_last_rows as
with numbered_rows as (
    select
        *,
        row_number() over () as _nb_index
    from ${records}
    where _nb_batch = ${batch}
)

select * exclude (_nb_index)
from numbered_rows
window same_key as (partition by ${source_order}, ${key})
qualify
    count(*) over same_key > 1
    and row_number() over (same_key order by ${sort_keys}) = 1;
