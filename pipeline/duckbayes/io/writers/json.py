"""JSON and JSON Lines output."""

from contextlib import suppress

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.io.cells import flatten_column, format_column, is_number
from duckbayes.io.columns import format_cell, get_text_bytes, is_text
from duckbayes.io.writers.sink import TextSink

_CHUNK_ROW_COUNT = 8_192


class JsonLinesSink(TextSink):
    """One object per line."""

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self.write_objects(batch, "{", "}\n")

    def write_objects(self, batch: pa.RecordBatch, opening: str, closing: str) -> None:
        """Write each row of `batch` as its members between `opening` and `closing`."""
        keys = [f"{orjson.dumps(name).decode()}:" for name in _deduplicate_names(self.schema.names)]
        prefixes = [opening + keys[0], *(f",{key}" for key in keys[1:])]
        for offset in range(0, batch.num_rows, _CHUNK_ROW_COUNT):
            values = map(_encode_column, batch.slice(offset, _CHUNK_ROW_COUNT).columns)
            parts = [part for member in zip(prefixes, values, strict=True) for part in member]
            lines = pc.binary_join_element_wise(*parts, closing, "", null_handling="replace", null_replacement="null")
            self.file.write(get_text_bytes(lines).data.cast("B"))


class JsonSink(JsonLinesSink):
    """An array of objects."""

    def write_header(self) -> None:
        self.file.write(b"[")

    def write_batch(self, batch: pa.RecordBatch) -> None:
        if not self.row_count:
            self.write_objects(batch.slice(0, 1), "\n{", "}")
        self.write_objects(batch.slice(0 if self.row_count else 1), ",\n{", "}")

    def finish_output(self) -> None:
        self.file.write(b"\n]\n")


def _encode_column(column: pa.Array) -> pa.Array:
    """Return the JSON text of each cell of `column`. NaN and infinity are null."""
    if pa.types.is_nested(column.type) and _is_json_type(column.type):
        return _encode_cells(column)
    column = _convert_decimals(flatten_column(column))
    text = format_column(column)
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), text, None)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return text
    if getattr(column.type, "tz", None):
        text = pc.replace_substring(text, " ", "T")
    data = get_text_bytes(text).view(np.uint8)
    if ((data < ord(" ")) | (data == ord('"')) | (data == ord("\\"))).any():
        return _encode_cells(text)
    return pc.binary_join_element_wise('"', text, '"', "")


def _encode_cells(column: pa.Array) -> pa.Array:
    return pa.array([orjson.dumps(cell, default=format_cell) for cell in column.to_pylist()], pa.string())


def _convert_decimals(column: pa.Array) -> pa.Array:
    """Return a decimal `column`, such as a sum of integers, as integers or doubles if that is exact."""
    if pa.types.is_decimal(column.type):
        with suppress(pa.ArrowInvalid):
            numbers = column.cast(pa.string()).cast(pa.float64() if column.type.scale else pa.int64())
            if numbers.cast(pa.string()).cast(column.type).equals(column):
                return numbers
    return column


def _is_json_type(data_type: pa.DataType) -> bool:
    """Return whether `data_type` consists only of lists, structs, numbers, booleans and text."""
    if pa.types.is_list(data_type) or pa.types.is_large_list(data_type) or pa.types.is_struct(data_type):
        return all(_is_json_type(data_type.field(index).type) for index in range(data_type.num_fields))
    return is_text(data_type) or is_number(data_type) or bool(pa.types.is_boolean(data_type))


def _deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` with underscores appended to repeated ones, which a query may have."""
    keys: dict[str, None] = {}
    for name in names:
        while name in keys:
            name += "_"
        keys[name] = None
    return list(keys)
