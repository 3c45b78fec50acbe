"""The bounded sample of rows on which terms are selected and fitted.

Scores are arrays of classes by rows. A margin is another class's score minus that of the row's true class, and margins
are arrays of other classes by rows. Both have single precision, as fitting is bound by memory traffic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckbayes.common.arrays import Codes, Floats
from duckbayes.features.encoder import FIRST_LEVEL, UNSEEN, encode_rows
from duckbayes.model.outcomes import get_row_weights, match_known_rows
from duckbayes.model.terms import index_cells
from duckbayes.training.rows import Rows, sample_indices
from duckbayes.training.trained import TrainedModel

Float32s = NDArray[np.float32]

MAX_ROWS = 200_000
MAX_CELLS = 8_000_000  # Rows times features, and rows times classes.
MAX_MARGINS = 400_000  # Rows times other classes, in a regression.
_MAX_SCANNED_ROWS = 5_000_000  # Rows whose label is read, where few have one.
_MAX_COUNT_TABLE_SPARSITY = 20  # Possible rows per actual row.


@dataclass
class TrainingSample:
    """Labelled rows in random order. A weight of 1 is one row's evidence, and is `weight_unit` in stored counts."""

    table: pa.Table
    class_ids: Codes
    weights: Float32s
    class_totals: Floats  # Over all training rows, in the unit of `weights`.
    weight_unit: float = 1.0
    codes: list[NDArray[Any]] = field(default_factory=list)  # Indexed by encoder id, as is `radices`.
    radices: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.class_ids)

    @property
    def class_count(self) -> int:
        return len(self.class_totals)

    @cached_property
    def other_classes(self) -> Codes:
        """The class index of each margin."""
        return rotate_classes(self.class_ids, self.class_count)[1:]

    def slice_for_regression(self) -> "TrainingSample":
        """Return the first rows, as many as have MAX_MARGINS margins."""
        rows = slice(MAX_MARGINS // (self.class_count - 1))
        codes = [codes[rows] for codes in self.codes]
        return replace(self, class_ids=self.class_ids[rows], weights=self.weights[rows], codes=codes)

    def get_radices(self, encoder_ids: Sequence[int]) -> list[int]:
        """Return the radix of each of `encoder_ids`."""
        return [self.radices[encoder_id] for encoder_id in encoder_ids]

    def compute_cells(self, encoder_ids: Sequence[int]) -> Codes:
        """Return each row's cell in the term of `encoder_ids`: UNSEEN, which adds nothing, if any code is unseen."""
        codes = [self.codes[encoder_id] for encoder_id in encoder_ids]
        is_unseen = np.logical_or.reduce([digits == UNSEEN for digits in codes])
        return np.where(is_unseen, UNSEEN, index_cells(codes, self.get_radices(encoder_ids)))

    def compute_log_priors(self) -> Float32s:
        """Return the log of each class's total as scores, with each row left out of its own class."""
        totals = np.repeat(np.maximum(self.class_totals, 0.01)[:, None], len(self), axis=1)
        totals[self.class_ids, np.arange(len(self))] = np.maximum(self.class_totals[self.class_ids] - self.weights, 0.5)
        log_priors: Float32s = np.log(totals).astype(np.float32)
        return log_priors

    def to_margins(self, scores: Float32s) -> Float32s:
        """Return the margins of `scores`, whose first columns are this sample's rows."""
        rows = np.arange(len(self))
        margins: Float32s = scores[self.other_classes, rows] - scores[self.class_ids, rows]
        return margins

    def to_scores(self, margins: Float32s) -> Float32s:
        """Return the scores that have `margins` and are 0 for each row's true class."""
        scores = np.zeros((self.class_count, len(self)), np.float32)
        scores[self.other_classes, np.arange(len(self))] = margins
        return scores


def rotate_classes(class_ids: NDArray[Any], class_count: int) -> Codes:
    """Return for each of `class_ids` a column of all class indices, which starts with that class."""
    rotated: Codes = (class_ids + np.arange(class_count)[:, None]) % class_count
    return rotated


def draw_sample(trained: TrainedModel, rows: Rows) -> TrainingSample:
    """Return a sample of the labelled `rows`, without codes."""
    settings = trained.settings
    targets = [name for name in (settings.label, settings.weight) if name]
    max_rows = min(MAX_ROWS, MAX_CELLS // max(len(trained.features), len(trained.class_weights)))

    def find_usable_rows(table: pa.Table) -> Codes:
        class_ids = trained.label.encode(table[settings.label]) - FIRST_LEVEL
        return np.flatnonzero(match_known_rows(class_ids, get_row_weights(table, settings.weight)))

    indices = sample_indices(rows.size, min(max_rows * rows.size // trained.row_count, _MAX_SCANNED_ROWS), seed=0)
    if len(indices) > 2 * max_rows:
        indices = indices[find_usable_rows(rows.take_rows(indices, targets))]
    table = rows.take_rows(indices, [*trained.features, *targets])
    table = table.take(find_usable_rows(table))
    weights, unit = get_row_weights(table, settings.weight), 1.0
    if settings.weight and table.num_rows and _is_count_table(trained, table, weights):
        size = int(min(max_rows, weights.sum()))
        table = table.take(np.searchsorted(np.cumsum(weights), (np.arange(size) + 0.5) * (weights.sum() / size)))
        weights = np.ones(size)
    elif settings.weight and table.num_rows:
        unit = float(np.average(weights, weights=weights / weights.max()))  # Leaves Kish's effective sample size.
    order = np.random.default_rng(0).permutation(table.num_rows)
    table = table.take(order)
    class_ids = trained.label.encode(table[settings.label]) - FIRST_LEVEL
    weights = weights[order] / unit
    return TrainingSample(table, class_ids, weights.astype(np.float32), trained.class_weights / unit, unit)


def _is_count_table(trained: TrainedModel, table: pa.Table, weights: Floats) -> bool:
    """Return whether `weights` are whole, no row of `table` repeats, and a large fraction of all possible rows occur.

    In any other table a row is one observation, whatever its weight: as many, it would survive being left out.
    """
    codes = encode_rows([*trained.encoders, trained.label], table).codes
    possible_rows = prod(len(np.unique(digits)) for digits in codes)
    if possible_rows > _MAX_COUNT_TABLE_SPARSITY * table.num_rows or (weights % 1).any():
        return False
    return bool(np.unique(codes, axis=1).shape[1] == table.num_rows)
