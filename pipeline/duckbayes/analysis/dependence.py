"""The pairs of features that depend on each other most within a class. Measuring them needs the records."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.scratch import Connection
from duckbayes.config.io import ReadOptions
from duckbayes.model.kernel import Model
from duckbayes.model.outcomes import get_row_weights
from duckbayes.storage import tables
from duckbayes.storage.database import Database
from duckbayes.training.source import select_rows

MAX_FEATURES = 30  # The work grows with their square.
MAX_ROWS = 20_000


def measure_dependences(
    database: Database, connection: Connection, model: Model, dataset: str | None, features: list[str]
) -> tuple[list[dict[str, Any]], int] | None:
    """Return the rows of nb_dependence for `features`, by descending `excess` over chance, and the sample size.

    Return None if the database does not have the records of `dataset`.
    """
    if not dataset or not tables.find_relation(connection, dataset):
        return None
    label, weight = model.settings.label, model.settings.weight
    try:
        with select_rows(database, connection, dataset, asdict(model.settings), ReadOptions()) as selected:
            columns = [*features[:MAX_FEATURES], label, *filter(None, [weight])]
            if not set(columns) <= set(selected.rows.columns) or not selected.rows.size:
                return None
            sample = selected.rows.sample_rows(MAX_ROWS, columns)
    except DuckbayesError:  # The table has changed so that the model's --where fails.
        return None
    row_count = sample.num_rows
    if len(features) < 2:
        return [], row_count
    if weight:  # The macro counts rows, so each is repeated in proportion to its weight.
        weights = np.maximum(get_row_weights(sample, weight), 0)
        total = min(MAX_ROWS, max(weights.sum(), row_count))
        repeats = np.diff(np.round(np.cumsum(weights) * total / (weights.sum() or 1)), prepend=0).astype(int)
        sample = sample.drop_columns(weight).take(np.repeat(np.arange(row_count), repeats))
    for feature in model.features:  # The macro would detect roles by itself, so it gets the model's levels.
        if feature.name in sample.column_names:
            codes = model.encoders[feature.encoder_id].encode(sample[feature.name])
            levels = pc.binary_join_element_wise("level", pa.array(codes).cast(pa.string()), " ")
            sample = sample.set_column(sample.column_names.index(feature.name), feature.name, levels)
    connection.register("_nb_report_rows", sample)
    query = "select *, mutual_information - chance as excess from nb_dependence('_nb_report_rows', ?)"
    pairs = tables.fetch_rows(connection, f"from ({query}) where excess > 0 order by excess desc, rank", [label])
    return pairs, row_count
