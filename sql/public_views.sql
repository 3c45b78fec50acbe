-- One row per public view: its comment, and the name, type and comment of each column.
select
    views.view_name,
    views.comment,
    list((fields.column_name, fields.data_type, fields.comment) order by fields.column_index) as column_definitions
from duckdb_views() as views
inner join duckdb_columns() as fields on views.view_oid = fields.table_oid
where starts_with(views.view_name, 'nb_')
group by all
order by views.view_name;
