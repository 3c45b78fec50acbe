-- The selected rows whose digest is in `known_rows`, which has the columns _nb_order, _nb_digest, _nb_count and
-- _nb_replaced_by. Of equal rows, the first _nb_count are duplicates, and any others are distinct records.
-- noqa: disable=references.qualification
create or replace temp table _nb_matches as
select
    records.*,
    known._nb_replaced_by,
    row_number() over (partition by known._nb_order, known._nb_digest) <= known._nb_count as _nb_is_duplicate
from ${records} as records
inner join ${known_rows} as known on ${source_order} = known._nb_order and ${digest} = known._nb_digest
where ${condition};
