-- One row: whether dropping and creating the table would lose nothing but its columns and rows.
-- Indexes, constraints, defaults, triggers, policies, views and publications all have a row in pg_depend.
select
    pg_class.relkind = 'r'
    and pg_class.relpersistence = 'p'
    and pg_class.reltablespace = 0
    and pg_class.relacl is null
    and pg_class.reloptions is null
    and not pg_class.relrowsecurity
    and pg_get_userbyid(pg_class.relowner) = current_user
    and has_schema_privilege(pg_class.relnamespace, 'create')
    and not exists (
        select 1 from pg_depend
        where pg_depend.refobjid = pg_class.oid and pg_depend.deptype != 'i'
    )
    and not exists (
        select 1 from pg_attribute
        where
            pg_attribute.attrelid = pg_class.oid and pg_attribute.attnum > 0
            and (pg_attribute.attnotnull or pg_attribute.attacl is not null)
    )
    and not exists (
        select 1 from pg_inherits
        where pg_inherits.inhrelid = pg_class.oid
    )
    and not exists (
        select 1 from pg_description
        where pg_description.objoid = pg_class.oid
    ) as is_bare
from pg_class
where pg_class.oid = to_regclass($table_name);
