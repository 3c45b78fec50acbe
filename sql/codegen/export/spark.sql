-- sqlfluff:dialect:sparksql
with _nb_input as (
    select
        *,
        struct(*) as _nb_row
    from ${table}
),

${steps},

_nb_summed as (
    select
        _nb_row,
        transform(sequence(0, ${classes} - 1), _nb_k -> ${score}) as _nb_scores
    from _nb_cells
),

_nb_compared as (
    select
        _nb_row,
        transform(_nb_scores, score -> exp(score - _nb_best)) as _nb_odds
    from (
        select
            *,
            nullif(array_max(_nb_scores), double('-inf')) as _nb_best
        from _nb_summed
    )
),

_nb_results as (
    select
        _nb_row,
        _nb_odds,
        aggregate(_nb_odds, double(0), (total, odds) -> total + odds) as _nb_total,
        int(nullif(array_position(transform(_nb_odds, odds -> odds >= exp(-${tie})), true), 0)) as _nb_best_index
    from _nb_compared
)

select
    _nb_row.*,
    case when _nb_best_index > 0 then element_at(array(${names}), _nb_best_index) end as prediction,
    element_at(_nb_odds, _nb_best_index) / _nb_total as probability,
    ${probabilities}
from _nb_results;
