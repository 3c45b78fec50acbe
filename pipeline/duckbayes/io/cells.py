"""Conversion of Arrow columns to the types, the text and the Python values that sinks can store."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes.io.columns import cast_column, format_cell, get_text_bytes, get_value_type, is_text

DOUBLE_DIGITS = 15  # The significant decimal digits that a double always preserves.


def is_number(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is an integer, floating-point or decimal type."""
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def get_flat_type(data_type: pa.DataType) -> pa.DataType:
    """Return the value type of `data_type` if every sink supports it, else string."""
    data_type = get_value_type(data_type)
    if pa.types.is_timestamp(data_type):
        return pa.timestamp(data_type.unit, "UTC") if (data_type.tz or "").startswith(("+", "-")) else data_type
    predicates = (pa.types.is_boolean, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal128)
    is_flat = any(predicate(data_type) for predicate in (*predicates, pa.types.is_date, pa.types.is_time))
    return data_type if is_flat else pa.string()


def flatten_column(column: pa.Array) -> pa.Array:
    """Return `column` with its dictionary decoded, and as text if it holds lists, structs, intervals or the like."""
    flat_type = get_flat_type(column.type)
    if is_text(column.type) or (flat_type.id == get_value_type(column.type).id and _is_in_python_range(column)):
        return cast_column(column, flat_type)
    return pa.array(map(format_cell, to_python_values(column)), pa.string())


def flatten_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return `batch` with `flatten_column` applied to each column."""
    return pa.record_batch(list(map(flatten_column, batch.columns)), names=batch.schema.names)


def format_column(column: pa.Array) -> pa.Array:
    """Return `column` as strings that lose no precision. Dates and times are in ISO 8601, with a space for the T."""
    column = flatten_column(column)
    if pa.types.is_floating(column.type):
        return _format_floats(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        return _format_times(column)
    text = column.cast(pa.string())
    if pa.types.is_decimal(column.type) and contains_any(text, b"E"):  # Arrow writes small decimals with an exponent.
        return pa.array([None if cell is None else format(cell, "f") for cell in column.to_pylist()], pa.string())
    return text


def format_float_rows(matrix: NDArray[np.floating], separator: str, terminator: str) -> pa.Array:
    """Return one string per row of `matrix`: its finite numbers joined by `separator`, and then `terminator`.

    orjson prints the shortest round-trip digits about three times faster than Arrow and ten times faster than DuckDB.
    """
    data = np.frombuffer(bytearray(orjson.dumps(matrix.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)), np.uint8)
    data[0] = data[-1] = ord(",")
    commas = np.flatnonzero(data == ord(","))
    if separator != ",":
        data[commas] = ord(separator)
    row_ends = commas[:: matrix.shape[1]].astype(np.int32)
    data[row_ends] = ord(terminator)
    return pa.Array.from_buffers(pa.string(), len(matrix), [None, pa.py_buffer(row_ends + 1), pa.py_buffer(data)])


def contains_any(text: pa.Array, characters: bytes) -> bool:
    """Return whether any cell of the string array `text` contains one of the ASCII `characters`."""
    data = get_text_bytes(text).tobytes()
    return any(character in data for character in characters)


def _format_floats(column: pa.Array) -> pa.Array:
    numbers = (column.cast(pa.float32()) if column.type == pa.float16() else column).to_numpy(zero_copy_only=False)
    text = pc.binary_slice(format_float_rows(numbers[:, np.newaxis], ",", ",").view(pa.binary()), 0, -1)
    text, is_finite = text.view(pa.string()), np.isfinite(numbers)
    if is_finite.all():
        return text
    return pc.if_else(is_finite, text, pc.replace_substring(column.cast(pa.string()), "nan", "NaN"))


def _format_times(column: pa.Array) -> pa.Array:
    """Return timestamps or times with 0, 3, 6 or 9 fractional digits, and any UTC offset as +hh:mm."""
    time_zone = getattr(column.type, "tz", None)
    if time_zone == "UTC":  # Arrow formats naive timestamps many times faster.
        return pc.binary_join_element_wise(_format_times(column.cast(pa.timestamp(column.type.unit))), "+00:00", "")
    with suppress(pa.ArrowInvalid):
        column = column.cast(pa.timestamp("s", time_zone) if pa.types.is_timestamp(column.type) else pa.time32("s"))
    text = column.cast(pa.string())
    if column.type.unit != "s":
        text = pc.replace_substring_regex(text, r"(?:\.0+|(\.(?:\d{3})+?)(?:000)*)([+-]\d+|Z)?$", r"\1\2")
    if time_zone:
        text = pc.binary_replace_slice(pc.replace_substring(text, "Z", "+0000"), -2, -2, ":")
    return text


def to_python_values(column: pa.Array) -> list[Any]:
    """Return the cells of `column`. A value that Python cannot represent, such as the date `infinity`, is text."""
    if pa.types.is_map(column.type):
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    if column.type == pa.month_day_nano_interval():
        return [cell and _format_interval(*cell) for cell in column.to_pylist()]
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)  # The resolution of Python's datetime.
    if _is_in_python_range(column):
        return list(column.to_pylist())
    return [cell.as_py() if _is_in_python_range(pa.array([cell])) else _format_distant_date(cell) for cell in column]


def _is_in_python_range(column: pa.Array) -> bool:
    if pa.types.is_date(column.type) or (pa.types.is_timestamp(column.type) and column.type.unit != "ns"):
        try:
            pc.min_max(column).as_py()
        except OverflowError:
            return False
    return True


def _format_distant_date(date: pa.Scalar) -> str:
    if abs(date.value) == 2 ** (date.type.bit_width - 1) - 1:  # DuckDB's encoding of infinity.
        return "infinity" if date.value > 0 else "-infinity"
    return str(date.cast(pa.string()))


def _format_interval(months: int, days: int, nanoseconds: int) -> str:
    parts = [
        f"{count} {unit}{'' if abs(count) == 1 else 's'}" for count, unit in ((months, "month"), (days, "day")) if count
    ]
    if nanoseconds or not parts:
        parts.append("-" * (nanoseconds < 0) + str(datetime.timedelta(microseconds=abs(nanoseconds) // 1000)))
    return " ".join(parts)
