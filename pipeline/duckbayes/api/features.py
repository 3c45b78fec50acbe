"""What scikit-learn calls X, as the reader's records."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import check_array

from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.readers.frames import is_frame
from duckbayes.io.readers.records import Records

_LARGE_FRAME_ROWS = 50_000


def has_column_names(features: object) -> bool:
    """Return whether the columns of `features` have names in scikit-learn's sense: all of them strings."""
    if isinstance(features, pd.DataFrame):
        return all(isinstance(name, str) for name in features.columns)
    return _is_table(features) or _is_dictionary_list(features)


@contextmanager
def open_features(features: Any, options: ReadOptions, names: Sequence[str] | None = None) -> Iterator[Records]:
    """Yield the records of `features`. An array's columns take `names` in order, or else are named 0, 1 and so on."""
    if _is_dictionary_list(features):
        features = pd.DataFrame(features)
    elif not _is_table(features):
        features = _convert_array(features, names)
    if isinstance(features, pd.DataFrame) and len(features) >= _LARGE_FRAME_ROWS:
        features = _convert_object_columns(features)
    [source] = readers.find_sources([features], options)
    with source.open() as records:
        yield records


def rename_columns(records: Records, names: Sequence[str]) -> pa.Table:
    """Return the unmodified cells of `records` in columns named `names`."""
    _check_column_count(len(records.schema), names)
    table = pa.Table.from_batches(records.batches(verbatim=records.schema.names), records.schema)
    return table.rename_columns(names)


def _is_table(features: object) -> bool:
    return is_frame(features) and getattr(features, "ndim", 2) == 2 and not hasattr(features, "nnz")


def _is_dictionary_list(features: object) -> bool:
    return isinstance(features, list) and bool(features) and isinstance(features[0], dict)


def _convert_array(features: Any, names: Sequence[str] | None) -> pd.DataFrame:
    if isinstance(features, list | tuple):
        features = np.array(features, dtype=object)  # NumPy would convert every cell to a string, NaN included.
    cells = check_array(features, dtype=None, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    if names is not None:
        _check_column_count(cells.shape[1], names)
    return pd.DataFrame(cells, columns=names, copy=False)


def _convert_object_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with its columns of Python strings in Arrow, several times as fast as the reader converts them."""
    frame = frame.copy(deep=False)
    for index in np.flatnonzero(frame.dtypes == np.dtype(object)):
        with suppress(pa.ArrowException, TypeError, UnicodeError):  # The reader converts a column of mixed types.
            frame.isetitem(index, pd.arrays.ArrowExtensionArray(_convert_strings(frame.iloc[:, index].to_numpy())))
    return frame


def _convert_strings(cells: NDArray[Any]) -> pa.Array:
    """Return `cells` in Arrow. A column from a file mostly repeats a few objects, which their addresses identify."""
    addresses = np.frombuffer(cells.tobytes(), np.intp)
    if len(pd.unique(addresses[-_LARGE_FRAME_ROWS:])) > _LARGE_FRAME_ROWS / 10:
        return pa.array(cells, pa.string(), from_pandas=True)
    codes, distinct = pd.factorize(addresses)
    representatives = np.empty(len(distinct), np.intp)
    representatives[codes] = np.arange(len(codes))
    return pa.array(cells[representatives], pa.string(), from_pandas=True).dictionary_encode().take(codes)


def _check_column_count(column_count: int, names: Sequence[str]) -> None:
    if column_count != len(names):
        raise DuckbayesError(
            f"X has {column_count} features, but NaiveBayes is expecting {len(names)} features as input. "
            "Pass the columns that it was fitted on, in that order."
        )
