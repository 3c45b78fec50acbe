-- One row per class of a Gaussian feature: the normal density that scores it.
-- A class with no values takes the feature's overall density. A billionth of the overall variance is added to each
-- class's variance, as scikit-learn does, so that none is zero.
create or replace view _nb_${scope}gaussian as
with class_fractions as (
    select
        moments.*,
        models.model,
        models.version,
        -- Means are summed as offsets from the lowest, so that equal means give exactly that mean.
        min(moments.mean) over term as lowest_mean,
        moments.n / sum(moments.n) over term as fraction
    from _nb_${scope}models as models
    inner join _nb_moments as moments on models.id = moments.id
    window term as (partition by moments.id, moments.term_id)
),

overall_means as (
    select
        *,
        lowest_mean + sum(fraction * (mean - lowest_mean)) over (partition by id, term_id) as overall_mean
    from class_fractions
),

overall_variances as (
    select
        *,
        sum(fraction * (variance + pow(mean - overall_mean, 2))) over (partition by id, term_id) as overall_variance
    from overall_means
)

select
    id,
    model,
    version,
    term_id,
    class_id,
    n,
    case when n > 0 then mean else overall_mean end as mean,
    case
        when overall_variance > 0 then case when n > 0 then variance else overall_variance end + 1e-9 * overall_variance
        else 1
    end as variance
from overall_variances;

create or replace view nb_${scope}gaussian as
select
    densities.model,
    densities.version,
    terms.term as feature,
    classes.class,
    densities.n,
    densities.mean,
    densities.variance
from _nb_${scope}gaussian as densities
inner join _nb_terms as terms on densities.id = terms.id and densities.term_id = terms.term_id
inner join _nb_classes as classes on densities.id = classes.id and densities.class_id = classes.class_id
order by densities.model, densities.version, densities.term_id, densities.class_id;
