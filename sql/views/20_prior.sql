-- One row per class: its fraction of the labelled rows, unless the user set a prior.
create or replace view _nb_${scope}prior as
with priors as (
    select
        classes.*,
        models.model,
        models.version,
        coalesce(classes.prior, classes.n / models.n) as probability
    from _nb_${scope}models as models
    inner join _nb_classes as classes on models.id = classes.id
)

select
    *,
    case when probability > 0 then ln(probability) + bias else '-inf'::double end as score
from priors;

create or replace view nb_${scope}prior as
select
    model,
    version,
    class,
    n,
    probability,
    score
from _nb_${scope}prior
order by model, version, class_id;
