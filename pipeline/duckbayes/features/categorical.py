"""Categorical features: each distinct value is a level."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import (
    Codes,
    Column,
    combine_chunks,
    factorize_keys,
    group_indices,
    sum_by_code,
    take_with_fill,
    to_numpy,
)
from duckbayes.config.io import ReadOptions
from duckbayes.config.training import Settings
from duckbayes.features import variants
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import (
    FIRST_LEVEL,
    MISSING,
    UNSEEN,
    CellParser,
    EncoderRecord,
    FeatureEncoder,
    RoleDecision,
    get_code_dtype,
)
from duckbayes.features.identifiers import detect_distinct_values
from duckbayes.features.numeric import MAX_CATEGORY_NUMBERS, NumericEncoder
from duckbayes.io import readers
from duckbayes.io.readers.patterns import diagnose_date_serials
from duckbayes.values import ValueRules

if TYPE_CHECKING:
    from duckbayes.features.builders import PmmlBuilder, SqlBuilder

_MAY_GROW = re.compile(r"[\d ;|,]")
_MAX_CACHED_VARIANTS = 20_000
_MAX_LISTED_VARIANTS = 1_000


class CategoricalEncoder(FeatureEncoder):
    """Looks a cell up among the raw values of training (`raw_values`), then by its key, and then by its fallback key.

    The keys include `aliases`, under which another container may hold a value. With `keeps_case`, keys are
    case-sensitive and the aliases have their folded forms.
    """

    role = "categorical"
    kind = "categories"
    is_nominal = True

    def __init__(
        self,
        feature: str,
        rules: ValueRules,
        levels: pa.Array,
        raw_values: pa.Array,
        keys: pa.Array,
        codes: Codes,
        aliases: dict[str, int] | None = None,
        keeps_case: bool = False,
    ) -> None:
        """`raw_values`, `keys` and `codes` have one element per raw value."""
        super().__init__(feature, rules, levels)
        self.raw_values, self.keys, self.codes = raw_values, keys, codes
        self.aliases, self.keeps_case = aliases or {}, keeps_case
        cached_codes = np.append(codes, MISSING).astype(get_code_dtype(self.radix))
        self._cache = pa.concat_arrays([raw_values, pa.nulls(1, pa.string())]), cached_codes

    @classmethod
    def detect_role(cls, column: ColumnCounts) -> RoleDecision:
        # A few values may be only the first of many numbers, dates or sentences.
        is_open = len(column.value_rows) <= MAX_CATEGORY_NUMBERS and any(map(_MAY_GROW.search, column.sample_texts))
        return detect_distinct_values(column) or RoleDecision(cls.role, is_provisional=is_open)

    @classmethod
    def needs_role_inference(cls, column: ColumnCounts) -> bool:
        decision = NumericEncoder.detect_role(column)
        return decision is not None and decision.role != cls.role and not decision.is_provisional

    @classmethod
    def fit(cls, column: ColumnCounts, rules: ValueRules, settings: Settings) -> Sequence[Self]:
        return [cls.from_counts(column, rules)]

    @classmethod
    def from_counts(cls, column: ColumnCounts, rules: ValueRules) -> Self:
        """Return an encoder with a level per value of `column`, labelled and sorted by its most frequent variant."""
        present, value_indices = column.values
        cells, rows = column.raw_values.take(present), column.rows[present]
        ranks, priorities, keeps_case = factorize_keys(cells.ranks)[1], np.zeros(len(present), np.intp), False
        if not rules.exact:
            if (split_indices := variants.split_by_case(column, ranks)) is not None:
                value_indices, keeps_case = split_indices, True
            else:
                value_indices, priorities = variants.merge_booleans(cells, value_indices)
        if len(present) == value_indices.max(initial=-1) + 1:  # No value has a variant.
            order = modes = np.argsort(ranks)
        else:
            by_value = np.lexsort([ranks, -sum_by_code(ranks, rows, 0)[ranks], priorities, value_indices])
            modes = by_value[np.diff(value_indices[by_value], prepend=-1) != 0]
            order, modes = to_numpy(pc.sort_indices(cells.raw)).astype(np.intp), modes[np.argsort(ranks[modes])]
        value_codes, codes = np.empty(len(modes), np.intp), np.full(len(column.rows), MISSING)
        value_codes[value_indices[modes]] = np.arange(len(modes)) + FIRST_LEVEL
        codes[present] = value_codes[value_indices]
        keys = values.compute_keys(cells.display_values, exact=True) if keeps_case else cells.keys
        aliases = variants.find_aliases(cells, keys, codes[present], rows, rules.null_keys, keeps_case=keeps_case)
        dictionary = cells.take(order).raw, keys.take(order), codes[present[order]]
        encoder = cls(column.name, rules, cells.take(modes).display_values, *dictionary, aliases, keeps_case)
        column.cache[encoder] = codes
        return encoder

    def encode_counts(self, column: ColumnCounts) -> Codes:
        codes: Codes = column.cache[self] if self in column.cache else super().encode_counts(column)
        return codes

    def with_groups(self, group_indices: Codes, labels: pa.Array) -> Self:
        codes = group_indices[self.codes - FIRST_LEVEL] + FIRST_LEVEL
        aliases = {key: int(group_indices[code - FIRST_LEVEL]) + FIRST_LEVEL for key, code in self.aliases.items()}
        return type(self)(self.feature, self.rules, labels, self.raw_values, self.keys, codes, aliases, self.keeps_case)

    def estimate_novelty(self, column: ColumnCounts) -> float:
        return 1.0 if self._has_dates else column.singleton_fraction  # Tomorrow's date is always unseen.

    @cached_property
    def _has_dates(self) -> bool:
        return all(re.match(r"\d{4}-\d\d(-\d\d|$)", key) for key in self.keys[:50].to_pylist())

    def list_merged_variants(self) -> list[list[str]]:
        if len(self.raw_values) == len(self.levels):
            return []
        merged = np.flatnonzero(np.bincount(self.codes)[self.codes] > 1)[:_MAX_LISTED_VARIANTS]
        return [
            list(
                dict.fromkeys(
                    [self.get_example(code - FIRST_LEVEL), *self.raw_values.take(merged[indices]).to_pylist()]
                )
            )
            for code, indices in group_indices(self.codes[merged]).items()
        ]

    @property
    def is_read_verbatim(self) -> bool:
        return readers.has_local_format(self.raw_values)

    def parse(self, column: Column) -> Codes:
        if values.is_plain_text(column.type):
            return self._encode_texts(column)
        return values.map_distinct(column, self._encode_texts, MISSING)

    def _encode_texts(self, column: Column) -> Codes:
        texts = values.to_text(column)
        cached_texts, cached_codes = self._cache
        indices = pc.index_in(texts, cached_texts)
        codes: Codes = take_with_fill(cached_codes, indices, UNSEEN)
        if indices.null_count:
            codes, is_unmatched = codes.copy(), indices.is_null()
            codes[to_numpy(is_unmatched)] = values.map_distinct(texts.filter(is_unmatched), self._encode_keys, MISSING)
        return codes

    def _encode_keys(self, texts: Column) -> Codes:
        """Return the codes of distinct `texts` by their keys, and cache them for later batches."""
        known_keys, known_codes = self.key_table
        keys = values.compute_keys(texts, self.rules.exact)
        indices = pc.index_in(keys, known_keys)
        if self.keeps_case:
            indices = pc.coalesce(pc.index_in(values.compute_cased_keys(texts), known_keys), indices)
        if indices.null_count:
            indices = pc.coalesce(indices, pc.index_in(values.compute_fallback_keys(keys), known_keys))
        cached_texts, cached_codes = self._cache
        codes: Codes = np.append(known_codes, UNSEEN).astype(cached_codes.dtype)[to_numpy(indices, len(known_codes))]
        if len(cached_texts) + len(texts) <= len(self.raw_values) + _MAX_CACHED_VARIANTS:
            self._cache = pa.concat_arrays([cached_texts, combine_chunks(texts)]), np.append(cached_codes, codes)
        return codes

    @cached_property
    def key_table(self) -> tuple[pa.Array, Codes]:
        """Every key that is not unseen, null included, and its code."""
        null_keys = pa.array([*self.rules.null_keys, None], pa.string())
        keys = pa.concat_arrays([null_keys, self.keys, pa.array(list(self.aliases), pa.string())])
        return keys, np.concatenate([np.full(len(null_keys), MISSING), self.codes, self._alias_codes])

    @property
    def _alias_codes(self) -> Codes:
        return np.array(list(self.aliases.values()), np.intp)

    def get_code_map(self, *, by_key: bool) -> dict[str, int]:
        """Return the code of each raw value of training or, with `by_key`, of each key; a blank's key is ''."""
        texts, codes = self.key_table if by_key else (self.raw_values, self.codes)
        return dict(zip(texts.fill_null("").to_pylist(), codes.tolist(), strict=True))

    def make_cell_parser(self, fallback: CellParser, options: ReadOptions) -> CellParser:
        codes = self.get_code_map(by_key=False)
        return lambda cell: (type(cell) is str and codes.get(cell)) or fallback(cell)

    def serialize(self) -> EncoderRecord:
        """An alias is a row with a key and no raw value."""
        dictionary = {
            "spelling": pa.concat_arrays([self.raw_values, pa.nulls(len(self.aliases), pa.string())]),
            "value_key": pa.concat_arrays([self.keys, pa.array(list(self.aliases), pa.string())]),
            "code": np.append(self.codes, self._alias_codes),
        }
        return EncoderRecord(
            self.feature, {"value": self.levels}, dictionary, {"keeps_case": True} if self.keeps_case else {}
        )

    @classmethod
    def deserialize(cls, record: EncoderRecord, rules: ValueRules) -> Self:
        raw, keys = record.dictionary["spelling"], record.dictionary["value_key"]
        codes, size = to_numpy(record.dictionary["code"]).astype(np.intp), len(raw) - raw.null_count
        aliases = dict(zip(keys[size:].to_pylist(), codes[size:].tolist(), strict=True))
        levels, keeps_case = record.levels["value"], record.parameters.get("keeps_case", False)
        return cls(record.feature, rules, levels, raw[:size], keys[:size], codes[:size], aliases, keeps_case)

    def emit_sql(self, query: "SqlBuilder") -> str:
        return query.read_category(self)

    def emit_pmml(self, document: "PmmlBuilder") -> str:
        return document.add_category_lookup(self)

    def diagnose_unseen(self, examples: list[str]) -> str:
        return diagnose_date_serials(self.feature, examples) if self._has_dates else ""
