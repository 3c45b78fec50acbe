"""What an encoder may call to emit its encoding as SQL or PMML. The package `codegen` implements both."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from duckbayes.features.bags import BagEncoder
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.numeric import NumericEncoder
from duckbayes.values import ValueRules


class SqlBuilder(ABC):
    """A scoring query under construction. Arguments and results are SQL expressions unless stated otherwise."""

    dialect: str  # duckdb, postgres, sqlite or spark.
    find_function = "instr"  # Returns the position of a substring from 1, or 0.

    @abstractmethod
    def define(self, expression: str) -> str:
        """Return the name of a column that holds `expression`, which is then computed once per row."""

    @abstractmethod
    def quote_text(self, value: str) -> str:
        """Return the Python string `value` as a literal."""

    @abstractmethod
    def quote_number(self, number: float) -> str:
        """Return `number` as a constant of double precision, which a bare literal is not."""

    @abstractmethod
    def get_cell(self, feature: str) -> str:
        """Return the input's cell in the column named `feature`, of whatever type it has."""

    @abstractmethod
    def read_text(self, feature: str, rules: ValueRules) -> str:
        """Return the cell as text: null if it is null or one of `rules.null_keys`."""

    @abstractmethod
    def read_number(self, feature: str, rules: ValueRules) -> str:
        """Return the cell's number: null if it is missing, and infinity if it is other text."""

    @abstractmethod
    def read_hours(self, feature: str, rules: ValueRules) -> str:
        """Return the cell's whole hours since 1970 in UTC: null if it is missing, and infinity if it is no date."""

    @abstractmethod
    def cast_number(self, text: str) -> str:
        """Return the finite number in the column `text`, or null."""

    @abstractmethod
    def delete_characters(self, text: str, characters: str) -> str:
        """Return `text` without any character of the Python string `characters`."""

    @abstractmethod
    def read_category(self, encoder: CategoricalEncoder) -> str:
        """Return the code that `encoder` gives its cell."""

    @abstractmethod
    def fold_case(self, text: str, encoder: BagEncoder) -> str:
        """Return `text` as `encoder.fold_case` does, at least for the characters of its vocabulary."""

    @abstractmethod
    def look_up_token(self, encoder: BagEncoder, token: str) -> str:
        """Return the code of `token`, or null if it is not in the vocabulary."""

    @abstractmethod
    def trim_characters(self, text: str, characters: str) -> str:
        """Return `text` without leading and trailing characters from the Python string `characters`."""

    @abstractmethod
    def split_text(self, text: str, delimiter: str) -> str:
        """Return the list of the parts of `text` between occurrences of the character `delimiter`."""

    @abstractmethod
    def extract_tokens(self, text: str, word_class: str, min_length: int, single_class: str) -> str:
        """Return the list of the runs of `min_length` or more `word_class` characters and of single characters.

        Both classes are the inside of a bracket expression, with literal characters only. `word_class` has priority.
        """

    @abstractmethod
    def extract_bigrams(self, text: str, character_class: str) -> str:
        """Return the list of all substrings of `text` that are two characters of `character_class`, in any order."""

    @abstractmethod
    def join_adjacent(self, tokens: str) -> str:
        """Return a list with each element of the list column `tokens`, a space, and the next element."""

    @abstractmethod
    def concat_lists(self, lists: Sequence[str]) -> str:
        """Return one list with the elements of all `lists`."""

    @abstractmethod
    def map_list(self, elements: str, transform: Callable[[str], str]) -> str:
        """Return the list of the expression that `transform` builds, for each of `elements`."""

    @abstractmethod
    def drop_nulls(self, elements: str, *, distinct: bool) -> str:
        """Return the list `elements` without nulls and, with `distinct`, without repeats."""


class PmmlBuilder(ABC):
    """A PMML document under construction. Each method adds derived fields and returns the name of the code's."""

    @abstractmethod
    def add_category_lookup(self, encoder: CategoricalEncoder) -> str:
        """Add the look-up of a text field by raw value, and then by key."""

    @abstractmethod
    def add_bin_lookup(self, encoder: NumericEncoder) -> str:
        """Add the discretization of a numeric field."""
