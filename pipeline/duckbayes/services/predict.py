"""Posteriors as arrays, for the estimator. Unlike `score`, it reports unseen values and drift but refuses no rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, Floats
from duckbayes.common.parallel import map_in_parallel
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model, normalize_in_log_space
from duckbayes.monitoring.drift import measure_drift
from duckbayes.monitoring.gates import ScoreResult, log_score_result
from duckbayes.scoring.scorer import read_feature_tables
from duckbayes.scoring.statistics import ScoringStatistics


@dataclass
class Predictions:
    """Each row's most probable class index, or -1 if it rules out all, and the posteriors as classes by rows."""

    class_indices: Codes
    posteriors: Floats


def predict_records(model: Model, records: Records, *, log_space: bool = False) -> Predictions:
    """Return the predictions of `model` for `records`. With `log_space`, the posteriors are natural logarithms."""

    def predict_table(rows: pa.Table) -> tuple[Codes, Floats, ScoringStatistics]:
        encoded = model.encode(rows)
        best, posteriors = (
            normalize_in_log_space(model.compute_log_scores(encoded)) if log_space else model.predict(encoded)
        )
        return best, posteriors, ScoringStatistics.from_batch(model, rows, encoded, best)

    statistics = ScoringStatistics.create_empty(model)
    class_indices, posteriors = [np.empty(0, np.intp)], [np.empty((len(model.classes), 0))]
    tables = read_feature_tables(model, records, model.match_columns(records.schema.names, records.name))
    for batch_indices, batch_posteriors, batch_statistics in map_in_parallel(predict_table, tables):
        class_indices.append(batch_indices)
        posteriors.append(batch_posteriors)
        statistics.add(batch_statistics)
    log_score_result(ScoreResult(model, statistics, measure_drift(model, statistics, None)))
    return Predictions(np.concatenate(class_indices), np.concatenate(posteriors, axis=1))
