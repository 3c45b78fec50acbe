-- One row per batch, where 0 stands for rows inserted by SQL. The checksum is independent of the order of the rows, and
-- that of a batch is the sum of those of any parts of it.
select
    coalesce(_nb_batch, 0) as batch,
    count(*) as row_count,
    sum(hash(${columns})) as checksum
from ${relation}
group by _nb_batch;
