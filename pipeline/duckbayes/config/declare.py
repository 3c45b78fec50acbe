"""How an option is declared, and how a group of them is built from keywords."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import Field, field, fields
from os import PathLike, fspath
from types import UnionType
from typing import Any, Generic, TypeVar, get_args, get_origin

from duckbayes.common.errors import UsageError, format_names, suggest_name

Value = TypeVar("Value")
Group = TypeVar("Group")

OptionValue = str | float | PathLike[str] | Iterable[str | float] | Mapping[Any, float] | None
"""A value that a caller may pass for an option. `validate_option` converts it to the declared type."""


class Overrides(dict[str, Any], Generic[Group]):
    """The validated options of a group that the user set. They override stored values, where a default would not."""


def declare_option(
    default: Value, help: str, *, metavar: str = "", choices: Sequence[str] = (), short: str = "", path: bool = False
) -> Value:
    """Return a dataclass field that is an option. A tuple is repeatable; a `path` is relative to a job file."""
    metadata = {"help": help, "metavar": metavar, "choices": choices, "short": short, "path": path}
    return field(default=default, metadata=metadata)


def format_flag(name: str) -> str:
    """Return the command-line flag of the option `name`."""
    return "--" + name.replace("_", "-")


def get_option_types(declared: Field[Any]) -> tuple[type, ...]:
    """Return the types of the option `declared`, without None. A repeatable option has `tuple`."""
    members = get_args(declared.type) if isinstance(declared.type, UnionType) else (declared.type,)
    return tuple(get_origin(member) or member for member in members if member is not type(None))


def validate_option(declared: Field[Any], value: Any) -> Any:
    """Return `value` as the type of the option `declared`, or raise UsageError."""
    allowed, choices = get_option_types(declared), declared.metadata["choices"]
    if isinstance(value, PathLike):
        value = fspath(value)
    if isinstance(value, str):  # It may be a subclass, such as SQLAlchemy's names.
        value = str.__str__(value)
    if isinstance(value, Mapping):
        value = ",".join(f"{key}={number}" for key, number in value.items())
    if tuple in allowed:
        return tuple(map(str, [value] if isinstance(value, str | int | float) else value))
    if hasattr(value, "item"):  # A NumPy scalar, as a parameter grid holds.
        value = value.item()
    if type(value) is int and float in allowed:
        return float(value)
    if type(value) not in allowed or (choices and value not in choices):
        words = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}
        expected = f"one of {format_names(choices)}" if choices else " or ".join(words[kind] for kind in allowed)
        raise UsageError(f"{format_flag(declared.name)} cannot be {value!r}. Give {expected}.")
    return value


def select_options(group: type[Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the validated `values` that are options of `group` and are not None."""
    return {f.name: validate_option(f, values[f.name]) for f in fields(group) if values.get(f.name) is not None}


def build_options(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Return an instance of `group` from the `values` that are its options."""
    return group(**select_options(group, values))


def reject_unknown_options(values: Mapping[str, Any], groups: Sequence[type[Any]], location: str) -> None:
    """Raise UsageError if a key of `values` is not an option of `groups`."""
    known = [declared.name for group in groups for declared in fields(group)]
    for name in values:
        if name not in known:
            raise UsageError(
                f"{name!r} is not an option of {location}.{suggest_name(name, known)} It takes: "
                f"{format_names(known, max_count=50)}."
            )
