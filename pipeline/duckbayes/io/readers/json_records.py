"""JSON and JSON Lines, parsed by DuckDB. Every column is text, since the type of a key may change between records."""

import codecs
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, format_names, get_first_line
from duckbayes.common.names import quote_literal
from duckbayes.common.templates import render_sql
from duckbayes.io.columns import format_cell
from duckbayes.io.readers.content import Content
from duckbayes.io.readers.records import compute_batch_size
from duckbayes.io.readers.stream import RawSource, check_names, from_table
from duckbayes.io.spool import translate_disk_errors
from duckbayes.io.temporary import create_temporary_directory


def open_json(content: Content, stack: ExitStack) -> RawSource:
    """Open an array of objects, a sequence of objects, or one object that wraps a table."""
    path = _copy_as_utf8(content, stack)
    with _connect_parser(content, path) as connection:
        shapes = connection.execute(render_sql("io/json_keys"), {"path": str(path)}).fetchall()
    row_count = sum(count for _, _, count, _ in shapes)
    if not row_count:
        raise DuckbayesError(f"{content.name} has no records. Check the step that wrote it.")
    _check_shapes(shapes, row_count, content.name)
    may_be_wrapper = row_count == 1 and not re.search(
        r"(?i)\.(jsonl|ndjson)(\.\w+)?$", content.name
    )  # A line is a record.
    if may_be_wrapper and (table := _unwrap_table(json.loads(path.read_bytes()), content.name)) is not None:
        return from_table(table)
    names = list(dict.fromkeys(key for _, keys, _, _ in shapes for key in keys if key))
    batch_size = compute_batch_size(row_count, path.stat().st_size + 4 * row_count * len(names))

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        types = ", ".join(f"{quote_literal(name)}: 'varchar'" for name in columns)
        query = render_sql("io/json_records", path=quote_literal(str(path)), types=f"{{{types}}}")
        with _connect_parser(content, path) as connection:
            stack.callback(connection.close)  # An unfinished pass must not keep the copy open.
            yield from connection.sql(query).to_arrow_reader(batch_size)

    schema = pa.schema([(name, pa.string()) for name in names])
    if content.is_buffered and not content.compression and names:
        check_names(names, content.name)
        return replace(from_table(pa.Table.from_batches(read_batches(names, False), schema)), is_buffered=True)
    return RawSource(schema, read_batches, row_count)


def _copy_as_utf8(content: Content, stack: ExitStack) -> Path:
    """Return a copy that DuckDB can read: UTF-8 with no byte order mark, under a name that is not a pattern."""
    with translate_disk_errors(content.name):
        path = stack.enter_context(create_temporary_directory()) / "records.json"
        with path.open("wb") as copy, content.open_utf8() as stream:
            copy.write(stream.read(3).removeprefix(codecs.BOM_UTF8))
            shutil.copyfileobj(stream, copy, 1 << 20)
    return path


@contextmanager
def _connect_parser(content: Content, path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection, and raise its parse errors as DuckbayesError."""
    try:
        with scratch.connect() as connection:
            yield connection
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        if re.search("(?i)utf-?(8|16)", str(error)):
            raise content.build_encoding_error() from None
        cause = get_first_line(error).replace(f' in file "{path}"', "").partition("Error: ")[2]
        cause = _describe_syntax_error(path) or re.split(r"\s+Try |\s+Did you mean", cause)[0].rstrip(". ")
        raise DuckbayesError(f"{content.name} is not valid JSON: {cause}. Correct it, or export it again.") from None


def _describe_syntax_error(path: Path) -> str | None:
    """Return the first syntax error with its line. DuckDB numbers the records, not the lines."""
    if path.stat().st_size > 64 << 20:
        return None
    text, position, decoder = path.read_text("utf-8", "replace"), 0, json.JSONDecoder()
    try:
        while start := re.compile(r"\S").search(text, position):
            position = decoder.raw_decode(text, start.start())[1]
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            return f"line {text.rstrip().count(chr(10)) + 1:,} is cut off"
        return (
            f"{error.msg.lower()} on line {error.lineno:,}, at {format_names([text[error.pos :][:30].splitlines()[0]])}"
        )
    except RecursionError:
        return "it is nested too deeply"
    return None


def _check_shapes(shapes: list[tuple[str, list[str], int, int]], row_count: int, source_name: str) -> None:
    """Raise unless every value is a record. `shapes` are the rows of io/json_keys.sql."""
    for json_type, keys, _, position in shapes:
        if json_type != "OBJECT":
            raise DuckbayesError(
                f"Record {position:,} of {source_name} is not an object, but {json_type.lower()}. Write each record as "
                '{"column": value}. If files were joined, give them as separate sources.'
            )
        if keys:
            check_names(keys, source_name)
    key_counts: Counter[str] = Counter()
    for _, keys, count, _ in shapes:
        key_counts.update(dict.fromkeys(keys, count))
    common_keys = max(shapes, key=lambda shape: (shape[2], len(shape[1])))[1]
    if len(common_keys) > 1 and all(2 * key_counts[key] >= row_count for key in common_keys) and row_count > 3:
        for _, keys, _, position in shapes:
            if keys and not set(keys) & set(common_keys):
                raise DuckbayesError(
                    f"Record {position:,} of {source_name} has none of the keys of the other records, only "
                    f"{format_names(keys, 5)}. If it is metadata or a summary, delete it."
                )


def _unwrap_table(document: Any, source_name: str) -> pa.Table | None:
    """Return the table in a single object, as APIs and pandas write one, or None if the object is itself a record."""
    if not isinstance(document, dict) or not document:
        return None
    lists = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        records = [dict(zip(document["columns"], cells, strict=False)) for cells in document["data"]]
    elif len(lists) == 1 and all(isinstance(record, dict) for record in lists[0]):
        records = lists[0]
    elif all(isinstance(value, dict) and all(map(str.isdecimal, value)) for value in document.values()):
        labels = dict.fromkeys(label for column in document.values() for label in column)
        records = [{name: column.get(label) for name, column in document.items()} for label in labels]
    elif not lists and all(isinstance(value, list) for value in document.values()):
        if len(set(map(len, document.values()))) > 1:
            raise DuckbayesError(f"The lists in {source_name} differ in length. Give each column one value per record.")
        records = [dict(zip(document, cells, strict=True)) for cells in zip(*document.values(), strict=True)]
    elif lists or all(isinstance(value, dict) for value in document.values()):
        raise DuckbayesError(
            f"{source_name} is one object, and it is not clear which parts are the records. Write an array of objects, "
            "as pandas does with orient='records'."
        )
    else:
        return None
    names = dict.fromkeys(name for record in records for name in record)
    return pa.table(
        {str(name): pa.array([format_cell(row.get(name)) for row in records], pa.string()) for name in names}
    )
