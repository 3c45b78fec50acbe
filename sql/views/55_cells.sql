-- One row per cell and class of a table term: the values that make the cell (null is missing), and what it adds to the
-- class's score. Only the auto method has an expected count.
create or replace view nb_${scope}cells as
with positions as (
    select
        id,
        term_id,
        unnest(codings) as coding_id,
        generate_subscripts(codings, 1) as position
    from _nb_terms
),

digits as (
    select
        positions.*,
        coalesce(codings.name, codings.feature) as feature,
        codings.radix,
        product(codings.radix) over (
            partition by positions.id, positions.term_id order by positions.position desc
        )::bigint // codings.radix as stride
    from positions
    inner join _nb_codings as codings on positions.id = codings.id and positions.coding_id = codings.coding_id
),

cells as (
    select distinct
        counts.id,
        counts.term_id,
        counts.cell
    from _nb_${scope}models as models
    inner join _nb_${only}counts as counts on models.id = counts.id
),

labelled as (
    select
        cells.*,
        map(list(digits.feature order by digits.position), list(levels.value order by digits.position)) as cell_values
    from cells
    inner join digits on cells.id = digits.id and cells.term_id = digits.term_id
    left join _nb_${only}levels as levels
        on
            digits.id = levels.id and digits.coding_id = levels.coding_id
            and cells.cell // digits.stride % digits.radix = levels.code
    group by cells.id, cells.term_id, cells.cell
)

select
    models.model,
    models.version,
    terms.term,
    labelled.cell_values as cell,
    classes.class,
    scores.n,
    scores.expected,
    scores.score
from _nb_${scope}scores as scores
inner join _nb_versions as models on scores.id = models.id
inner join _nb_terms as terms on scores.id = terms.id and scores.term_id = terms.term_id
inner join labelled on scores.id = labelled.id and scores.term_id = labelled.term_id and scores.cell = labelled.cell
inner join _nb_classes as classes on scores.id = classes.id and scores.class_id = classes.class_id
order by models.model, models.version, scores.term_id, scores.cell, scores.class_id;
