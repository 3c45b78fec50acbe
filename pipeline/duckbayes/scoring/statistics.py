"""The statistics of a scoring pass, from which drift and the gates are computed. Those of batches add up."""

from dataclasses import dataclass, field
from math import prod

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Codes, Column, Floats, combine_chunks
from duckbayes.features.encoder import MISSING, UNSEEN, EncodedRows
from duckbayes.model.kernel import Model, group_by_size
from duckbayes.model.terms import index_cells

EXAMPLE_COUNT = 4
SAMPLE_ROWS = 2_000


@dataclass
class ScoringStatistics:
    """Counts over the rows scored, and samples of their feature columns."""

    row_count: int
    code_counts: list[Floats]  # The rows with each code of each feature. Tokens divide the rows by their counts.
    class_counts: Codes  # The rows that rule out every class, then the rows in which each class is the most probable.
    unseen_examples: dict[str, list[str]] = field(default_factory=dict)
    samples: list[pa.Table] = field(default_factory=list)
    abstained_count: int = 0
    empty_row_count: int = 0  # Rows with no value in any feature.
    batch_count: int = 0

    @classmethod
    def create_empty(cls, model: Model) -> "ScoringStatistics":
        """Return the statistics of no rows."""
        code_counts = [np.zeros(len(feature.counts)) for feature in model.features]
        return cls(0, code_counts, np.zeros(len(model.classes) + 1, np.intp))

    @classmethod
    def from_batch(
        cls, model: Model, features: pa.Table, encoded: EncodedRows, predicted_indices: Codes
    ) -> "ScoringStatistics":
        """Return the statistics of `features`, whose columns are the model's features in order."""
        codes = [encoded.codes[feature.encoder_id] for feature in model.features]
        code_counts = _count_codes(model, encoded)
        class_counts = np.bincount(predicted_indices + 1, minlength=len(model.classes) + 1)
        statistics = cls(encoded.row_count, code_counts, class_counts, samples=[features])
        for index, feature in enumerate(model.features):
            if code_counts[index][UNSEEN]:
                unseen = values.to_text(features.column(index).take(np.flatnonzero(codes[index] == UNSEEN)[:50]))
                statistics.unseen_examples[feature.name] = pc.unique(unseen)[:EXAMPLE_COUNT].to_pylist()
        if all(counts[MISSING] for counts in code_counts):
            statistics.empty_row_count = int(np.logical_and.reduce([column == MISSING for column in codes]).sum())
        return statistics

    def add(self, other: "ScoringStatistics") -> None:
        """Add the rows of `other`. Only batches 1, 2, 4, 8 and so on are sampled, which costs next to nothing."""
        self.row_count += other.row_count
        self.abstained_count += other.abstained_count
        self.empty_row_count += other.empty_row_count
        self.class_counts += other.class_counts
        for counts, other_counts in zip(self.code_counts, other.code_counts, strict=True):
            counts += other_counts
        self.unseen_examples = other.unseen_examples | self.unseen_examples
        self.batch_count += bool(other.row_count)
        if self.batch_count.bit_count() == 1:
            self.samples += map(_sample_rows, other.samples)

    def get_sample(self, feature_index: int) -> Column:
        """Return the sampled cells of one feature, as text."""
        columns = (values.to_text(sample.column(feature_index)) for sample in self.samples)
        return pa.concat_arrays(map(combine_chunks, columns))

    @property
    def ruled_out_count(self) -> int:
        return int(self.class_counts[0])

    @property
    def unseen_count(self) -> int:
        return int(sum(counts[UNSEEN] for counts in self.code_counts))

    @property
    def missing_count(self) -> int:
        return int(sum(counts[MISSING] for counts in self.code_counts))


def _sample_rows(rows: pa.Table) -> pa.Table:
    if rows.num_rows <= SAMPLE_ROWS:
        return rows
    return rows.take(np.sort(np.random.default_rng(0).integers(rows.num_rows, size=SAMPLE_ROWS)))


def _count_codes(model: Model, encoded: EncodedRows) -> list[Floats]:
    """Return, for each feature, the number of rows with each code."""
    encoder_ids = [feature.encoder_id for feature in model.features]
    radices = [model.encoders[encoder_id].radix for encoder_id in encoder_ids]
    counts = {}
    for group in group_by_size(radices, encoded.row_count // 16):
        shape = [radices[index] for index in group]
        cells = index_cells([encoded.codes[encoder_ids[index]] for index in group], shape)
        joint = np.bincount(cells, minlength=prod(shape)).reshape(shape)
        for axis, index in enumerate(group):
            counts[index] = np.einsum(joint, range(len(group)), [axis]).astype(np.float64)
    return [
        model.encoders[encoder_id].correct_code_counts(encoded.parsed[encoder_id], counts[index])
        for index, encoder_id in enumerate(encoder_ids)
    ]
