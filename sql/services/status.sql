-- One row per dataset, listed batch and model, one for each model's newest labelled night, and one for the last run.
with entries as (
    select
        1 as part,
        'dataset' as kind,
        dataset as name,
        null::integer as number,
        coalesce(sum(n) filter (where status in ('loaded', 'accepted')), 0)::bigint as row_count,
        null as status,
        max(loaded_at) as happened_at,
        count(*) filter (where status in ('loaded', 'accepted')) || ' of ' || count(*) || ' batches in use' as detail
    from nb_batches
    where list_contains($datasets, dataset)
    group by dataset
    union all
    select
        2 as part,
        'batch' as kind,
        dataset as name,
        batch as number,
        n as row_count,
        status,
        loaded_at as happened_at,
        concat(
            parse_filename(sources[1]), ' and ' || nullif(len(sources) - 1, 0) || ' more', ': ' || note
        ) as detail
    from ${listed_batches}
    union all
    select
        3 as part,
        'model' as kind,
        model as name,
        version as number,
        round(n)::bigint as row_count,
        if(pinned, 'held by rollback', 'current') as status,
        trained_at as happened_at,
        method || ', predicts ' || label as detail
    from nb_models
    union all
    select
        4 as part,
        'performance' as kind,
        measured.model as name,
        measured.version as number,
        measured.n_labelled as row_count,
        null as status,
        null as happened_at,
        concat(
            format('night {}: accuracy {:.1f}%', measured.night::varchar, 100 * measured.accuracy),
            format(' (held out {:.1f}%)', 100 * models.held_out_accuracy),
            format(', log loss {:.3f}', measured.log_loss),
            format(' (held out {:.3f})', if(measured.log_loss is null, null, models.held_out_log_loss))
        ) as detail
    from nb_performance as measured
    left join nb_all_models as models on measured.model = models.model and measured.version = models.version
    where measured.n_labelled > 0 and measured.model in (select nb_models.model from nb_models)
    qualify row_number() over (partition by measured.model order by measured.night desc, measured.version desc) = 1
    union all
    select
        5 as part,
        'run' as kind,
        parse_filename(job) as name,
        run as number,
        rows_out as row_count,
        status,
        started_at as happened_at,
        concat_ws(': ', 'night ' || night, coalesce(error, if(promoted, null, note))) as detail
    from nb_runs
    qualify run = max(run) over ()
)

select
    kind,
    name,
    number,
    row_count as n,
    status,
    date_trunc('second', happened_at) as time_utc,
    detail
from entries
order by part, name, number;
