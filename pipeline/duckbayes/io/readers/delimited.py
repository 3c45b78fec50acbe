"""CSV and other delimited text, parsed by Arrow on all cores."""

import io
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from duckbayes.common.arrays import combine_chunks
from duckbayes.common.errors import DuckbayesError, format_count, format_names
from duckbayes.common.parallel import map_in_parallel
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import match_pattern
from duckbayes.io.readers import non_records
from duckbayes.io.readers.chunks import Chunk, split_chunks
from duckbayes.io.readers.content import Content
from duckbayes.io.readers.dialect import find_dialect, split_rows
from duckbayes.io.readers.non_records import RowClassifier, SkippedRow
from duckbayes.io.readers.records import BATCH_BYTES, BATCH_ROWS
from duckbayes.io.readers.stream import RawSource, set_null

CHUNK_BYTES = 4 << 20
_MIN_CHUNK_ROWS = 8_192  # With fewer, the fixed cost of each column outweighs that of its cells.
_MIN_TRUNCATION_ROWS = 10


def open_delimited(content: Content, options: ReadOptions) -> RawSource:
    """Open a delimited file. Every column is text."""
    reader = _DelimitedReader(content, options)
    dialect = reader.dialect
    schema = pa.schema([(name, pa.string()) for name in dialect.header.names.values()])
    expected_rows = round((content.byte_count - dialect.data_offset) / dialect.row_bytes) or None
    is_buffered = content.is_buffered and not content.compression
    return RawSource(schema, reader.read_batches, expected_rows, dialect.delimiter, is_buffered)


class _DelimitedReader:
    """Every pass parses every column, so that the rows that it skips do not depend on the columns requested."""

    def __init__(self, content: Content, options: ReadOptions) -> None:
        self.dialect = find_dialect(content, options)
        self._content, self._options, self._header = content, options, self.dialect.header
        self._classifier = RowClassifier(self._header, options)
        self._has_logged = False

    def read_batches(self, columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        """Yield `columns` of the records. The first complete pass logs the other rows."""
        read_chunk = partial(self._read_records, columns, keep_empty_rows)
        examples: list[SkippedRow] = []
        skipped_count = 0
        chunks = self._split_chunks()
        for first in chunks:
            results = [read_chunk(first)] if first.is_last else map_in_parallel(read_chunk, chain([first], chunks))
            for table, skipped_rows, count in results:
                examples, skipped_count = (
                    (examples + skipped_rows)[: non_records.REPORTED_ROW_COUNT],
                    skipped_count + count,
                )
                yield from table.to_batches(BATCH_ROWS)
        if skipped_count and not self._has_logged:
            self._has_logged = True
            non_records.log_skipped_rows(self._content.name, examples, skipped_count)

    def _split_chunks(self) -> Iterator[Chunk]:
        row_bytes = self.dialect.row_bytes
        size = min(max(CHUNK_BYTES, _MIN_CHUNK_ROWS * row_bytes), BATCH_BYTES / 2, BATCH_ROWS * row_bytes)
        is_expanded = self._content.compression or self._content.encoding
        size = min(size, max((16 if is_expanded else 1) * self._content.byte_count, 1 << 14))
        return split_chunks(self._content, self.dialect.data_offset, int(size), self.dialect.delimiter)

    def _read_records(
        self, columns: list[str], keep_empty_rows: bool, chunk: Chunk
    ) -> tuple[pa.Table, list[SkippedRow], int]:
        """Return `columns` of the records in `chunk`, its first skipped rows, and the number of its skipped rows."""
        table, line_indices, skipped_rows = self._parse_chunk(chunk)
        skipped_count = len(skipped_rows)
        if len(table):
            is_dropped, reasons = self._classifier.find_non_records(
                table, self._parse_earlier if chunk.is_last else None
            )
            is_dropped &= not keep_empty_rows or table.num_columns == 1
            is_dropped[list(reasons)] = True
            skipped_count += len(reasons)
            for position, (index, reason) in enumerate(reasons.items()):
                if position < non_records.REPORTED_ROW_COUNT or reason == non_records.FOREIGN_HEADER:
                    line_index = line_indices[index] if line_indices else self._find_line_index(chunk, index)
                    cells = [column[index].as_py() or "" for column in table.columns]
                    skipped_rows.append(self._build_skipped_row(chunk, line_index, cells, reason))
                if reason == non_records.FOREIGN_HEADER:
                    raise non_records.build_foreign_header_error(self._content.name, skipped_rows[-1])
            if chunk.is_last and chunk.data[-1] not in b'\r\n"' and not is_dropped[-1] and table.num_columns > 1:
                self._check_last_cell(chunk, combine_chunks(table.column(-1)))
            if is_dropped.any():
                table = table.filter(~is_dropped)
        chunk.release_buffer()
        return table.select(columns), skipped_rows, skipped_count

    def _parse_earlier(self) -> Iterator[pa.Table]:
        return (self._parse_chunk(chunk)[0] for chunk in self._split_chunks() if not chunk.is_last)

    def _parse_chunk(self, chunk: Chunk) -> tuple[pa.Table, list[int], list[SkippedRow]]:
        """Return the rows of `chunk` and, if their widths differ, their line indices and the short rows skipped."""
        offsets = pa.py_buffer(struct.pack("=ii", 0, len(chunk.data)))
        try:  # Validating the chunk as one string is several times as fast as validating each cell.
            pa.StringArray.from_buffers(1, offsets, pa.py_buffer(chunk.data)).validate(full=True)
        except pa.ArrowInvalid:
            raise self._content.build_encoding_error() from None
        dialect, names = self.dialect, self._header.names
        keys = list(map(str, range(dialect.width)))
        try:
            table = csv.read_csv(
                pa.py_buffer(chunk.data),
                csv.ReadOptions(use_threads=False, block_size=len(chunk.data) + 1, column_names=keys),
                csv.ParseOptions(
                    delimiter=dialect.delimiter, newlines_in_values=True, ignore_empty_lines=dialect.width > 1
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            table = None
        unnamed = (index for index in range(self._header.has_row_numbers, dialect.width) if index not in names)
        line_indices: list[int] = []
        skipped_rows: list[SkippedRow] = []
        if table is None or any(table.column(index).null_count < len(table) for index in unnamed):
            table, line_indices, skipped_rows = self._parse_irregular_chunk(chunk)
        else:
            table = table.select(list(names)).combine_chunks().rename_columns(list(names.values()))
        if dialect.is_padded:
            columns = [pc.ascii_trim(combine_chunks(column), " ") for column in table.columns]
            table = pa.table([set_null(column, pc.equal(column, "")) for column in columns], table.column_names)
        return table, line_indices, skipped_rows

    def _parse_irregular_chunk(self, chunk: Chunk) -> tuple[pa.Table, list[int], list[SkippedRow]]:
        """Parse row by row. A row of another width must lack only empty cells, or not be a record."""
        names = self._header.names
        rows: list[list[str]] = []
        line_indices, skipped_rows, min_width = [], [], max(names) + 1
        for line_index, cells in self._split_rows(chunk):
            unnamed = (cell for i, cell in enumerate(cells) if i >= self._header.has_row_numbers and i not in names)
            if len(cells) < min_width or (len(cells) > len(names) and "".join(unnamed).strip()):
                padded_cells = cells + [""] * (len(names) - len(cells))
                reason = self._classifier.classify_row(padded_cells, rows[-1] if rows else (), is_short=True)
                if not reason:
                    raise self._build_width_error(self._locate_line(chunk, line_index)(), cells)
                if reason != non_records.EMPTY:
                    skipped_rows.append(self._build_skipped_row(chunk, line_index, cells, reason))
                if reason != non_records.EMPTY or len(cells) <= 1 < self.dialect.width:
                    continue
                cells = [""] * min_width
            rows.append(cells)
            line_indices.append(line_index)
        columns = {name: pa.array([row[index] or None for row in rows], pa.string()) for index, name in names.items()}
        return pa.table(columns), line_indices, skipped_rows

    def _split_rows(self, chunk: Chunk) -> Iterator[tuple[int, list[str]]]:
        return split_rows(io.StringIO(str(chunk.data, "utf-8"), newline=""), self.dialect.delimiter, is_padded=False)

    def _find_line_index(self, chunk: Chunk, row_index: int) -> int:
        """Return the line of `chunk` on which row `row_index` of Arrow's table starts."""
        line_indices = (index for index, cells in self._split_rows(chunk) if cells or self.dialect.width == 1)
        return next(islice(line_indices, row_index, None))

    def _locate_line(self, chunk: Chunk, line_index: int) -> Callable[[], int]:
        offset = chunk.offset
        return lambda: self._content.find_line_number(offset) + line_index

    def _build_skipped_row(self, chunk: Chunk, line_index: int, cells: Sequence[str], reason: str) -> SkippedRow:
        return SkippedRow(reason, self.dialect.delimiter.join(cells), self._locate_line(chunk, line_index))

    def _check_last_cell(self, chunk: Chunk, column: pa.Array) -> None:
        """Raise if the cell that ends a file with no final line break is the beginning of a value of `column`."""
        if self._options.keep_all_rows or (chunk.data[-1] == ord(self.dialect.delimiter) and column[-1].is_valid):
            return
        last_index = max(self._header.names)
        sample = [
            "".join(row.cells[last_index : last_index + 1]) or None
            for row in self._header.sample
            if chunk.offset > self.dialect.data_offset
        ]
        cell, others = column[-1].as_py() or "", pa.concat_arrays([pa.array(sample[:-1], pa.string()), column[:-1]])
        if len(others) < _MIN_TRUNCATION_ROWS or self.dialect.width > last_index + 1:
            return
        if cell:
            values, counts = pc.value_counts(others.drop_null()).flatten()
            lengths = np.unique(pc.utf8_length(values))
            is_prefix = pc.any(pc.starts_with(values, cell)).as_py() and pc.min(counts).as_py() > 1
            is_fixed_width = len(lengths) == 1 and not match_pattern(values, r"^\d+$|^\D+$").true_count
            is_truncated = cell not in values.to_pylist() and (is_prefix or (is_fixed_width and len(cell) < lengths[0]))
        else:
            is_truncated = not others.null_count
        if is_truncated:
            line_number = self._locate_line(chunk, max(index for index, _ in self._split_rows(chunk)))()
            raise DuckbayesError(
                f"Line {line_number:,} of {self._content.name} seems to be cut off: the file ends in "
                f"{format_names([cell]) if cell else 'an empty cell'}, unlike the other rows, with no line break. "
                "Export "
                "or copy it again. If the line is complete, add a line break after it, or pass --keep-all-rows."
            )

    def _build_width_error(self, line_number: int, cells: list[str]) -> DuckbayesError:
        line, delimiter = f"Line {line_number:,} of {self._content.name}", self.dialect.delimiter
        if len(cells) == self._header.width:
            return DuckbayesError(f"{line} has a value in a column with no name. Name the column, or clear the cell.")
        return DuckbayesError(
            f"{line} has {format_count(len(cells), 'field')}, but the table has "
            f"{format_count(self._header.width, 'column')}: {format_names([delimiter.join(cells)])}. Correct the line, "
            f"which may be cut off, and quote any value that holds {delimiter!r}. If the layout was misread, pass "
            "--delimiter, --header-row or --columns."
        )
