-- One row per batch of one dataset that was not unloaded, and whose night is before the cutoff.
with runs as (
    select
        night,
        started_at,
        coalesce(finished_at, lead(started_at) over (order by run), 'infinity') as ended_at
    from _nb_runs
)

select batches.batch
from nb_batches as batches
left join runs on batches.loaded_at between runs.started_at and runs.ended_at
where batches.dataset = $dataset and batches.status in ('loaded', 'accepted', 'quarantined')
group by batches.batch, batches.loaded_at
having coalesce(max(runs.night), batches.loaded_at::date) < $cutoff  -- noqa: RF02
order by batches.batch;
