-- sqlfluff:dialect:postgres
with _nb_class_indices as (
    select generate_series(0, ${classes} - 1) as _nb_k
)

select
    _nb_input.*,
    (array[${names}])[_nb_result.best_index] as prediction,
    _nb_result.odds[_nb_result.best_index] / _nb_result.total as probability,
    ${probabilities}
from ${table} as _nb_input
cross join lateral (
    with ${steps},

    _nb_summed as (
        select
            _nb_k,
            ${score} as score
        from _nb_cells, _nb_class_indices
        offset 0
    ),

    _nb_compared as (
        select
            _nb_k,
            score - nullif(max(score) over (), '-inf') as gap
        from _nb_summed
    )

    select
        min(_nb_k + 1) filter (where gap >= -${tie}) as best_index,
        array_agg(class_odds order by _nb_k) as odds,
        sum(class_odds) as total
    from (
        select
            *,
            case when gap < -700 then 0 else exp(gap) end as class_odds
        from _nb_compared
    ) as _nb_odds
) as _nb_result;
