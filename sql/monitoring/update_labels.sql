-- Copy the labels of some rows of a dataset to the stored scores of their keys. The scores are deleted and inserted
-- again, because DuckDB updates scattered rows many times more slowly.
with labels as (
    select
        ${key_sql} as record_key,
        any_value(${label_column}) as label,
        any_value(_nb_batch) as label_batch
    from ${live_rows}
    where ${condition}
    group by all
),

deleted as (
    delete from _nb_keyed_scores
    where key in (select labels.record_key from labels) and list_contains($runs, run)
    returning *
)

insert into _nb_keyed_scores by name
select
    deleted.run,
    deleted.dataset,
    deleted.key,
    deleted.prediction,
    deleted.probabilities,
    labels.label,
    labels.label_batch
from deleted
inner join labels on deleted.key = labels.record_key;
