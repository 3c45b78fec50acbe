"""Tables in memory: pandas, Polars, Arrow, and any other object that exports an Arrow stream."""

import sys
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError
from duckbayes.io.columns import cast_column, from_objects, get_standard_type
from duckbayes.io.readers.stream import RawSource, check_names, from_table


def is_frame(value: object) -> bool:
    """Return whether `value` is a table in memory."""
    return (
        hasattr(value, "__arrow_c_stream__") or isinstance(value, Mapping) or _is_instance(value, "polars", "LazyFrame")
    )


def open_frame(frame: Any, name: str) -> RawSource:
    """Open the columns of `frame`. The index of a pandas frame is not one of them."""
    try:
        table = _convert_frame(frame)
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise DuckbayesError(
            f"Cannot read {name} as a table: {error}. Pass a data frame with named columns."
        ) from error
    check_names(table.column_names, name)
    # Before any slicing, since every slice of a dictionary column would convert the whole dictionary again.
    types = [
        get_standard_type(field.type) if pa.types.is_dictionary(field.type) else field.type for field in table.schema
    ]
    columns = [
        pa.chunked_array([cast_column(part, data_type) for part in column.chunks], data_type)
        for column, data_type in zip(table.columns, types, strict=True)
    ]
    return from_table(pa.table(columns, table.column_names))


def _is_instance(value: object, module: str, class_name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))


def _convert_frame(frame: Any) -> pa.Table:
    if _is_instance(frame, "pandas", "DataFrame"):
        return pa.table([_convert_series(series) for _, series in frame.items()], list(map(str, frame.columns)))
    if isinstance(frame, Mapping):
        return pa.table(list(map(from_objects, _list_columns(frame))), list(map(str, frame)))
    if _is_instance(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    return frame.to_arrow() if _is_instance(frame, "polars", "DataFrame") else pa.table(frame)


def _list_columns(mapping: Mapping[Any, Any]) -> list[list[Any]]:
    """Return the cells of each column of `mapping`, which has a sequence per column or is one row."""
    is_scalar = [isinstance(value, str | bytes) or not isinstance(value, Iterable) for value in mapping.values()]
    if any(is_scalar) and not all(is_scalar):
        raise TypeError("the dictionary has both single values and sequences")
    return [[value] if any(is_scalar) else list(value) for value in mapping.values()]


def _convert_series(series: Any) -> pa.Array:
    if series.dtype != object:
        try:
            column = pa.array(series, from_pandas=True)
            if not isinstance(get_standard_type(column.type), pa.BaseExtensionType):
                return column
        except (pa.ArrowException, TypeError):
            pass  # Sparse columns, mixed categories and the like have no Arrow type.
    return from_objects(series.astype(object).to_numpy(na_value=None, copy=True).tolist())
