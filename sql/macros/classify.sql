-- Scoring in SQL. Each version has a query of its own (storage/macros.py), which these macros call by name.

-- The key of a name, which is equal for names that differ only in outer spaces, Unicode composition or case.
create or replace macro _nb_name(raw_name) as lower(_nb_trim(raw_name));

-- A list of the one column that holds a feature. `columns()` does not allow `error()`, so where there is none, this
-- gives a nonexistent column name that contains the error message.
create or replace macro _nb_column(headings, feature_name) as
list_value(coalesce(
    list_extract(headings, list_position(headings, feature_name)),
    list_filter(headings, lambda _nb_heading: _nb_name(_nb_heading) = _nb_name(feature_name))[1],
    concat(
        feature_name, ' (a feature of the model; is it ',
        list_max(list_transform(
            list_filter(headings, lambda _nb_heading: not starts_with(_nb_heading, '_nb_')),
            lambda _nb_heading: { 'fit': jaro_similarity(_nb_heading, feature_name), 'heading': _nb_heading }
        )).heading,
        '?)'
    )
));

-- A cell's number, where reading it needs none of the rules of _nb_number; otherwise null.
create or replace macro _nb_plain_number(cell) as
case
    when typeof(cell) in ('DOUBLE', 'BIGINT', 'INTEGER')
        then case when isfinite(try_cast(cell as double)) then try_cast(cell as double) end
    when isfinite(try_cast(cell::varchar as double)) and not contains(cell::varchar, '_')
        then try_cast(cell::varchar as double)
end;

-- The index of a text's bucket in a hash table. Unlike a join, a look-up there needs no planning.
create or replace macro _nb_slot(raw, namespace, slot_count) as
(hash(raw) % slot_count::ubigint)::bigint + namespace + 1;

-- One row: a version's class names, all its numbers in one list, and a hash table from texts to codes.
-- The list holds the log priors and, from each term's start, its table in row-major order. The hash table has a
-- namespace per encoder, then one per term, in which a sparse term's cell indices map to the rows of its table.
create or replace macro _nb_lookups(
    version_id, class_count, starts, weight_count, slot_count, encoder_count, sparse_term_ids
) as table
    with _nb_sparse_rows as (
        select
            term_id,
            cell,
            row_number() over (partition by term_id order by cell) as table_row
        from _nb_counts
        where id = version_id and list_contains(sparse_term_ids, term_id)
        group by term_id, cell
    ),

    _nb_table_entries as (
        select * from _nb_all_scores
        union all by name
        select * from _nb_all_gaussian_entries
    ),

    _nb_numbers as (
        select
            class_id as position,
            score as number
        from _nb_all_prior
        where id = version_id
        union all
        select
            starts[entries.term_id + 1] + entries.class_id  -- noqa: RF02
            + coalesce(sparse.table_row, entries.cell) * class_count as position,  -- noqa: RF02
            entries.score as number
        from _nb_table_entries as entries
        left join _nb_sparse_rows as sparse on entries.term_id = sparse.term_id and entries.cell = sparse.cell
        where entries.id = version_id and starts[entries.term_id + 1] > 0  -- noqa: RF02
    ),

    _nb_entries as (
        select
            raw,
            _nb_slot(raw, namespace, slot_count) as slot,
            min(code) as code
        from (
            select
                coding_id as namespace,
                code,
                unnest([spelling, value_key]) as raw
            from _nb_spellings
            where id = version_id and coding_id >= 0
            union all
            select
                encoder_count + term_id as namespace,
                table_row as code,
                cell::varchar as raw
            from _nb_sparse_rows
        )
        where raw is not null
        group by all
    ),

    _nb_filled as (
        select
            slot,
            map_from_entries(list((raw, code::bigint))) as bucket
        from _nb_entries
        group by slot
    ),

    _nb_slots as (select unnest(generate_series(1, max(slot))) as slot from _nb_filled)

    select
        (select list(class order by class_id) filter (where id = version_id) from _nb_classes) as _nb_names,
        (
            select list(coalesce(_nb_numbers.number, 0) order by positions.position)
            from range(weight_count) as positions (position)  -- noqa: RF02
            left join _nb_numbers on positions.position = _nb_numbers.position
        ) as _nb_weights,
        (
            select list(_nb_filled.bucket order by _nb_slots.slot)
            from _nb_slots
            left join _nb_filled on _nb_slots.slot = _nb_filled.slot
        ) as _nb_buckets;

-- The id of the version that `name` or `name@version` means.
create or replace macro _nb_version_id(reference) as
coalesce(
    _nb_references()[_nb_name(reference)],
    error(concat('There is no model ''', reference, '''. Give a name or name@version from nb_all_models.'))
);

-- From log scores, each class's odds against the most probable. Null if every class is ruled out.
create or replace macro _nb_odds(scores, best) as
case when best > '-inf'::double then list_transform(scores, lambda _nb_score: exp(_nb_score - best)) end;

-- The index of the first class that ties with the most probable.
create or replace macro _nb_best_index(odds) as
list_position(list_transform(odds, lambda _nb_class_odds: _nb_class_odds >= exp(-${tie})), true);

-- One row per input row, with its odds. The version's query reads `_nb_input`.
-- Only one thread can number the rows, so they are kept first, and then scored on all.
create or replace macro _nb_scored(reference, relation) as table
    with _nb_input as materialized (  -- noqa: ST03
        select
            columns('(?s)^[\s\pZ]*(.*?)[\s\pZ]*$') as "\1",  -- noqa: RF05
            row_number() over () as _nb_order,
            struct_pack(*columns(lambda _nb_heading: lower(_nb_heading) not in ('_nb_batch', '_nb_source'))) as _nb_row
        from query_table(relation)
    )

    select
        *,
        _nb_odds(_nb_scores, _nb_best) as _nb_odds
    from (
        select
            *,
            list_max(_nb_scores) as _nb_best
        from query('from query(_nb_scoring_' || _nb_version_id(reference) || '())')
    );

-- One row per input row, in order: its columns, the most probable class and its probability.
create or replace macro nb_classify(model, source) as table
    with _nb_results as (
        select
            unnest(_nb_row),  -- noqa: AL03
            _nb_order,
            _nb_names[_nb_index] as _nb_prediction,
            _nb_odds[_nb_index] / list_sum(_nb_odds) as _nb_probability
        from (
            select
                *,
                _nb_best_index(_nb_odds) as _nb_index
            from _nb_scored(model, source)
        )
    )

    select
        * exclude (_nb_order) rename (
            prediction as input_prediction,
            probability as input_probability,
            _nb_prediction as prediction,
            _nb_probability as probability
        )
    from _nb_results
    order by _nb_order;

-- One row per input row and class: the row's number and columns, and the class's posterior and rank.
create or replace macro nb_posterior(model, source) as table
    with _nb_ranked as (
        select
            _nb_order,
            _nb_row,
            _nb_names,
            _nb_odds,
            list_sum(_nb_odds) as _nb_total,
            -- Classes that tie go in the order of their text, which is that of _nb_names.
            list_grade_up(list_grade_up(list_transform(
                case when _nb_odds is null then null else _nb_scores end,
                lambda _nb_score:
                case when _nb_best - _nb_score <= ${tie} then 0 else round(_nb_best - _nb_score, 9) end
            ))) as _nb_ranks
        from _nb_scored(model, source)
    ),

    _nb_results as (
        select
            _nb_order,
            unnest(_nb_row),  -- noqa: AL03
            _nb_class,
            _nb_class_odds / _nb_total as _nb_posterior,
            _nb_rank
        from (
            select
                _nb_order,
                _nb_row,
                _nb_total,
                unnest(_nb_names) as _nb_class,
                unnest(_nb_odds) as _nb_class_odds,
                unnest(_nb_ranks) as _nb_rank
            from _nb_ranked
        )
    )

    select
        * rename (
            row_number as input_row_number,
            class as input_class,
            posterior as input_posterior,
            rank as input_rank,
            _nb_order as row_number,
            _nb_class as class,
            _nb_posterior as posterior,
            _nb_rank as rank
        )
    from _nb_results
    order by _nb_order, _nb_rank, _nb_class;

-- One row per class, for one record that is given as a struct.
create or replace macro nb_predict(model, record) as table
    with _nb_record as (select unnest(record))  -- noqa: ST03

    select
        class,
        posterior,
        rank
    from nb_posterior(model, '_nb_record')
    order by rank, class;
