-- One row per class of a prior matrix: its posterior, given features that were observed and features known absent.
-- A column named `prior`, or the map `priors`, weights the classes; without either the prior is uniform.
create or replace macro nb_infer(matrix, observed, absent := [], priors := null) as table
    with _nb_unpivoted as (
        select *
        from (
            select
                _nb_matrix.class::varchar as _nb_class,
                columns(* exclude (class))::varchar
            from query_table(matrix) as _nb_matrix
        ) unpivot include nulls (_nb_cell for _nb_feature in (columns(* exclude (_nb_class))))
    ),

    _nb_parsed as (
        select
            _nb_feature as feature,
            _nb_cell as cell,
            _nb_trim(_nb_class) as class,
            _nb_fold(_nb_feature) as feature_key,
            case
                when ends_with(trim(_nb_cell), '%') then _nb_number(rtrim(_nb_cell, '% ')) / 100
                else _nb_number(_nb_cell)
            end as p,
            count(*) over (partition by _nb_fold(_nb_class), _nb_feature) as duplicate_count
        from _nb_unpivoted
    ),

    _nb_cells as (
        select
            class,
            feature,
            feature_key,
            case
                when class is null then error('A row of the matrix has no class. Name it or remove it.')
                when duplicate_count > 1
                    then error(format('Class ''{}'' is in the matrix twice. Keep one row for it.', class))
                when p between 0 and 1 or (feature_key = 'prior' and p >= 0 and isfinite(p)) then p
                else error(format(
                    'The cell for class ''{}'' and feature ''{}'' is {}. Give a probability from 0 to 1.',
                    class, feature, coalesce('''' || _nb_trim(cell) || '''', 'empty')
                ))
            end as p
        from _nb_parsed
    ),

    _nb_evidence as (
        select
            _nb_fold(_nb_feature_name) as feature_key,
            any_value(_nb_feature_name) as name,
            bool_or(_nb_is_observed) as is_observed,
            bool_or(not _nb_is_observed) as is_absent
        from (
        -- In a lateral join, these lists are the caller's columns, and no name here may hide one.
            select
                unnest(observed::varchar[]) as _nb_feature_name,
                true as _nb_is_observed
            union all
            select
                unnest(absent::varchar[]) as _nb_feature_name,
                false as _nb_is_observed
        )
        where _nb_trim(_nb_feature_name) is not null
        group by all
    ),

    _nb_explicit_priors as (
        select
            _nb_fold(entry.key) as class_key,
            entry.key as name,
            entry.value as p
        from (select unnest(map_entries(priors::map (varchar, double))) as entry)
    ),

    _nb_known as (
        select
            list(distinct feature_key) filter (where feature_key != 'prior') as feature_keys,
            list_sort(list(distinct feature) filter (where feature_key != 'prior')) as features,
            list(distinct _nb_fold(class)) as class_keys
        from _nb_cells
    ),

    _nb_errors as (
        select
            case
                when not coalesce(list_contains(known.feature_keys, evidence.feature_key), false)
                    then format(
                        'Feature ''{}'' is not in the matrix. Use one of: {}.',
                        evidence.name, coalesce(array_to_string(known.features[:30], ', '), '(none)')
                    )
                when evidence.is_observed and evidence.is_absent
                    then format('Feature ''{}'' is both observed and absent. Give it once.', evidence.name)
            end as message
        from _nb_evidence as evidence, _nb_known as known
        union all
        select
            format(
                'The priors name ''{}'', which is not a class of the matrix. Remove it.', explicit_priors.name
            ) as message
        from _nb_explicit_priors as explicit_priors, _nb_known as known
        where not list_contains(known.class_keys, explicit_priors.class_key)
    ),

    _nb_factors as (
        select
            cells.class,
            cells.feature,
            case
                when cells.feature_key = 'prior' then case when priors is null then cells.p else 1 end  -- noqa: RF02
                when evidence.is_observed then cells.p
                when evidence.is_absent then 1 - cells.p
                else 1 + 0 * cells.p
            end as factor
        from _nb_cells as cells
        left join _nb_evidence as evidence on cells.feature_key = evidence.feature_key
        union all
        select
            classes.class,
            'prior' as feature,
            case
                when explicit_priors.p >= 0 and isfinite(explicit_priors.p) then explicit_priors.p
                else
                    error(
                        format(
                            'The priors give no probability for class ''{}''. Give one, of 0 or more.', classes.class
                        )
                    )
            end as factor
        from (select distinct class from _nb_cells) as classes
        left join _nb_explicit_priors as explicit_priors on _nb_fold(classes.class) = explicit_priors.class_key
        where priors is not null  -- noqa: RF02
    ),

    _nb_scores as (
        select
            class,
            case when min(factor) > 0 then fsum(ln(case when factor > 0 then factor else 1 end)) end as score,
            min(feature) filter (where factor = 0) as ruled_out_by
        from _nb_factors
        group by class
    ),

    _nb_summary as (
        select
            coalesce(
                (select min(errors.message) from _nb_errors as errors),
                case
                    when count(*) > 0 and max(score) is null
                        then format(
                            'The evidence rules out every class ({}). Drop a feature, or change the 0 and 1 cells.',
                            array_to_string(list(class || ' by ' || ruled_out_by order by class)[:10], ', ')
                        )
                end
            ) as message,
            max(score) as max_score
        from _nb_scores
    ),

    _nb_odds as (
        select
            scores.class,
            scores.score - summary.max_score as log_odds
        from _nb_scores as scores, _nb_summary as summary
        where case when summary.message is null then true else error(summary.message) end
    )

    select
        class,
        coalesce(exp(log_odds), 0) / sum(exp(log_odds)) over () as posterior,
        row_number() over (order by round(log_odds, 9) desc nulls last, class asc) as rank
    from _nb_odds
    order by rank;
