-- One row per key of the selected rows, with the last source that has it.
create or replace temp table _nb_latest_keys as
select
    ${key_aliases},
    max(${source_order}) as _nb_latest_order
from ${records}
where ${condition}
group by all;
