-- One row per source that has a row of an earlier source.
select
    _nb_order as source_order,
    count(_nb_count) as shared_row_count,
    count(*) filter (where n > 1) as repeated_row_count,
    sum(n * equal_count) / sum(n * same_identity_count) as agreement
from _nb_occurrences
group by _nb_order
having count(_nb_count) > 0;
