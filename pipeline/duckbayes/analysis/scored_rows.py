"""A stored model's pass over labelled test rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckbayes import values
from duckbayes.common.arrays import coalesce_batches
from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model
from duckbayes.model.metrics import Outcomes
from duckbayes.model.outcomes import merge_outcomes, predict_labelled_rows
from duckbayes.scoring.scorer import read_feature_batches
from duckbayes.scoring.statistics import ScoringStatistics
from duckbayes.training.rows import sample_indices

_BATCH_ROWS = 16_384
_SAMPLE_ROWS_PER_BATCH = 1_000
_MAX_SAMPLE_CELLS = 1_000_000


@dataclass
class ScoredTestSet:
    """The outcomes of test rows, the counts of their values, and a sample of all their columns as text."""

    model: Model
    outcomes: Outcomes
    statistics: ScoringStatistics
    sample: pa.Table

    @property
    def class_indices(self) -> list[int]:
        """The index of each of the model's classes among those of `outcomes`, which may have more."""
        return [self.outcomes.classes.index(name) for name in self.model.classes]


def score_test_rows(model: Model, records: Records, label_column: str) -> ScoredTestSet:
    """Score `records`, whose true classes are in `label_column`, in one pass."""

    def score_table(table: pa.Table) -> tuple[Outcomes, ScoringStatistics, pa.Table]:
        features = table.select(model.match_columns(table.column_names, records.name))
        encoded, no_predictions = model.encode(features), np.zeros(table.num_rows, np.intp)
        outcomes = predict_labelled_rows(model, table, records.name, label_column, encoded)
        return outcomes, ScoringStatistics.from_batch(model, features, encoded, no_predictions), table

    parts, statistics, samples = [], ScoringStatistics.create_empty(model), list[pa.Table]()
    tables = coalesce_batches(read_feature_batches(model, records, records.schema.names, label_column), _BATCH_ROWS)
    for outcomes, batch_statistics, table in map_in_parallel(score_table, tables):
        parts.append(outcomes)
        statistics.add(batch_statistics)
        if sum(map(len, samples)) * table.num_columns < _MAX_SAMPLE_CELLS:
            rows = table.take(sample_indices(table.num_rows, _SAMPLE_ROWS_PER_BATCH, seed=0))
            samples.append(pa.table(list(map(values.to_text, rows.columns)), rows.column_names))
    return ScoredTestSet(model, merge_outcomes(model.label, parts), statistics, pa.concat_tables(samples))
