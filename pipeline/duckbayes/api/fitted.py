"""The state of a fitted estimator."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes.api.examples import Examples, build_examples
from duckbayes.api.features import has_column_names, open_features, rename_columns
from duckbayes.api.labels import ClassLabels, concatenate_labels, factorize_labels
from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.common.names import INTERNAL_COLUMNS, normalize_name
from duckbayes.config.commands import TrainConfig
from duckbayes.config.declare import Overrides, build_options
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features.encoder import IDENTIFIER, IGNORED, RoleDecision
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model
from duckbayes.model.stored import StoredModel
from duckbayes.scoring.single_row import RowScorer
from duckbayes.services.train import train_table
from duckbayes.storage.models import build_model
from duckbayes.training.read_rules import select_column_formats
from duckbayes.training.roles import is_feature_role
from duckbayes.training.snapshot import CountSnapshot

log = logging.getLogger(__name__)

_LABEL_TYPE_SETTING = "label_type"


@dataclass
class FittedState:
    """A model version in memory, with what it takes to return the caller's types and to add rows."""

    stored: StoredModel
    classes: ClassLabels
    columns: list[str]  # Those of X, in order.
    has_names: bool  # Whether X named them.
    read_options: ReadOptions
    counts: CountSnapshot | None = None

    @classmethod
    def from_version(cls, stored: StoredModel, model: Model) -> "FittedState":
        """Return the state of a version from a database."""
        columns = [column["name"] for column in stored.columns]
        classes = ClassLabels.from_encoder(model.label, stored.settings.get(_LABEL_TYPE_SETTING))
        state = cls(stored, classes, columns, columns != list(map(str, range(len(columns)))), ReadOptions())
        state.model = model
        return state

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> "FittedState":
        """Return the state that `to_data` returned `data` for."""
        return cls(
            StoredModel.from_data(data["model"]),
            ClassLabels(data["labels"], data["label_indices"]),
            data["columns"],
            data["has_names"],
            build_options(ReadOptions, data["read_options"]),
            data["counts"] and CountSnapshot.from_data(data["counts"]),
        )

    def to_data(self) -> dict[str, Any]:
        """Return the state as built-in types and NumPy arrays, without identifier values or whole texts."""
        return {
            "model": self.stored.to_data(),
            "labels": self.classes.labels,
            "label_indices": self.classes.indices,
            "columns": self.columns,
            "has_names": self.has_names,
            "read_options": asdict(self.read_options),
            "counts": self.counts and self.counts.drop_sensitive_values(self.decisions).to_data(),
        }

    def to_version(self) -> StoredModel:
        """Return the version to save in a database, whose settings record the labels' type."""
        dtype_name = self.classes.dtype_name
        return self.stored.with_settings({_LABEL_TYPE_SETTING: dtype_name}) if dtype_name else self.stored

    @cached_property
    def decisions(self) -> dict[str, RoleDecision]:
        """The role of each column."""
        return {column["name"]: RoleDecision(column["role"], column["reason"]) for column in self.stored.columns}

    @cached_property
    def model(self) -> Model:
        """The model, read from the views on first use, which a series of `partial_fit` calls never makes."""
        return build_model(self.stored)

    @cached_property
    def row_scorer(self) -> RowScorer:
        return RowScorer(self.model, self.read_options)

    @cached_property
    def _feature_keys(self) -> set[str]:
        return {normalize_name(name) for name, decision in self.decisions.items() if is_feature_role(decision.role)}

    @contextmanager
    def open_records(self, features: Any) -> Iterator[Records]:
        """Yield the records of `features`. Columns match by position if only one of them and X of `fit` has names."""
        with open_features(features, self.read_options, self.columns) as records:
            has_features = self._feature_keys <= set(map(normalize_name, records.schema.names))
            if has_features or self.has_names == has_column_names(features):
                yield records
                return
            with open_features(rename_columns(records, self.columns), self.read_options) as renamed_records:
                yield renamed_records


def fit_state(config: TrainConfig, features: Any, labels: Any, weights: Any) -> FittedState:
    """Return the state of a model of `features`, `labels` and `weights`."""
    with open_features(features, config.read) as records:
        examples = build_examples(records, labels, weights, build_options(Settings, config.settings))
    return _train_state(config, examples, records.name, has_column_names(features))


def update_state(
    previous: FittedState | None, config: TrainConfig, features: Any, labels: Any, weights: Any, declared_classes: Any
) -> FittedState:
    """Return the state of a model of the rows of `previous` and these. `declared_classes` need have no rows."""
    settings = build_options(Settings, config.settings)
    if "auto" in (settings.method, previous and previous.stored.header["method"]):
        raise UsageError("method='auto' weighs its terms on the rows themselves, which are not kept. Use fit on all.")
    with previous.open_records(features) if previous else open_features(features, config.read) as records:
        examples = build_examples(records, labels, weights, settings)
    declared = examples.distinct_labels[:0] if declared_classes is None else factorize_labels(declared_classes)[0]
    if previous is None:
        return _train_state(config, examples, records.name, has_column_names(features), declared=declared)
    declared = concatenate_labels(previous.classes.labels, declared)
    return _train_state(
        config, _align_columns(examples, previous), records.name, previous.has_names, previous, declared
    )


def _train_state(
    config: TrainConfig,
    examples: Examples,
    source_name: str,
    has_names: bool,
    previous: FittedState | None = None,
    declared: np.ndarray | None = None,
) -> FittedState:
    """Return the state of a model of `examples`. More rows may follow if `declared` classes are given, even none."""
    targets = {"label": examples.label, "weight": examples.weight}
    counts = (previous.counts or CountSnapshot.from_model(previous.model, previous.stored)) if previous else None
    training, snapshot = train_table(
        examples.table,
        source_name,
        config._replace(settings=Overrides(config.settings | targets)),
        previous=counts,
        is_partial=declared is not None,
    )
    trained = training.trained
    formats = (previous.stored.settings.get("column_formats", {}) if previous else {}) | examples.column_formats
    trained.column_formats = select_column_formats(trained, formats, config.read)
    if not config.settings.get("weight"):  # sample_weight is no column that a later `train` could find.
        trained.settings = replace(trained.settings, weight="")
    if trained.merged_labels:
        log.warning("The labels %s are one class. exact=True keeps them apart.", format_names(trained.merged_labels[0]))
    _report_excluded_columns(training.decisions, previous.decisions if previous else {})
    observed = examples.distinct_labels
    classes = ClassLabels.from_labels(trained.label, observed, observed[:0] if declared is None else declared)
    columns = previous.columns if previous else examples.feature_columns
    return FittedState(trained.to_stored_model(), classes, columns, has_names, config.read, snapshot)


def _report_excluded_columns(decisions: dict[str, RoleDecision], previous: dict[str, RoleDecision]) -> None:
    """Warn of the columns that are left out although the caller did not ask for it, unless `previous` left them out."""
    excluded = [
        f"{name!r} ({decision.role}: {decision.reason})"
        for name, decision in decisions.items()
        if decision.is_inferred
        and not is_feature_role(decision.role)
        and (name not in previous or is_feature_role(previous[name].role))
    ]
    if excluded:
        log.warning(
            "Left out %s%s. To use a column, name it in categorical=, numeric= or text=; to confirm, in ignore=.",
            ", ".join(excluded[:10]),
            f" and {len(excluded) - 10:,} more (see roles_)" if excluded[10:] else "",
        )


def _align_columns(examples: Examples, previous: FittedState) -> Examples:
    """Return `examples` with the columns of `previous`, in their order and under their names."""
    table = examples.table
    names = {normalize_name(name): name for name in examples.feature_columns if name not in INTERNAL_COLUMNS}
    roles = {normalize_name(name): decision.role for name, decision in previous.decisions.items()}
    required_keys = {key for key, role in roles.items() if role not in (IDENTIFIER, IGNORED)}
    if mismatches := (required_keys - names.keys()) | (names.keys() - roles.keys()):
        raise DuckbayesError(
            f"These rows and the earlier ones have different columns: {format_names(sorted(mismatches))}. "
            "Pass the same columns, or use fit to start again."
        )
    nulls = pa.nulls(table.num_rows, pa.string())
    columns = {
        name: table[names[key]] if key in names else nulls for name, key in zip(previous.decisions, roles, strict=True)
    }
    targets = table.drop_columns(examples.feature_columns)
    return replace(examples, table=pa.table(columns | dict(zip(targets.column_names, targets.columns, strict=True))))
