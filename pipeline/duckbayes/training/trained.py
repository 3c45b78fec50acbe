"""A model's counts and settings as training leaves them, and their serialization."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128

from duckbayes.common import limits
from duckbayes.common.arrays import Codes, Floats, combine_chunks
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.training import Settings
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, EncoderRecord, FeatureEncoder, RoleDecision
from duckbayes.model.stored import LABEL_CODING, StoredModel
from duckbayes.values import ValueRules


@dataclass
class TermCounts:
    """The counts of one encoder, or of a few combined. A term of weight 0 is stored but adds nothing."""

    encoder_ids: list[int]
    cells: Codes  # `cells`, `class_ids`, `n` and `scores` have one element per stored count.
    class_ids: Codes
    n: Floats
    weight: float = 1.0
    smoothing: float = 0.0  # For the auto method's formulas.
    moments: tuple[Floats, Floats, Floats] | None = None  # A Gaussian term's weight, mean and variance per class.
    name: str = ""  # By default, its encoders' names.
    scores: Floats | None = None  # If given, the views multiply these by `weight`, and derive nothing from `n`.

    @property
    def kind(self) -> str:
        return "gaussian" if self.moments else "table" if self.scores is None else "learned"


@dataclass
class ColumnReport:
    """What training decided for a column."""

    name: str
    decision: RoleDecision
    is_stable: bool = False  # Whether later versions keep the inferred role.
    novelty: float = 0.0
    merged: list[list[str]] = field(default_factory=list)  # Variants of one value, the displayed one first.


@dataclass
class TrainedModel:
    """The first `primary_count` encoders are those of the default method, and each has the term of the same index."""

    settings: Settings
    rules: ValueRules
    label: CategoricalEncoder
    class_weights: Floats
    row_count: int  # Of the labelled rows.
    unlabelled_count: int
    columns: list[ColumnReport] = field(default_factory=list)
    encoders: list[FeatureEncoder] = field(default_factory=list)
    terms: list[TermCounts] = field(default_factory=list)
    primary_count: int = 0
    alpha: float = 1.0
    priors: Floats | None = None
    biases: Floats | None = None
    held_out: dict[str, Any] | None = None
    column_formats: dict[str, str] = field(default_factory=dict)
    merged_labels: list[list[str]] = field(default_factory=list)
    _level_count: int = 0

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(encoder.feature for encoder in self.encoders))

    def match_missing_levels(self) -> list[bool]:
        """Return, for each encoder, whether a missing value is one of its levels."""
        is_missing_scored = self.settings.missing == "category" or self.settings.method == "auto"
        primaries = zip(self.encoders[: self.primary_count], self.terms, strict=False)
        incomplete = {encoder.feature for encoder, term in primaries if MISSING in term.cells[:1]}
        return [is_missing_scored and each.feature in incomplete and not each.is_multivalued for each in self.encoders]

    def add_encoder(self, encoder: FeatureEncoder, column: ColumnCounts, name: str = "") -> None:
        """Append `encoder`, and a term named `name` with its counts in `column`. Raise if the model is too large."""
        class_count = len(self.class_weights)
        self.encoders.append(encoder)
        self._level_count += len(encoder.levels)
        if (cell_count := self._level_count * class_count) > limits.MODEL_CELLS:
            widest = max(self.encoders, key=lambda candidate: candidate.radix)
            raise DuckbayesError(
                f"The model would have at least {cell_count:,} cells (values times classes), and the limit is "
                f"{limits.MODEL_CELLS:,}. Pass --ignore for {widest.feature!r}, which has {len(widest.levels):,} "
                "values, or another --label."
            )
        counts, moments = encoder.count_cells(column, class_count), encoder.compute_moments(column, class_count)
        self.terms.append(TermCounts([len(self.encoders) - 1], *counts, moments=moments, name=name))

    def to_stored_model(self) -> StoredModel:
        """Return the rows of the version's tables."""
        records = [encoder.serialize() for encoder in self.encoders]
        parts = {
            "classes": self._serialize_classes(),
            "columns": _from_rows(
                {"position": position, "name": report.name, "role": report.decision.role}
                | {"reason": report.decision.reason, "settled": report.is_stable, "novelty": report.novelty}
                for position, report in enumerate(self.columns)
            ),
            "codings": _from_rows(self._serialize_encoders(records)),
            "levels": _concat_columns(self._serialize_levels(records)),
            "spellings": _concat_columns(
                {"coding_id": np.full(len(record.dictionary["code"]), encoder_id, np.int32)} | record.dictionary
                for encoder_id, record in [(LABEL_CODING, self.label.serialize()), *enumerate(records)]
                if record.dictionary
            ),
            "terms": _from_rows(self._serialize_terms()),
            "counts": _concat_columns(self._serialize_counts()),
            "moments": _concat_columns(self._serialize_moments()),
        }
        header = {
            "label": self.settings.label,
            "method": self.settings.method,
            "alpha": self.alpha,
            "n": float(self.class_weights.sum()),
            "exact": self.settings.exact,
            "null_keys": list(self.rules.null_keys),
            "settings": json.dumps(asdict(self.settings) | {"column_formats": self.column_formats}, ensure_ascii=False),
        }
        header["digest"] = _compute_digest(header, [table for part, table in parts.items() if part != "columns"])
        header["held_out"] = self.held_out and json.dumps(self.held_out, ensure_ascii=False)
        return StoredModel({"versions": _from_rows([header])} | parts)

    def _serialize_classes(self) -> pa.Table:
        class_count = len(self.class_weights)
        return pa.table(
            {
                "class_id": np.arange(class_count),
                "class": self.label.levels,
                "n": self.class_weights,
                "prior": pa.nulls(class_count, pa.float64()) if self.priors is None else self.priors,
                "bias": np.zeros(class_count) if self.biases is None else self.biases,
            }
        )

    def _serialize_encoders(self, records: list[EncoderRecord]) -> Iterator[dict[str, Any]]:
        for encoder_id, (encoder, record) in enumerate(zip(self.encoders, records, strict=True)):
            yield {
                "coding_id": encoder_id,
                "feature": encoder.feature,
                "kind": encoder.kind,
                "radix": encoder.radix,
                "is_primary": encoder_id < self.primary_count,
                "name": encoder.name,
                "parameters": json.dumps(record.parameters, ensure_ascii=False),
            }

    def _serialize_levels(self, records: list[EncoderRecord]) -> Iterator[dict[str, Any]]:
        has_missing_level = self.match_missing_levels()
        for encoder_id, (encoder, record) in enumerate(zip(self.encoders, records, strict=True)):
            if has_missing_level[encoder_id]:
                yield _get_level_columns(encoder_id, np.array([MISSING]), {"value": pa.nulls(1, pa.string())})
            yield _get_level_columns(encoder_id, np.arange(FIRST_LEVEL, encoder.radix), record.levels)

    def _serialize_terms(self) -> Iterator[dict[str, Any]]:
        for term_id, term in enumerate(self.terms):
            yield {
                "term_id": term_id,
                "term": term.name or " × ".join(self.encoders[encoder_id].name for encoder_id in term.encoder_ids),
                "kind": term.kind,
                "codings": term.encoder_ids,
                "weight": float(term.weight),
                "smoothing": float(term.smoothing),
            }

    def _serialize_counts(self) -> Iterator[dict[str, Any]]:
        for term_id, term in enumerate(self.terms):
            yield {
                "term_id": np.full(len(term.n), term_id, np.int32),
                "cell": term.cells.astype(np.int64, copy=False),
                "class_id": term.class_ids.astype(np.int32),
                "n": term.n.astype(np.float64, copy=False),
                "score": pa.nulls(len(term.n), pa.float64()) if term.scores is None else term.scores.astype(np.float64),
            }

    def _serialize_moments(self) -> Iterator[dict[str, Any]]:
        for term_id, term in enumerate(self.terms):
            if term.moments is not None:
                n, means, variances = term.moments
                keys = {"term_id": np.full(len(n), term_id), "class_id": np.arange(len(n))}
                yield keys | {"n": n, "mean": means, "variance": variances}


def _get_level_columns(encoder_id: int, codes: Codes, levels: dict[str, Any]) -> dict[str, Any]:
    nulls = pa.nulls(len(codes), pa.float64())
    keys = {"coding_id": np.full(len(codes), encoder_id, np.int32), "code": codes}
    return keys | {"value": levels["value"], "low": levels.get("low", nulls), "high": levels.get("high", nulls)}


def _from_rows(rows: Iterable[dict[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(list(rows))


def _concat_columns(parts: Iterable[dict[str, Any]]) -> pa.Table:
    """Return one table of the rows of all `parts`, each of which has the same NumPy or Arrow columns."""
    chunks_by_name = defaultdict(list)
    for part in parts:
        for name, chunk in part.items():
            chunks_by_name[name].append(chunk)
    return pa.table({name: _concat_chunks(chunks) for name, chunks in chunks_by_name.items()})


def _concat_chunks(chunks: list[Any]) -> pa.Array:
    if all(isinstance(chunk, np.ndarray) for chunk in chunks):
        return pa.array(np.concatenate(chunks))
    return pa.concat_arrays([chunk if isinstance(chunk, pa.Array) else pa.array(chunk) for chunk in chunks])


def _compute_digest(header: dict[str, Any], tables: list[pa.Table]) -> str:
    """Return a hash that is equal for two versions that score alike, so that a rerun need not store one."""
    digest = xxh3_128(json.dumps(header).encode())
    for column in (combine_chunks(column) for table in tables for column in table.columns):
        for buffer in column.drop_null().buffers()[1:]:
            digest.update(buffer or b"")
    return digest.hexdigest()
