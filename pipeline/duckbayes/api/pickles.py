"""The versions of a pickled estimator's state, and the migration between them.

Format 2 names no class of this package but `duckbayes.NaiveBayes`. Format 1 pickled internal objects.
"""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.serialization import deserialize_table, serialize_table
from duckbayes.model.stored import StoredModel

FORMAT_VERSION = 2
FORMAT_KEY, FITTED_KEY = "_format_version", "_fitted"

_FORMAT_1_CLASSES = {
    "api.counts": ["Counts"],
    "api.fitted": ["Fitted"],
    "api.labels": ["Classes"],
    "model.coding": ["Bins", "Categories"],
    "model.kernel": ["Feature", "GaussianTerm", "Model", "TableTerm"],
    "options.io": ["ReadOptions"],
    "options.training": ["Settings"],
    "train.roles": ["Decision"],
}


def register_format_1_classes() -> None:
    """Make each class that a pickle of format 1 names, and that no longer exists, unpickle as a plain namespace.

    `pickle.load` looks the names up before any code of this package sees the state, but after it imports the estimator.
    """
    for suffix, class_names in _FORMAT_1_CLASSES.items():
        module_name = f"duckbayes.{suffix}"
        try:
            module = import_module(module_name)
        except ModuleNotFoundError:
            module = sys.modules[module_name] = ModuleType(module_name)
        for class_name in class_names:
            vars(module).setdefault(class_name, SimpleNamespace)


def migrate_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return the `state` of a pickled estimator in the current format."""
    version = state.get(FORMAT_KEY, 1)
    if version > FORMAT_VERSION:
        raise DuckbayesError(
            f"The pickle has format version {version}, and this duckbayes reads up to {FORMAT_VERSION}. "
            "Upgrade duckbayes."
        )
    if version == 1 and FITTED_KEY in state:
        return state | {FITTED_KEY: _migrate_format_1(state[FITTED_KEY])}
    return state


def _migrate_format_1(fitted: SimpleNamespace) -> dict[str, Any]:
    stored = StoredModel(fitted.stored)
    return {
        "model": stored.to_data(),
        "labels": fitted.classes.labels,
        "label_indices": fitted.classes.places,
        "columns": fitted.columns,
        "has_names": fitted.named,
        "read_options": vars(fitted.reading),
        "counts": fitted.counts and _migrate_format_1_counts(fitted.counts, stored),
    }


def _migrate_format_1_counts(counts: SimpleNamespace, stored: StoredModel) -> dict[str, Any]:
    table, label = deserialize_table(counts.counted), stored.header["label"]
    names = pa.array([label, *(column["name"] for column in stored.columns)])
    table = table.append_column("column", names.take(pc.add(table["position"], 1)))  # The label's position was -1.
    scheme = {
        "roles": {name: _migrate_format_1_role(decision) for name, decision in counts.fixed.items()},
        "grids": {name: grid.tolist() for name, grid in counts.grids.items()},
    }
    return {"label": label, "scheme": scheme, "counts": serialize_table(table)}


def _migrate_format_1_role(decision: SimpleNamespace) -> dict[str, Any]:
    return {"role": decision.role, "reason": decision.reason, "is_inferred": decision.guessed}
