"""The steps that every format shares: validation of names and sizes, missing values, and local formats."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common import limits
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import BATCH_COLUMN, make_unique_name, normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import cast_column, get_distinct_values, get_standard_type, get_text_bytes, is_text
from duckbayes.io.readers.local_formats import FormatConverter
from duckbayes.io.readers.records import BATCH_ROWS, Records, compute_batch_size

_MAX_NAME_LENGTH = 10_000
SAVED_INDEX = ("", "Unnamed: 0")  # The column names under which pandas writes an unnamed index.


@dataclass
class RawSource:
    """A source as its format's reader gives it. `read` takes the column names, and whether to keep empty rows."""

    schema: pa.Schema
    read: Callable[[list[str], bool], Iterable[pa.RecordBatch]]
    expected_rows: int | None = None
    delimiter: str | None = None  # Of a text file. With semicolons, 1.234 is often an integer.
    is_buffered: bool = False  # The source is small and in memory, so `read` works after it is closed.
    is_standard: bool = False  # A dataset's table, whose local formats `load` has already converted.


def from_table(table: pa.Table) -> RawSource:
    """Return the source of the rows of `table`."""
    batch_size = compute_batch_size(table.num_rows, table.get_total_buffer_size())

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        selected = table.select(columns)
        for start in range(0, table.num_rows, batch_size):
            yield from selected.slice(start, batch_size).combine_chunks().to_batches()

    return RawSource(table.schema, read_batches, table.num_rows)


def from_arrow(
    name: str, schema: pa.Schema, make_batches: Callable[[list[str]], Iterable[pa.RecordBatch]], options: ReadOptions
) -> Records:
    """Return the records of an Arrow stream. `make_batches` takes the column names.

    A column in a local format is scanned in a second stream while the first is open, so each call must return an
    independent stream: with DuckDB, one from a new cursor.
    """
    raw = RawSource(schema, lambda columns, _: make_batches(columns), is_standard=BATCH_COLUMN in schema.names)
    return RecordStream(name, raw, options)


def check_names(names: Sequence[str], source_name: str) -> None:
    """Raise if `names` are none or too many, or if one is invalid or repeated."""
    if problem := _find_name_problem(tuple(names)):
        raise DuckbayesError(problem.replace("{source}", source_name, 1))


@lru_cache(maxsize=8)  # Many small files have the same columns.
def _find_name_problem(names: tuple[str, ...]) -> str | None:
    if not names:
        return "{source} has no columns. Check the step that wrote it."
    if len(names) > limits.COLUMNS:
        return f"{{source}} has {len(names):,} columns, and the limit is {limits.COLUMNS:,}. Leave some out."
    positions = defaultdict(list)
    for position, name in enumerate(names, 1):
        if "\0" in name or len(name) > _MAX_NAME_LENGTH:
            return (
                f"Column {position} of {{source}} is named {format_names([name])}. A name has at most "
                f"{_MAX_NAME_LENGTH:,} characters, and no NUL. Rename it, or check that this is the right file."
            )
        positions[normalize_name(name)].append(position)
    for first, *others in positions.values():
        if others:
            return (
                f"{{source}} has two columns named {format_names([names[first - 1]])} (columns {first} and "
                f"{others[0]}; case and outer spaces do not count). Rename one. In a CSV file or sheet, --columns "
                "with --header-row gives the columns new names."
            )
    return None


def set_null(column: pa.Array, mask: pa.Array) -> pa.Array:
    """Return `column` with null where `mask` is true."""
    if not mask.true_count:
        return column
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(set_null(column.indices, mask), column.dictionary, safe=False)
    return pc.if_else(mask, pa.scalar(None, column.type), column)


def _apply_null_texts(column: pa.Array, null_texts: Sequence[str]) -> pa.Array:
    """Return `column` with null for NaN and for `null_texts`. In a typed column, "-999" names the number."""
    if pa.types.is_floating(column.type):
        column = set_null(column, pc.is_nan(column))
    texts = [text.strip() for text in null_texts]
    if texts and is_text(column.type):
        data = get_text_bytes(get_distinct_values(column)).tobytes()
        if not any(text.encode() in data for text in texts):
            return column
        is_null = pc.is_in(pc.utf8_trim_whitespace(get_distinct_values(column)), pa.array(texts))
        return set_null(column, is_null.take(column.indices) if pa.types.is_dictionary(column.type) else is_null)
    for text in texts:
        with suppress(pa.ArrowException):  # This text is not a value of the column's type.
            column = set_null(column, pc.equal(column, pa.scalar(text).cast(column.type)))
    return column


@lru_cache(maxsize=8)
def _build_schema(serialized_schema: bytes) -> tuple[pa.Schema, dict[str, str], bool]:
    """Return the schema without a saved index, each column's name in the raw source, and whether these are valid."""
    raw_schema = pa.ipc.read_schema(pa.py_buffer(serialized_schema))
    fields, raw_names = [], {}
    for position, field in enumerate(raw_schema, 1):
        if position > 1 or field.name not in SAVED_INDEX or not pa.types.is_integer(field.type):
            name = field.name if field.name.strip() else make_unique_name(f"column{position}", raw_schema.names, "_")
            fields.append((name, get_standard_type(field.type)))
            raw_names[name] = field.name
    return pa.schema(fields), raw_names, bool(fields) and not _find_name_problem(tuple(raw_schema.names))


class RecordStream(Records):
    """The records of a raw source. `check_unchanged` runs after the last batch, and before an error is raised."""

    def __init__(
        self, name: str, raw: RawSource, options: ReadOptions, check_unchanged: Callable[[], None] = lambda: None
    ) -> None:
        self.schema, self.raw_names, is_valid = _build_schema(raw.schema.serialize().to_pybytes())
        if not is_valid:
            check_names(raw.schema.names if self.raw_names else [], name)
        self.name, self.raw, self.expected_rows = name, raw, raw.expected_rows
        self.column_formats: dict[str, str] = {}
        self.options, self.check_unchanged = options, check_unchanged
        self.has_scanned = False  # A pass has found a local format, and has scanned the source for its evidence.

    def batches(
        self,
        columns: Sequence[str] | None = None,
        *,
        verbatim: Collection[str] = (),
        as_typed: Collection[str] = (),
        keep_empty_rows: bool = False,
        null: Sequence[str] = (),
        default_formats: Mapping[str, str] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        types = dict(zip(self.raw_names, self.schema.types, strict=True))
        names = list(types if columns is None else columns)
        schema = pa.schema([(name, types[name]) for name in names])
        verbatim = set(verbatim)
        as_typed = set(map(normalize_name, [*as_typed, *self.options.as_typed]))
        convertible = [
            name
            for name in types
            if is_text(types[name]) and name not in verbatim and normalize_name(name) not in as_typed
        ]
        read_cells = partial(self._read_cells, [*self.options.null, *null])
        converter = FormatConverter(
            self.name,
            [] if self.raw.is_standard else convertible,
            read_cells,
            self.options,
            self.raw.delimiter,
            default_formats or {},
        )
        for cells in read_cells(names or self.schema.names[:1], verbatim, keep_empty_rows):
            arrays = [converter.convert_column(name, cells[name]) for name in names]
            self.column_formats |= converter.column_formats
            self.has_scanned = converter.has_scanned
            yield pa.RecordBatch.from_arrays(arrays, schema=schema) if names else pa.record_batch(cells).select([])
        self.check_unchanged()

    def _read_cells(
        self, null_texts: Sequence[str], names: list[str], verbatim: Collection[str] = (), keep_empty_rows: bool = False
    ) -> Iterator[dict[str, pa.Array]]:
        """Yield each batch as arrays by name, with their standard types and, unless `verbatim`, with nulls applied."""
        types = {name: self.schema.field(name).type for name in names}
        try:
            for batch in self.raw.read([self.raw_names[name] for name in types], keep_empty_rows):
                if not batch.num_rows:
                    continue
                cells = {}
                for name, data_type in types.items():
                    column = cast_column(batch.column(self.raw_names[name]), data_type)
                    self._check_lengths(name, column)
                    cells[name] = column if name in verbatim else _apply_null_texts(column, null_texts)
                yield cells
        except DuckbayesError:
            self.check_unchanged()  # A file that is still being written looks damaged: name the real cause.
            raise

    def _check_lengths(self, name: str, column: pa.Array) -> None:
        values = get_distinct_values(column)
        if values.type in (pa.string(), pa.binary()) and len(get_text_bytes(values)) > limits.CELL_BYTES:
            max_length = pc.max(pc.binary_length(values)).as_py() or 0
            if max_length > limits.CELL_BYTES:
                raise DuckbayesError(
                    f"Column {name!r} of {self.name} has a cell of {max_length:,} bytes, and the limit is "
                    f"{limits.CELL_BYTES:,}. Shorten the cell, or leave the column out."
                )


def merge_streams(streams: Sequence[RecordStream]) -> RecordStream:
    """Return small `streams` of one raw schema as one table, because each column of a batch has a fixed cost."""
    first = streams[0]

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        batches = [batch for stream in streams for batch in stream.raw.read(columns, keep_empty_rows)]
        if batches:
            yield from pa.Table.from_batches(batches).combine_chunks().to_batches(BATCH_ROWS)

    def check_unchanged() -> None:
        for stream in streams:
            stream.check_unchanged()

    return RecordStream(first.name, replace(first.raw, read=read_batches), first.options, check_unchanged)
