-- One row if the storage engine of the table has no transactions: the name of that engine.
select candidate.engine
from information_schema.tables as candidate
inner join information_schema.engines as storage_engine on candidate.engine = storage_engine.engine
where
    candidate.table_schema = coalesce($schema_name, database())
    and candidate.table_name = $table_name
    and storage_engine.transactions = 'NO';
