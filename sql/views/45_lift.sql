-- One row per cell and class of a term of the auto method: the log of its count over the count that was expected,
-- both smoothed. For one feature, the expected count follows the class prior. A combination is a head (all encoders
-- but the last) and a tail, and the expected count is what Naive Bayes on those two predicts, so that the term holds
-- only their interaction. A class with no row has an expected and an observed count of 0.
-- Only a version from format 1 has a combination here: training now stores those as `learned` terms.
create or replace view _nb_${scope}lift as
with counts as not materialized (
    select
        counts.id,
        counts.term_id,
        counts.cell,
        counts.class_id,
        counts.n,
        counts.cell // codings.radix as head,
        case when len(terms.codings) > 1 then counts.cell % codings.radix else 0 end as tail
    from _nb_${scope}models as models
    inner join _nb_terms as terms on models.id = terms.id
    inner join _nb_codings as codings on terms.id = codings.id and terms.codings[-1] = codings.coding_id
    inner join _nb_${only}counts as counts on terms.id = counts.id and terms.term_id = counts.term_id
    -- Cell 1 holds text in a numeric feature, which counts as unseen.
    where models.method = 'auto' and terms.kind = 'table' and terms.weight != 0 and counts.cell != 1
),

cells as (
    select
        id,
        term_id,
        cell,
        head,
        tail,
        sum(n) as n
    from counts
    group by all
),

heads as (
    select
        id,
        term_id,
        head,
        class_id,
        sum(n) as n
    from counts
    group by all
),

tails as (
    select
        id,
        term_id,
        tail,
        class_id,
        sum(n) / sum(sum(n)) over (partition by id, term_id, class_id) as likelihood
    from counts
    group by id, term_id, tail, class_id
),

expectations as (
    select
        cells.id,
        cells.term_id,
        cells.cell,
        heads.class_id,
        cells.n * heads.n * tails.likelihood
        / sum(heads.n * tails.likelihood) over (partition by cells.id, cells.term_id, cells.cell) as expected
    from cells
    inner join heads on cells.id = heads.id and cells.term_id = heads.term_id and cells.head = heads.head
    inner join tails
        on
            cells.id = tails.id and cells.term_id = tails.term_id
            and cells.tail = tails.tail and heads.class_id = tails.class_id
)

select
    expectations.*,
    coalesce(stored.n, 0) as n,
    terms.weight * ln((coalesce(stored.n, 0) + terms.smoothing) / (expectations.expected + terms.smoothing)) as score
from expectations
inner join _nb_terms as terms on expectations.id = terms.id and expectations.term_id = terms.term_id
left join _nb_${only}counts as stored
    on
        expectations.id = stored.id and expectations.term_id = stored.term_id
        and expectations.cell = stored.cell and expectations.class_id = stored.class_id;
