-- One row per way to refer to a version.
select
    model as reference,
    id
from _nb_current
union all
select
    model || '@' || version as reference,
    id
from _nb_versions
order by reference;
