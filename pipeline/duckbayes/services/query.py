"""`sql`: run the user's query on the database."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import duckdb
import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.paths import expand_path
from duckbayes.config.commands import QueryConfig
from duckbayes.config.io import WriteOptions
from duckbayes.io import writers
from duckbayes.io.databases.duckdb_files import list_path_literals, split_copy_statement, trace_scanned_files
from duckbayes.io.readers.records import BATCH_ROWS
from duckbayes.io.urls import is_url
from duckbayes.services.outputs import build_guard
from duckbayes.storage.database import Database

_STATEMENTS_WITHOUT_ROWS = ("ALTER", "ATTACH", "CREATE", "DETACH", "DROP", "SET")
_EXPORT_DIRECTORY = re.compile(r"(?is)\bexport\s+database\b.*?'((?:''|[^'])*)'")


def resolve_query(query: str | None, path: str | None) -> str:
    """Return `query`, or the text of the .sql file at `path`, where `-` is standard input. Exactly one is given."""
    if (query is None) == (path is None):
        raise UsageError("Give one query: either as text, or as the path of a .sql file with --file (file= in Python).")
    if path is None:
        return str(query)
    try:
        return (sys.stdin.buffer.read() if path == "-" else expand_path(path).read_bytes()).decode("utf-8-sig")
    except OSError as error:
        raise DuckbayesError(f"Cannot read {path}: {error.strerror}. Give -f the path of a .sql file.") from None
    except UnicodeDecodeError:
        raise DuckbayesError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def show_query(database: Database, query: str, config: QueryConfig, *, source: str | None = None) -> None:
    """Stream the rows of `query`, read from the file `source`, to an output that appears after any commit."""
    options = config.query
    target = WriteOptions(output=options.output, keep_formulas=options.keep_formulas)
    guard = build_guard(database, files=[source]) if options.output else writers.OverwriteGuard()
    writers.check_output(target, guard)
    # The output is published when `outputs` closes, and so only after `run_query` has committed.
    with ExitStack() as outputs, run_query(database, query, write=options.write, output=(target, guard)) as reader:
        if reader is None and options.output:
            raise UsageError(f"The last statement gives no rows to put in {options.output}. End with a select.")
        if reader is not None:
            sink = outputs.enter_context(writers.open_sink(target, reader.schema, guard, text_format=options.format))
            for batch in reader:
                sink.write(batch)


@contextmanager
def run_query(
    database: Database,
    query: str,
    *,
    write: bool = False,
    output: tuple[WriteOptions, writers.OverwriteGuard] | None = None,
) -> Iterator[pa.RecordBatchReader | None]:
    """Yield the rows of the last statement of `query`, if it has any. With `write`, all statements commit or none.

    Before the commit, the target in `output` is checked against the files that the statements have read.
    """
    with database.write() if write else database.read() as connection:
        try:
            statements = connection.extract_statements(query)
            statement_types = [statement.type.name for statement in statements]
            if not statements:
                raise UsageError("The query is empty. Give one, such as: from nb_models")
            if not write and not database.path.exists() and set(statement_types) != {"SELECT"}:
                raise DuckbayesError(f"{database.path} does not exist. Pass --write to create it, or the right --db.")
            for statement in statements:
                if statement.type.name == "COPY":
                    _check_copy_target(database, statement.query)
                elif statement.type.name == "EXPORT" and (match := _EXPORT_DIRECTORY.search(statement.query)):
                    build_guard(database).check_directory(match[1].replace("''", "'"))
            scanned_files: set[str] = set()
            with ExitStack() as tracing:
                if output and output[0].output:
                    scanned_files = tracing.enter_context(trace_scanned_files(connection, query))
                if statement_types[-1] in _STATEMENTS_WITHOUT_ROWS:
                    connection.execute(query)
                    yield None
                else:
                    yield connection.sql(query).to_arrow_reader(BATCH_ROWS)
            if output and scanned_files:
                output[1].source_patterns += scanned_files
                writers.check_output(*output)
        except BrokenPipeError:
            raise
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            hint = ""
            if "read-only mode" in str(error):
                hint = "\nQueries are read-only. Pass --write to change the database."
            elif isinstance(error, duckdb.CatalogException) and not database.path.exists():
                hint = f"\n{database.path} does not exist. Load data first, or pass the right --db."
            raise DuckbayesError(f"{error}{hint}") from None


def _check_copy_target(database: Database, statement: str) -> None:
    """Raise if `statement` is a `COPY ... TO` a protected file. DuckDB runs those even on a read-only connection."""
    if (parts := split_copy_statement(statement)) and not is_url(parts[1]):
        guard = build_guard(database)
        guard.source_patterns += list_path_literals(parts[0])
        guard.check_output(parts[1])
        if re.search(r"(?i)\boverwrite\b", statement):  # This option empties a directory of partitions.
            guard.check_directory(parts[1])
