"""Parquet, with one row group per thread and dictionary-encoded text left encoded."""

import json
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.columns import TEXT_DICTIONARY, format_cell, get_value_type, is_text, match_pattern
from duckbayes.io.readers.content import Content, build_read_error
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS, compute_batch_size
from duckbayes.io.readers.stream import RawSource, check_names

_is_unnamed_index = re.compile(r"__index_level_\d+__").fullmatch
Decoder = Callable[[pa.Array], pa.Array]


class _Layout(NamedTuple):
    """What follows from the stored schema of a file. It is cached, because many small files have one schema."""

    types: dict[str, pa.DataType]  # In the order of the records, without an unnamed index that pandas saved.
    leaf_indices: dict[str, list[int]]
    text_names: list[str]
    opaque_fields: list[pa.Field]  # Those for which Arrow may give only the storage.


def open_parquet(content: Content) -> RawSource:
    """Open a Parquet file."""
    with _open_reader(content) as reader:
        metadata, stored_schema = reader.metadata, reader.schema_arrow
        check_names(stored_schema.names, content.name)
        layout = _build_layout(stored_schema.serialize().to_pybytes(), tuple(path[0] for path in reader.column_paths))
        decoders = {
            field.name: decoder
            for field in layout.opaque_fields
            if (decoder := _choose_decoder(reader, field, layout.leaf_indices[field.name][0]))
        }
    is_buffered = content.is_buffered and metadata.num_rows <= BATCH_ROWS
    encoded_names = [
        name
        for name in layout.text_names
        if is_buffered or _is_dictionary_encoded(metadata, layout.leaf_indices[name][0])
    ]
    types = layout.types | dict.fromkeys(decoders, pa.string()) | dict.fromkeys(encoded_names, TEXT_DICTIONARY)
    reopen_reader = partial(_open_reader, content, metadata, [layout.leaf_indices[name][0] for name in encoded_names])

    def read_stored_batches(columns: list[str]) -> Iterator[pa.RecordBatch]:
        indices = [index for name in columns for index in layout.leaf_indices[name]]

        def read_row_groups(groups: list[int]) -> pa.Table:
            with reopen_reader() as reader:
                table = reader.read_row_groups(groups, indices, use_threads=False)
            return table.combine_chunks() if len(groups) > 1 else table

        for batch_size, run in groupby(_plan_reads(metadata), key=lambda read: read[1]):
            reads = [groups for groups, _ in run]
            if batch_size is None:
                for table in map_in_parallel(read_row_groups, reads):
                    yield from table.to_batches(BATCH_ROWS)
            else:
                for groups in reads:
                    with reopen_reader() as reader:
                        yield from reader.iter_batches(batch_size, groups, indices)

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        for batch in read_stored_batches(columns):
            for name in decoders.keys() & columns:
                batch = batch.set_column(columns.index(name), name, decoders[name](batch[name]))
            yield batch

    return RawSource(pa.schema(types), read_batches, metadata.num_rows, is_buffered=is_buffered)


@contextmanager
def _open_reader(
    content: Content, metadata: pq.FileMetaData | None = None, dictionary_indices: list[int] | None = None
) -> Iterator[pq.ParquetReader]:
    """Yield the reader that `pq.ParquetFile` wraps. The wrapper would index the columns again on each open."""
    with content.open_stored() as stream:
        try:
            reader = pq.ParquetReader()
            reader.open(
                stream,
                metadata=metadata,
                read_dictionary=dictionary_indices,
                pre_buffer=content.is_remote,
                buffer_size=0 if content.is_buffered else 1 << 16,
                coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after 2262, and 9999-12-31 is a common value.
                arrow_extensions_enabled=True,
            )
            yield reader
        except pa.ArrowException as error:
            raise build_read_error(content.name, error) from error


@lru_cache(maxsize=8)
def _build_layout(serialized_schema: bytes, leaf_names: tuple[str, ...]) -> _Layout:
    """Return the layout of a file. `leaf_names` has the name of the top-level column of each stored column."""
    schema = pa.ipc.read_schema(pa.py_buffer(serialized_schema))
    index_names = (schema.pandas_metadata or {}).get("index_columns", ())
    fields = sorted(schema, key=lambda field: field.name not in index_names)  # pandas stores its index last.
    fields = [field for field in fields if not _is_unnamed_index(field.name)]
    leaf_indices = defaultdict(list)
    for index, name in enumerate(leaf_names):
        leaf_indices[name].append(index)
    return _Layout(
        {field.name: pa.string() if is_text(field.type) else field.type for field in fields},
        leaf_indices,
        [field.name for field in fields if is_text(field.type)],
        [field for field in fields if _is_binary(field.type) or _get_period_frequency(field)],
    )


def _is_binary(data_type: pa.DataType) -> bool:
    data_type = get_value_type(data_type)
    return data_type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(data_type)


def _get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a pandas period, which Arrow has as an extension type only once pandas is imported."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)


def _choose_decoder(reader: pq.ParquetReader, field: pa.Field, leaf_index: int) -> Decoder | None:
    """Return the function that converts the opaque `field` to text, or None if it is binary data such as a key."""
    if frequency := _get_period_frequency(field):
        return partial(_decode_periods, frequency)
    if reader.metadata.schema.column(leaf_index).converted_type == "INTERVAL":
        return _decode_intervals
    for batch in reader.iter_batches(1024, range(reader.num_row_groups), [leaf_index]):
        with suppress(pa.ArrowInvalid):  # Impala and older writers store text as binary.
            if not match_pattern(batch.column(0).cast(pa.binary()).cast(pa.string()), r"[\x00-\x08]").true_count:
                return _decode_text
        break
    return None


def _decode_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.binary()).cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array(map(format_cell, column.to_pylist()), pa.string())


def _decode_periods(frequency: str, column: pa.Array) -> pa.Array:
    import pandas as pd

    ordinals = getattr(column, "storage", column).to_pylist()
    return pa.array([None if n is None else str(pd.Period(ordinal=n, freq=frequency)) for n in ordinals], pa.string())


def _decode_intervals(column: pa.Array) -> pa.Array:
    """Return the text of Parquet's INTERVAL, which is three integers: months, days and milliseconds."""
    from duckbayes.values import to_text

    parts = [None if cell is None else struct.unpack("<3I", cell) for cell in column.to_pylist()]
    return to_text(pa.array([part and (*part[:2], part[2] * 10**6) for part in parts], pa.month_day_nano_interval()))


def _is_dictionary_encoded(metadata: pq.FileMetaData, leaf_index: int) -> bool:
    """Return whether a column is stored as dictionary codes throughout. If not, Arrow would build a dictionary."""
    if not metadata.num_row_groups or not (column := metadata.row_group(0).column(leaf_index)).has_dictionary_page:
        return False
    if column.total_uncompressed_size <= 4 * column.num_values + 1024:
        return True
    # A few long values make a large dictionary, and would take far more memory still if they were decoded.
    code_bytes = column.total_compressed_size - (column.data_page_offset - column.dictionary_page_offset)
    return bool(code_bytes <= 2 * column.num_values + 1024 and column.num_values <= 1 << 20)


def _plan_reads(metadata: pq.FileMetaData) -> Iterator[tuple[list[int], int | None]]:
    """Yield the row groups of each read, with None if they fit in one batch, or else the number of rows per batch."""
    groups: list[int] = []
    row_count = byte_count = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        group_bytes = max(group.total_byte_size, 4 * group.num_rows * group.num_columns)
        if groups and (row_count + group.num_rows > BATCH_ROWS or byte_count + group_bytes > BATCH_BYTES):
            yield groups, None
            groups, row_count, byte_count = [], 0, 0
        if group_bytes > BATCH_BYTES:
            # Each column of a batch has a fixed cost, which only larger batches amortize when there are hundreds.
            yield [index], compute_batch_size(group.num_rows, group_bytes // (4 if group.num_columns > 500 else 1))
        else:
            groups, row_count, byte_count = [*groups, index], row_count + group.num_rows, byte_count + group_bytes
    if groups:
        yield groups, None
