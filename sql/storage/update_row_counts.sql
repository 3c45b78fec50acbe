-- Sets each source's `n` to its rows in the dataset table. Rows with no _nb_source count for the batch's first source.
with stored_counts as (
    select
        _nb_batch as batch,
        ${source_position} as position,
        count(*) as n
    from ${records}
    group by all
),

sources as (
    select
        batch,
        position,
        min(position) over (partition by batch) as first_position
    from _nb_files
    where dataset = $dataset
),

source_counts as (
    select
        sources.batch,
        sources.position,
        coalesce(sum(stored_counts.n), 0) as n
    from sources
    left join stored_counts
        on
            sources.batch = stored_counts.batch
            and sources.position = coalesce(stored_counts.position, sources.first_position)
    group by all
)

update _nb_files set n = source_counts.n
from source_counts
where
    _nb_files.dataset = $dataset
    and _nb_files.batch = source_counts.batch
    and _nb_files.position = source_counts.position;
