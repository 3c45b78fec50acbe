-- The id of the version `number` of the model in `reference`; if `number` is null, of `reference`. Null if absent.
-- These two raise no error, so that DuckDB can fold them to constants, and read only those versions.
create or replace macro _nb_find_version(reference, number) as
map_extract_value(
    _nb_references(), _nb_name(coalesce(regexp_replace(reference, '@\d+$', '') || '@' || number, reference))
);

-- The id of the model's last version before the id `version_id`.
create or replace macro _nb_find_previous_version(reference, version_id) as
list_max(list_transform(
    map_entries(_nb_references()),
    lambda _nb_entry: case
        when regexp_replace(_nb_entry.key, '@\d+$', '') != regexp_replace(_nb_name(reference), '@\d+$', '') then null
        when _nb_entry.value < version_id then _nb_entry.value
    end
));

-- One row per class of a version, with a null feature, and one per feature value in a class.
create or replace macro _nb_list_estimates(version_id) as table
    select
        null as feature,
        null as value,
        class,
        n,
        probability
    from _nb_all_prior
    where id = version_id
    union all
    select
        feature,
        value,
        class,
        n,
        probability
    from _nb_all_likelihood
    where id = version_id and is_primary;

-- One row per class, and per feature value in a class, whose count or probability differs between two versions, the
-- largest change first. By default they are the current version and the one before it.
create or replace macro nb_diff(model, old := null, new := null) as table
    with _nb_estimates as (
        select
            *,
            true as is_new
        from _nb_list_estimates(_nb_find_version(model, new))
        union all
        select
            *,
            false as is_new
        from _nb_list_estimates(
            case
                when old is null then _nb_find_previous_version(model, _nb_find_version(model, new))
                else _nb_find_version(model, old)
            end
        )
    ),

    _nb_version_check as (
        select
            _nb_version_id(model) as id,
            case
                when count(*) filter (where is_new) = 0 then 'version ' || new
                when count(*) filter (where not is_new) = 0 then coalesce('version ' || old, 'earlier version')
            end as missing_version
        from _nb_estimates
    ),

    _nb_checked as materialized (
        select
            case
                when id > 0 and missing_version is null then id
                when id > 0 then error(concat(model, ' has no ', missing_version, '. See nb_all_models.'))
            end as id
        from _nb_version_check
    ),

    -- Keys are exact if any version of the model has `exact` set.
    _nb_key_rule as (
        select bool_or(versions.exact) as exact
        from _nb_checked as checked
        inner join _nb_versions as requested on checked.id = requested.id
        inner join _nb_versions as versions on requested.model = versions.model
    ),

    -- Rows are paired by key, because a value's display text can differ between versions.
    _nb_paired as (
        select
            arg_max(estimates.feature, estimates.is_new) as feature,
            arg_max(estimates.value, estimates.is_new) as value,
            arg_max(estimates.class, estimates.is_new) as class,
            max(estimates.n) filter (where not estimates.is_new) as old_n,
            max(estimates.n) filter (where estimates.is_new) as new_n,
            max(estimates.probability) filter (where not estimates.is_new) as old_probability,
            max(estimates.probability) filter (where estimates.is_new) as new_probability
        from _nb_key_rule as key_rule  -- An inner join would skip the checks where there are no estimates.
        left join _nb_estimates as estimates on key_rule.exact is not null
        group by
            _nb_name(estimates.feature),
            _nb_key(estimates.value, exact := key_rule.exact),
            _nb_key(estimates.class, exact := key_rule.exact)
    )

    select
        *,
        coalesce(new_probability, 0) - coalesce(old_probability, 0) as change
    from _nb_paired
    where old_n is distinct from new_n or old_probability is null or abs(change) > 1e-12
    order by round(abs(change), 12) desc, feature asc nulls first, value asc, class asc;
