-- One row per load of a source into a dataset, oldest first.
select
    files.path,
    files.fingerprint,
    files.batch,
    files.position,
    files.n as row_count,
    files.record_count,
    files.byte_count,
    batches.status in ('loaded', 'accepted') as is_active,
    files.keeps_duplicates,
    count(*) over (partition by files.batch) as source_count,
    files.replaced_by
from _nb_files as files
inner join _nb_batches as batches on files.dataset = batches.dataset and files.batch = batches.batch
where files.dataset = $dataset
order by files.batch, files.position;
