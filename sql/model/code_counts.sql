-- One row per code of each primary encoder: its weight in the training data.
select
    codings.coding_id,
    counts.cell,
    sum(counts.n) as n
from _nb_codings as codings
inner join _nb_terms as terms on codings.id = terms.id and codings.coding_id = terms.term_id
inner join _nb_counts as counts on terms.id = counts.id and terms.term_id = counts.term_id
where codings.id = ${id} and codings.is_primary
group by all;
