-- One row per feature, with three measures of its information on the label.
-- mutual_information is that of the counts, in nats. A row that lacks the feature contributes 0.
-- importance is the same beyond chance: the log loss that the counts save on each row when that row is left out.
-- information_value is each class's against the rest, averaged by class size, with missing as a bin.
create or replace view nb_${scope}importance as
with term_encoders as (
    select
        terms.id,
        terms.term_id,
        unnest(terms.codings) as coding_id
    from _nb_${scope}models as models
    inner join _nb_terms as terms on models.id = terms.id
),

terms as (
    select
        term_encoders.id,
        term_encoders.term_id,
        list(distinct codings.feature) as features,
        bool_and(codings.is_primary and codings.coding_id = term_encoders.term_id) as is_primary,
        count(*) > 1 or count(levels.code) > 0 as scores_missing
    from term_encoders
    inner join _nb_codings as codings on term_encoders.id = codings.id and term_encoders.coding_id = codings.coding_id
    left join _nb_${only}levels as levels
        on codings.id = levels.id and codings.coding_id = levels.coding_id and levels.code = 0
    group by term_encoders.id, term_encoders.term_id
),

-- Cell 0 is missing, and cell 1 is unseen.
counts as (
    select
        stored.id,
        stored.term_id,
        stored.cell,
        stored.class_id,
        stored.n,
        terms.is_primary,
        stored.cell > 1 or (stored.cell = 0 and terms.scores_missing) as is_scored
    from terms
    inner join _nb_${only}counts as stored on terms.id = stored.id and terms.term_id = stored.term_id
    where stored.n > 0
),

margins as (
    select
        id,
        term_id,
        n,
        sum(n) over (partition by id, term_id, cell) as cell_n,
        sum(n) over (partition by id, term_id, class_id) / sum(n) over (partition by id, term_id) as class_fraction,
        -- The weight of one row: 1, unless --weight made the average count less than that.
        least(avg(n) over (partition by id, term_id), 1) as unit
    from counts
    where is_scored
),

-- Each cell's class fractions are shrunk toward the prior by `strength` rows, and the best strength counts.
-- That choice favours a sparse table by chance, which the penalty on its number of counts offsets.
shrunk as (
    select
        *,
        least(n, unit) as left_out,
        unit * unnest([1, 4, 16, 64, 256, 1024]) as strength
    from margins
),

gains_by_strength as (
    select
        id,
        term_id,
        greatest(fsum(_nb_compute_information(n, cell_n * class_fraction)), 0) as information,
        fsum(n * ln(((n - left_out) / class_fraction + strength) / (cell_n - left_out + strength)))
        - any_value(unit) * ln(count(*)) / 2 as gain
    from shrunk
    group by id, term_id, strength
),

gains as (
    select
        id,
        term_id,
        max(information) as information,
        max(gain) as gain
    from gains_by_strength
    group by id, term_id
),

bins as (
    select
        id,
        term_id,
        cell,
        sum(n) as n
    from counts
    where is_primary
    group by all
),

bin_classes as (
    select
        bins.id,
        bins.term_id,
        classes.class_id,
        classes.n as class_n,
        coalesce(counts.n, 0) as positives,
        case when bins.n - positives > 1e-12 * bins.n then bins.n - positives else 0 end as negatives
    from bins
    inner join _nb_classes as classes on bins.id = classes.id
    left join counts
        on
            bins.id = counts.id and bins.term_id = counts.term_id
            and bins.cell = counts.cell and classes.class_id = counts.class_id
),

-- As is usual in credit scoring, an empty count is taken as half a row, which keeps the logarithm finite.
bin_fractions as (
    select
        id,
        term_id,
        class_id,
        class_n,
        case when positives > 0 then positives else 0.5::double end
        / nullif(sum(positives) over term_class, 0) as positive_fraction,
        case when negatives > 0 then negatives else 0.5::double end
        / nullif(sum(negatives) over term_class, 0) as negative_fraction
    from bin_classes
    window term_class as (partition by id, term_id, class_id)
),

information_values as (
    select
        id,
        term_id,
        fsum(class_n * (positive_fraction - negative_fraction) * ln(positive_fraction / negative_fraction)) as total
    from bin_fractions
    group by id, term_id
),

-- A column has several primary terms if it is split into parts, as a date is.
features as (
    select
        terms.id,
        terms.features[1] as feature,
        coalesce(fsum(gains.information), 0) as information,
        coalesce(fsum(greatest(gains.gain, 0)), 0) as gain,
        max(gains.gain) as tie_breaker,
        fsum(information_values.total) as information_value
    from terms
    left join gains on terms.id = gains.id and terms.term_id = gains.term_id
    left join information_values on terms.id = information_values.id and terms.term_id = information_values.term_id
    where terms.is_primary
    group by all
),

members as (
    select
        terms.id,
        terms.term_id,
        terms.features,
        gains.gain,
        unnest(terms.features) as feature
    from terms
    inner join gains on terms.id = gains.id and terms.term_id = gains.term_id
    where not terms.is_primary
),

-- The best gain of a smaller term that lacks the member.
rest_gains as (
    select
        members.id,
        members.term_id,
        members.feature,
        max(others.gain) as gain
    from members
    inner join members as others on members.id = others.id and others.feature = others.features[1]
    where list_has_all(members.features, others.features) and not list_contains(others.features, members.feature)
    group by members.id, members.term_id, members.feature
),

-- What a further term of the auto method gains beyond its features alone is divided evenly among them. No member
-- gets more than the term would lose without it.
extra_gains as (
    select
        members.id,
        members.feature,
        least(
            (members.gain - sum(features.gain) over term) / count(*) over term, members.gain - rest_gains.gain
        ) as gain
    from members
    inner join features on members.id = features.id and members.feature = features.feature
    left join rest_gains
        on members.id = rest_gains.id and members.term_id = rest_gains.term_id and members.feature = rest_gains.feature
    window term as (partition by members.id, members.term_id)
),

best_extra_gains as (
    select
        id,
        feature,
        max(gain) as gain
    from extra_gains
    group by id, feature
),

-- The counts of a text's tokens overlap, so their gains can add up to more than the label's entropy.
entropies as (
    select
        classes.id,
        fsum(classes.n * ln(models.n / classes.n)) as entropy
    from _nb_${scope}models as models
    inner join _nb_classes as classes on models.id = classes.id and classes.n > 0
    group by classes.id
),

measures as (
    select
        models.id,
        models.model,
        models.version,
        features.feature,
        features.information / models.n as mutual_information,
        features.information_value / models.n as information_value,
        least(features.gain + greatest(best_extra_gains.gain, 0), entropies.entropy) / models.n as importance,
        features.tie_breaker / models.n as tie_breaker
    from _nb_${scope}models as models
    inner join features on models.id = features.id
    inner join entropies on models.id = entropies.id
    left join best_extra_gains on features.id = best_extra_gains.id and features.feature = best_extra_gains.feature
)

select
    model,
    version,
    feature,
    mutual_information,
    row_number() over (
        partition by id order by round(importance, 12) desc, round(tie_breaker, 12) desc, feature asc
    ) as rank,
    importance,
    information_value
from measures
order by model, version, rank;

-- One row per feature value in a class: the evidence that the value gives for the class.
create or replace view nb_${scope}evidence as
with comparisons as (
    select
        likelihood.*,
        classes.n / models.n as class_fraction,
        sum(likelihood.n) over level as value_n,
        -- P(value | any other class), each weighted by its rows.
        (sum(classes.n * likelihood.probability) over level - classes.n * likelihood.probability)
        / nullif(sum(classes.n) over level - classes.n, 0) as other_probability
    from _nb_${scope}likelihood as likelihood
    inner join _nb_versions as models on likelihood.id = models.id
    inner join _nb_classes as classes on likelihood.id = classes.id and likelihood.class_id = classes.class_id
    where likelihood.is_primary
    window level as (partition by likelihood.id, likelihood.term_id, likelihood.code)
)

select
    model,
    version,
    feature,
    value,
    class,
    n,
    value_n as support,
    case
        when other_probability > 0 then log_probability - ln(other_probability)
        when other_probability <= 0 and probability > 0 then 'inf'::double
    end as weight_of_evidence,
    n / nullif(value_n * class_fraction, 0) as lift
from comparisons
order by model, version, term_id, code, class_id;
