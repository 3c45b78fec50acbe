-- One row per view or table macro that a user has defined: its SQL text.
select sql
from duckdb_views()
where not internal and not regexp_matches(view_name, '^_?nb_')
union all
select macro_definition
from duckdb_functions()
where not internal and function_type = 'table_macro' and not regexp_matches(function_name, '^_?nb_');
