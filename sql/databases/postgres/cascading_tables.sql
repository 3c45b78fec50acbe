-- One row per other table whose rows change when rows of the table are deleted.
select conrelid::regclass::text
from pg_constraint
where confrelid = to_regclass($table_name) and conrelid != confrelid and confdeltype in ('c', 'n', 'd');
