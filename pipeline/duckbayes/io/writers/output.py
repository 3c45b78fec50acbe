"""Selection of the sink that `WriteOptions` describes."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.scratch import Connection
from duckbayes.config.io import WriteOptions
from duckbayes.io.readers.records import BATCH_ROWS
from duckbayes.io.spool import translate_disk_errors
from duckbayes.io.writers.atomic import check_file, write_atomically
from duckbayes.io.writers.csv import CsvSink
from duckbayes.io.writers.guard import OverwriteGuard
from duckbayes.io.writers.json import JsonLinesSink, JsonSink
from duckbayes.io.writers.markdown import MarkdownSink
from duckbayes.io.writers.sink import Sink
from duckbayes.io.writers.tables import RowReplacement, TableSink, TableTarget
from duckbayes.io.writers.target import BINARY_FORMATS, get_file_format, is_table, validate_write_options
from duckbayes.io.writers.terminal import DrawnTableSink

_STDOUT_BUFFER_BYTES = 16 << 20


def check_output(
    options: WriteOptions,
    guard: OverwriteGuard,
    schema: pa.Schema | None = None,
    *,
    connection: Connection | None = None,
    replacement: RowReplacement | None = None,
) -> None:
    """Raise if `open_sink` would refuse these arguments, and write nothing. Without `schema`, skip the columns."""
    validate_write_options(options)
    if is_table(options):
        TableTarget(options, connection, replacement).check_table(schema, guard)
    elif options.output is not None and options.output != "-":
        check_file(options.output, guard)
        get_file_format(options.output)


@contextmanager
def open_sink(
    options: WriteOptions,
    schema: pa.Schema,
    guard: OverwriteGuard,
    *,
    connection: Connection | None = None,
    replacement: RowReplacement | None = None,
    text_format: str | None = None,
) -> Iterator[Sink]:
    """Yield a sink for batches of `schema`, which publishes them only if the block succeeds and `guard` allows it.

    `--into` without a URL writes through `connection`, which is used only on entry and on exit. `replacement` adds
    to a table after deleting some of its rows. `text_format` overrides the format that the output's name selects.
    """
    check_output(options, guard, schema, connection=connection, replacement=replacement)
    with ExitStack() as stack:
        sink: Sink
        if is_table(options):
            sink = TableSink(TableTarget(options, connection, replacement), schema)
        elif options.output is None or options.output == "-":
            is_terminal = sys.stdout.isatty()
            text_format = text_format or ("table" if is_terminal else "csv")
            sink = _create_text_sink(stack.enter_context(_spool_stdout()), text_format, schema, options, is_terminal)
        else:
            file_format, compression = get_file_format(options.output)
            if text_format and file_format in BINARY_FORMATS:
                raise UsageError(f"{options.output} cannot hold the format {text_format}. Leave out --format.")
            staging_path = stack.enter_context(write_atomically(options.output, guard))
            if file_format in BINARY_FORMATS:
                sink = _create_binary_sink(staging_path, file_format, schema)
            else:
                file: IO[bytes] = stack.enter_context(staging_path.open("wb"))
                if compression:
                    file = stack.enter_context(pa.CompressedOutputStream(file, compression))
                sink = _create_text_sink(file, text_format or file_format, schema, options, is_terminal=False)
        yield stack.enter_context(sink)


def write_table(table: pa.Table, options: WriteOptions | None = None, text_format: str | None = None) -> None:
    """Write the in-memory `table`, by default to standard output. `text_format` is table, csv, json or markdown."""
    with open_sink(options or WriteOptions(), table.schema, OverwriteGuard(), text_format=text_format) as sink:
        for batch in table.to_batches(BATCH_ROWS):
            sink.write(batch)


def _create_binary_sink(path: Path, file_format: str, schema: pa.Schema) -> Sink:
    if file_format == "parquet":
        from duckbayes.io.writers.parquet import ParquetSink

        return ParquetSink(path, schema)
    from duckbayes.io.writers.workbook import WorkbookSink

    return WorkbookSink(path, schema)


def _create_text_sink(
    file: IO[bytes], text_format: str, schema: pa.Schema, options: WriteOptions, is_terminal: bool
) -> Sink:
    if text_format == "table":
        return DrawnTableSink(file, schema, is_terminal)
    if text_format in ("csv", "tsv"):
        return CsvSink(file, schema, "," if text_format == "csv" else "\t", options.keep_formulas)
    return {"json": JsonSink, "jsonl": JsonLinesSink, "markdown": MarkdownSink}[text_format](file, schema)


@contextmanager
def _spool_stdout() -> Iterator[IO[bytes]]:
    """Yield a file that is copied to standard output after the block, so that a failed run prints no partial result."""
    with translate_disk_errors("the output"), tempfile.SpooledTemporaryFile(_STDOUT_BUFFER_BYTES) as buffer:
        yield buffer
        buffer.seek(0)
        try:
            sys.stdout.flush()
            if hasattr(sys.stdout, "buffer"):
                shutil.copyfileobj(buffer, sys.stdout.buffer, 1 << 20)
            else:  # A notebook's stream accepts only text.
                sys.stdout.writelines(line.decode() for line in buffer)
            sys.stdout.flush()
        except OSError as error:
            # Python flushes again at exit, and would report the error a second time.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if not isinstance(error, BrokenPipeError):  # A consumer such as `head` may close the pipe early.
                raise DuckbayesError(
                    f"Cannot write to standard output: {error.strerror}. Check the free space where it goes."
                ) from error
