"""Small operations on Arrow columns, shared by the reader and the writer."""

import datetime
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes.values import is_plain_text

TEXT_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


def get_value_type(data_type: pa.DataType) -> pa.DataType:
    """The type of a column's values, whether or not it is a dictionary."""
    return data_type.value_type if pa.types.is_dictionary(data_type) else data_type


def is_text(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is a string type or a dictionary of strings."""
    return is_plain_text(get_value_type(data_type))


def get_standard_type(data_type: pa.DataType) -> pa.DataType:
    """Return the type in which the reader yields a column. Text has two types, and only text has dictionaries."""
    if is_text(data_type):
        return TEXT_DICTIONARY if pa.types.is_dictionary(data_type) else pa.string()
    if pa.types.is_decimal(data_type):  # Of Arrow's four widths, others take only this one.
        return pa.decimal128(data_type.precision, data_type.scale) if data_type.precision <= 38 else pa.string()
    if pa.types.is_float16(data_type):
        return pa.float32()
    return pa.string() if pa.types.is_null(get_value_type(data_type)) else get_value_type(data_type)


def cast_column(column: pa.Array, data_type: pa.DataType) -> pa.Array:
    """Return `column` cast to `data_type`."""
    if column.type == data_type:
        return column
    if pa.types.is_dictionary(column.type) and is_text(column.type):
        column = map_values(column, lambda values: values.cast(pa.string()))  # Arrow cannot decode string views.
    return column.cast(data_type)


def get_distinct_values(column: pa.Array) -> pa.Array:
    """Return a dictionary column's distinct values, or any other column itself."""
    return column.dictionary if pa.types.is_dictionary(column.type) else column


def map_values(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` to every cell, by way of the dictionary if there is one."""
    if not pa.types.is_dictionary(column.type):
        return change(column)
    values = change(column.dictionary)
    return pa.DictionaryArray.from_arrays(column.indices, values, safe=False)


def match_pattern(text: pa.Array, pattern: str) -> pa.Array:
    """Return which cells of `text` contain a match of `pattern`. A null does not."""
    return pc.match_substring_regex(text, pattern).fill_null(False)


def get_text_bytes(text: pa.Array) -> NDArray[np.int8]:
    """Return a view of the concatenated bytes of `text`. Those outside ASCII are negative."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.empty(0, np.int8)
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return np.frombuffer(data, np.int8)[bounds[0] : bounds[-1]]


def format_cell(cell: object) -> str | None:
    """Return the text of `cell` as the CSV writer would write it, or None if it is missing."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, np.generic):
        return format_cell(cell.item())
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return None if cell != cell else repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes | memoryview):
        return bytes(cell).decode(errors="backslashreplace")
    if isinstance(cell, dict | list | tuple):
        return json.dumps(cell, ensure_ascii=False, default=format_cell)
    return str(cell)


def from_objects(cells: Sequence[Any]) -> pa.Array:
    """Return `cells` as a typed column if they have one scalar type, and otherwise as text."""
    cell_types = set(map(type, cells)) - {type(None)}
    if (len(cell_types) <= 1 and bytes not in cell_types) or cell_types == {int, float}:
        try:
            column = pa.array(cells)
            if column.type.num_fields == 0 and not isinstance(column.type, pa.BaseExtensionType):
                return column
        except (pa.ArrowException, OverflowError, TypeError):
            pass  # Such as an integer of over 64 bits, which text holds exactly.
    return pa.array([format_cell(cell) for cell in cells], pa.string())
