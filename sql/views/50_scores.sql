-- One row per cell and class of a table term of the naive method: what it adds to the class's score.
create or replace view _nb_${scope}naive_scores as
select
    id,
    term_id,
    code::bigint as cell,
    class_id,
    n,
    null::double as expected,
    weight * log_probability as score
from _nb_${scope}likelihood
where method != 'auto' and kind = 'table' and weight != 0;

-- The same for a term whose scores the auto method has learned.
create or replace view _nb_${scope}learned_scores as
select
    counts.id,
    counts.term_id,
    counts.cell,
    counts.class_id,
    counts.n,
    terms.weight * counts.score as score
from _nb_${scope}models as models
inner join _nb_terms as terms on models.id = terms.id
inner join _nb_${only}counts as counts on terms.id = counts.id and terms.term_id = counts.term_id
where terms.kind = 'learned' and terms.weight != 0;

-- The same for every term but a Gaussian one. A cell with no row adds nothing.
create or replace view _nb_${scope}scores as
select * from _nb_${scope}naive_scores
union all by name
select * from _nb_${scope}lift
union all by name
select * from _nb_${scope}learned_scores;

-- A Gaussian term's means as its cell 0 and its variances as its cell 1, which scoring looks up as it does scores.
create or replace view _nb_${scope}gaussian_entries as
select
    id,
    term_id,
    unnest([0, 1]) as cell,
    class_id,
    unnest([mean, variance]) as score
from _nb_${scope}gaussian;

-- One row per term that takes part in scoring.
create or replace view nb_${scope}terms as
select
    models.model,
    models.version,
    terms.term,
    terms.kind,
    len(terms.codings) as size,
    terms.weight,
    case when models.method = 'auto' then terms.smoothing else models.alpha end as smoothing
from _nb_${scope}models as models
inner join _nb_terms as terms on models.id = terms.id
where terms.weight != 0
order by models.model, models.version, terms.term_id;
