-- One row per other table whose rows change when rows of the table are deleted.
select table_name
from information_schema.referential_constraints
where
    unique_constraint_schema = coalesce($schema_name, database())
    and referenced_table_name = $table_name
    and table_name != referenced_table_name
    and delete_rule in ('CASCADE', 'SET NULL');
