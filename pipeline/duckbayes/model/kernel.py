"""The scoring kernel: a class's score is its log prior plus the look-ups of every term."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import exp, inf, prod
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, Floats
from duckbayes.common.errors import DuckbayesError, format_names, suggest_name
from duckbayes.common.names import normalize_name
from duckbayes.common.tolerances import TIE
from duckbayes.config.training import Settings
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN, EncodedRows, encode_rows
from duckbayes.model.structure import ModelStructure
from duckbayes.model.terms import TableTerm, Term

UNKNOWN_CLASS, MISSING_CLASS = UNSEEN - FIRST_LEVEL, MISSING - FIRST_LEVEL
_BLOCK_CELLS = 131_072  # Rows times classes that are summed at a time, to stay in the processor's cache.
_MERGED_CELLS, _TOTAL_MERGED_CELLS = 32_768, 1_000_000  # The limits on one merged table, and on all of them.


class MissingFeatureError(DuckbayesError):
    """The input has no column for a feature of the model."""


@dataclass(eq=False)
class Feature:
    """A column that the model reads, and its distribution in training."""

    name: str
    encoder_id: int  # Its first encoder.
    counts: Floats  # The weight of the rows with each code of that encoder.
    novelty: float  # The expected fraction of unseen values.


@dataclass(eq=False)
class Model(ModelStructure):
    """Everything that scoring needs, with the scores read from the views of one version."""

    name: str
    settings: Settings
    log_prior: Floats
    features: list[Feature]
    held_out: dict[str, Any] | None

    @property
    def base_name(self) -> str:
        """The `name` of a stored version without its `@version`."""
        return self.name.rpartition("@")[0]

    @cached_property
    def classes(self) -> list[str]:
        return list(self.label.levels.to_pylist())

    @cached_property
    def probability_columns(self) -> list[str]:
        """The output column of each class. Under --exact, two classes may differ only in case."""
        columns: dict[str, str] = {}
        for name in self.classes:
            while normalize_name(name) in columns:
                name += "_"
            columns[normalize_name(name)] = f"p_{name}"
        return list(columns.values())

    @cached_property
    def dense_terms(self) -> list[TableTerm]:
        """The terms whose table is indexed directly by cell."""
        return [term for term in self.terms if isinstance(term, TableTerm) and term.occupied_cells is None]

    @cached_property
    def _merged_terms(self) -> list[Term]:
        """Fewer terms with the same sum: small tables are added in advance, over their joint cells."""
        dense = self.dense_terms
        max_cells = min(_MERGED_CELLS, _TOTAL_MERGED_CELLS // max(len(dense), 1)) // self.class_count
        groups = group_by_size([term.table_length for term in dense], max_cells)
        merged = [reduce(TableTerm.merge_with, (dense[index] for index in group)) for group in groups]
        dense_ids = {term.term_id for term in dense}
        return [*merged, *(term for term in self.terms if term.term_id not in dense_ids)]

    def match_columns(self, columns: Sequence[str], source: str) -> list[str]:
        """Return the name in `columns` of each feature. `source` names the input in the error if one is absent."""
        columns_by_key = {normalize_name(column): column for column in columns}
        expected = {normalize_name(feature.name): feature.name for feature in self.features}
        if absent := [name for key, name in expected.items() if key not in columns_by_key]:
            unmatched = [column for key, column in columns_by_key.items() if key not in expected]
            raise MissingFeatureError(
                f"{source} has no column {format_names(absent)}, which {self.name} needs."
                f"{suggest_name(absent[0], unmatched)} Rename or add it there, or train again with --ignore."
            )
        return [columns_by_key[key] for key in expected]

    def encode(self, rows: pa.Table, source: str = "The input") -> EncodedRows:
        """Return the compact codes of `rows`, which have a column for each feature."""
        features = rows.select(self.match_columns(rows.column_names, source))
        names = [feature.name for feature in self.features]
        return encode_rows(self.encoders, features.rename_columns(names), compact=True)

    def encode_labels(self, labels: pa.Array) -> Codes:
        """Return each label's index in `classes`, or else the negative UNKNOWN_CLASS or MISSING_CLASS."""
        return self.label.encode(labels) - FIRST_LEVEL

    def compute_log_scores(self, encoded: EncodedRows) -> Floats:
        """Return the log prior plus every term, as classes by rows."""
        scores = np.empty((self.class_count, encoded.row_count))
        block_size = max(256, _BLOCK_CELLS // self.class_count)
        for start in range(0, encoded.row_count, block_size):
            rows = slice(start, start + block_size)
            total = np.tile(self.log_prior, (min(block_size, encoded.row_count - start), 1))
            for term in self._merged_terms:
                total += term.compute_scores(encoded, rows)
            scores[:, rows] = total.T
        return scores

    def predict(self, encoded: EncodedRows) -> tuple[Codes, Floats]:
        """Return each row's best class index, and the posteriors as classes by rows; see `normalize_scores`."""
        return normalize_scores(self.compute_log_scores(encoded))


def group_by_size(sizes: Sequence[int], max_product: int) -> list[list[int]]:
    """Return the indices of `sizes` in few groups whose product is at most `max_product`; a larger size is alone.

    One look-up or count over a group's joint cells does the work of one for each of its members.
    """
    remaining = deque(sorted(range(len(sizes)), key=sizes.__getitem__))
    groups = []
    while remaining:
        group = [remaining.pop()]
        while remaining and prod(sizes[index] for index in [*group, remaining[0]]) <= max_product:
            group.append(remaining.popleft())
        groups.append(group)
    return groups


def normalize_scores(scores: Floats) -> tuple[Codes, Floats]:
    """Return the best class indices and the posteriors, overwriting `scores`; -1 and zeros if no class is possible."""
    best = find_best_indices(scores, subtract_maximum=True)
    posteriors = np.exp(scores, out=scores)
    posteriors /= _sum_odds(posteriors)
    return best, posteriors


def normalize_in_log_space(scores: Floats) -> tuple[Codes, Floats]:
    """Return the best class indices and the log posteriors, which are finite also where `exp` would underflow."""
    best = find_best_indices(scores, subtract_maximum=True)
    return best, scores - np.log(_sum_odds(np.exp(scores)))


def _sum_odds(odds: Floats) -> Floats:
    """Return the softmax denominator of each column of `odds` against the best class; 1 if no class is possible."""
    totals: Floats = np.maximum(odds.sum(axis=0), 1.0)
    return totals


def find_best_indices(scores: Floats, *, subtract_maximum: bool = False) -> Codes:
    """Return, for each column of `scores`, the first row within TIE of the maximum; -1 if all are minus infinity.

    With `subtract_maximum`, that is subtracted from each column in place, which keeps `exp` of the scores in range.
    """
    maxima = scores.max(axis=0)
    maxima[maxima == -np.inf] = 0
    gaps = np.subtract(scores, maxima, out=scores if subtract_maximum else None)
    countdown = np.arange(len(scores), 0, -1, dtype=np.uint16)[:, None]
    offsets_from_end = ((gaps >= -TIE) * countdown).max(axis=0)
    best: Codes = np.append(-1, np.arange(len(scores))[::-1]).take(offsets_from_end)
    return best


def find_least_cost_indices(costs: Floats, posteriors: Floats) -> Codes:
    """Return each row's prediction of least expected cost, from `costs` as true classes by predictions."""
    return find_best_indices(-(costs.T @ posteriors))


def find_best_index(scores: list[float]) -> int:
    """Return `find_best_indices` for one row, in a fraction of the time of a NumPy call."""
    threshold = max(scores) - TIE
    return -1 if threshold == -inf else next(index for index, score in enumerate(scores) if score >= threshold)


def normalize_row(scores: list[float]) -> list[float]:
    """Return the posteriors of `normalize_scores` for one row, in a fraction of the time of a NumPy call."""
    maximum = max(scores)
    odds = [0.0 if score == -inf else exp(score - maximum) for score in scores]
    total = max(sum(odds), 1.0)
    return [ratio / total for ratio in odds]


def map_class_numbers(
    label: CategoricalEncoder, pairs: Sequence[tuple[str, float]], option: str, allow_unknown: bool = False
) -> Floats:
    """Return a number per class from `pairs` of class and number, or NaN. Errors name `option` as their source."""
    classes = label.levels.to_pylist()
    numbers = np.full(len(classes), np.nan)
    indices = label.encode(pa.array([name for name, _ in pairs], pa.string())) - FIRST_LEVEL
    for (name, number), index in zip(pairs, indices, strict=True):
        if index < 0 and not allow_unknown:
            raise DuckbayesError(
                f"{option} names {name!r}, which is not a class.{suggest_name(name, classes)} "
                f"The classes are: {format_names(classes)}."
            )
        if index >= 0 and not np.isnan(numbers[index]):
            raise DuckbayesError(f"{option} names the class {name!r} twice. Name it once.")
        if index >= 0:
            numbers[index] = number
    return numbers
