-- Store one run's scores, each with the label that its key has so far.
insert into _nb_keyed_scores by name
with scores as (
    select
        $run_number as run,
        $dataset as dataset,
        ${key_sql} as key,
        list_position($classes, prediction::varchar) - 1 as prediction,
        ${probability_list} as probabilities
    from _nb_new_scores
),

labels as (
    select
        ${key_sql} as key,
        any_value(${label_column}) as label,
        any_value(_nb_batch) as label_batch
    from ${live_rows}
    where ${key_sql} in (select scores.key from scores)
    group by all
)

select
    scores.*,
    labels.label,
    labels.label_batch
from scores
left join labels on scores.key = labels.key;
