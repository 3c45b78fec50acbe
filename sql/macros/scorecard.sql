-- noqa: disable=RF02,RF03
-- The id of the class that `label_value` names in the version `version_id`, or null.
create or replace macro _nb_find_class(version_id, label_value) as (
    select min(variants.code) - 2
    from _nb_spellings as variants
    inner join _nb_versions as versions on variants.id = versions.id
    where
        variants.id = version_id and variants.coding_id = -1
        and variants.value_key = _nb_key(_nb_text(label_value), exact := versions.exact)
);

-- Two rows: the class `positive` with the sign 1, and `negative`, by default the only other class, with the sign -1.
create or replace macro _nb_class_signs(version_id, positive, negative) as table
    with _nb_pair as (
        select
            _nb_find_class(version_id, positive) as positive_id,
            case
                when negative is null then 1 - _nb_find_class(version_id, positive)
                else _nb_find_class(version_id, negative)
            end as negative_id,
            count(*) as class_count,
            ' The classes are: ' || string_agg(classes.class, ', ' order by classes.class_id) || '.' as hint
        from _nb_classes as classes
        where classes.id = version_id
    )

    select
        unnest(case
            when positive_id is null then error(concat('There is no class ''', positive, '''.', hint))
            when negative is null and class_count != 2
                then error('Points add up to the log odds of one class against one other. Pass against := it.' || hint)
            when coalesce(negative_id = positive_id, true) then error('against must name another class.' || hint)
            else [positive_id, negative_id]
        end) as class_id,
        unnest([1, -1]) as sign
    from _nb_pair;

-- One row per line of a scorecard. The points of all lines that a record matches add up to
-- base_score + pdo * log2(odds / base_odds), where odds is P(class) / P(against).
create or replace macro nb_scorecard(
    model, class, base_score := 600, base_odds := 50, pdo := 20, against := null
) as table
    with _nb_signs as materialized (
        select
            classes.id,
            classes.class_id,
            classes.class as class_name,
            signs.sign
        from _nb_class_signs(_nb_version_id(model), class, against) as signs
        inner join _nb_classes as classes on signs.class_id = classes.class_id
        where classes.id = _nb_version_id(model)
    ),

    _nb_scores as (
        select
            scores.term_id,
            scores.cell,
            sum(_nb_signs.sign * scores.score) as log_odds
        from _nb_all_scores as scores
        inner join _nb_signs on scores.class_id = _nb_signs.class_id
        where scores.id = _nb_version_id(model)
        group by scores.term_id, scores.cell
    ),

    -- One row per level of each term that reads one feature.
    _nb_levels_scored as (
        select
            terms.term_id,
            levels.code,
            levels.low,
            levels.high,
            coalesce(codings.name, codings.feature)
            || case when codings.parameters ->> 'normalized' = 'true' then ' / sqrt(tokens)' else '' end as feature,
            coalesce(levels.value, '(missing)') as value,
            coalesce(_nb_scores.log_odds, 0) as log_odds,
            coalesce(codings.name != codings.feature, false) as is_part,
            case
                when levels.low = levels.high then levels.value
                when levels.low is not null then regexp_extract(levels.value, ', ([^,]+)[\])]$', 1)
            end as high_label
        from _nb_terms as terms
        inner join _nb_codings as codings on terms.id = codings.id and terms.codings[1] = codings.coding_id
        inner join _nb_levels as levels on codings.id = levels.id and codings.coding_id = levels.coding_id
        left join _nb_scores on terms.term_id = _nb_scores.term_id and levels.code = _nb_scores.cell
        where
            terms.id = _nb_version_id(model)
            and len(terms.codings) = 1 and terms.kind != 'gaussian' and terms.weight != 0
    ),

    -- The auto method bins a number in several ways. Cut at all their edges, they become one set of bins.
    _nb_merged_features as (
        select feature
        from _nb_levels_scored
        group by feature
        having count(distinct term_id) > 1 and min(high_label) != ''
    ),

    _nb_singles as (
        select
            *,
            feature in (select merged.feature from _nb_merged_features as merged) as is_merged
        from _nb_levels_scored
    ),

    -- An edge has a single_label if that number is also a bin or a category of its own.
    _nb_edges as (
        select
            feature,
            coalesce(high, _nb_number(value)) as edge,
            coalesce(min(value) filter (where low is null), min(value) filter (where low = high)) as single_label,
            coalesce(min(high_label), min(value)) as edge_label,
            bool_and(is_part) as is_part
        from _nb_singles
        where is_merged and (high is not null or isfinite(_nb_number(value)))
        group by feature, edge
    ),

    _nb_merged_bins as (
        select
            feature,
            edge,
            false as is_single,
            concat(
                '(', lag(edge_label, 1, '-inf') over ascending, ', ', edge_label,
                case when single_label is null and isfinite(edge) then ']' else ')' end
            ) as value
        from _nb_edges
        window ascending as (partition by feature order by edge)
        -- A part of a column, such as a date's hour, has no value between two consecutive whole numbers.
        qualify coalesce(not (is_part and single_label is not null and edge - lag(edge) over ascending = 1), true)
        union all
        select
            feature,
            edge,
            true as is_single,
            single_label as value
        from _nb_edges
        where single_label is not null
    ),

    -- Each term's bin for each merged bin. A number that is a bin of its own is in no range of that term.
    _nb_bin_parts as (
        select
            merged.feature,
            merged.value,
            merged.edge,
            singles.term_id,
            singles.log_odds
        from _nb_merged_bins as merged
        inner join _nb_singles as singles
            on merged.feature = singles.feature and merged.edge between singles.low and singles.high
        where case when singles.low = singles.high then merged.is_single else merged.edge > singles.low end
        qualify row_number() over (partition by singles.term_id, merged.value order by singles.high - singles.low) = 1
    ),

    _nb_combinations as (
        select
            cells.class as class_name,
            cells.score,
            array_to_string(map_keys(cells.cell), ' × ') as feature,
            array_to_string(
                list_transform(map_values(cells.cell), lambda _nb_label: coalesce(_nb_label, '(missing)')), ' & '
            ) as value,
            row_number() over () as position
        from nb_all_cells as cells
        inner join _nb_versions as versions on cells.model = versions.model and cells.version = versions.version
        where versions.id = _nb_version_id(model) and cardinality(cells.cell) > 1
    ),

    _nb_parts as (
        select
            '(base)' as feature,
            null::varchar as value,
            -1 as section,
            0::double as position,
            _nb_signs.sign * priors.score + (ln(2) * base_score / pdo - ln(base_odds)) / 2 as log_odds
        from _nb_signs
        inner join _nb_all_prior as priors on _nb_signs.id = priors.id and _nb_signs.class_id = priors.class_id
        union all
        select
            feature,
            value,
            term_id as section,
            case when code = 0 then '-inf'::double when not is_merged then code end as position,
            log_odds
        from _nb_singles
        where not is_merged or low is null
        union all
        select
            feature,
            value,
            term_id as section,
            edge as position,
            log_odds
        from _nb_bin_parts
        union all
        -- The log of a normal density is a polynomial in the number.
        select
            terms.term as feature,
            unnest(['(constant)', '(per unit)', '(per squared unit)']) as value,
            terms.term_id as section,
            unnest([0, 1, 2]) as position,
            _nb_signs.sign * terms.weight / curves.variance
            * unnest([-(curves.variance * ln(curves.variance) + pow(curves.mean, 2)) / 2, curves.mean, -0.5::double])
                as log_odds
        from _nb_signs
        inner join _nb_all_gaussian as curves on _nb_signs.id = curves.id and _nb_signs.class_id = curves.class_id
        inner join _nb_terms as terms on curves.id = terms.id and curves.term_id = terms.term_id
        where terms.weight != 0
        union all
        select
            combinations.feature,
            combinations.value,
            2147483647 as section,
            combinations.position,
            _nb_signs.sign * combinations.score as log_odds
        from _nb_combinations as combinations
        inner join _nb_signs on combinations.class_name = _nb_signs.class_name
    )

    select
        feature,
        value,
        sum(log_odds) * pdo / ln(2) as points
    from _nb_parts
    group by feature, value
    order by min(min(section)) over (partition by feature) asc, feature asc, min(position) asc, value asc;
