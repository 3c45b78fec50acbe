"""Conversions between encoders and trees: features as variables to split on, and fitted trees as terms."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, Floats
from duckbayes.features.binned import BinnedEncoder, compute_quantile_edges
from duckbayes.features.encoder import FIRST_LEVEL, UNSEEN, FeatureEncoder
from duckbayes.model.terms import index_cells
from duckbayes.training.auto.lift import count_by_class
from duckbayes.training.auto.regression import add_learned_term
from duckbayes.training.auto.sample import TrainingSample
from duckbayes.training.auto.singles import SingleTerms
from duckbayes.training.auto.trees import Tree, Variable
from duckbayes.training.trained import TrainedModel

MAX_SPLIT_LEVELS = 64  # A categorical feature with more levels is split on their frequency instead.
_ROW_QUANTILES, _VALUE_QUANTILES = 96, 24  # The quantiles of distinct values add thresholds in the tails.
_FREQUENCY_GROUPS = 6


@dataclass(eq=False)
class EncodedVariable(Variable):
    """A variable whose codes are those of `encoder`."""

    encoder: FeatureEncoder


def build_variables(trained: TrainedModel, sample: TrainingSample, singles: SingleTerms) -> list[Variable]:
    """Return the variables of the combinable primary encoders."""
    variables: list[Variable | None] = []
    for encoder_id in singles.combinable:
        if encoder_id >= trained.primary_count:
            continue
        encoder, codes = trained.encoders[encoder_id], sample.codes[encoder_id]
        if encoder_id in singles.ordered:
            variables.append(_build_ordered_variable(singles.ordered[encoder_id], sample))
        elif len(encoder.levels) <= MAX_SPLIT_LEVELS:
            variables.append(EncodedVariable(encoder.name, codes, encoder.radix, False, encoder))
        if len(encoder.levels) > MAX_SPLIT_LEVELS and encoder.is_nominal:
            variables.append(_build_frequency_variable(encoder, codes))
    return [variable for variable in variables if variable]


def _build_ordered_variable(binned: BinnedEncoder, sample: TrainingSample) -> Variable | None:
    """Return a variable with the candidate thresholds of the numbers that `binned` reads, or None without any."""
    numbers = binned.get_numbers(sample.table[binned.feature])
    distinct, counts = np.unique(numbers[np.isfinite(numbers)] + 0.0, return_counts=True)
    if not len(distinct):
        return None
    edges = distinct[: max(len(distinct) - 1, 1)]
    if len(distinct) > _ROW_QUANTILES:
        row_edges = compute_quantile_edges(distinct, counts.astype(np.float64), _ROW_QUANTILES)
        edges = np.union1d(row_edges, compute_quantile_edges(distinct, np.ones(len(distinct)), _VALUE_QUANTILES))
    encoder = binned.with_edges(edges)
    return EncodedVariable(encoder.name, encoder.bins.encode(numbers).astype(np.int16), encoder.radix, True, encoder)


def _build_frequency_variable(encoder: FeatureEncoder, codes: Codes) -> Variable | None:
    """Return a variable that groups the levels of `encoder` by their frequency in `codes`, or None for one group."""
    frequencies = np.bincount(codes, minlength=encoder.radix)
    other_rows = (
        frequencies[codes] - 1
    )  # A new row is not counted either, and its value is unseen if no other row has it.
    is_known = (codes >= FIRST_LEVEL) & (other_rows > 0)
    if not is_known.any():
        return None
    distinct, counts = np.array(np.unique(other_rows[is_known], return_counts=True), np.float64)
    edges = compute_quantile_edges(distinct, counts, _FREQUENCY_GROUPS).astype(np.intp)
    if not len(edges):
        return None
    lows = [1, *(edges + 1).tolist()]
    labels = [f"(any value with {low} to {high} rows)" for low, high in zip(lows, edges.tolist(), strict=False)]
    labels.append(f"(any value with {lows[-1]} or more rows)")
    grouped = encoder.with_groups(np.searchsorted(edges, frequencies[FIRST_LEVEL:]), pa.array(labels))
    group_codes = np.where(is_known, np.searchsorted(edges, other_rows) + FIRST_LEVEL, np.minimum(codes, UNSEEN))
    return EncodedVariable(encoder.name, group_codes.astype(np.int8), grouped.radix, False, grouped)


def store_trees(trained: TrainedModel, sample: TrainingSample, trees: list[Tree], weight: float) -> None:
    """Append a term of `weight` for each of `trees`. Trees with the same splits in any order become one term."""
    encoder_ids = {id(encoder): encoder_id for encoder_id, encoder in enumerate(trained.encoders)}
    encoders: dict[tuple[Variable, tuple[int, ...]], FeatureEncoder] = {}
    tables: dict[tuple[int, ...], tuple[Codes, Floats, Floats]] = {}
    for tree in trees:
        term_ids, leaf_codes = [], []
        for variable, thresholds in tree.list_thresholds():
            if (variable, thresholds) not in encoders:
                encoders[variable, thresholds] = _build_split_encoder(variable, thresholds)
            encoder = encoders[variable, thresholds]
            if id(encoder) not in encoder_ids:
                encoder_ids[id(encoder)] = len(trained.encoders)
                trained.encoders.append(encoder)
            term_ids.append(encoder_ids[id(encoder)])
            codes = variable.codes[tree.example_rows]
            if variable.is_ordered:
                codes = np.minimum(codes, FIRST_LEVEL) + np.searchsorted(thresholds, codes)
            leaf_codes.append(codes)
        cells = index_cells(leaf_codes, [trained.encoders[encoder_id].radix for encoder_id in term_ids])
        leaves = np.flatnonzero(tree.is_scored)[np.argsort(cells[tree.is_scored])]
        row_leaves = tree.leaves.astype(np.intp)
        counts = count_by_class(row_leaves, sample.class_ids, sample.weights, tree.leaf_count, sample.class_count)
        scores = tree.scores.T[leaves] + (tables[tuple(term_ids)][2] if tuple(term_ids) in tables else 0)
        tables[tuple(term_ids)] = cells[leaves], counts[leaves].astype(np.float64) * sample.weight_unit, scores
    for term_key, table in tables.items():
        add_learned_term(trained, term_key, *table, weight)


def _build_split_encoder(variable: Variable, thresholds: tuple[int, ...]) -> FeatureEncoder:
    """Return the encoder of `variable`, with only the bin edges of `thresholds` if it is ordered."""
    assert isinstance(variable, EncodedVariable)
    return variable.encoder.with_thresholds(np.array(thresholds))
