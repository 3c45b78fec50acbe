-- Text as a string literal.
create or replace macro _nb_quote_literal(raw) as '''' || replace(raw, '''', '''''') || '''';

-- Returns `headings`, or raises an error if it is empty, as it is for a version with too many values.
create or replace macro _nb_require_headings(headings) as
coalesce(
    nullif(headings, ''), error('The model has too many values for a matrix. Pass chosen := [''feature=value''].')
);

-- One row per class of a trained model, as a prior matrix for nb_infer: its prior, and a column of P(value | class)
-- for each `feature=value`, or for those in `chosen`.
create or replace macro nb_matrix(model, chosen := null) as table
    with _nb_estimates as (select * from _nb_list_estimates(_nb_find_version(model, null))),

    _nb_long as (  -- noqa: ST03
        select
            class,
            max(probability) filter (where feature is null) over (partition by class) as prior,
            feature || '=' || coalesce(value, '') as heading,
            probability
        from _nb_estimates
    )

    select * from query(
        'from query(''pivot _nb_long on heading in ('' || '
        || case
            when chosen is null
                then '_nb_require_headings(_nb_headings_' || _nb_version_id(model) || '())'
            when _nb_version_id(model) > 0
                then _nb_quote_literal(list_string_agg(
                    list_transform(chosen::varchar[], lambda _nb_heading: _nb_quote_literal(_nb_heading))
                ))
        end
        || ' || '') using first(probability) group by class, prior order by class'')'
    );
