"""The base of multi-valued kinds, which map a cell to a bag of levels."""

import unicodedata
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common import scratch
from duckbayes.common.arrays import Codes, Column, Floats, Mask, combine_chunks, sum_by_code, to_numpy
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN, EncoderRecord, FeatureEncoder
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

MAX_VOCABULARY = 100_000
MAX_VOCABULARY_CELLS = 2_000_000  # Tokens times classes.


@dataclass
class Bag:
    """The known tokens of each row in CSR form: row i has `codes[offsets[i]:offsets[i + 1]]`."""

    offsets: Codes
    codes: Codes
    is_missing: Mask

    @classmethod
    def from_entries(cls, row_indices: Codes, codes: Codes, is_missing: Mask) -> "Bag":
        """Return the bag of tokens with these `codes` in the rows at the ascending `row_indices`."""
        return cls(np.append(0, np.bincount(row_indices, minlength=len(is_missing)).cumsum()), codes, is_missing)

    @cached_property
    def lengths(self) -> Codes:
        return np.diff(self.offsets)

    @cached_property
    def row_indices(self) -> Codes:
        """The row of each element of `codes`."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def slice_rows(self, rows: slice) -> "Bag":
        """Return the bag of a contiguous range of rows."""
        start, stop, _ = rows.indices(len(self.is_missing))
        offsets = self.offsets[start : stop + 1]
        return Bag(offsets - offsets[0], self.codes[offsets[0] : offsets[-1]], self.is_missing[rows])

    def take_rows(self, indices: Codes) -> "Bag":
        """Return the bag of the rows at `indices`."""
        lengths = self.lengths[indices]
        offsets = np.append(0, lengths.cumsum())
        positions = np.arange(offsets[-1]) + np.repeat(self.offsets[indices] - offsets[:-1], lengths)
        return Bag(offsets, self.codes[positions], self.is_missing[indices])


@dataclass
class Tokens:
    """The tokens of some texts: for each occurrence, the index of its text and its index into `dictionary`."""

    text_indices: Codes  # Ascending.
    token_indices: Codes
    dictionary: pa.Array

    @classmethod
    def from_lists(cls, lists: pa.Array) -> "Tokens":
        """Return the tokens of an Arrow array with a list of strings per text."""
        encoded = pc.dictionary_encode(pc.list_flatten(lists))
        text_indices, token_indices = to_numpy(pc.list_parent_indices(lists)), to_numpy(encoded.indices)
        return cls(text_indices.astype(np.intp), token_indices.astype(np.intp), encoded.dictionary)

    def join_rows(self, text_indices: Codes, text_count: int) -> tuple[Codes, Codes]:
        """Return, for each token of each text in `text_indices`, the position in that array and the token index."""
        bag = Bag.from_entries(self.text_indices, self.token_indices, np.zeros(text_count, np.bool_))
        selected = bag.take_rows(text_indices)
        return selected.row_indices, selected.codes


class BagEncoder(FeatureEncoder):
    """A subclass splits texts into tokens. Each known token of a row adds its level's score; others add nothing.

    `parse` returns a `Bag`, and `emit_sql` a list of codes. A row's single code is only a summary: MISSING, UNSEEN if
    no token is known, or else the code of its first known token.
    """

    level_noun = "token"
    is_multivalued = True
    padding: ClassVar[str] = values.SPACES  # A cell with only these characters is missing.

    def __init__(self, feature: str, rules: ValueRules, levels: pa.Array, parameters: dict[str, Any]) -> None:
        """`parameters` are a subclass's JSON-compatible settings, which are stored with the encoder."""
        super().__init__(feature, rules, levels)
        self.parameters = parameters

    @classmethod
    def _create_empty(cls, feature: str, rules: ValueRules, parameters: dict[str, Any]) -> Self:
        """Return an encoder with no vocabulary yet."""
        return cls(feature, rules, pa.array([], pa.string()), parameters)

    @property
    def is_set(self) -> bool:
        """Whether a token that repeats in a row counts once."""
        return False

    @property
    def is_normalized(self) -> bool:
        """Whether a row's sum of scores is divided by the square root of its number of known tokens."""
        return False

    @abstractmethod
    def tokenize(self, texts: pa.Array) -> Tokens:
        """Return the tokens of `texts`, after `fold_case`."""

    @abstractmethod
    def emit_tokens_sql(self, query: "SqlBuilder", text: str) -> str:
        """Return an expression for the list of tokens in the column `text`, whose case is already folded."""

    def tokenize_training_texts(self, texts: pa.Array) -> Tokens:
        """Return the tokens of `texts` that may enter the vocabulary and the counts."""
        return self.tokenize(texts)

    def fold_case(self, texts: pa.Array) -> pa.Array:
        """Return `texts` in composed form and, unless the rules are exact, in lower case."""
        query = f"select {emit_case_folding('raw', self.rules.exact)} from _nb_values"
        return combine_chunks(scratch.query_tables(query, _nb_values=pa.table({"raw": texts})).column(0))

    def with_levels(self, levels: pa.Array) -> Self:
        """Return an encoder with the same tokenization and the vocabulary `levels`."""
        return type(self)(self.feature, self.rules, levels, self.parameters)

    def refit_for_auto(self, column: Column, rules: ValueRules, max_size: int) -> Self:
        """Return the auto method's encoder of `column`: this one, or a new one of at most `max_size` tokens."""
        return self

    def with_frequent_tokens(self, tokens: Tokens, text_weights: Floats, max_size: int) -> Self:
        """Return an encoder of the `max_size` most frequent `tokens`, in sorted order."""
        counts = sum_by_code(tokens.token_indices, text_weights[tokens.text_indices], len(tokens.dictionary))
        table = pa.table({"token": tokens.dictionary, "n": counts}).filter(counts >= 1)
        if table.num_rows > max_size:
            table = table.sort_by([("n", "descending"), ("token", "ascending")])[:max_size]
        return self.with_levels(combine_chunks(table["token"]).sort())

    def fit_vocabulary(self, column: ColumnCounts) -> Self:
        """Return an encoder with the same tokenization and the most frequent tokens of `column`."""
        max_size = min(MAX_VOCABULARY, MAX_VOCABULARY_CELLS // (int(column.class_id.max()) + 1))
        return self.with_frequent_tokens(self._tokenize_counts(column), column.rows, max_size)

    def _tokenize_counts(self, column: ColumnCounts) -> Tokens:
        """Return the tokens of the raw values of `column`. They are cached, as each step of fitting needs them."""
        key = repr((self.kind, self.parameters, self.rules.exact))
        if key not in column.cache:
            texts = pc.if_else(column.raw_values.key_ids >= 0, column.raw_values.raw, None)
            column.cache[key] = self.tokenize_training_texts(texts)
        tokens: Tokens = column.cache[key]
        return tokens

    def count_cells(self, column: ColumnCounts, class_count: int) -> tuple[Codes, Codes, Floats]:
        is_missing = (column.raw_values.key_ids < 0) | self._find_blanks(column.raw_values.raw)
        bag = self._look_up(self._tokenize_counts(column), is_missing)
        known = Tokens(bag.row_indices, bag.codes, self.levels)
        entries, codes = known.join_rows(column.raw_indices, len(is_missing))
        missing_entries = np.flatnonzero(is_missing[column.raw_indices])
        entries, codes = np.append(entries, missing_entries), np.append(codes, np.full(len(missing_entries), MISSING))
        return column.sum_by_cell(codes, class_count, entries)

    def estimate_novelty(self, column: ColumnCounts) -> float:
        """Return the fraction of token occurrences that are singletons, which bounds that of wholly unseen rows."""
        tokens = self._tokenize_counts(column)
        counts = sum_by_code(tokens.token_indices, column.rows[tokens.text_indices], 0)
        return float(np.count_nonzero(counts == 1) / max(counts.sum(), 1))

    def scale_to_rows(self, counts: Floats, row_count: float) -> Floats:
        scaled = counts.astype(np.float64)
        if token_count := scaled[FIRST_LEVEL:].sum():
            scaled[FIRST_LEVEL:] *= (row_count - scaled[:FIRST_LEVEL].sum()) / token_count
        return scaled

    def correct_code_counts(self, parsed: Bag, counts: Floats) -> Floats:
        token_counts = np.bincount(parsed.codes, minlength=self.radix)[FIRST_LEVEL:]
        return self.scale_to_rows(np.append(counts[:FIRST_LEVEL], token_counts), len(parsed.lengths))

    @property
    def is_read_verbatim(self) -> bool:
        return True

    def parse(self, column: Column) -> Bag:
        if pa.types.is_dictionary(column.type) and len((column := combine_chunks(column)).dictionary) < len(column) / 2:
            texts = pa.concat_arrays([values.to_text(column.dictionary), pa.nulls(1, pa.string())])
            return self.parse(texts).take_rows(to_numpy(column.indices.cast(pa.int64()), len(column.dictionary)))
        texts = combine_chunks(values.to_text(column))
        is_missing = self._find_blanks(texts)
        if self.rules.null_keys:
            is_null_key = self.rules.match_null_texts(texts)
            texts, is_missing = pc.if_else(is_null_key, None, texts), is_missing | is_null_key
        return self._look_up(self.tokenize(texts), is_missing)

    def _find_blanks(self, texts: pa.Array) -> Mask:
        return to_numpy(pc.equal(pc.utf8_trim(texts, self.padding), ""), True)

    def _look_up(self, tokens: Tokens, is_missing: Mask) -> Bag:
        # The hash table is built over the batch's tokens, which are usually far fewer than the vocabulary.
        matches = to_numpy(pc.index_in(self.levels, tokens.dictionary), -1)
        dictionary_codes = np.full(len(tokens.dictionary) + 1, UNSEEN)
        dictionary_codes[matches] = np.arange(FIRST_LEVEL, self.radix)
        codes = dictionary_codes[tokens.token_indices]
        row_indices, codes = tokens.text_indices[codes != UNSEEN], codes[codes != UNSEEN]
        if self.is_set:
            pairs = np.sort(row_indices * self.radix + codes)
            row_indices, codes = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], self.radix)
        return Bag.from_entries(row_indices, codes, is_missing)

    def encode_parsed(self, parsed: Bag) -> Codes:
        first_codes = np.append(parsed.codes, UNSEEN)[parsed.offsets[:-1]]
        return np.where(parsed.lengths > 0, first_codes, np.where(parsed.is_missing, MISSING, UNSEEN))

    def compute_row_scales(self, bag: Bag) -> Floats:
        """Return the factor on each row's sum of scores."""
        return 1 / np.sqrt(np.maximum(bag.lengths, 1)) if self.is_normalized else np.ones(len(bag.lengths))

    def to_sparse(self, bag: Bag) -> Any:
        """Return a SciPy CSR matrix of rows by codes, whose product with a term's table is the term's scores."""
        from scipy.sparse import csr_array  # Slow to import.

        scales = self.compute_row_scales(bag)[bag.row_indices]
        return csr_array((scales, bag.codes, bag.offsets), shape=(len(bag.lengths), self.radix))

    def parse_scalar(self, column: Column) -> Bag:
        return self.parse(column)

    def make_scalar_encoder(self) -> Callable[[Any], int]:
        return lambda bag: UNSEEN  # No table term has this encoder.

    def get_code_map(self) -> dict[str, int]:
        """Return the code of each token of the vocabulary."""
        return dict(zip(self.levels.to_pylist(), range(FIRST_LEVEL, self.radix), strict=True))

    def serialize(self) -> EncoderRecord:
        codes = np.arange(FIRST_LEVEL, self.radix)
        dictionary = {"spelling": self.levels, "value_key": pa.nulls(len(codes), pa.string()), "code": codes}
        return EncoderRecord(self.feature, {"value": self.levels}, dictionary, self.parameters)

    @classmethod
    def deserialize(cls, record: EncoderRecord, rules: ValueRules) -> Self:
        return cls(record.feature, rules, record.levels["value"], record.parameters)

    def emit_sql(self, query: "SqlBuilder") -> str:
        text = query.define(query.fold_case(query.read_text(self.feature, self.rules), self))
        tokens = query.define(self.emit_tokens_sql(query, text))
        codes = query.map_list(tokens, lambda token: query.look_up_token(self, token))
        return query.drop_nulls(codes, distinct=self.is_set)


def emit_case_folding(text: str, exact: bool) -> str:
    """Return the DuckDB expression of `BagEncoder.fold_case`, in which null becomes the empty string."""
    composed = f"nfc_normalize(coalesce({text}, ''))"
    return composed if exact else f"replace(lower({composed}), 'ς', 'σ')"


def fold_string(text: str, exact: bool) -> str:
    """Return what `emit_case_folding` gives for one string. Unlike DuckDB, Python lowers İ to two characters."""
    composed = unicodedata.normalize("NFC", text)
    return composed if exact else composed.replace("İ", "i").lower().replace("ς", "σ")
