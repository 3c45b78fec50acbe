-- One row per column of the table or view.
select
    data_type,
    column_name,
    not is_nullable and column_default is null as is_required,
    numeric_precision is not null as is_numeric,
    regexp_full_match(data_type, '[A-Z]*INT(EGER)?') as is_integer
from duckdb_columns()
where
    database_name = current_database()
    and schema_name = coalesce($schema_name, current_schema())
    and table_name = $table_name
order by column_index;
