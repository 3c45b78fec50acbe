"""A command's input: a table of the database, or a chain of sources."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from duckbayes import values
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.readers.chain import ChainedRecords
from duckbayes.io.readers.records import Records
from duckbayes.io.urls import is_url
from duckbayes.storage import tables
from duckbayes.storage.database import Database


class RelationName(str):
    """The name of a table or view, which a file of that name in the working directory does not shadow."""


def find_table_name(database: Database, arguments: Sequence[object]) -> str | None:
    """Return the one item of `arguments` if it names a table or view, and no file. Otherwise return None."""
    if len(arguments) != 1 or not isinstance(arguments[0], str) or is_url(arguments[0]):
        return None
    if Path(arguments[0]).is_file() and not isinstance(arguments[0], RelationName):
        return None
    with database.read(internal_only=True) as connection:
        return arguments[0] if tables.find_relation(connection, arguments[0]) else None


@contextmanager
def open_input(
    database: Database, arguments: Sequence[object], options: ReadOptions
) -> Iterator[tuple[Records, list[Path]]]:
    """Yield the records of `arguments`, and the local files that they are in."""
    if name := find_table_name(database, arguments):
        with database.read(internal_only=True) as connection:
            relation = tables.find_relation(connection, name) or name
            yield tables.open_relation(connection, name, relation, options), []
        return
    sources = readers.find_sources(arguments, options)
    paths = [source.path for source in sources if source.path]
    if len(sources) > 1:
        yield ChainedRecords(sources), paths
        return
    with sources[0].open() as records:
        yield records, paths


def read_text_table(source: object, options: ReadOptions) -> pa.Table:
    """Return a small `source`, such as a matrix, as one table of text."""
    sources = readers.find_sources([source], options)
    if len(sources) > 1:
        raise DuckbayesError(f"{format_names(each.name for each in sources)} are several files. Give one.")
    with sources[0].open() as records:
        table = pa.Table.from_batches(records.batches(), records.schema)
    return pa.table([values.to_text(column) for column in table.columns], names=table.column_names)
