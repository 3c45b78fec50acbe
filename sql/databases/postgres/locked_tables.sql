-- One row per user relation that this transaction has locked, or that a locked materialized view is defined on.
with recursive scanned (relation) as (
    select relation
    from pg_locks
    where pid = pg_backend_pid() and locktype = 'relation'
    union
    select pg_depend.refobjid
    from scanned
    inner join pg_rewrite on scanned.relation = pg_rewrite.ev_class
    inner join pg_depend on pg_rewrite.oid = pg_depend.objid
    where pg_depend.classid = 'pg_rewrite'::regclass and pg_depend.refclassid = 'pg_class'::regclass
)

select concat_ws('/', current_database(), pg_class.oid, pg_class.relname)
from scanned
inner join pg_class on scanned.relation = pg_class.oid
where pg_class.relnamespace != 'pg_catalog'::regnamespace;
