"""Utilities for tests that call the reader directly."""

from pathlib import Path

import pyarrow as pa
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers

CLEAN = "city,size,label\nKöln,1.5,A\nRome,20,B\nOslo,,A\n"
RECORDS = {"city": ["Köln", "Rome", "Oslo"], "size": ["1.5", "20", None], "label": ["A", "B", "A"]}


def read_columns(source, names=None, verbatim=(), keep_empty_rows=False, **options):
    """Return the cells that the reader gives for `source`, by column."""
    tables = []
    for part in readers.find_sources([source], ReadOptions(**options)):
        with part.open() as records:
            batches = list(records.batches(names, verbatim=verbatim, keep_empty_rows=keep_empty_rows))
            schema = pa.schema(map(records.schema.field, names)) if names else records.schema
            tables.append(pa.Table.from_batches(batches, schema))
    return pa.concat_tables(tables).to_pydict()


def write_file(content, name="data.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
