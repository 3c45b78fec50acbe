-- One row per level of a one-feature term in a class, zero counts included.
create or replace view _nb_${scope}frequency as
select
    models.id,
    models.model,
    models.version,
    models.method,
    models.alpha,
    terms.term_id,
    terms.kind,
    terms.weight,
    coalesce(codings.name, codings.feature) as feature,
    -- The auto method may add a further term on a primary encoder.
    codings.is_primary and terms.term_id = codings.coding_id as is_primary,
    levels.code,
    levels.value,
    classes.class_id,
    classes.class,
    coalesce(counts.n, 0) as n
from _nb_${scope}models as models
inner join _nb_terms as terms on models.id = terms.id and len(terms.codings) = 1
inner join _nb_codings as codings on terms.id = codings.id and terms.codings[1] = codings.coding_id
inner join _nb_${only}levels as levels on codings.id = levels.id and codings.coding_id = levels.coding_id
inner join _nb_classes as classes on models.id = classes.id
left join _nb_${only}counts as counts
    on
        terms.id = counts.id and terms.term_id = counts.term_id
        and levels.code = counts.cell and classes.class_id = counts.class_id;

-- The same rows, with P(value | class).
create or replace view _nb_${scope}likelihood as
with sizes as (
    select
        terms.id,
        terms.term_id,
        count(*) as level_count,
        min(levels.code) as first_code
    from _nb_${scope}models as models
    inner join _nb_terms as terms on models.id = terms.id and len(terms.codings) = 1
    inner join _nb_${only}levels as levels on terms.id = levels.id and terms.codings[1] = levels.coding_id
    group by all
),

-- The rows of each class in which the feature is present: not unseen (1), nor missing (0) unless that is a level.
totals as (
    select
        counts.id,
        counts.term_id,
        counts.class_id,
        sum(counts.n) as class_n
    from sizes
    inner join _nb_${only}counts as counts on sizes.id = counts.id and sizes.term_id = counts.term_id
    where counts.cell >= sizes.first_code and counts.cell != 1
    group by all
),

smoothed as (
    select
        frequency.*,
        coalesce(
            (frequency.n + frequency.alpha)
            / nullif(coalesce(totals.class_n, 0) + frequency.alpha * sizes.level_count, 0),
            1 / sizes.level_count
        ) as probability
    from _nb_${scope}frequency as frequency
    inner join sizes on frequency.id = sizes.id and frequency.term_id = sizes.term_id
    left join totals
        on frequency.id = totals.id and frequency.term_id = totals.term_id and frequency.class_id = totals.class_id
)

select
    *,
    case when probability > 0 then ln(probability) else '-inf'::double end as log_probability
from smoothed;

-- One row per feature value in a class, zero counts included.
create or replace view nb_${scope}frequency as
select
    model,
    version,
    feature,
    value,
    class,
    n
from _nb_${scope}frequency
where is_primary
order by model, version, term_id, code, class_id;

-- The same rows, with the smoothed P(value | class) and the plain P(class | value).
create or replace view nb_${scope}conditional as
select
    model,
    version,
    feature,
    value,
    class,
    n,
    probability,
    log_probability,
    n / nullif(sum(n) over (partition by id, term_id, code), 0) as class_given_value
from _nb_${scope}likelihood
where is_primary
order by model, version, term_id, code, class_id;
