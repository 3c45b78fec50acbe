-- One row: whether the user may create a table in the schema, which is null for the default one.
select has_schema_privilege(coalesce($schema_name, current_schema()), 'create');
