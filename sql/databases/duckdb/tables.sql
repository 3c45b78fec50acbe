-- One row per table or view of the schema, which is null for the default one.
select table_name
from information_schema.tables
where table_catalog = current_database() and table_schema = coalesce($schema_name, current_schema())
order by table_name;
