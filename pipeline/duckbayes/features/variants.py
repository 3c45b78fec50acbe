"""Which raw values of a categorical column are one level, beyond sharing a key, and which further keys find it."""

from collections.abc import Collection
from math import log

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Codes, Floats, Mask, factorize_keys, sum_by_code, to_numpy
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.evidence import compute_row_evidences
from duckbayes.features.raw_values import RawValues, ValuePool

# Pairs of true and false, in the order of preference as a level's label.
_BOOLEAN_WORDS = [("yes", "no"), ("y", "n"), ("on", "off")]  # Different words of these are different values.
_BOOLEAN_FORMATS = [  # What databases and spreadsheets write for a typed boolean.
    ("true", "false"),
    ("t", "f"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
    ("1", "0"),
]
BOOLEAN_SYNONYMS = [set(words) for words in zip(*_BOOLEAN_WORDS, *_BOOLEAN_FORMATS, strict=True)]  # True, then false.
_MAX_BOOLEAN_VALUES = 20
_MIN_CASE_EVIDENCE = 3.0  # A log Bayes factor.


def find_boolean_groups(keys: Collection[str]) -> list[list[str]]:
    """Return the keys that mean true and those that mean false in a column of `keys`; nothing if it has no boolean.

    A column has a boolean if it has both `yes` and `no` or both `true` and `false` and no other number, or if all of
    its keys are booleans. A single letter counts only beside its opposite: `f` and `n` alone are ordinary codes.
    """
    if len(keys) > _MAX_BOOLEAN_VALUES:
        return []
    present = set(keys)
    pairs = [
        pair
        for pair in _BOOLEAN_WORDS + _BOOLEAN_FORMATS
        if (all if pair[0] in ("y", "t") else any)(key in present for key in pair)
    ]
    others = present.difference(*pairs)
    has_word_pair = {"yes", "no"} <= present or {"true", "false"} <= present
    if not pairs or (others and (not has_word_pair or any(key[0].isdigit() for key in others))):
        return []
    words = [pair for pair in pairs if pair in _BOOLEAN_WORDS][:1]
    return [list(group) for group in zip(*words, *_BOOLEAN_FORMATS, strict=True)]


def merge_booleans(cells: RawValues, value_indices: Codes) -> tuple[Codes, Codes]:
    """Return `value_indices` with the formats of each boolean merged, and each raw value's priority as its label."""
    merged, priorities = value_indices.copy(), np.zeros(len(cells), np.intp)
    if value_indices.max(initial=0) < _MAX_BOOLEAN_VALUES:
        for group in find_boolean_groups(set(cells.keys.to_pylist())):
            positions = to_numpy(pc.index_in(cells.keys, pa.array(group)), -1)
            if (is_member := positions >= 0).any():
                merged[is_member], priorities[is_member] = merged[is_member].min(), positions[is_member]
        merged = factorize_keys(merged)[1]
    return merged, priorities


def split_by_case(column: ColumnCounts, variant_indices: Codes) -> Codes | None:
    """Return value indices that keep case variants apart where their class distributions differ; None if none do.

    `variant_indices` identifies the trimmed text of each non-missing raw value of `column`. The test is the Bayes
    factor of a distribution per variant against one per value, under uniform priors.
    """
    present, value_indices = column.values
    variant_count, class_count = variant_indices.max(initial=0) + 1, column.class_id.max(initial=0) + 1
    if class_count < 2 or len(present) == value_indices.max(initial=0) + 1:
        return None
    value_of_variant = np.zeros(variant_count, np.intp)
    value_of_variant[variant_indices] = value_indices
    variant_rows = sum_by_code(variant_indices, column.rows[present], variant_count)
    frequent = np.flatnonzero(variant_rows > 1)
    candidates = frequent[np.bincount(value_of_variant[frequent])[value_of_variant[frequent]] > 1]
    table_rows = np.full(variant_count + 1, len(candidates))
    table_rows[candidates] = np.arange(len(candidates))
    variant_of_raw = np.full(len(column.rows), variant_count)
    variant_of_raw[present] = variant_indices
    cells = table_rows[variant_of_raw[column.raw_indices]] * class_count + column.class_id
    counts = sum_by_code(cells, column.n, (len(candidates) + 1) * class_count).reshape(-1, class_count)
    candidate_values, groups = factorize_keys(value_of_variant[candidates])
    value_counts = np.zeros((len(candidate_values), class_count))
    np.add.at(value_counts, groups, counts[:-1])
    gains = sum_by_code(groups, compute_row_evidences(counts[:-1]), 0) - compute_row_evidences(value_counts)
    split_values = [
        value
        for value in candidate_values[gains > _MIN_CASE_EVIDENCE + log(max(len(candidate_values), 1))]
        if _differ_only_in_case(column.raw_values.display_values.take(present[value_indices == value]))
    ]
    if not split_values:
        return None
    split = np.where(np.isin(value_indices, split_values), len(present) + variant_indices, value_indices)
    return np.unique(split, return_inverse=True)[1]


def _differ_only_in_case(texts: pa.Array) -> bool:
    """Return whether `texts` are case variants of a word. `True` and `TRUE` differ by container, and so do not."""
    folded = set(pc.utf8_lower(texts).to_pylist())
    return len(folded) == 1 and folded.isdisjoint(_BOOLEAN_FORMATS[0])


def _match_padded_numbers(pool: ValuePool) -> Mask:
    """Return which keys may be a number that a typed column writes more briefly."""
    return to_numpy(pc.match_substring_regex(pool.keys, r"^-?[0+.][\d.]|^-?\d+\.\d*0$|\de"), False)


def find_aliases(
    cells: RawValues, keys: pa.Array, codes: Codes, rows: Floats, null_keys: Collection[str], *, keeps_case: bool
) -> dict[str, int]:
    """Return the code of each further key under which another container may hold one of `cells`.

    `keys`, `codes` and `rows` have the key, code and row count of each. A key that could mean two levels gets no code.
    """
    aliases: dict[str, int] = {}
    if keeps_case:
        folded = values.compute_keys(keys, exact=False).to_pylist()
        aliases = {folded[index]: int(codes[index]) for index in np.argsort(rows, kind="stable")}
    if len(padded := np.flatnonzero(cells.match_predicate(_match_padded_numbers))):
        pairs = pa.table({"key": values.compute_fallback_keys(keys.take(padded)), "code": codes[padded]})
        ranges = pairs.drop_null().group_by("key", use_threads=False).aggregate([("code", "min"), ("code", "max")])
        unique = ranges.filter(pc.equal(ranges["code_min"], ranges["code_max"]))
        aliases |= zip(unique["key"].to_pylist(), unique["code_min"].to_pylist(), strict=True)
    if codes.max(initial=0) < _MAX_BOOLEAN_VALUES:
        code_by_key = dict(zip(pc.utf8_lower(keys).to_pylist(), codes.tolist(), strict=True))
        for group in find_boolean_groups(code_by_key):
            if known_codes := [code_by_key[key] for key in group if key in code_by_key]:
                aliases |= dict.fromkeys(group, known_codes[0])
    if not aliases:
        return aliases
    is_key = pc.is_in(pa.array(list(aliases), pa.string()), keys).to_pylist()
    return {
        alias: code
        for (alias, code), is_known in zip(aliases.items(), is_key, strict=True)
        if not is_known and alias not in null_keys
    }
