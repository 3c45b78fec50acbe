-- One row per level among the most frequent of each primary term, with lists over the classes in $class_ids.
with cells as (
    select
        *,
        sum(n) over (partition by term_id, class_id) as class_total
    from _nb_all_likelihood
    where id = $id and is_primary
),

levels as (
    select
        term_id,
        code,
        value,
        sum(n) as total,
        list(class_total order by class_id) filter (where list_contains($class_ids, class_id)) as class_totals,
        list(n order by class_id) filter (where list_contains($class_ids, class_id)) as n,
        list(probability order by class_id) filter (where list_contains($class_ids, class_id)) as likelihoods
    from cells
    group by term_id, code, value
)

select
    term_id,
    count(*) over (partition by term_id) as level_count,
    class_totals,
    value,
    total,
    n,
    likelihoods
from levels
qualify row_number() over (partition by term_id order by total desc, code asc) <= $max_levels
order by term_id, code;
