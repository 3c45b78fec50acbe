-- One row per version of one model.
select
    version,
    date_trunc('second', trained_at) as trained_at,
    method,
    alpha,
    n,
    len(batches) as batches,
    held_out_accuracy,
    held_out_log_loss,
    is_current,
    pinned
from nb_all_models
where model = $model
order by version;
