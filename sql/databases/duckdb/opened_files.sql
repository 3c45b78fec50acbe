-- One row per file that DuckDB has opened since file system logging was enabled.
select distinct path
from duckdb_logs_parsed('FileSystem')
where op = 'OPEN';
