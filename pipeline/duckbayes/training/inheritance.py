"""The settings and column roles that a new version takes from the dataset and from the model's earlier versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from duckbayes.common.names import BATCH_COLUMN, normalize_name, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.features.encoder import IDENTIFIER, IGNORED, RoleDecision
from duckbayes.storage import datasets, tables, versions
from duckbayes.storage.versions import Version
from duckbayes.training.plan import Plan, make_plan
from duckbayes.training.rows import Rows

ADDED_COLUMN = RoleDecision(IGNORED, "added by a later batch: to use it, name it in a role option or pass --reset")
KEY_COLUMN = RoleDecision(IDENTIFIER, "the dataset's key")


@dataclass(frozen=True)
class PlanBuilder:
    """The inputs of a plan other than the rows. `train` and `evaluate` share it, so that they fit the same model."""

    overrides: dict[str, Any]
    inherited_settings: dict[str, Any]
    default_roles: dict[str, RoleDecision]

    @classmethod
    def from_database(
        cls,
        connection: Connection,
        history: list[Version],
        dataset: str | None,
        overrides: Mapping[str, Any],
        inherited_settings: dict[str, Any],
    ) -> "PlanBuilder":
        """Return a builder with the default roles of `history` and `dataset`, and the stored `--null` of `dataset`."""
        overrides = dict(overrides)
        if dataset and (stored_null_texts := datasets.get_read_rules(connection, dataset)[0].null):
            null_texts = [*stored_null_texts, *(inherited_settings | overrides).get("null", ())]
            overrides["null"] = tuple(dict.fromkeys(filter(None, null_texts)))
        return cls(overrides, inherited_settings, _get_default_roles(connection, history, dataset))

    @property
    def settings(self) -> dict[str, Any]:
        """The inherited settings with the overrides applied."""
        return self.inherited_settings | self.overrides

    def build_plan(self, rows: Rows) -> Plan:
        """Return the plan for `rows`."""
        return make_plan(rows.name, rows.columns, self.overrides, self.inherited_settings, self.default_roles)


def _get_default_roles(connection: Connection, history: list[Version], dataset: str | None) -> dict[str, RoleDecision]:
    """Return the roles that apply unless an option names the column.

    `history` has the model's versions, oldest first, and `dataset` is the loaded dataset that it is trained on, if any.
    """
    decisions = _get_stable_roles(connection, history)
    if dataset:
        if history and history[-1].dataset == dataset:
            decisions |= dict.fromkeys(_list_added_columns(connection, history[-1], dataset), ADDED_COLUMN)
        key_columns = datasets.get_key_columns(connection, dataset)
        if len(key_columns) == 1:  # The parts of a composite key, such as a store and a date, repeat.
            decisions[key_columns[0]] = KEY_COLUMN
    return decisions


def _get_stable_roles(connection: Connection, history: list[Version]) -> dict[str, RoleDecision]:
    """Return the inferred roles of the newest version whose batches are all still in use."""
    for version in reversed(history):
        if versions.list_trained_batches(connection, version) == (version.batches or []):
            query = "select name, role from _nb_columns where id = ? and settled and role != 'ignored'"
            rows = connection.execute(query, [version.id]).fetchall()
            return {name: RoleDecision(role, "as in the last version") for name, role in rows}
    return {}


def _list_added_columns(connection: Connection, previous: Version, dataset: str) -> list[str]:
    """Return the columns that batches added since the model was first trained. The scored rows may lack them."""
    query = "select count(*) from _nb_batches where dataset = ? and loaded_at <= ?"
    if connection.execute(query, [dataset, previous.trained_at]).fetchall() == [(0,)]:
        return []  # The dataset was dropped and loaded again.
    reasons = dict(connection.execute("select name, reason from _nb_columns where id = ?", [previous.id]).fetchall())
    known_keys = set(map(normalize_name, [*reasons, previous.settings["label"], previous.settings["weight"]]))
    table = quote_identifier(dataset)

    def is_backfilled(name: str) -> bool:
        """Return whether the column has values in rows that `previous` was trained on, as after an SQL update."""
        query = f"from {table} where {quote_identifier(name)} is not null and list_contains(?, {BATCH_COLUMN}) limit 1"
        return bool(connection.execute(query, [previous.batches or []]).fetchall())

    return [
        name
        for name in tables.get_column_names(connection, table)
        if reasons.get(name) == ADDED_COLUMN.reason
        or (normalize_name(name) not in known_keys and not is_backfilled(name))
    ]
