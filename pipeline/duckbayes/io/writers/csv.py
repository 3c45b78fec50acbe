"""CSV and TSV output."""

import logging
from collections.abc import Iterator
from itertools import groupby
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.errors import format_names
from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.cells import contains_any, format_column, format_float_rows
from duckbayes.io.columns import get_text_bytes, is_text, map_values, match_pattern
from duckbayes.io.writers.sink import TextSink

log = logging.getLogger(__name__)

# Matches what a spreadsheet evaluates: =A1, @SUM(A1), -2+3, +cmd|x!y. Not -, +, -1.5, +44 (0)20, @ann or A+.
_FORMULA = r"(?s)^\s*(?:=\s*[^\s=<>]|[+@-].*(?:[A-Za-z]\d*\(|\|.*!)|[+-][\d.]+[+*^&][\w(])"
_CHUNK_CELL_COUNT = 32_768  # The text of this many cells fits in the CPU cache.
_MIN_CHUNK_ROW_COUNT = 512


class CsvSink(TextSink):
    """CSV with a header. Text that a spreadsheet would evaluate gets a leading ', unless `keep_formulas`."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, separator: str, keep_formulas: bool) -> None:
        super().__init__(file, schema)
        self._separator, self._keep_formulas = separator, keep_formulas
        self._first_formula: str | None = None

    def write_header(self) -> None:
        names = _quote_text(self._escape_formulas(pa.array(self.schema.names, pa.string())), self._separator)
        self.file.write(f"{self._separator.join(names.to_pylist())}\n".encode())

    def write_batch(self, batch: pa.RecordBatch) -> None:
        columns = [
            map_values(column, self._escape_formulas) if is_text(column.type) else column
            for column in map(_decode_large_dictionary, batch.columns)
        ]
        for chunk in encode_csv_rows(pa.record_batch(columns, names=batch.schema.names), self._separator):
            self.file.write(chunk)

    def finish_output(self) -> None:
        if self._first_formula is not None:
            log.warning(
                "Put ' before text that a spreadsheet would run as a formula, such as %s. --keep-formulas leaves it.",
                format_names([self._first_formula]),
            )

    def _escape_formulas(self, text: pa.Array) -> pa.Array:
        text = text.cast(pa.string())
        if self._keep_formulas or not contains_any(text, b"=(|+*^&"):
            return text
        is_formula = match_pattern(text, _FORMULA)
        if not is_formula.true_count:
            return text
        self._first_formula = self._first_formula or text.filter(is_formula)[0].as_py()
        return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def encode_csv_rows(batch: pa.RecordBatch, separator: str = ",") -> Iterator[memoryview]:
    """Yield the rows of `batch` as chunks of CSV at full precision. Null is an empty cell, and empty text is `""`."""
    # Each segment ends in its delimiter. Adjacent doubles, such as the class probabilities, are formatted together.
    segments: list[pa.Array | pa.Scalar | list[np.ndarray]] = []
    for is_double, columns in groupby(batch.columns, _is_finite_double):
        if is_double:
            segments.append([column.to_numpy() for column in columns])
        else:
            for column in columns:
                segments += [_format_cells(column, separator), pa.scalar(separator)]
    if isinstance(segments[-1], pa.Scalar):
        segments[-1] = pa.scalar("\n")
    chunk_size = max(_MIN_CHUNK_ROW_COUNT, _CHUNK_CELL_COUNT // batch.num_columns)

    def encode_chunk(offset: int) -> memoryview:
        rows, parts = slice(offset, offset + chunk_size), []
        for segment in segments:
            if isinstance(segment, list):
                matrix = np.column_stack([numbers[rows] for numbers in segment])
                parts.append(format_float_rows(matrix, separator, "\n" if segment is segments[-1] else separator))
            else:
                parts.append(segment if isinstance(segment, pa.Scalar) else segment[rows])
        return get_text_bytes(pc.binary_join_element_wise(*parts, "", null_handling="replace")).data.cast("B")

    offsets = range(0, batch.num_rows, chunk_size)
    yield from map_in_parallel(encode_chunk, offsets) if len(offsets) > 1 else map(encode_chunk, offsets)


def _is_finite_double(column: pa.Array) -> bool:
    return bool(column.type == pa.float64() and not column.null_count and np.isfinite(column.to_numpy()).all())


def _decode_large_dictionary(column: pa.Array) -> pa.Array:
    """Return `column` decoded if its dictionary has more values than it has rows."""
    is_large = pa.types.is_dictionary(column.type) and is_text(column.type) and len(column.dictionary) > len(column)
    return format_column(column) if is_large else column


def _format_cells(column: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_dictionary(column.type) and is_text(column.type):
        return _quote_text(column.dictionary.cast(pa.string()), separator).take(column.indices)
    return _quote_text(format_column(column), separator)


def _quote_text(text: pa.Array, separator: str) -> pa.Array:
    """Return `text` with the cells quoted that are empty or contain a quote, a line break or `separator`."""
    needs_quotes = pc.equal(pc.binary_length(text), 0)
    if contains_any(text, f'"\r\n{separator}'.encode()):
        needs_quotes = pc.or_(needs_quotes, pc.match_substring_regex(text, f'["\r\n{separator}]'))
    if not needs_quotes.true_count:
        return text
    return pc.if_else(
        needs_quotes, pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', ""), text
    )
