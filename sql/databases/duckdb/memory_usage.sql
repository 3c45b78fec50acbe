-- One row: the memory limit as text and in bytes, the thread count, and the bytes in use other than table blocks.
select
    current_setting('memory_limit') as memory_limit,
    parse_formatted_bytes(current_setting('memory_limit')) as limit_bytes,
    current_setting('threads') as thread_count,
    coalesce(sum(memory_usage_bytes), 0)::bigint as used_bytes
from duckdb_memory()
where tag != 'BASE_TABLE';
