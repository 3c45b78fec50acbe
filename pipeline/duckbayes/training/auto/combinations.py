"""Forward selection of fine encoders and of combinations, whose cells may hold only a few rows each."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

import numpy as np

from duckbayes.common.arrays import factorize_keys
from duckbayes.features.encoder import UNSEEN
from duckbayes.training.auto.lift import LiftTable
from duckbayes.training.auto.regression import Predictor, Regression, add_learned_term
from duckbayes.training.auto.sample import Float32s, TrainingSample
from duckbayes.training.auto.singles import CountPredictor, SingleTerms
from duckbayes.training.trained import TrainedModel

Combination = tuple[int, ...]
"""The encoder ids of a term."""

ROUND_COUNT = 3
MAX_TABLE_ENTRIES = 3_000_000  # Occupied cells times classes, over all combinations.
_MAX_CELL_INDEX = 2**48  # Exact in the double precision of the views.
_SMOOTHINGS = (0.5, 4.0)
_MIN_STATISTIC = 15.0  # Twice the log loss that a candidate must save, like a chi-squared statistic.
_MAX_CANDIDATES, _MIN_CANDIDATES, _MAX_ADDED = 150, 20, 16  # Per round.
_MAX_ROUND_MARGINS = 12_000_000
_MIN_EXTENDED_WEIGHT = 0.02
_MAX_COARSE_RADIX = 24
_SCREENED_PAIRS, _MIN_SCREENED_ROWS, _MAX_SCREENING_PRODUCTS = 12, 2_000, 500_000_000


@dataclass(eq=False)
class CombinationPredictor(Predictor):
    """The lifts of a combination, counted over the sample, in which one row's weight is `weight_unit`."""

    encoder_ids: Combination
    table: LiftTable
    smoothing: float
    weight_unit: float

    def compute_margins(self, sample: TrainingSample) -> Float32s:
        indices = self.table.entry_indices[: len(sample)]
        return self.table.compute_margins(indices, sample.class_ids, sample.weights, [self.smoothing])[0]

    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        is_seen = self.table.cells != UNSEEN
        counts = self.table.counts[:-1][is_seen].astype(np.float64) * self.weight_unit
        scores = self.table.compute_table(self.smoothing)[is_seen].astype(np.float64)
        add_learned_term(trained, self.encoder_ids, self.table.cells[is_seen], counts, scores, weight)


def select_fine_terms(regression: Regression, singles: SingleTerms) -> None:
    """Add to `regression` each fine encoder's term that passes the score test."""
    if selected := [
        predictor
        for predictor in singles.fine_predictors
        if regression.compute_score_statistic(predictor.compute_margins(regression.rows)) > _MIN_STATISTIC
    ]:
        regression.add_predictors(selected)


def select_combinations(regression: Regression, singles: SingleTerms, max_order: int, smoothing_scale: float) -> None:
    """Add combinations to `regression`: pairs first, then extensions of the last round's by one encoder."""
    sample, encoder_ids = regression.sample, _rank_encoders(regression, singles)
    candidate_count = np.clip(_MAX_ROUND_MARGINS // sample.other_classes.size, _MIN_CANDIDATES, _MAX_CANDIDATES)
    heads: list[Combination] = [
        (encoder_id,) for encoder_id in encoder_ids if sample.radices[encoder_id] > _MAX_COARSE_RADIX
    ]
    candidates = _screen_pairs(regression, encoder_ids)
    tested, remaining_entries = set(map(frozenset, candidates)), MAX_TABLE_ENTRIES
    for _ in range(min(ROUND_COUNT, max_order - 1)):
        candidates += islice(_extend_heads(sample, heads, encoder_ids, singles, tested), candidate_count)
        shortlist: list[tuple[float, CombinationPredictor]] = []
        for candidate in candidates:
            statistic, predictor = _evaluate_combination(regression, candidate, smoothing_scale)
            if statistic > _MIN_STATISTIC:
                shortlist = sorted([*shortlist, (statistic, predictor)], key=lambda entry: -entry[0])[:_MAX_ADDED]
        selected = []
        for _, predictor in shortlist:
            if predictor.table.counts.size <= remaining_entries:
                remaining_entries -= predictor.table.counts.size
                selected.append(predictor)
        if not selected:
            break
        regression.add_predictors(selected)
        weights = zip(selected, regression.weights[-len(selected) :], strict=True)
        heads, candidates = (
            [predictor.encoder_ids for predictor, weight in weights if weight > _MIN_EXTENDED_WEIGHT],
            [],
        )


def _rank_encoders(regression: Regression, singles: SingleTerms) -> list[int]:
    """Return the combinable encoder ids, by descending importance of their terms in `regression`."""
    importances: dict[int, float] = defaultdict(float)
    for predictor, importance in regression.importances.items():
        if isinstance(predictor, CountPredictor):
            importances[predictor.terms[0].encoder_ids[0]] = importance
    return sorted(singles.combinable, key=lambda encoder_id: -importances[encoder_id])


def _extend_heads(
    sample: TrainingSample,
    heads: list[Combination],
    tails: list[int],
    singles: SingleTerms,
    tested: set[frozenset[int]],
) -> Iterator[Combination]:
    """Yield each head plus a tail of another feature, by the product of their ranks, and add it to `tested`."""
    rank_products = np.outer(np.arange(1, len(heads) + 1), np.arange(1, len(tails) + 1))
    for index in np.argsort(rank_products, axis=None, kind="stable").tolist():
        combination = (*heads[index // len(tails)], tails[index % len(tails)])
        has_distinct_features = len({singles.combinable[encoder_id] for encoder_id in combination}) == len(combination)
        is_indexable = prod(sample.get_radices(combination)) <= _MAX_CELL_INDEX
        if has_distinct_features and is_indexable and frozenset(combination) not in tested:
            tested.add(frozenset(combination))
            yield combination


def _evaluate_combination(
    regression: Regression, encoder_ids: Combination, smoothing_scale: float
) -> tuple[float, CombinationPredictor]:
    """Return the score statistic and the predictor of `encoder_ids`, at the smoothing with the highest statistic."""
    sample, rows = regression.sample, regression.rows
    cells, radices = sample.compute_cells(encoder_ids), sample.get_radices(encoder_ids)
    table = LiftTable(radices, cells, sample.class_ids, sample.weights, sample.class_count)
    smoothings = [smoothing * smoothing_scale for smoothing in _SMOOTHINGS]
    margin_sets = table.compute_margins(table.entry_indices[: len(rows)], rows.class_ids, rows.weights, smoothings)
    statistic, smoothing = max(zip(map(regression.compute_score_statistic, margin_sets), smoothings, strict=True))
    return statistic, CombinationPredictor(encoder_ids, table, smoothing, sample.weight_unit, is_selected=True)


def _screen_pairs(regression: Regression, encoder_ids: list[int]) -> list[Combination]:
    """Return the pairs of coarse encoders whose cells have the largest residuals.

    All pairs are screened, by products of one-hot matrices, as two features may matter only together.
    """
    rows = regression.rows
    coarse_ids = [encoder_id for encoder_id in encoder_ids if rows.radices[encoder_id] <= _MAX_COARSE_RADIX]
    if len(coarse_ids) < 2:
        return []
    factorized = [factorize_keys(rows.codes[encoder_id], rows.radices[encoder_id]) for encoder_id in coarse_ids]
    *starts, width = np.cumsum([0, *(len(levels) for levels, _ in factorized)]).tolist()
    row_count = min(len(rows), max(_MIN_SCREENED_ROWS, _MAX_SCREENING_PRODUCTS // width**2))
    one_hot = np.zeros((row_count, width), np.float32)
    for start, (_, indices) in zip(starts, factorized, strict=True):
        one_hot[np.arange(row_count), start + indices[:row_count]] = 1
    residuals = rows.to_scores(regression.probabilities)
    residuals[rows.class_ids, np.arange(len(rows))] = -regression.probabilities.sum(axis=0)
    residuals = (residuals * rows.weights)[:, :row_count]
    largest_classes = np.argsort(-(residuals**2).sum(axis=1), kind="stable")[: min(rows.class_count - 1, 3)]
    residuals = residuals[largest_classes]
    squared_sums = sum(((one_hot.T * class_residuals) @ one_hot) ** 2 for class_residuals in residuals)
    variances = (one_hot.T * (residuals**2).sum(axis=0)) @ one_hot
    excess, degrees = (
        np.add.reduceat(np.add.reduceat(cells / (variances + 0.5), starts, axis=0), starts, axis=1)
        for cells in (squared_sums - variances, variances)
    )
    firsts, seconds = np.triu_indices(len(coarse_ids), 1)
    best = np.argsort(-(excess / np.sqrt(degrees + 1))[firsts, seconds], kind="stable")[:_SCREENED_PAIRS]
    return [(coarse_ids[first], coarse_ids[second]) for first, second in zip(firsts[best], seconds[best], strict=True)]
