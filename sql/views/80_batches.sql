-- One row per batch of a dataset.
create or replace view nb_batches as
select
    batches.dataset,
    batches.batch,
    batches.loaded_at,
    batches.status,
    coalesce(sum(files.n), 0)::bigint as n,
    list(files.path order by files.position) filter (where files.path is not null) as sources,
    batches.note
from _nb_batches as batches
left join _nb_files as files on batches.dataset = files.dataset and batches.batch = files.batch
group by all
order by batches.dataset, batches.batch;
