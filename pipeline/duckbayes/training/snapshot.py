"""Counts that are kept so that later rows can be added: by an estimator, in its pickle, and in the database."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import features
from duckbayes.common.arrays import Codes, to_numpy
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.serialization import deserialize_table, serialize_table
from duckbayes.features.encoder import FIRST_LEVEL, IDENTIFIER, IGNORED, RoleDecision
from duckbayes.model.kernel import Model
from duckbayes.model.stored import StoredModel
from duckbayes.training import roles
from duckbayes.training.count_table import CountingScheme, CountTable
from duckbayes.training.raw_counts import RawCounts, ValueCounts
from duckbayes.values import ValueRules


@dataclass(frozen=True)
class CountSnapshot:
    """Raw counts, the scheme that they were counted under, and the name of their label column."""

    label: str
    scheme: CountingScheme
    raw_counts: RawCounts
    rules: ValueRules = field(default_factory=ValueRules)  # Only `drop_sensitive_values` needs them: not serialized.

    @classmethod
    def from_counts(cls, counts: CountTable) -> "CountSnapshot":
        """Return the snapshot of `counts`. A column that was not counted can never become a feature."""
        excluded = {
            name: decision
            for name, decision in counts.plan.role_decisions.items()
            if not roles.is_feature_role(decision.role)
        }
        scheme = replace(counts.scheme, roles=counts.scheme.roles | excluded)
        return cls(counts.plan.settings.label, scheme, counts.raw_counts, counts.plan.rules)

    @classmethod
    def from_model(cls, model: Model, stored: StoredModel) -> "CountSnapshot":
        """Return the counts of a stored version, each under its displayed value. Raise unless all are of categories."""
        if lossy := [each.feature for each in model.encoders if each.is_ordered or each.is_multivalued]:
            raise DuckbayesError(
                f"{model.name} holds {format_names(dict.fromkeys(lossy))} only as bins or tokens, which further rows "
                "would change. Fit on all the rows, or `load` the new ones and `train` again."
            )

        def build_counts(dictionary: pa.Array, value_indices: Codes, rows: pa.Table) -> ValueCounts:
            weights = to_numpy(rows["n"])
            return ValueCounts(dictionary, value_indices, to_numpy(rows["class_id"]), [np.ceil(weights), weights])

        label, classes = model.label.feature, model.label.levels
        columns = {label: build_counts(classes, to_numpy(stored["classes"]["class_id"]), stored["classes"])}
        for term_id, encoder in enumerate(model.encoders):
            rows = stored["counts"].filter(pc.field("term_id") == term_id)
            dictionary = pa.concat_arrays([pa.nulls(FIRST_LEVEL, pa.string()), encoder.levels])
            columns[encoder.feature] = build_counts(dictionary, to_numpy(rows["cell"]), rows)
        excluded = {
            column["name"]: RoleDecision(column["role"], column["reason"])
            for column in stored.columns
            if column["role"] in (IDENTIFIER, IGNORED)
        }
        return cls(label, CountingScheme(excluded), RawCounts(classes, np.zeros(len(classes), np.intp), columns))

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "CountSnapshot":
        """Return the snapshot that `to_data` returned `data` for."""
        raw_counts = RawCounts.from_arrow(deserialize_table(data["counts"]))
        return cls(data["label"], CountingScheme.from_data(data["scheme"]), raw_counts)

    def to_data(self) -> dict[str, Any]:
        """Return the snapshot as built-in types."""
        counts = serialize_table(self.raw_counts.to_arrow())
        return {"label": self.label, "scheme": self.scheme.to_data(), "counts": counts}

    def drop_sensitive_values(self, decisions: Mapping[str, RoleDecision]) -> "CountSnapshot":
        """Return the snapshot without identifiers and personal tags, and with tokens in place of whole texts.

        `decisions` has each column's role. Those of the changed columns join the scheme, as the counts no longer show
        them.
        """
        columns, fixed_roles = dict(self.raw_counts.columns), dict(self.scheme.roles)
        for name, decision in decisions.items():
            if name in fixed_roles or name not in columns:
                continue
            if decision.role == IDENTIFIER:
                del columns[name]
                fixed_roles[name] = decision
            elif tokenizer := features.get_tokenizer(decision.role):
                columns[name] = columns[name].count_tokens(tokenizer, len(self.raw_counts.folds), self.rules)
                fixed_roles[name] = decision
        return replace(
            self, scheme=replace(self.scheme, roles=fixed_roles), raw_counts=replace(self.raw_counts, columns=columns)
        )

    def rename_label(self, label: str) -> "CountSnapshot":
        """Return the snapshot with its label column named `label`."""
        columns = {label if name == self.label else name: counts for name, counts in self.raw_counts.columns.items()}
        return replace(self, label=label, raw_counts=replace(self.raw_counts, columns=columns))
