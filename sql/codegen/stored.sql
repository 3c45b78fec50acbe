with _nb_model as (
    select * from _nb_lookups(
        ${id}, ${class_count}, ${starts}::bigint[], ${weight_count}, ${slot_count}, ${encoder_count},
        ${sparse_term_ids}::integer[]
    )
),

${steps}

select
    _nb_order,
    _nb_row,
    _nb_names,
    ${score} as _nb_scores
from _nb_cells;
