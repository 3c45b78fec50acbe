"""Value normalization and missing-value rules, which sql/values.sql defines."""

from duckbayes.values.cells import (
    SPACES,
    compute_cased_keys,
    compute_fallback_keys,
    compute_key_list,
    compute_keys,
    is_plain_text,
    list_marks,
    map_distinct,
    parse_hours,
    parse_numbers,
    to_text,
)
from duckbayes.values.rules import ValueRules

__all__ = [
    "SPACES",
    "ValueRules",
    "compute_cased_keys",
    "compute_fallback_keys",
    "compute_key_list",
    "compute_keys",
    "is_plain_text",
    "list_marks",
    "map_distinct",
    "parse_hours",
    "parse_numbers",
    "to_text",
]
