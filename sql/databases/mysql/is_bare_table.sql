-- One row: whether the table is an InnoDB table that has nothing but column names, types and rows.
with attachments as (
    select
        table_schema,
        table_name
    from information_schema.statistics
    where table_name = $table_name
    union all
    select
        table_schema,
        table_name
    from information_schema.table_constraints
    where table_name = $table_name
    union all
    select
        table_schema,
        table_name
    from information_schema.table_privileges
    where table_name = $table_name
    union all
    select
        event_object_schema,
        event_object_table
    from information_schema.triggers
    where event_object_table = $table_name
    union all
    select
        table_schema,
        table_name
    from information_schema.columns
    where
        table_name = $table_name
        and (is_nullable = 'NO' or column_default != 'NULL' or concat(extra, column_comment) != '')
)

select
    candidate.table_type = 'BASE TABLE'
    and candidate.engine = 'InnoDB'
    and concat(candidate.create_options, candidate.table_comment) = ''
    and candidate.table_schema not in (select attachments.table_schema from attachments) as is_bare
from information_schema.tables as candidate
where candidate.table_schema = coalesce($schema_name, database()) and candidate.table_name = $table_name;
