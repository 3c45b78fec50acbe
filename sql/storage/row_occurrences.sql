-- One row per source and distinct row with a repeated identity, with the counts of the sources before it.
create or replace temp table _nb_occurrences as
with row_counts as (
    select
        ${source_order} as _nb_order,
        ${identity} as identity_hash,
        ${digest} as _nb_digest,
        count(*) as n
    from ${records}
    where ${condition} and ${identity} in (select shared._nb_identity from _nb_shared_identities as shared)
    group by all
)

select
    _nb_order,
    _nb_digest,
    n,
    max(n) over earlier_equal_rows as _nb_count,
    (min(_nb_order) over earlier_equal_rows >> 32)::integer as _nb_replaced_by,
    coalesce(sum(n) over earlier_equal_rows, 0) as equal_count,
    coalesce(sum(n) over earlier_same_identity, 0) as same_identity_count
from row_counts
window
    earlier_equal_rows as (
        partition by _nb_digest order by _nb_order range between unbounded preceding and 1 preceding
    ),
    earlier_same_identity as (
        partition by identity_hash order by _nb_order range between unbounded preceding and 1 preceding
    );
