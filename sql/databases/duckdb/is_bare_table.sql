-- One row if the relation is a table: whether it has no index, constraint, trigger, default or comment.
select
    candidate.index_count = 0
    and candidate.comment is null
    and candidate.table_name not in (select triggers.table_name from duckdb_triggers() as triggers)
    and candidate.table_oid not in (select constraints.table_oid from duckdb_constraints() as constraints)
    and candidate.table_oid not in (
        select columns.table_oid from duckdb_columns() as columns
        where columns.column_default is not null or columns.comment is not null
    ) as is_bare
from duckdb_tables() as candidate
where
    candidate.database_name = current_database()
    and candidate.schema_name = coalesce($schema_name, current_schema())
    and candidate.table_name = $table_name;
