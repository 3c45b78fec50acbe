"""Several sources read as one. Small files are opened once, and read in groups on all cores."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import cast

import pyarrow as pa

from duckbayes import values
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import normalize_name
from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.readers.records import BATCH_ROWS, Records
from duckbayes.io.readers.source import FileSource, ObjectSource, Source
from duckbayes.io.readers.stream import RecordStream, merge_streams

_CACHE_BYTES = 128 << 20  # Of small files, kept in memory from the pass that reads their schemas.
_GROUP_CELLS = 1_000_000
_REMOTE_THREADS = 16


class ChainedRecords(Records):
    """The records of `sources`, which have the same columns in any order. A column of several types becomes text."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.name = sources, sources[0].name
        self.column_formats: dict[str, str] = {}
        self._cached_bytes = 0
        with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
            is_remote = any(isinstance(source, ObjectSource) for source in sources)
            self._parts = list((pool.map if is_remote else map)(self._open_part, sources))
        self.expected_rows = sum(part.row_count for part in self._parts) or None
        types: dict[str, set[pa.DataType]] = {normalize_name(name): set() for name in self._parts[0].schema.names}
        for schema, parts in groupby(self._parts, key=lambda part: part.schema):
            if differing_names := types.keys() ^ set(map(normalize_name, schema.names)):
                raise DuckbayesError(
                    f"{next(parts).source.name} and {self.name} have different columns: "
                    f"{format_names(sorted(differing_names))}. Make them the same, or read the files one at a time."
                )
            for field in schema:
                types[normalize_name(field.name)].add(field.type)
        self.schema = pa.schema(
            (field.name, field.type if len(types[normalize_name(field.name)]) == 1 else pa.string())
            for field in self._parts[0].schema
        )

    def _open_part(self, source: Source) -> "_Part":
        with source.open() as records:
            is_small = isinstance(records, RecordStream) and records.raw.is_buffered
            raw_schema = records.raw.schema if isinstance(records, RecordStream) and is_small else None
            part = _Part(source, records.schema, records.expected_rows or 0, raw_schema)
            if (
                isinstance(records, RecordStream)
                and isinstance(source, FileSource)
                and is_small
                and self._cached_bytes < _CACHE_BYTES
            ):
                self._cached_bytes += source.byte_count + 1_000 * len(records.schema)  # With its parsed metadata.
                part.records = records
        return part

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
        schema = pa.schema(map(self.schema.field, self.schema.names if columns is None else columns))

        def read_records(records: Records) -> Iterator[pa.RecordBatch]:
            names = {normalize_name(name): name for name in records.schema.names}
            yield from records.batches(
                [names[normalize_name(name)] for name in schema.names],
                verbatim=[names[normalize_name(name)] for name in verbatim],
                as_typed=as_typed,
                keep_empty_rows=keep_empty_rows,
                null=null,
                default_formats=default_formats,
            )

        def convert_batches(records: Records, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                self.column_formats |= records.column_formats
                if batch.schema != schema:
                    pairs = zip(batch.columns, schema.types, strict=True)
                    arrays = [
                        column if column.type == data_type else values.to_text(column) for column, data_type in pairs
                    ]
                    batch = pa.record_batch(arrays, schema=schema)
                yield batch

        def read_group(parts: list[_Part]) -> list[pa.RecordBatch]:
            streams = [part.get_stream() for part in parts]
            # A local format depends on the evidence of its own file, and an error must name its file.
            with suppress(DuckbayesError):
                merged = merge_streams(streams)
                batches = list(read_records(merged))
                if not merged.has_scanned:
                    return list(convert_batches(merged, batches))
            return [batch for stream in streams for batch in convert_batches(stream, read_records(stream))]

        for is_small, parts in groupby(self._parts, key=lambda part: part.raw_schema is not None):
            if is_small:
                for batches in map_in_parallel(read_group, _group_parts(parts)):
                    yield from batches
            else:
                for part in parts:
                    with part.source.open() as records:
                        yield from convert_batches(records, read_records(records))


@dataclass
class _Part:
    """What the first pass learned of one source."""

    source: Source
    schema: pa.Schema
    row_count: int
    raw_schema: pa.Schema | None  # Only of a small file.
    records: RecordStream | None = None

    def get_stream(self) -> RecordStream:
        """Return the records of a small file, which are in memory and so outlive their `open` block."""
        if self.records:
            return self.records
        with self.source.open() as records:
            return cast(RecordStream, records)


def _group_parts(parts: Iterator[_Part]) -> Iterator[list[_Part]]:
    """Yield runs of `parts` that have one schema and make about one batch."""
    for _, run in groupby(parts, key=lambda part: part.raw_schema):
        group: list[_Part] = []
        row_count = 0
        for part in run:
            group.append(part)
            row_count += part.row_count
            if row_count >= min(BATCH_ROWS // 2, _GROUP_CELLS // len(part.schema)) or len(group) == 64:
                yield group
                group, row_count = [], 0
        if group:
            yield group
