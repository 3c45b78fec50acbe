"""Labels in the caller's type, and their mapping to the model's classes, which are text."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from duckbayes import values
from duckbayes.common.arrays import Codes
from duckbayes.common.errors import DuckbayesError
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.io.columns import from_objects

Labels = NDArray[Any]

_MAX_FRACTIONAL_CLASSES = 20  # More distinct labels that are not all integers are a regression target.


def factorize_labels(labels: Any) -> tuple[Labels, pa.Array]:
    """Return the distinct `labels` in the caller's type, and each row's label as text."""
    indices, uniques = pd.factorize(_convert_to_series(labels))
    distinct = np.asarray(uniques.infer_objects())
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "US":
        distinct = distinct.astype(labels.dtype)
    if distinct.dtype.kind == "c" or (distinct.dtype.kind == "f" and _is_continuous(distinct)):
        raise DuckbayesError("Unknown label type: y holds continuous numbers, not classes. Bin it into classes first.")
    return distinct, _format_labels(distinct).take(pa.array(indices, mask=indices < 0))


def _convert_to_series(labels: Any) -> pd.Series:
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if isinstance(labels, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(labels)
    if hasattr(labels, "to_arrow") and hasattr(labels, "dtype"):  # A Polars series.
        labels = labels.to_arrow()
    if isinstance(labels, pa.Array | pa.ChunkedArray):
        is_encoded_text = pa.types.is_dictionary(labels.type) and values.is_plain_text(labels.type.value_type)
        return (labels.cast(pa.large_string()) if is_encoded_text else labels).to_pandas(integer_object_nulls=True)
    cells = np.array(labels, dtype=object) if isinstance(labels, list | tuple) else np.asarray(labels)
    return pd.Series(column_or_1d(cells, warn=True))


def _is_continuous(numbers: Labels) -> bool:
    return bool(np.isinf(numbers).any() or (len(numbers) > _MAX_FRACTIONAL_CLASSES and (numbers % 1).any()))


def _format_labels(labels: Labels) -> pa.Array:
    return values.to_text(from_objects(list(labels)))


def concatenate_labels(first: Labels, second: Labels) -> Labels:
    """Return `first` and then `second`, without converting numbers to strings."""
    if not len(first) or not len(second):
        return first if len(first) else second
    kinds = {first.dtype.kind, second.dtype.kind}
    return np.concatenate([first, second], dtype=None if len(kinds) == 1 or kinds <= set("iuf") else object)


@dataclass
class ClassLabels:
    """The classes as the caller wrote them, sorted as scikit-learn sorts them."""

    labels: Labels  # May include declared classes that no row has had yet.
    indices: Codes  # The index in `labels` of each of the model's classes.

    @classmethod
    def from_labels(cls, encoder: CategoricalEncoder, observed: Labels, declared: Labels) -> "ClassLabels":
        """Return one label per class of `encoder` or of `declared`. Among variants, the model's displayed one wins."""
        candidates, classes = concatenate_labels(observed, declared), encoder.levels.to_pylist()
        texts = _format_labels(candidates).to_pylist()
        keys_by_text = dict(zip(encoder.raw_values.to_pylist(), encoder.keys.to_pylist(), strict=True))
        new_texts = [text for text in {*texts, *classes} if text not in keys_by_text]
        keys_by_text.update(zip(new_texts, values.compute_key_list(new_texts, encoder.rules.exact), strict=True))
        keys, class_keys = [keys_by_text[text] for text in texts], [keys_by_text[text] for text in classes]
        required_keys, displayed = {*class_keys, *keys[len(observed) :]} - {None}, set(classes)
        selected: dict[str | None, int] = {}
        for index in sorted(range(len(texts)), key=lambda index: texts[index] not in displayed):
            if keys[index] in required_keys:
                selected.setdefault(keys[index], index)
        try:
            order = sorted(selected, key=lambda key: candidates[selected[key]])
        except TypeError:  # Numbers among strings.
            order = sorted(selected, key=lambda key: texts[selected[key]])
        positions = {key: position for position, key in enumerate(order)}
        return cls(candidates[[selected[key] for key in order]], np.array([positions[key] for key in class_keys]))

    @classmethod
    def from_encoder(cls, encoder: CategoricalEncoder, dtype_name: str | None) -> "ClassLabels":
        """Return the classes of `encoder`, cast to the NumPy type `dtype_name` if that is given."""
        levels = encoder.levels.cast(pa.from_numpy_dtype(np.dtype(dtype_name))) if dtype_name else encoder.levels
        labels = levels.to_numpy(zero_copy_only=False)
        return cls.from_labels(encoder, labels, labels[:0])

    @property
    def dtype_name(self) -> str | None:
        """The NumPy type of the labels, if text can be cast back to it."""
        return self.labels.dtype.name if self.labels.dtype.kind in "biuf" else None

    def get_labels(self, class_indices: Codes) -> Labels:
        """Return the labels of the model's classes at `class_indices`, and None for -1."""
        labels = self.labels[self.indices]
        if class_indices.min(initial=0) < 0:
            labels = np.append(labels.astype(object), [None])
        return labels.take(class_indices)
