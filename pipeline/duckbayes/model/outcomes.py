"""A model's predictions for rows whose labels are known."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckbayes import values
from duckbayes.common.arrays import Codes, Column, Floats, Mask, to_numpy
from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import find_column, normalize_name
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import FIRST_LEVEL, EncodedRows
from duckbayes.model.kernel import MISSING_CLASS, UNKNOWN_CLASS, Model
from duckbayes.model.metrics import Outcomes

_MAX_POSTERIORS = 500_000_000


def get_row_weights(rows: pa.Table, column: str) -> Floats:
    """Return each row's weight from `column`, or 1 if `rows` has no such column."""
    matches = [name for name in rows.column_names if column and normalize_name(name) == normalize_name(column)]
    return np.nan_to_num(values.parse_numbers(rows[matches[0]]), posinf=0) if matches else np.ones(rows.num_rows)


def encode_labels_with_unknown(encoder: CategoricalEncoder, labels: Column) -> tuple[Codes, list[str]]:
    """Return the class index of each of `labels` (negative if it is missing), and the class names.

    The names are the levels of `encoder`, followed by one per key of the labels that `encoder` lacks.
    """
    class_ids, classes = encoder.encode(labels) - FIRST_LEVEL, encoder.levels.to_pylist()
    if len(unknown_indices := np.flatnonzero(class_ids == UNKNOWN_CLASS)):
        texts = values.to_text(labels.take(unknown_indices))
        codes = to_numpy(values.compute_keys(texts, encoder.rules.exact).dictionary_encode().indices)
        class_ids[unknown_indices] = len(classes) + codes
        classes += [text.strip() for text in texts.take(np.unique(codes, return_index=True)[1]).to_pylist()]
    return class_ids, classes


def match_labelled_rows(class_ids: Codes, weights: Floats) -> Mask:
    """Return which rows have a label, known or not, and a weight above 0. `class_ids` is from `encode_labels`."""
    return np.not_equal(class_ids, MISSING_CLASS) & (weights > 0)


def match_known_rows(class_ids: Codes, weights: Floats) -> Mask:
    """Return which rows have one of the model's classes, and a weight above 0."""
    return match_labelled_rows(class_ids, weights) & np.not_equal(class_ids, UNKNOWN_CLASS)


def predict_labelled_rows(
    model: Model, rows: pa.Table, source: str, label_column: str | None = None, encoded: EncodedRows | None = None
) -> Outcomes:
    """Return the outcomes of those of `rows` that have a label and a weight above 0. `encoded` may have their codes.

    A label that `model` lacks is appended to the classes, with no row in the posteriors.
    """
    labels = rows[find_column(label_column or model.label.feature, rows.column_names, source, "--label")]
    actual, classes = encode_labels_with_unknown(model.label, labels)
    weights = get_row_weights(rows, model.settings.weight)
    predicted, posteriors = model.predict(encoded or model.encode(rows, source))
    is_usable = match_labelled_rows(actual, weights)
    if not is_usable.all():
        actual, predicted = actual[is_usable], predicted[is_usable]
        posteriors, weights = posteriors[:, is_usable], weights[is_usable]
    if (weights == 1).all():
        weights = np.broadcast_to(1.0, len(weights))
    return Outcomes(classes, actual.astype(np.int32), predicted.astype(np.int32), posteriors, weights)


def merge_outcomes(label: CategoricalEncoder, parts: Sequence[Outcomes]) -> Outcomes:
    """Return the rows of all `parts`, which a model with the classes of `label` gave. Raise if there are none."""
    names = dict.fromkeys(name for part in parts for name in part.classes)
    collector = OutcomeCollector(label, sum(len(part.actual) for part in parts), list(names))
    for part in parts:
        collector.add_outcomes(part)
    return collector.get_outcomes()


class OutcomeCollector:
    """Concatenates up to `max_rows` outcomes in arrays that are allocated once.

    The classes are those of `label`, and those of `other_names` that it lacks. Parts may name them by any variant.
    """

    def __init__(self, label: CategoricalEncoder, max_rows: int, other_names: Sequence[str] = ()) -> None:
        self._label, self._other_names, self._row_count = label, other_names, 0
        classes = self._encode_names(())[1]
        self._classes, self._ranks = sorted(classes), np.argsort(sorted(range(len(classes)), key=classes.__getitem__))
        if max_rows * len(self._classes) > _MAX_POSTERIORS:
            raise DuckbayesError(
                f"{max_rows:,} rows by {len(self._classes):,} classes are too many to measure. Use fewer rows."
            )
        self._class_maps: dict[tuple[str, ...], NDArray[np.signedinteger]] = {}
        self._actual, self._predicted = np.empty((2, max_rows), np.int16 if len(self._classes) < 2**15 else np.int32)
        self._posteriors = np.zeros((len(self._classes), max_rows))
        self._weights = np.broadcast_to(1.0, max_rows)

    def _encode_names(self, names: Sequence[str]) -> tuple[Codes, list[str]]:
        labels = pa.array([*self._other_names, *names], pa.string())
        class_ids, classes = encode_labels_with_unknown(self._label, labels)
        return class_ids[len(self._other_names) :], classes

    def add_outcomes(self, part: Outcomes) -> None:
        """Append the rows of `part`."""
        if (names := tuple(part.classes)) not in self._class_maps:
            indices = self._ranks[self._encode_names(names)[0]]
            self._class_maps[names] = np.array([*indices, -1], self._actual.dtype)  # The last is for no prediction.
        class_map, span = self._class_maps[names], slice(self._row_count, self._row_count + len(part.actual))
        self._actual[span], self._predicted[span] = class_map[part.actual], class_map[part.predicted]
        for class_index, posteriors in zip(class_map, part.posteriors, strict=False):
            self._posteriors[class_index, span] += posteriors  # A fold may have two classes for one of `label`.
        if part.varying_weights is not None:
            self._weights = np.require(self._weights, requirements="W")
            self._weights[span] = part.weights
        self._row_count = span.stop

    def get_outcomes(self) -> Outcomes:
        """Return all rows that were added. Raise if there are none."""
        if not self._row_count:
            raise DuckbayesError(
                "No row has a label, so there is nothing to measure. Give rows with their true labels."
            )
        outcomes = Outcomes(self._classes, self._actual, self._predicted, self._posteriors, self._weights)
        return outcomes.select_rows(slice(self._row_count))
