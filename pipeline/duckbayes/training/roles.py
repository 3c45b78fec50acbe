"""Deciding each column's role: a feature kind, an identifier, or empty."""

from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.features import ENCODER_TYPES, find_encoder_type, identifiers
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import RoleDecision

MIN_STABLE_ROWS = 1_000  # A role inferred from fewer rows is inferred again.


def is_feature_role(role: str) -> bool:
    """Return whether a column of `role` enters the model."""
    return find_encoder_type(role) is not None


def is_stable(decision: RoleDecision, previous: RoleDecision | None, row_count: int) -> bool:
    """Return whether later versions keep `decision`, which was made on `row_count` rows."""
    return (
        decision.is_inferred and not decision.is_provisional and (row_count >= MIN_STABLE_ROWS or decision == previous)
    )


def decide_role(column: ColumnCounts, previous: RoleDecision | None = None, partial: bool = False) -> RoleDecision:
    """Return the role of `column`: `previous`, if the user forced it or the values do not contradict it.

    Raise if a forced role finds nothing to encode, unless the rows are `partial`, as a fold's are.
    """
    if not len(column.value_rows):
        return RoleDecision("empty", "no values", is_provisional=True)
    if previous is None:
        return infer_role(column)
    if not (encoder_type := find_encoder_type(previous.role, column)):
        return previous
    problem = encoder_type.check_column(column)
    if previous.is_inferred:
        if problem or encoder_type.needs_role_inference(column):
            return infer_role(column)
        return (None if encoder_type.is_multivalued else identifiers.detect_personal_data(column)) or previous
    if problem and not partial:
        raise DuckbayesError(
            f"{previous.reason or previous.role} cannot encode {column.name!r}: {problem}. It holds "
            f"{format_names(column.sample_texts, max_count=3)}. Correct the values, or give the column another "
            "role, such as --categorical or --ignore."
        )
    return RoleDecision("empty", problem, is_provisional=True) if problem else previous


def infer_role(column: ColumnCounts) -> RoleDecision:
    """Return the decision of the first rule that accepts `column`. The last kind, categorical, accepts any."""
    rules = [identifiers.detect_numeric_key, identifiers.detect_personal_data]
    rules += [encoder_type.detect_role for encoder_type in ENCODER_TYPES]
    return next(decision for rule in rules if (decision := rule(column)))
