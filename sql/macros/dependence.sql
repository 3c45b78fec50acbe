-- One row per pair of features: their mutual information given the label, in nats, which Naive Bayes takes to be 0.
-- `chance` approximates its expected value for independent features. Missing is a value, a column of more than
-- 20 distinct numbers gets 10 quantile bins, and from 100 rows up, text that is 95% distinct is excluded.
create or replace macro nb_dependence(source, label) as table
    with _nb_records as materialized (
        select
            row_number() over () as _nb_row,
            _nb_text(columns(lambda _nb_heading: _nb_name(_nb_heading) = _nb_name(label))) as _nb_label,
            _nb_text(columns(
                lambda _nb_heading: _nb_name(_nb_heading) not in (_nb_name(label), '_nb_batch', '_nb_source')
            ))
        from query_table(source)
    ),

    _nb_labels as (
        select
            _nb_label,
            dense_rank() over (order by _nb_key(_nb_label)) as class_id
        from (select distinct _nb_label from _nb_records)
        where _nb_key(_nb_label) is not null
    ),

    _nb_cells as materialized (
        select
            unpivoted._nb_row,
            _nb_labels.class_id,
            unpivoted._nb_feature as feature,
            coalesce(unpivoted._nb_cell, '') as raw
        from (
            select *
            from _nb_records
            unpivot include nulls (_nb_cell for _nb_feature in (columns(* exclude (_nb_row, _nb_label))))
        ) as unpivoted
        inner join _nb_labels on unpivoted._nb_label = _nb_labels._nb_label
    ),

    _nb_raw_counts as (
        select
            feature,
            raw,
            _nb_key(raw) as value_key,
            case when _nb_is_padded(raw) then 'inf'::double else _nb_number(raw) end as number,
            count(*) as n
        from _nb_cells
        group by feature, raw
    ),

    _nb_kinds as (
        select
            feature,
            count(distinct number) > 20 and bool_and(isfinite(number)) as is_numeric,
            sum(n) filter (where number is not null) as number_count,
            dense_rank() over (order by feature) as feature_id
        from _nb_raw_counts
        group by feature
        having is_numeric or sum(n) < 100 or count(distinct value_key) < 0.95 * sum(n)
    ),

    _nb_cumulative_counts as (
        select
            raw_counts.*,
            kinds.feature_id,
            kinds.is_numeric,
            kinds.number_count,
            sum(raw_counts.n) over (
                partition by raw_counts.feature order by raw_counts.number
                range between unbounded preceding and current row exclude group
            ) as cumulative_n
        from _nb_raw_counts as raw_counts
        inner join _nb_kinds as kinds on raw_counts.feature = kinds.feature
    ),

    _nb_level_codes as (
        select
            feature,
            feature_id,
            raw,
            dense_rank() over (
                partition by feature
                order by
                    case
                        when not is_numeric then value_key
                        when number is not null then (10 * coalesce(cumulative_n, 0) // number_count)::varchar
                    end
            ) as code
        from _nb_cumulative_counts
    ),

    _nb_coded as materialized (
        select
            cells._nb_row,
            cells.class_id::integer as class_id,
            levels.feature_id::integer as feature_id,
            levels.code::integer as code
        from _nb_cells as cells
        inner join _nb_level_codes as levels on cells.feature = levels.feature and cells.raw = levels.raw
    ),

    _nb_joint as (
        select
            lhs.feature_id as a_id,
            rhs.feature_id as b_id,
            lhs.class_id,
            lhs.code as a_code,
            rhs.code as b_code,
            count(*)::double as n
        from _nb_coded as lhs
        inner join _nb_coded as rhs on lhs._nb_row = rhs._nb_row and lhs.feature_id < rhs.feature_id
        group by all
    ),

    _nb_margins as (
        select
            *,
            sum(n) over (partition by a_id, b_id, class_id, a_code) as a_n,
            sum(n) over (partition by a_id, b_id, class_id, b_code) as b_n,
            sum(n) over (partition by a_id, b_id, class_id) as class_n
        from _nb_joint
    ),

    _nb_class_statistics as (
        select
            a_id,
            b_id,
            sum(n) as n,
            fsum(_nb_compute_information(n, a_n * b_n / class_n)) as nats,
            (count(distinct a_code) - 1) * (count(distinct b_code) - 1) as degrees_of_freedom
        from _nb_margins
        group by a_id, b_id, class_id
    )

    select
        lhs.feature as a,
        rhs.feature as b,
        greatest(fsum(pairs.nats), 0) / sum(pairs.n) as mutual_information,
        sum(pairs.degrees_of_freedom) / (2 * sum(pairs.n)) as chance,
        row_number() over (order by round(mutual_information, 12) desc, lhs.feature asc, rhs.feature asc) as rank
    from _nb_class_statistics as pairs
    inner join _nb_kinds as lhs on pairs.a_id = lhs.feature_id
    inner join _nb_kinds as rhs on pairs.b_id = rhs.feature_id
    group by lhs.feature, rhs.feature
    order by rank;
