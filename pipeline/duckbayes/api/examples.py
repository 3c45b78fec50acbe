"""X, y and sample_weight as one table of labelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes.api.labels import Labels, factorize_labels
from duckbayes.common.arrays import Floats
from duckbayes.common.errors import DuckbayesError, UsageError, format_count
from duckbayes.common.names import find_column, make_unique_name, normalize_name
from duckbayes.config.training import Settings
from duckbayes.io.readers.records import Records


@dataclass
class Examples:
    """Rows, the names of their label and weight columns, and their distinct labels in the caller's type."""

    table: pa.Table
    label: str
    weight: str
    distinct_labels: Labels
    column_formats: dict[str, str]

    @property
    def feature_columns(self) -> list[str]:
        """The columns other than the label and the weight."""
        target_keys = {normalize_name(name) for name in (self.label, self.weight) if name}
        return [name for name in self.table.column_names if normalize_name(name) not in target_keys]


def build_examples(records: Records, labels: Any, weights: Any, settings: Settings) -> Examples:
    """Return `records` with `labels` and `weights`. The column `settings.label` replaces `labels` if that is None."""
    names = records.schema.names
    label_columns = [
        name for name in names if settings.label and normalize_name(name) == normalize_name(settings.label)
    ]
    if labels is None and not settings.label:
        raise UsageError(
            "NaiveBayes requires y to be passed, but the target y is None. Pass y, or name its column with label=."
        )
    table = pa.Table.from_batches(records.batches(verbatim=label_columns), records.schema)
    if not table.num_rows:
        raise DuckbayesError(f"There are no rows in {records.name}. Pass at least one.")
    if labels is None:
        labels = table[find_column(settings.label, names, records.name, "label=")]
    series_name = getattr(labels, "name", None)
    default_name = series_name if series_name and isinstance(series_name, str) else "label"
    label = settings.label or make_unique_name(default_name, names, "_")
    distinct_labels, texts = factorize_labels(labels)
    if len(texts) != table.num_rows:
        raise DuckbayesError(
            f"X has {format_count(table.num_rows, 'row')} and y has {format_count(len(texts), 'label')}. "
            "Pass one label per row."
        )
    table, weight = table.drop_columns(label_columns).append_column(label, texts), settings.weight
    if weights is not None:
        if weight:
            raise UsageError(f"Both sample_weight and weight={weight!r} give the weights. Pass one of them.")
        weight = make_unique_name("sample_weight", table.column_names, "_")
        table = table.append_column(weight, pa.array(validate_weights(weights, table.num_rows)))
    return Examples(table, label, weight, distinct_labels, dict(records.column_formats))


def validate_weights(weights: Any, row_count: int) -> Floats:
    """Return `weights`, a scalar or a vector, as `row_count` non-negative numbers."""
    numbers = np.asarray(weights, dtype=np.float64)
    if numbers.shape not in ((), (row_count,)):
        raise DuckbayesError(
            f"sample_weight has the shape {numbers.shape}, for {format_count(row_count, 'row')}. Pass one per row."
        )
    if not (np.isfinite(numbers) & (numbers >= 0)).all() or not numbers.any():
        raise DuckbayesError("Pass each sample_weight as a number from zero up, and at least one above zero.")
    return np.full(row_count, numbers)
