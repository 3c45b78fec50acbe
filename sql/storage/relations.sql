-- One row per table or view of the file. `name` is how a user calls it.
select
    if(table_schema = 'main', '', table_schema || '.') || table_name as name,
    table_schema,
    table_name
from information_schema.tables
where table_catalog = current_database();
