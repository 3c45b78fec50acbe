"""The rows that `train` holds out under `--time` or `--group`."""

import logging
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes
from duckbayes.config.training import Settings
from duckbayes.training.folds import RowSubset
from duckbayes.training.holdout import HELD_OUT_FRACTION, HELD_OUT_ROWS
from duckbayes.training.rows import Rows, StreamedRows, sample_indices
from duckbayes.training.splits import TooFewValuesError, split_rows

log = logging.getLogger(__name__)

_MAX_FETCHED_CELLS = 10_000_000  # Fewer held-out cells than this are fetched at once, not streamed.
_MAX_PARTITIONS = 1_000


@dataclass
class SplitHoldout:
    """The rows that the held-out model does not train on, a sample of them to test it on, and how they were chosen."""

    excluded: Rows
    excluded_indices: Codes
    sample: pa.Table
    description: dict[str, str]


def select_holdout(rows: Rows, settings: Settings, columns: list[str]) -> SplitHoldout | None:
    """Return `columns` of the latest rows or of whole groups: about a fifth of `rows`, or less of a large table.

    Return None if `settings` has neither `time` nor `group`, or if the rows have too few of those so far.
    """
    if not (settings.time or settings.group):
        return None
    max_rows = max(_MAX_FETCHED_CELLS // len(columns) // 2, HELD_OUT_ROWS)
    partition_count = min(max(round(1 / HELD_OUT_FRACTION), rows.size // max_rows), _MAX_PARTITIONS)
    try:
        split = split_rows(rows, settings, partition_count - bool(settings.time), seed=0)
    except TooFewValuesError as error:
        log.warning("Rows are held out at random. %s", error)
        return None
    fold = split.folds[-1]
    is_excluded = ~np.isin(split.partitions, fold.train_partitions)
    indices, test_indices = np.flatnonzero(is_excluded), np.flatnonzero(split.partitions == fold.test_partition)
    sample = rows.take_rows(test_indices[sample_indices(len(test_indices), HELD_OUT_ROWS, seed=0)], columns)
    if len(indices) * len(columns) > _MAX_FETCHED_CELLS:
        return SplitHoldout(RowSubset(rows, is_excluded), indices, sample, split.description)
    return SplitHoldout(StreamedRows.from_table(rows.take_rows(indices, columns)), indices, sample, split.description)
