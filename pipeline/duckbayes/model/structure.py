"""The encoders and terms of a stored version, without any score."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import combine_chunks, group_indices, to_numpy
from duckbayes.features import get_stored_type
from duckbayes.features.bags import BagEncoder
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import EncoderRecord, FeatureEncoder
from duckbayes.model.stored import LABEL_CODING
from duckbayes.model.terms import BagTerm, GaussianTerm, TableTerm, Term
from duckbayes.values import ValueRules

MAX_DENSE_CELLS = 16_384  # A combination with learned scores and more cells than this is sparse.


@dataclass(eq=False)
class ModelStructure:
    """All that the text of a scoring query depends on. `terms` are those with a nonzero weight."""

    label: CategoricalEncoder  # Its levels are the classes, sorted.
    encoders: list[FeatureEncoder]
    terms: list[Term]
    column_formats: dict[str, str] = field(default_factory=dict, kw_only=True)  # As `Records.column_formats`.

    @property
    def class_count(self) -> int:
        return len(self.label.levels)

    @property
    def feature_names(self) -> list[str]:
        return list(dict.fromkeys(encoder.feature for encoder in self.encoders))


def deserialize_structure(stored: Mapping[str, pa.Table]) -> ModelStructure:
    """Return the structure of the version whose rows are `stored`. Only the counts of learned terms are read."""
    [header] = stored["versions"].select(["label", "exact", "null_keys", "settings"]).to_pylist()
    rules = ValueRules(header["exact"], tuple(header["null_keys"] or ()))
    levels, dictionaries = _split_by_encoder(stored["levels"]), _split_by_encoder(stored["spellings"])
    classes = combine_chunks(stored["classes"].sort_by("class_id")["class"])
    label = CategoricalEncoder.deserialize(
        EncoderRecord(header["label"], {"value": classes}, dictionaries[LABEL_CODING]), rules
    )
    encoders = []
    for row in sorted(stored["codings"].to_pylist(), key=lambda row: row["coding_id"]):
        encoder_id, parameters = row["coding_id"], json.loads(row.get("parameters") or "{}")
        record = EncoderRecord(row["feature"], levels[encoder_id], dictionaries.get(encoder_id, {}), parameters)
        encoders.append(get_stored_type(row["kind"]).deserialize(record, rules))
    term_rows = sorted(stored["terms"].to_pylist(), key=lambda row: row["term_id"])
    terms = [_build_term(row, encoders, stored["counts"]) for row in term_rows if row["weight"]]
    column_formats = json.loads(header["settings"]).get("column_formats", {})
    return ModelStructure(label, encoders, terms, column_formats=column_formats)


def _split_by_encoder(table: pa.Table) -> dict[int, dict[str, pa.Array]]:
    """Return the columns of each encoder's rows in stored order, without the level for missing."""
    if not table.num_rows:
        return {}
    codes, encoder_ids = to_numpy(table["code"]), to_numpy(table["coding_id"])
    indices_by_encoder = {encoder_id: rows[codes[rows] > 0] for encoder_id, rows in group_indices(encoder_ids).items()}
    order = np.concatenate(list(indices_by_encoder.values()))
    ordered = table if np.array_equal(order, np.arange(table.num_rows)) else table.take(order)
    columns = {name: combine_chunks(ordered[name]) for name in table.column_names}
    ends = accumulate(map(len, indices_by_encoder.values()))
    # Each slice is copied, because its pickle, which Spark sends to the executors, would hold the whole column.
    return {
        encoder_id: {name: pa.concat_arrays([column[end - len(rows) : end]]) for name, column in columns.items()}
        for (encoder_id, rows), end in zip(indices_by_encoder.items(), ends, strict=True)
    }


def _build_term(row: dict[str, Any], encoders: list[FeatureEncoder], counts: pa.Table) -> Term:
    radices = [encoders[encoder_id].radix for encoder_id in row["codings"]]
    identity = row["term_id"], row["term"], row["codings"], radices
    if row["kind"] == "gaussian":
        return GaussianTerm(*identity, row["weight"])
    if isinstance(encoder := encoders[row["codings"][0]], BagEncoder):
        return BagTerm(*identity, encoder)
    if row["kind"] == "learned" and len(radices) > 1 and prod(radices) > MAX_DENSE_CELLS:
        cells = to_numpy(counts["cell"])[to_numpy(counts["term_id"]) == row["term_id"]]
        return TableTerm(*identity, np.unique(cells).astype(np.intp))
    return TableTerm(*identity)
