"""Columns that leak the label."""

from collections.abc import Iterator

import numpy as np

from duckbayes.training.count_table import CountTable
from duckbayes.training.trained import TrainedModel

MIN_ACCURACY = 0.97
MIN_ROWS = 30
_FINE_BIN_COUNT = 50


def find_leaking_columns(counts: CountTable, trained: TrainedModel) -> Iterator[tuple[str, float]]:
    """Yield the name and accuracy of each feature that alone is almost always correct, far beyond the baseline."""
    class_count, total_weight = len(trained.class_weights), trained.class_weights.sum()
    baseline_error = 1 - trained.class_weights.max() / total_weight
    if trained.row_count < MIN_ROWS:
        return
    for encoder in trained.encoders:
        if encoder.is_multivalued:
            continue
        column = counts.get_column(encoder.feature)
        encoder = encoder.with_quantile_bins(column, min(_FINE_BIN_COUNT, trained.row_count // 10))
        codes = encoder.encode_counts(column)
        cells, _, weights = column.sum_by_cell(codes, class_count)
        majority_weights = np.zeros(cells.max() + 1)
        np.maximum.at(majority_weights, cells, weights)
        is_repeated = np.bincount(codes, column.rows)[: len(majority_weights)] > 1  # A singleton is always "correct".
        accuracy = float(majority_weights[is_repeated].sum() / total_weight)
        if accuracy >= MIN_ACCURACY and 1 - accuracy < baseline_error / 10:
            yield encoder.feature, accuracy
