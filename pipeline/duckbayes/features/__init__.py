"""Feature kinds. Each is one module with a `FeatureEncoder` subclass, and one entry in ENCODER_TYPES."""

from duckbayes.common.errors import DuckbayesError
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.datetimes import DatetimeEncoder
from duckbayes.features.durations import DurationEncoder
from duckbayes.features.encoder import FeatureEncoder, Tokenizer
from duckbayes.features.numeric import GaussianEncoder, NumericEncoder
from duckbayes.features.quantities import QuantityEncoder
from duckbayes.features.tags import TagsEncoder
from duckbayes.features.text import TextEncoder

ENCODER_TYPES: list[type[FeatureEncoder]] = [
    NumericEncoder,
    GaussianEncoder,
    DurationEncoder,
    DatetimeEncoder,
    QuantityEncoder,
    TagsEncoder,
    TextEncoder,
    CategoricalEncoder,
]
"""The registered kinds, in detection order: the first whose `detect_role` accepts a column gets it."""


def find_encoder_type(role: str, column: ColumnCounts | None = None) -> type[FeatureEncoder] | None:
    """Return the kind that fits columns of `role`, or None if such columns are left out of the model.

    Of several kinds with one role, it is the last that accepts `column`, or else the first.
    """
    matches = [encoder_type for encoder_type in ENCODER_TYPES if encoder_type.role == role]
    accepting = [encoder_type for encoder_type in matches[1:] if column and not encoder_type.check_column(column)]
    return accepting[-1] if accepting else next(iter(matches), None)


def get_stored_type(kind: str) -> type[FeatureEncoder]:
    """Return the class that deserializes encoders whose `_nb_codings.kind` is `kind`."""
    for encoder_type in ENCODER_TYPES:
        if encoder_type.kind == kind:
            return encoder_type
    raise DuckbayesError(f"The model has a feature of the unknown kind {kind!r}. Upgrade duckbayes.")


def get_tokenizer(role: str) -> Tokenizer | None:
    """Return the function that bounds the counts of a column of `role`, or None to count its distinct values."""
    encoder_type = find_encoder_type(role)
    return encoder_type.get_tokenizer() if encoder_type else None


def is_numeric_role(role: str) -> bool:
    """Return whether the kind that fits columns of `role` needs only each cell's number."""
    encoder_type = find_encoder_type(role)
    return encoder_type is not None and encoder_type.is_numeric
