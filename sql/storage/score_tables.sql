-- One row per table of the file that has the output columns of `score`, with its columns.
select
    if(fields.schema_name = 'main', '', fields.schema_name || '.') || fields.table_name as name,
    list(fields.column_name order by fields.column_index) as column_names
from duckdb_columns() as fields
inner join duckdb_tables() as base_tables on fields.table_oid = base_tables.table_oid
where base_tables.database_name = current_database() and not starts_with(fields.table_name, '_nb_')
group by all
having
    list_has_all(list(fields.column_name), ['prediction', 'probability'])
    and not list_contains(list(fields.column_name), '_nb_batch')
order by name;
