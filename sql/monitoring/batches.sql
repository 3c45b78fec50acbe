-- One row per batch of one dataset, with the fault that a run last found in it.
with faults as (
    select
        faults.batch,
        faults.loaded_at,
        faults.kind,
        runs.job,
        runs.night,
        runs.finished_at
    from _nb_batch_faults as faults
    left join _nb_runs as runs on faults.run = runs.run
    where faults.dataset = $dataset
    qualify faults.run = max(faults.run) over (partition by faults.batch)
)

select
    batches.batch,
    batches.status,
    batches.n as row_count,
    (
        select coalesce(sum(files.record_count), 0)::bigint
        from _nb_files as files
        where files.dataset = $dataset and files.batch = batches.batch
    ) as record_count,
    batches.sources,
    batches.note,
    faults.kind,
    faults.job,
    faults.night as run_date,
    batches.batch < max(batches.batch) over (partition by batches.sources)
    and not contains(batches.sources[1], '://') as is_superseded,
    coalesce(
        max(batches.loaded_at) filter (where batches.status in ('loaded', 'accepted')) over () <= faults.finished_at,
        true
    ) as is_latest
from nb_batches as batches
left join faults on batches.batch = faults.batch and batches.loaded_at = faults.loaded_at
where batches.dataset = $dataset
order by batches.batch;
