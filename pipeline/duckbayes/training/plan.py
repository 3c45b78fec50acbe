"""Resolves the options and the previous version's settings into settings and column roles for some rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from duckbayes.common.errors import UsageError, format_names
from duckbayes.common.names import find_column, normalize_name
from duckbayes.config.declare import build_options, format_flag, select_options
from duckbayes.config.training import ROLE_OPTIONS, Settings
from duckbayes.features.encoder import IDENTIFIER, IGNORED, RoleDecision
from duckbayes.values import ValueRules

_ROLE_BY_OPTION = {"id": IDENTIFIER, "ignore": IGNORED}


@dataclass(frozen=True)
class Plan:
    """Settings that name columns as the rows do, and the roles that need not be inferred."""

    settings: Settings
    columns: list[str]  # All but the label and the weight.
    role_decisions: dict[str, RoleDecision] = field(default_factory=dict)

    @property
    def targets(self) -> list[str]:
        """The label column and the weight column, if any."""
        return [name for name in (self.settings.label, self.settings.weight) if name]

    @cached_property
    def rules(self) -> ValueRules:
        """How raw values are normalized."""
        return ValueRules.from_options(self.settings.exact, self.settings.null)


def make_plan(
    source_name: str,
    columns: Sequence[str],
    options: Mapping[str, Any],
    inherited_settings: Mapping[str, Any] | None = None,
    default_roles: Mapping[str, RoleDecision] | None = None,
) -> Plan:
    """Return the plan for a source with `columns`.

    Each of `options` overrides only itself in `inherited_settings`, and a role option only the columns that it names.
    `default_roles` apply to the columns that neither names.
    """
    overrides = select_options(Settings, options)
    cleared = {option: () for option in (*ROLE_OPTIONS, "null") if overrides.get(option) == ("",)}
    overrides, inherited = overrides | cleared, {**(inherited_settings or {}), **cleared}
    merged = inherited | overrides
    if not merged.get("label"):
        raise UsageError(
            f"Say which column to predict: pass --label with one of: {format_names(columns, max_count=30)}."
        )
    for option in ("label", "weight", "time", "group"):
        if merged.get(option):
            merged[option] = find_column(merged[option], columns, source_name, format_flag(option))
    targets = merged["label"], merged.get("weight")
    if targets[0] == targets[1]:
        raise UsageError(f"{merged['label']!r} cannot be both the label and the weight. Name another column.")
    candidates = {normalize_name(column): column for column in columns if column not in targets}

    def match_columns(mapping: Mapping[str, Any]) -> dict[str, Any]:
        return {candidates[key]: item for name, item in mapping.items() if (key := normalize_name(name)) in candidates}

    role_options = match_columns({name: option for option in ROLE_OPTIONS for name in inherited.get(option, ())})
    role_options |= _resolve_role_options(overrides, source_name, columns, targets)
    merged |= {option: [name for name in role_options if role_options[name] == option] for option in ROLE_OPTIONS}
    decided = match_columns(default_roles or {}) | {
        name: RoleDecision(_ROLE_BY_OPTION.get(option, option), format_flag(option), is_inferred=False)
        for name, option in role_options.items()
    }
    settings = build_options(Settings, merged)
    if settings.method == "naive" and overrides.get("max_order"):
        raise UsageError("--max-order is a setting of the auto method. Pass --method auto with it.")
    return Plan(settings, list(candidates.values()), decided)


def _resolve_role_options(
    options: Mapping[str, Any], source_name: str, columns: Sequence[str], targets: Sequence[str | None]
) -> dict[str, str]:
    """Return the role option that names each column. A value that is no column's name is a comma-separated list."""
    role_options: dict[str, str] = {}
    column_keys = set(map(normalize_name, columns))
    for option in ROLE_OPTIONS:
        flag = format_flag(option)
        for text in options.get(option, ()):
            for name in [text] if normalize_name(text) in column_keys else text.split(","):
                column = find_column(name, columns, source_name, flag)
                if column in targets:
                    raise UsageError(f"{column!r} is the label or the weight, so it cannot take {flag} too.")
                if role_options.setdefault(column, option) != option:
                    raise UsageError(f"{column!r} has both {format_flag(role_options[column])} and {flag}. Pass one.")
    return role_options
