"""The interface of a feature kind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Codes, Column, Floats
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import PmmlBuilder, SqlBuilder

MISSING, UNSEEN, FIRST_LEVEL = 0, 1, 2
IDENTIFIER, IGNORED = "identifier", "ignored"  # The roles of columns that are excluded from the model.
SPECIAL_LABELS = ("(missing)", "(unseen)")  # Indexed by code.

CellParser = Callable[[Any], Any]
Tokenizer = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class RoleDecision:
    """A column's role and the reason for it. Later versions infer an `is_provisional` role again."""

    role: str
    reason: str = ""
    is_inferred: bool = True
    is_provisional: bool = False


@dataclass
class EncoderRecord:
    """An encoder as plain data: its rows of `_nb_levels` and `_nb_spellings`, and JSON-compatible parameters."""

    feature: str
    levels: dict[str, Any]  # The Arrow column `value`, and optionally `low` and `high`.
    dictionary: dict[str, Any] = field(default_factory=dict)  # `spelling`, `value_key` and `code`, or nothing.
    parameters: dict[str, Any] = field(default_factory=dict)


class FeatureEncoder(ABC):
    """Maps the cells of the column `feature` to codes: MISSING, UNSEEN, or FIRST_LEVEL plus an index into `levels`.

    Encoding has two steps, `parse` and `encode_parsed`, so that a column's encoders can share the costly first one.
    """

    role: ClassVar[str]  # As nb_columns shows it.
    kind: ClassVar[str]  # As _nb_codings stores it.
    level_noun: ClassVar[str] = "value"
    is_ordered: ClassVar[bool] = False  # If true, it is a BinnedEncoder.
    is_multivalued: ClassVar[bool] = False  # If true, it is a BagEncoder.
    is_numeric: ClassVar[bool] = False  # If true, it needs only each cell's number, which may be counted on a grid.
    is_nominal: ClassVar[bool] = False  # If true, its levels are unordered values, and it defines `with_groups`.

    def __init__(self, feature: str, rules: ValueRules, levels: pa.Array) -> None:
        self.feature, self.rules, self.levels = feature, rules, levels

    @property
    def name(self) -> str:
        """The name in views and reasons. A kind that encodes a part of its column adds that part's name."""
        return self.feature

    @property
    def radix(self) -> int:
        """The number of codes."""
        return len(self.levels) + FIRST_LEVEL

    # Training

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        """Return the role of `column` if this kind recognizes it, and otherwise None."""
        return None

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        """Return why this kind finds nothing to encode in `column`, or None if it can be fitted."""
        return None

    @classmethod
    def needs_role_inference(cls, column: ColumnCounts) -> bool:
        """Return whether `column`, which an earlier version inferred to be of this kind, now needs another role."""
        return False

    @classmethod
    @abstractmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        """Return the default method's encoders of `column`. Drift is measured on the first."""

    @classmethod
    def get_tokenizer(cls) -> Tokenizer | None:
        """Return a function from texts to lists of fragments, if counting those gives `fit` the same result."""
        return None

    def with_quantile_bins(self, column: ColumnCounts, bin_count: int) -> Self:
        """Return an encoder with `bin_count` quantile bins of `column`, or this one if the kind has no bins."""
        return self

    def with_thresholds(self, codes: Codes) -> Self:
        """Return an encoder with only the bin edges above `codes`, or this one if the kind has no bins."""
        return self

    def with_groups(self, group_indices: Codes, labels: pa.Array) -> Self:
        """Return an encoder whose levels are `labels`, with each level of this one in the group of that index."""
        raise NotImplementedError(f"{type(self).__name__} is not nominal.")

    def encode_counts(self, column: ColumnCounts) -> Codes:
        """Return the code of each raw value of `column`."""
        return self.encode(column.raw_values.raw)

    def count_cells(self, column: ColumnCounts, class_count: int) -> tuple[Codes, Codes, Floats]:
        """Return the code, class index and weight of each such pair that occurs in `column`."""
        return column.sum_by_cell(self.encode_counts(column), class_count)

    def compute_moments(self, column: ColumnCounts, class_count: int) -> tuple[Floats, Floats, Floats] | None:
        """Return each class's weight, mean and variance if a normal density scores the feature, and otherwise None."""
        return None

    def estimate_novelty(self, column: ColumnCounts) -> float:
        """Return the expected fraction of UNSEEN among the non-missing cells of new rows."""
        rows_by_code = np.bincount(self.encode_counts(column), column.rows, FIRST_LEVEL)
        return float(rows_by_code[UNSEEN] / max(rows_by_code[UNSEEN:].sum(), 1))

    def scale_to_rows(self, counts: Floats, row_count: float) -> Floats:
        """Return `counts` by code, which are from `row_count` rows, scaled so that they add up to that."""
        return counts

    def correct_code_counts(self, parsed: Any, counts: Floats) -> Floats:
        """Return `counts`, of each row's one code, corrected for any further codes in the result of `parse`."""
        return counts

    def list_merged_variants(self) -> list[list[str]]:
        """Return the raw values of each level that has several, the displayed one first."""
        return []

    # Encoding

    @property
    def parse_key(self) -> Hashable:
        """A key that is equal for encoders whose `parse` gives the same result."""
        return self

    @classmethod
    def get_default_format(cls, options: ReadOptions) -> str | None:
        """Return the local format that `options` set for columns of this kind, or None."""
        return None

    @property
    def is_read_verbatim(self) -> bool:
        """Whether readers must not convert the column's local number and date formats."""
        return False

    @abstractmethod
    def parse(self, column: Column) -> Any:
        """Return the input of `encode_parsed` for an Arrow column of any type; by default, the codes themselves."""

    def encode_parsed(self, parsed: Any) -> Codes:
        """Return one code per row, of any integer type, from the result of `parse`."""
        codes: Codes = parsed
        return codes

    def encode(self, column: Column) -> Codes:
        """Return one code per cell of an Arrow column of any type."""
        return self.encode_parsed(self.parse(column)).astype(np.intp, copy=False)

    def parse_scalar(self, column: Column) -> Any:
        """Return the result of `parse` for the only cell of `column`."""
        return self.parse(column)[0].item()

    def make_cell_parser(self, fallback: CellParser, options: ReadOptions) -> CellParser:
        """Return a function equal to `fallback`, the reader plus `parse_scalar`, but faster for common cells."""
        return fallback

    def make_scalar_encoder(self) -> Callable[[Any], int] | None:
        """Return `encode_parsed` for one parsed cell, or None if that is the identity."""
        if type(self).encode_parsed is FeatureEncoder.encode_parsed:
            return None
        return lambda parsed: int(self.encode_parsed(np.array([parsed]))[0])

    # Storage and code generation

    def serialize(self) -> EncoderRecord:
        """Return the encoder as plain data."""
        return EncoderRecord(self.feature, {"value": self.levels})

    @classmethod
    def deserialize(cls, record: EncoderRecord, rules: ValueRules) -> Self:
        """Return the encoder that `serialize` turned into `record`."""
        return cls(record.feature, rules, record.levels["value"])

    @abstractmethod
    def emit_sql(self, query: "SqlBuilder") -> str:
        """Return an expression for a row's code, in the dialect of `query`."""

    def emit_pmml(self, document: "PmmlBuilder") -> str:
        """Add a derived field for a row's code to `document`, and return its name."""
        raise DuckbayesError(
            f"PMML cannot express the {self.role} feature {self.feature!r}. "
            "Pass --format sql, or train with --ignore for that column."
        )

    # Display

    def format_codes(self, codes: Codes) -> pa.Array:
        """Return the label of each of `codes`."""
        labels = self.levels.take(pa.array(codes - FIRST_LEVEL, mask=codes < FIRST_LEVEL))
        return pc.coalesce(labels, pa.array(SPECIAL_LABELS).take(np.minimum(codes, UNSEEN)))

    def describe_cell(self, text: str, code: int) -> str:
        """Return how an explanation shows the cell `text`, which has `code`."""
        return text if code == UNSEEN else str(self.format_codes(np.array([code]))[0].as_py())

    def get_example(self, level: int) -> str:
        """Return a cell that has the level with the index `level`."""
        return str(self.levels[level].as_py())

    def diagnose_unseen(self, examples: list[str]) -> str:
        """Return a sentence on the cause, with a hint, if the unseen `examples` are known values in another format."""
        return ""


@dataclass
class EncodedRows:
    """A batch of rows after encoding. Both lists are indexed by encoder id."""

    row_count: int
    codes: list[Codes]
    parsed: list[Any]


def get_code_dtype(radix: int) -> np.dtype[Any]:
    """Return the smallest type that holds `radix`. Narrow codes are several times as fast to move and combine."""
    return np.min_scalar_type(-radix - 1)


def encode_rows(encoders: Sequence[FeatureEncoder], rows: pa.Table, *, compact: bool = False) -> EncodedRows:
    """Encode `rows`, whose columns are named as the features are.

    With `compact`, codes have the smallest type that holds them, which suits look-ups but overflows in arithmetic.
    """
    encoded = EncodedRows(rows.num_rows, [], [])
    parsed_by_key: dict[Hashable, Any] = {}
    for encoder in encoders:
        if (key := encoder.parse_key) not in parsed_by_key:
            parsed_by_key[key] = encoder.parse(rows[encoder.feature])
        dtype = get_code_dtype(encoder.radix) if compact else np.dtype(np.intp)
        encoded.codes.append(encoder.encode_parsed(parsed_by_key[key]).astype(dtype, copy=False))
        encoded.parsed.append(parsed_by_key[key])
    return encoded
