-- One row per column of a table or view, for SQLAlchemy. It names a schema with or without its database.
select
    column_name,
    data_type,
    is_nullable,
    column_default,
    comment
from duckdb_columns()
where
    table_name = $table
    and (
        database_name || '.' || schema_name = $schema
        or database_name = current_database() and schema_name = coalesce($schema, current_schema())
    )
order by column_index;
