-- One row per term of one version: its input columns, and its weighted mutual information with the label, in nats.
-- Each cell's G statistic is reduced by the mean plus two standard deviations of its chi-squared null distribution,
-- so that a feature with many rare values does not look informative by chance. Under 100 rows, nothing could be shown
-- to be beyond chance, so no reduction applies.
with counts as (
    select
        term_id,
        cell,
        n,
        sum(n) over (partition by term_id, cell)
        * sum(n) over (partition by term_id, class_id)
        / sum(n) over (partition by term_id) as expected_n
    from _nb_counts
    where id = $id and n > 0
),

classes as (
    select
        case when sum(n) < 100 then 0 else count(*) - 1 + 2 * sqrt(2 * (count(*) - 1)) end as null_statistic,
        sum(n) as total_n
    from _nb_classes
    where id = $id
),

cells as (
    select
        term_id,
        2 * sum(_nb_compute_information(n, expected_n)) as g_statistic
    from counts
    group by term_id, cell
),

information as (
    select
        cells.term_id,
        sum(greatest(cells.g_statistic - classes.null_statistic, 0) / (2 * classes.total_n)) as nats
    from cells
    cross join classes
    group by cells.term_id
)

select
    list(distinct codings.feature) as feature_names,
    any_value(abs(terms.weight) * information.nats) as evidence
from _nb_terms as terms
inner join information on terms.term_id = information.term_id
inner join _nb_codings as codings on terms.id = codings.id and list_contains(terms.codings, codings.coding_id)
where terms.id = $id
group by terms.term_id;
