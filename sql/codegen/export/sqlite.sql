-- sqlfluff:dialect:sqlite
with _nb_class_indices (_nb_k, class) as (
    values ${class_rows}
)

select
    _nb_input.*,
    (
        select class from _nb_class_indices
        where _nb_k = json_extract(_nb_result.value, '$.best')
    ) as prediction,
    json_extract(_nb_result.value, '$.odds.' || json_extract(_nb_result.value, '$.best'))
    / json_extract(_nb_result.value, '$.total') as probability,
    ${probabilities}
from ${table} as _nb_input
cross join json_each((
    with ${steps},

    _nb_summed as (
        select
            _nb_k,
            ${score} as score
        from _nb_cells cross join _nb_class_indices
        limit -1 offset 0
    ),

    _nb_compared as (
        select
            _nb_k,
            score - nullif(max(score) over (), -9e999) as gap
        from _nb_summed
    )

    select
        json_array(json_object(
            'best', min(case when gap >= -${tie} then _nb_k end),
            'odds', json_group_object(cast(_nb_k as text), exp(gap)),
            'total', sum(exp(gap))
        ))
    from _nb_compared
)) as _nb_result;
