-- One row per identity that occurs more than once in the compared rows, and in a new source.
create or replace temp table _nb_shared_identities as
select
    ${identity} as _nb_identity,
    min(${source_order}) < max(${source_order}) as _nb_is_shared
from ${records}
where ${condition}
group by all
having count(*) > 1 and max(${source_order}) >= ${first_order};
