"""Batch scoring: from input rows to the rows of `score`'s output."""

import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from duckbayes.common.arrays import Codes, Floats, Mask, coalesce_batches, combine_chunks
from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import INTERNAL_COLUMNS, find_column, make_unique_name, normalize_name
from duckbayes.config.scoring import ScoreOptions
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model, find_best_indices, normalize_scores
from duckbayes.model.thresholds import THRESHOLD_TOLERANCE
from duckbayes.scoring.decisions import DecisionRule
from duckbayes.scoring.reasons import compute_reason_columns, get_reason_fields
from duckbayes.scoring.statistics import ScoringStatistics

log = logging.getLogger(__name__)

_BATCH_CELLS = 2_000_000  # Rows times classes that one thread holds. Codes are far smaller than scores.


class Scorer:
    """Scores tables of one schema with one model. It can be pickled, and shared between threads."""

    def __init__(
        self,
        model: Model,
        options: ScoreOptions,
        schema: pa.Schema,
        source: str,
        stamps: dict[str, pa.Scalar] | None = None,
    ) -> None:
        """`stamps` are further output columns with one value each. `source` names the input in errors."""
        self.model, self.options, self.stamps, self._source = model, options, stamps or {}, source
        self.rule = DecisionRule.from_options(model, options)
        self.features = model.match_columns(schema.names, source)
        dropped = set(self.features) - {find_column(name, schema.names, source, "--keep") for name in options.keep}
        self.passthrough_columns = [
            name for name in schema.names if name not in dropped and normalize_name(name) not in INTERNAL_COLUMNS
        ]
        self.columns = list(dict.fromkeys([*self.passthrough_columns, *self.features]))
        self._runner_up_ranks = range(2, min(options.top or 0, len(model.classes)) + 1)
        outputs = self._list_output_fields() + [pa.field(name, stamp.type) for name, stamp in self.stamps.items()]
        inputs = _rename_conflicts(
            [schema.field(name) for name in self.passthrough_columns], [field.name for field in outputs]
        )
        self.schema = pa.schema([*inputs, *outputs])

    def require_passthrough_columns(self, reason: str) -> None:
        """Raise unless the output has a column of the input. `reason` says why row order cannot identify a row."""
        if not self.passthrough_columns:
            raise DuckbayesError(
                f"{reason}, and {self._source} has no column that identifies its rows. "
                "Add a key column, or pass a feature through with --keep COL."
            )

    def read_tables(self, records: Records) -> Iterator[pa.Table]:
        """Return the columns of `records` that scoring needs, in batches."""
        return read_feature_tables(self.model, records, self.columns)

    def __call__(self, rows: pa.Table) -> tuple[pa.RecordBatch, ScoringStatistics]:
        """Return the output rows and the statistics of `rows`."""
        features = rows.select(self.features)
        encoded = self.model.encode(features)
        scores = self.model.compute_log_scores(encoded)
        best, posteriors = normalize_scores(scores.copy() if self.options.explain else scores)
        statistics = ScoringStatistics.from_batch(self.model, features, encoded, best)
        predicted = selected = self.rule.select_classes(best, posteriors)
        probability = _take_posteriors(posteriors, selected)
        if self.options.min_probability is not None:
            predicted = np.where(probability < self.options.min_probability - THRESHOLD_TOLERANCE, -1, selected)
        outputs = [self._to_class_array(predicted), _to_nullable(probability, selected < 0)]
        statistics.abstained_count = outputs[0].null_count - statistics.ruled_out_count
        if self.options.top is None:
            outputs += [_to_nullable(class_posteriors, best < 0) for class_posteriors in posteriors]
        else:
            outputs += self._rank_runners_up(posteriors, selected)
        if self.options.explain:
            outputs += compute_reason_columns(self.model, encoded, scores, predicted, self.options.explain)
        stamps = [pa.repeat(stamp, rows.num_rows) for stamp in self.stamps.values()]
        inputs = [combine_chunks(rows[name]) for name in self.passthrough_columns]
        return pa.record_batch([*inputs, *outputs, *stamps], schema=self.schema), statistics

    def _list_output_fields(self) -> list[pa.Field]:
        class_type = pa.dictionary(pa.int32(), pa.string())
        types = {"prediction": class_type, "probability": pa.float64()}
        if self.options.top is None:
            types |= dict.fromkeys(self.model.probability_columns, pa.float64())
        for rank in self._runner_up_ranks:
            types |= {f"prediction_{rank}": class_type, f"probability_{rank}": pa.float64()}
        types |= get_reason_fields(self.model, self.options.explain)
        return list(pa.schema(types))

    def _rank_runners_up(self, posteriors: Floats, selected: Codes) -> list[pa.Array]:
        """Return a class column and a probability column for each rank after that of the `selected` classes."""
        with np.errstate(divide="ignore"):
            remaining = np.log(posteriors)
        columns = []
        for _ in self._runner_up_ranks:
            remaining[selected[selected >= 0], np.flatnonzero(selected >= 0)] = -np.inf
            selected = find_best_indices(remaining)
            columns += [
                self._to_class_array(selected),
                _to_nullable(_take_posteriors(posteriors, selected), selected < 0),
            ]
        return columns

    def _to_class_array(self, class_indices: Codes) -> pa.Array:
        indices = _to_nullable(class_indices.astype(np.int32), class_indices < 0)
        return pa.DictionaryArray.from_arrays(indices, self.model.label.levels, safe=False)


def read_feature_tables(model: Model, records: Records, columns: list[str]) -> Iterator[pa.Table]:
    """Return `columns` of `records` in tables of the size that scores fastest in bounded memory."""
    max_rows = max(1_000, min(_BATCH_CELLS // len(model.classes), 20 * _BATCH_CELLS // max(len(model.encoders), 1)))
    # Looking up a batch costs as much as the feature has levels, so a large vocabulary needs large batches.
    min_rows = min(max_rows, max([16_384, *(encoder.radix for encoder in model.encoders)]))
    for table in coalesce_batches(read_feature_batches(model, records, columns), min_rows):
        parts = -(-table.num_rows // max_rows)
        size = -(-table.num_rows // parts)
        yield from (table.slice(start, size) for start in range(0, table.num_rows, size))


def read_feature_batches(
    model: Model, records: Records, columns: list[str], label: str | None = None
) -> Iterator[pa.RecordBatch]:
    """Return `columns` of `records`. Local formats are converted only in features and `label`, and as in training."""
    encoders = {feature.name: model.encoders[feature.encoder_id] for feature in model.features}
    encoders |= {label: model.label} if label else {}
    used = set(map(normalize_name, encoders))
    return records.batches(
        columns,
        verbatim=[name for name in columns if normalize_name(name) not in used],
        as_typed={normalize_name(name) for name, encoder in encoders.items() if encoder.is_read_verbatim},
        keep_empty_rows=len(records.schema) == len(model.features),
        null=model.settings.null,
        default_formats=model.column_formats,
    )


def _take_posteriors(posteriors: Floats, class_indices: Codes) -> Floats:
    """Return each row's posterior of its class in `class_indices`, from `posteriors` as classes by rows."""
    selected: Floats = posteriors.take(class_indices * len(class_indices) + np.arange(len(class_indices)), mode="wrap")
    return selected


def _to_nullable(numbers: NDArray[Any], is_null: Mask) -> pa.Array:
    return pa.array(numbers, mask=is_null if is_null.any() else None)


def _rename_conflicts(inputs: list[pa.Field], output_names: list[str]) -> list[pa.Field]:
    """Return the fields `inputs`, with the prefix `input_` on each that has one of `output_names`."""
    output_keys = set(map(normalize_name, output_names))
    fields: list[pa.Field] = []
    for field in inputs:
        name = field.name
        if normalize_name(name) in output_keys:
            name = make_unique_name(name, [*output_names, *(other.name for other in [*inputs, *fields])], "input_")
            log.info("The input's column %r is in the output as %r.", field.name, name)
        fields.append(pa.field(name, field.type))
    return fields
