-- One row per column of a group and distinct combination of the group's cells, the raw label and the fold. Cells become
-- text only after grouping, so that the cost of the conversion follows the number of distinct values.
with joint_counts as (
    select
        ${columns},
        ${label} as _nb_label,
        ${fold}::integer as _nb_fold,
        count(*) as _nb_n,
        ${total_weight}::double as _nb_weight
    from _nb_rows
    where ${weight} > 0 and isfinite(${weight}::double)
    group by all
)

select
    unnest([${names}]) as "column",
    unnest([${texts}]) as value,
    _nb_text(_nb_label) as label,
    coalesce(_nb_fold, 0) as fold,
    _nb_n as n,
    _nb_weight as weight
from joint_counts;
