with _nb_input as (
    select
        columns('(?s)^[\s\pZ]*(.*?)[\s\pZ]*$') as "\1",
        struct_pack(*columns(lambda _nb_heading: lower(_nb_heading) not in ('_nb_batch', '_nb_source'))) as _nb_row
    from ${table}
),

${steps},

_nb_summed as (
    select
        _nb_row,
        ${score} as _nb_scores
    from _nb_cells
),

_nb_compared as (
    select
        _nb_row,
        ${odds} as _nb_odds
    from (
        select
            *,
            list_max(_nb_scores) as _nb_best
        from _nb_summed
    )
),

_nb_results as (
    select
        unnest(_nb_row),
        _nb_odds,
        list_sum(_nb_odds) as _nb_total,
        ${best_index} as _nb_best_index
    from _nb_compared
)

select
    * exclude (_nb_odds, _nb_total, _nb_best_index) rename (${renamed}),
    list_extract([${names}], _nb_best_index) as prediction,
    _nb_odds[_nb_best_index] / _nb_total as probability,
    ${probabilities}
from _nb_results;
