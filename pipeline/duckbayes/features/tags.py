"""Tag features: a cell is a set of values, such as `a;b;c`, a list, or the answers to a multi-select question."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Mask, to_numpy
from duckbayes.config.training import Settings
from duckbayes.features.bags import BagEncoder, Tokens
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import RoleDecision, Tokenizer
from duckbayes.features.identifiers import redact_personal_data
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import SqlBuilder

_DELIMITERS = ";|,、"  # In order of preference: a tag may hold a comma if a semicolon separates tags.
_LIST = re.compile(r"(?s)\[.*\]|\{[^:]*\}")
_GROUPED_NUMBER = re.compile(r"\D{0,4}\d{1,3}(,\d{3})+(\.\d+)?\D{0,8}")
_SEGMENT = re.compile(rf"""[^{_DELIMITERS}\[\]{{}}"]+""")  # A tag or a part of one, whichever delimiter applies.
_MAY_BE_PERSONAL = r"@\S+\.|\d[ ().-]+\d|^\+"
_PERSONAL_TAG_MASK = "redacted@example.invalid"  # An address itself, so it enters no vocabulary either.


class TagsEncoder(BagEncoder):
    """Splits a cell at the parameter `delimiter`. The order and repeats of tags do not matter."""

    role = kind = "tags"
    level_noun = "tag"
    padding = BagEncoder.padding + "[]{}\"'"  # What JSON, Python and each database put around the elements of a list.

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision | None:
        if len(column.value_rows) < 4 or not np.isinf(column.raw_values.numbers).any():
            return None
        texts, delimiter = column.sample_texts, _find_delimiter(column)
        if delimiter not in "".join(texts):
            return None
        lists = [[part.strip(cls.padding).lower() for part in text.split(delimiter)] for text in texts]
        if sum(len(tags) > 1 for tags in lists) < 0.25 * len(texts) or any(map(_GROUPED_NUMBER.fullmatch, texts[::20])):
            return None
        if sum(bool(_LIST.fullmatch(text)) for text in texts) >= 0.9 * len(texts):
            return RoleDecision(cls.role, "lists")
        # Tags recur in other combinations and positions. The parts of an address or of a sentence do not.
        frequencies = Counter(tag for tags in lists for tag in set(tags) if tag)
        repeated = sum(count for count in frequencies.values() if count > 1) / max(frequencies.total(), 1)
        firsts, lasts = {tags[0] for tags in lists}, {tags[-1] for tags in lists}
        is_unordered = len(firsts & lasts) >= 0.25 * min(len(firsts), len(lasts))
        is_phrases = sum(tag.count(" ") for tag in frequencies) > len(frequencies) * (1 if delimiter == "," else 5)
        if (
            is_unordered
            and repeated >= (0.9 if is_phrases else 0.4)
            and (len(texts) > 20 or len(frequencies) < len(texts))
        ):
            return RoleDecision(cls.role, f"separated by {delimiter!r}")
        return None

    @classmethod
    def check_column(cls, column: ColumnCounts) -> str | None:
        [encoder] = cls.fit(column, ValueRules(), Settings())
        return None if len(encoder.levels) else "no value has a tag"

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        return [cls._create_empty(column.name, rules, {"delimiter": _find_delimiter(column)}).fit_vocabulary(column)]

    @classmethod
    def get_tokenizer(cls) -> Tokenizer:
        return _mask_personal_tags

    @property
    def is_set(self) -> bool:
        return True

    def tokenize(self, texts: pa.Array) -> Tokens:
        distinct = pc.dictionary_encode(texts, null_encoding="encode")
        parts = Tokens.from_lists(pc.split_pattern(self.fold_case(distinct.dictionary), self.parameters["delimiter"]))
        tags = pc.utf8_trim(parts.dictionary, self.padding)
        encoded = pc.dictionary_encode(pc.if_else(pc.equal(tags, ""), None, tags))
        text_indices, part_indices = parts.join_rows(to_numpy(distinct.indices), len(distinct.dictionary))
        tag_indices = to_numpy(encoded.indices, -1).astype(np.intp)[part_indices]
        return Tokens(text_indices[tag_indices >= 0], tag_indices[tag_indices >= 0], encoded.dictionary)

    def tokenize_training_texts(self, texts: pa.Array) -> Tokens:
        """Return the tags of `texts` without those that hold an e-mail address or a phone number."""
        tokens = self.tokenize(texts)
        is_kept = ~_find_personal_tags(tokens.dictionary)[tokens.token_indices]
        return Tokens(tokens.text_indices[is_kept], tokens.token_indices[is_kept], tokens.dictionary)

    def emit_tokens_sql(self, query: "SqlBuilder", text: str) -> str:
        parts = query.split_text(text, self.parameters["delimiter"])
        return query.map_list(parts, lambda part: query.trim_characters(part, self.padding))


def _find_personal_tags(tags: pa.Array) -> Mask:
    """Return which of `tags` hold an e-mail address or a phone number."""
    is_redacted = pc.not_equal(redact_personal_data(tags), tags)
    return to_numpy(pc.and_(pc.match_substring_regex(tags, _MAY_BE_PERSONAL), is_redacted))


def _mask_personal_tags(texts: pa.Array) -> pa.Array:
    """Return a list of one string for each of `texts`: the text with a constant in place of each personal tag."""
    is_candidate = pc.fill_null(pc.match_substring_regex(texts, _MAY_BE_PERSONAL + r"|\+\d"), False)
    candidates = texts.filter(is_candidate).to_pylist()
    segments = pa.array({segment for text in candidates for segment in _SEGMENT.findall(text)}, pa.string())
    is_personal = _find_personal_tags(pc.utf8_lower(pc.utf8_trim(segments, TagsEncoder.padding)))
    if masks := dict.fromkeys(segments.filter(is_personal).to_pylist(), _PERSONAL_TAG_MASK):
        masked = [_SEGMENT.sub(lambda match: masks.get(match[0], match[0]), text) for text in candidates]
        texts = pc.replace_with_mask(texts, is_candidate, pa.array(masked, texts.type))
    return pa.ListArray.from_arrays(np.arange(len(texts) + 1), texts)


def _find_delimiter(column: ColumnCounts) -> str:
    """Return the first of _DELIMITERS that a tenth of the values of `column` hold, or else the most frequent."""
    texts = column.sample_texts
    present = filter("".join(texts).__contains__, _DELIMITERS)
    counts = {delimiter: sum(delimiter in text for text in texts) for delimiter in present}
    return max(counts, key=lambda delimiter: min(counts[delimiter], 0.1 * len(texts)), default=_DELIMITERS[0])
