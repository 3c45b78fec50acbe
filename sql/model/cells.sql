-- One row per element of the terms' tables that a view holds for one version.
select
    term_id,
    cell,
    class_id,
    score
from _nb_all_${view}
where id = ${id};
