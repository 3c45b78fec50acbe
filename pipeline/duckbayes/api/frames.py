"""Conversions between the services' Arrow tables and pandas."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa


def to_frame(table: pa.Table, sources: Sequence[object] = ()) -> pd.DataFrame:
    """Return `table` as a DataFrame. If its rows are those of pandas `sources`, it gets their index."""
    # Integers with nulls must not become floats, which would round a long key.
    nullable_types = {
        column.type: pd.UInt64Dtype() if column.type == pa.uint64() else pd.Int64Dtype()
        for column in table.columns
        if column.null_count and pa.types.is_integer(column.type)
    }
    frame = table.to_pandas(types_mapper=nullable_types.get)
    indexes = [source.index for source in sources if isinstance(source, pd.DataFrame)]
    if not indexes or len(indexes) < len(sources):
        return frame
    return frame.set_axis(indexes[0].append(indexes[1:]) if indexes[1:] else indexes[0])


def convert_row(row: Any) -> Any:
    """Return a pandas row or a dictionary as a dictionary with None for missing cells, and anything else unchanged."""
    if not isinstance(row, pd.Series | dict):
        return row
    return {name: None if pd.isna(cell) is True else cell for name, cell in row.items()}
