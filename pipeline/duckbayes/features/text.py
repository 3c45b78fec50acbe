"""Text features: multinomial Naive Bayes on tokens.

The character classes are explicit ranges, not Unicode properties, so that every SQL dialect finds the same tokens.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common import scratch
from duckbayes.common.arrays import Column, combine_chunks, to_numpy
from duckbayes.common.names import quote_literal
from duckbayes.common.templates import render_sql
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features import identifiers
from duckbayes.features.bags import Bag, BagEncoder, Tokens, emit_case_folding, fold_string
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FIRST_LEVEL, CellParser, RoleDecision, Tokenizer
from duckbayes.features.evidence import compute_leave_one_out_gain
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

# Letters, digits and combining marks of the scripts that put spaces between words.
WORD_CLASS = (
    "0-9A-Z_a-z\u00aa\u00b2\u00b3\u00b5\u00b9\u00ba\u00bc-\u00be\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u037d\u037f-\u0386"
    "\u0388-\u0559\u0560-\u0588\u0591-\u05bd\u05bf-\u05f2\u0610-\u061a\u0620-\u0669\u066e-\u06d3\u06d5-\u0963"
    "\u0966-\u0df3\u10a0-\u135f\u1369-\u167f\u1800-\u1fff\u2c00-\u2dff\u3131-\u318e\ua4d0-\ud7ff\ufb00-\ufdfb"
    "\ufe70-\ufefc\uff10-\uff19\uff21-\uff3a\uff41-\uff5a"
)
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han, which do not.
UNSPACED_CLASS = (
    "\u0e01-\u0edf\u0f40-\u0fbc\u1000-\u1049\u1050-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
# Punctuation, currency signs, symbols and emoji.
SYMBOL_CLASS = (
    "!-~\u00a1-\u00bf\u00d7\u00f7\u060c\u061b\u061f\u0964\u2010-\u2027\u2030-\u205e\u20a0-\u2bff\u3001-\u303f"
    "\uff01-\uff65\U0001f000-\U0001faff"
)

# These are compiled on first use: each large class takes milliseconds, which every command would pay.
_ALPHABETIC_WORD = rf"[{UNSPACED_CLASS}]{{1,2}}|[^\s\d]*[^\W\d_]{{2}}\S*"
_MAY_HAVE_WORDS = rf"[\s{UNSPACED_CLASS}]"
_BIGRAM = f"(?=([{UNSPACED_CLASS}]{{2}}))"
_MIN_EVIDENCE = 10.0  # In nats.
_MAX_PHRASES, _MIN_ROWS_PER_PHRASE, _MAX_PHRASE_NOVELTY = 2_000, 50, 0.001


class TextEncoder(BagEncoder):
    """Tokens are words of two or more characters; in unspaced scripts, each character and each two adjacent ones.

    With the parameter `ngrams`, as the auto method sets it, they are instead words of any length, unspaced characters,
    symbols, and each two consecutive ones of those; and a token counts once per row.
    """

    role = kind = "text"

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        row_count, distinct_count = column.value_rows.sum(), len(column.value_rows)
        is_varied = column.singleton_fraction >= (0.2 if row_count >= identifiers.MIN_ROWS else 0.7)
        if distinct_count <= (4 if is_varied else 50) or not np.isinf(column.raw_values.numbers).any():
            return None
        is_closed_set = distinct_count <= _MAX_PHRASES and row_count >= _MIN_ROWS_PER_PHRASE * distinct_count
        if is_closed_set and column.singleton_fraction < _MAX_PHRASE_NOVELTY:
            return None  # Long labels, such as a survey's answers. Their words would count one fact several times.
        if not re.search(_MAY_HAVE_WORDS, "".join(column.sample_texts)):
            return None
        documents = [re.findall(_ALPHABETIC_WORD, text[:500].lower()) for text in column.sample_texts]
        mean_length = sum(map(len, documents)) / len(documents)
        if mean_length >= 5:
            return RoleDecision(cls.role)
        if not is_varied or mean_length < (1.8 if row_count >= identifiers.MIN_ROWS else 3):
            return None
        frequencies = Counter(word for words in documents for word in set(words))
        if sum(count for count in frequencies.values() if count > 1) < 0.15 * frequencies.total():
            return None  # Too few words are shared for any to generalize.
        if identifiers.has_capitalized_phrases(column) and not cls._has_evidence(column):
            return None  # They may be names, and the model loses nothing without their words.
        return RoleDecision(cls.role)

    @classmethod
    def _has_evidence(cls, column: ColumnCounts) -> bool:
        """Return whether the tokens of `column` predict the class of held-out rows."""
        encoder = cls._create_empty(column.name, ValueRules(), {}).fit_vocabulary(column)
        codes, class_ids, weights = encoder.count_cells(column, int(column.class_id.max()) + 1)
        is_token, row_weight = codes >= FIRST_LEVEL, column.weight.sum() / column.n.sum()
        n = weights[is_token] / row_weight
        return bool(len(n)) and compute_leave_one_out_gain(codes[is_token], class_ids[is_token], n) > _MIN_EVIDENCE

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        encoder = cls._create_empty(column.name, ValueRules(), {}).fit_vocabulary(column)
        return None if len(encoder.levels) else "no value has a word of two or more characters"

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        return [cls._create_empty(column.name, rules, {}).fit_vocabulary(column)]

    def refit_for_auto(self, column: Column, rules: ValueRules, max_size: int) -> Self:
        """Return a normalized `ngrams` encoder."""
        encoder = self._create_empty(self.feature, rules, {"ngrams": True, "normalized": True})
        tokens = encoder.tokenize_training_texts(combine_chunks(values.to_text(column)))
        return encoder.with_frequent_tokens(tokens, np.ones(len(column)), max_size)

    @classmethod
    def get_tokenizer(cls) -> Tokenizer:
        return split_fragments

    @property
    def is_set(self) -> bool:
        return bool(self.parameters.get("ngrams"))

    @property
    def is_normalized(self) -> bool:
        return bool(self.parameters.get("normalized"))

    @property
    def _token_rule(self) -> tuple[str, int, str]:
        """The class of a word's characters, its minimum length, and the class of single-character tokens."""
        return (WORD_CLASS, 1, UNSPACED_CLASS + SYMBOL_CLASS) if self.is_set else (WORD_CLASS, 2, UNSPACED_CLASS)

    @cached_property
    def _token_pattern(self) -> str:
        return "[{}]{{{},}}|[{}]".format(*self._token_rule)

    def tokenize_training_texts(self, texts: pa.Array) -> Tokens:
        return self.tokenize(identifiers.redact_personal_data(texts))

    def tokenize(self, texts: pa.Array) -> Tokens:
        # No token spans a space, so the regular expression need only see each distinct chunk between spaces.
        chunks = Tokens.from_lists(pc.ascii_split_whitespace(texts))
        query = render_sql(
            "features/tokenize",
            folded_text=emit_case_folding("raw", self.rules.exact),
            token_pattern=quote_literal(self._token_pattern),
            bigram_run_pattern="null::varchar" if self.is_set else quote_literal(f"[{UNSPACED_CLASS}]{{2,}}"),
        )
        lists = scratch.query_tables(query, _nb_values=pa.table({"raw": chunks.dictionary}))["tokens"]
        chunk_tokens = Tokens.from_lists(combine_chunks(lists))
        positions, token_indices = chunk_tokens.join_rows(chunks.token_indices, len(chunks.dictionary))
        tokens = Tokens(chunks.text_indices[positions], token_indices, chunk_tokens.dictionary)
        return _add_pairs(tokens) if self.is_set else tokens

    def make_cell_parser(self, fallback: CellParser, options: ReadOptions) -> CellParser:
        find_tokens, codes_by_token = re.compile(self._token_pattern).findall, self.get_code_map()
        find_bigrams = re.compile(_BIGRAM).findall

        def parse_cell(cell: Any) -> Any:
            if type(cell) is not str or self.rules.null_keys or options.null:
                return fallback(cell)
            text = fold_string(cell, self.rules.exact)
            tokens = find_tokens(text)
            tokens += list(map(" ".join, pairwise(tokens))) if self.is_set else find_bigrams(text)
            codes = [
                codes_by_token[token] for token in (set(tokens) if self.is_set else tokens) if token in codes_by_token
            ]
            return Bag(np.array([0, len(codes)]), np.array(sorted(codes), np.intp), np.array([not tokens]))

        return parse_cell

    def emit_tokens_sql(self, query: "SqlBuilder", text: str) -> str:
        tokens = query.define(query.extract_tokens(text, *self._token_rule))
        if self.is_set:
            return query.concat_lists([tokens, query.join_adjacent(tokens)])
        if any(map(re.compile(_BIGRAM).match, self.levels.to_pylist())):
            return query.concat_lists([tokens, query.extract_bigrams(text, UNSPACED_CLASS)])
        return tokens


def split_fragments(texts: pa.Array) -> pa.Array:
    """Return each text's chunks between spaces, without personal data; a list of one null for a blank text."""
    is_blank = pc.fill_null(pc.equal(pc.utf8_trim(texts, values.SPACES), ""), True)
    # A chunk is never empty, which would count as a missing row: a text that is all personal data becomes a full stop.
    redacted = pc.utf8_trim_whitespace(identifiers.redact_personal_data(texts))
    chunks = pc.ascii_split_whitespace(pc.if_else(pc.equal(redacted, ""), ".", redacted))
    return pc.if_else(is_blank, pa.scalar([None], chunks.type), chunks)


def _add_pairs(tokens: Tokens) -> Tokens:
    """Return `tokens` and, for each two consecutive ones in a text, their concatenation with a space between."""
    size, firsts = len(tokens.dictionary), np.flatnonzero(tokens.text_indices[1:] == tokens.text_indices[:-1])
    pairs = pc.dictionary_encode(pa.array(tokens.token_indices[firsts] * size + tokens.token_indices[firsts + 1]))
    halves = (tokens.dictionary.take(indices) for indices in np.divmod(to_numpy(pairs.dictionary), max(size, 1)))
    text_indices = np.append(tokens.text_indices, tokens.text_indices[firsts])
    token_indices = np.append(tokens.token_indices, to_numpy(pairs.indices) + size)
    order = np.argsort(text_indices, kind="stable")
    dictionary = pa.concat_arrays([tokens.dictionary, pc.binary_join_element_wise(*halves, " ")])
    return Tokens(text_indices[order], token_indices[order], dictionary)
