-- One row per batch that `status` lists: the last 10 of each dataset, and every quarantined one.
select *
from nb_batches
where list_contains($datasets, dataset)
qualify $all_batches or status = 'quarantined' or row_number() over (partition by dataset order by batch desc) <= 10
order by dataset, batch;
