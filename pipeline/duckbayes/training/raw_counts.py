"""Counts of raw cell values by raw label and fold. They add and subtract, and depend on no normalization rule."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes import values
from duckbayes.common.arrays import Codes, Column, Floats, Mask, combine_chunks, group_indices, to_numpy
from duckbayes.features.encoder import Tokenizer
from duckbayes.values import ValueRules

MEASURES = ("n", "weight", "offsets", "squares")
"""What an entry sums over its rows: 1, the weight, and the weighted first and second powers of the distance from each
number to its grid point."""

COUNTS_SCHEMA = pa.schema(
    dict.fromkeys(("column", "value", "label"), pa.string())
    | {"fold": pa.int32()}
    | dict.fromkeys(MEASURES, pa.float64())
)

_MAX_PENDING_ENTRIES = 4_000_000
_DENSE_KEY_RATIO = 8  # With up to this many possible keys per entry, a dense histogram is faster than sorting.
_TOKEN_SUFFIX = "\u00a6"  # A broken bar, which is part of no word.
_NO_INDICES = np.empty(0, np.intp)
_NO_TEXTS = pa.array([], pa.string())


def encode_cells(cells: Column) -> tuple[pa.Array, NDArray[Any]]:
    """Return a dictionary for `cells`, which may include null, and each cell's index in it."""
    cells = combine_chunks(cells)
    if pa.types.is_dictionary(cells.type):
        if not cells.null_count:
            return cells.dictionary, to_numpy(cells.indices)
        dictionary = pa.concat_arrays([cells.dictionary, pa.nulls(1, cells.type.value_type)])
        return dictionary, to_numpy(cells.indices.cast(pa.int32()), len(cells.dictionary))
    is_hashable = pa.types.is_primitive(cells.type) and not pa.types.is_null(cells.type)
    encoded = pc.dictionary_encode(cells if is_hashable else values.to_text(cells), null_encoding="encode")
    return encoded.dictionary, to_numpy(encoded.indices)


def count_distinct(cells: Column) -> int:
    """Return the number of distinct `cells`, null included."""
    return int(np.count_nonzero(np.bincount(encode_cells(cells)[1])))


@dataclass(frozen=True)
class ValueCounts:
    """One column's entries. Each counts the rows that have one of `values` and are in one group."""

    values: pa.Array = field(default_factory=lambda: _NO_TEXTS)  # Of any type; may repeat.
    value_indices: Codes = field(default_factory=lambda: _NO_INDICES)
    group_indices: Codes = field(default_factory=lambda: _NO_INDICES)
    measures: Sequence[Floats] = (np.empty(0),)  # A prefix of MEASURES.

    @classmethod
    def from_entries(
        cls,
        dictionary: pa.Array,
        value_indices: NDArray[Any],
        groups: Codes,
        group_count: int,
        measures: Sequence[Floats | None],
    ) -> "ValueCounts":
        """Return the sums of `measures` per value and group, without those whose `n` is 0. None measures 1."""
        keys = np.multiply(value_indices, group_count, dtype=np.intp)
        keys += groups
        distinct_keys = None
        if len(dictionary) * group_count > _DENSE_KEY_RATIO * len(keys):
            distinct_keys, keys = np.unique(keys, return_inverse=True)
        totals = [np.bincount(keys, measure) for measure in measures]
        nonzero = np.flatnonzero(totals[0])
        value_indices, groups = np.divmod(nonzero if distinct_keys is None else distinct_keys[nonzero], group_count)
        is_first = np.ones(len(nonzero), np.bool_)
        np.not_equal(value_indices[1:], value_indices[:-1], out=is_first[1:])
        if np.count_nonzero(is_first) < len(dictionary):
            dictionary, value_indices = dictionary.take(value_indices[is_first]), np.cumsum(is_first) - 1
        return cls(dictionary, value_indices, groups, [total[nonzero].astype(np.float64) for total in totals])

    @classmethod
    def merge_parts(cls, parts: Sequence["ValueCounts"], group_count: int) -> "ValueCounts":
        """Return the sum of `parts`, whose group indices refer to the same `group_count` groups."""
        dictionaries = [part.values for part in parts]
        if len({dictionary.type for dictionary in dictionaries}) > 1:
            dictionaries = list(map(values.to_text, dictionaries))
        dictionary, indices = encode_cells(pa.concat_arrays(dictionaries))
        offsets = np.cumsum([0, *map(len, dictionaries[:-1])])
        shifted = [
            replace(part, value_indices=indices[start:][part.value_indices])
            for part, start in zip(parts, offsets, strict=True)
        ]
        entries = cls.concat_entries(dictionary, shifted)
        return cls.from_entries(dictionary, entries.value_indices, entries.group_indices, group_count, entries.measures)

    @classmethod
    def concat_entries(cls, dictionary: pa.Array, parts: Sequence["ValueCounts"]) -> "ValueCounts":
        """Return the entries of all `parts`, whose value indices refer to `dictionary`."""
        measure_count = max(len(part.measures) for part in parts)
        return cls(
            dictionary,
            np.concatenate([part.value_indices for part in parts]),
            np.concatenate([part.group_indices for part in parts]),
            [
                np.concatenate(arrays)
                for arrays in zip(*(part.get_measures(measure_count) for part in parts), strict=True)
            ],
        )

    def get_measures(self, measure_count: int = len(MEASURES)) -> list[Floats]:
        """Return the first `measure_count` of MEASURES. An omitted weight equals `n`, and an omitted moment is 0."""
        measures = list(self.measures)
        while len(measures) < measure_count:
            measures.append(measures[0] if len(measures) == 1 else np.zeros(len(measures[0])))
        return measures

    def filter_entries(self, mask: Mask) -> "ValueCounts":
        """Return the entries where `mask` is true, with the same `values`."""
        if mask.all():
            return self
        measures = [measure[mask] for measure in self.measures]
        return ValueCounts(self.values, self.value_indices[mask], self.group_indices[mask], measures)

    def count_tokens(self, tokenizer: Tokenizer, group_count: int, rules: ValueRules) -> "ValueCounts":
        """Return the counts of the tokens that `tokenizer` gives for each value.

        `rules.null_keys` apply to whole values. A token that equals one gets a suffix, so that it is not missing.
        """
        texts = combine_chunks(values.to_text(self.values))
        if rules.null_keys:
            texts = pc.if_else(rules.match_null_texts(texts), None, texts)
        tokens = combine_chunks(tokenizer(texts)).take(self.value_indices)
        dictionary, token_indices = encode_cells(tokens.flatten())
        if rules.null_keys:
            suffixed = pc.binary_join_element_wise(dictionary, _TOKEN_SUFFIX, "")
            dictionary = pc.if_else(rules.match_null_texts(dictionary), suffixed, dictionary)
        entries = to_numpy(pc.list_parent_indices(tokens))
        measures = [measure[entries] for measure in self.measures]
        return self.from_entries(dictionary, token_indices, self.group_indices[entries], group_count, measures)

    def __neg__(self) -> "ValueCounts":
        return replace(self, measures=[-measure for measure in self.measures])


@dataclass(frozen=True)
class RawCounts:
    """The counts of several columns. Group i holds the rows whose label is `labels[i]` and whose fold is `folds[i]`."""

    labels: pa.Array = field(default_factory=lambda: _NO_TEXTS)
    folds: Codes = field(default_factory=lambda: _NO_INDICES)
    columns: dict[str, ValueCounts] = field(default_factory=dict)

    @classmethod
    def merge_parts(cls, parts: Iterable["RawCounts"]) -> "RawCounts":
        """Return the sum of `parts`. They are merged as they arrive, so memory follows the number of distinct keys."""
        pending: list[RawCounts] = []
        pending_entry_count, entry_limit = 0, _MAX_PENDING_ENTRIES
        for part in parts:
            pending.append(part)
            pending_entry_count += part.entry_count
            if pending_entry_count > entry_limit:
                pending = [cls._merge_list(pending)]
                pending_entry_count = pending[0].entry_count
                entry_limit = pending_entry_count + max(pending_entry_count, _MAX_PENDING_ENTRIES)
        return cls._merge_list(pending)

    @classmethod
    def _merge_list(cls, parts: list["RawCounts"]) -> "RawCounts":
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        labels, folds, groups = _encode_groups(
            pa.concat_arrays([part.labels for part in parts]), np.concatenate([part.folds for part in parts])
        )
        parts_by_column = defaultdict(list)
        for part in parts:
            for name, counts in part.columns.items():
                parts_by_column[name].append(replace(counts, group_indices=groups[counts.group_indices]))
            groups = groups[len(part.folds) :]
        return cls(
            labels,
            folds,
            {name: ValueCounts.merge_parts(counts, len(folds)) for name, counts in parts_by_column.items()},
        )

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "RawCounts":
        """Return the counts in `table`, which has COUNTS_SCHEMA or lacks a suffix of its measures."""
        labels, folds, groups = _encode_groups(table["label"], to_numpy(table["fold"]))
        names, column_indices = encode_cells(table["column"])
        texts, columns = combine_chunks(table["value"]), {}
        all_measures = [to_numpy(table[name]).astype(np.float64) for name in MEASURES if name in table.column_names]
        for index, entries in group_indices(column_indices).items():
            measures = [measure[entries] for measure in all_measures]
            if not any(moment.any() for moment in measures[2:]):
                measures = measures[: 1 if np.array_equal(measures[0], measures[:2][-1]) else 2]
            columns[names[index].as_py()] = ValueCounts(*encode_cells(texts.take(entries)), groups[entries], measures)
        return cls(labels, folds, columns)

    def to_arrow(self) -> pa.Table:
        """Return a table of COUNTS_SCHEMA with one row per entry."""
        batches = [
            pa.record_batch(
                [
                    pa.repeat(name, len(counts.value_indices)),
                    counts.values.take(counts.value_indices),
                    self.labels.take(counts.group_indices),
                    self.folds[counts.group_indices],
                    *counts.get_measures(),
                ],
                schema=COUNTS_SCHEMA,
            )
            for name, counts in self.to_text().columns.items()
        ]
        return pa.Table.from_batches(batches, COUNTS_SCHEMA)

    def to_text(self) -> "RawCounts":
        """Return the same counts with every value as text. All columns of one type are converted in one call."""
        names_by_type, columns = defaultdict(list), dict(self.columns)
        for name, counts in self.columns.items():
            if counts.values.type != pa.string():
                names_by_type[counts.values.type].append(name)
        for names in names_by_type.values():
            texts = values.to_text(pa.concat_arrays([columns[name].values for name in names]))
            for name in names:
                value_count = len(columns[name].values)
                columns[name], texts = replace(columns[name], values=texts[:value_count]), texts[value_count:]
        return replace(self, columns=columns)

    @property
    def entry_count(self) -> int:
        return sum(len(counts.value_indices) for counts in self.columns.values())

    def select_folds(self, folds: Collection[int]) -> "RawCounts":
        """Return the counts of the rows whose fold is in `folds`."""
        is_selected = np.isin(self.folds, list(folds))
        columns = {
            name: counts.filter_entries(is_selected[counts.group_indices]) for name, counts in self.columns.items()
        }
        return replace(self, columns=columns)

    def drop_folds(self) -> "RawCounts":
        """Return the same counts with every row in fold 0."""
        return replace(self, folds=np.zeros_like(self.folds))

    def subtract_subset(self, subset: "RawCounts") -> "RawCounts":
        """Return these counts minus those of `subset`, some of the same rows, as appended negative entries.

        Unlike `self + -subset`, it keeps each column's `values`, so that their normalization can be reused.
        """
        columns = dict(self.columns)
        for name, removed in subset.to_text().columns.items():
            dictionary = columns[name].values
            # Hashing the subset's values and probing with the others is faster than the reverse.
            matches = to_numpy(pc.index_in(dictionary, removed.values), len(removed.values))
            indices = np.zeros(len(removed.values) + 1, np.intp)
            indices[matches] = np.arange(len(dictionary))
            value_indices = indices[to_numpy(pc.index_in(removed.values, removed.values))][removed.value_indices]
            entries = replace(
                -removed, value_indices=value_indices, group_indices=removed.group_indices + len(self.folds)
            )
            columns[name] = ValueCounts.concat_entries(dictionary, [columns[name], entries])
        return RawCounts(pa.concat_arrays([self.labels, subset.labels]), np.append(self.folds, subset.folds), columns)

    def __add__(self, other: "RawCounts") -> "RawCounts":
        return self._merge_list([self, other])

    def __neg__(self) -> "RawCounts":
        return replace(self, columns={name: -counts for name, counts in self.columns.items()})


def _encode_groups(labels: Column, folds: NDArray[Any]) -> tuple[pa.Array, Codes, Codes]:
    """Return the label and the fold of each distinct pair, and the index of each input pair among those."""
    dictionary, label_indices = encode_cells(labels)
    label_count = max(len(dictionary), 1)
    pairs, groups = encode_cells(pa.array(folds.astype(np.intp) * label_count + label_indices))
    group_folds, group_labels = np.divmod(to_numpy(pairs), label_count)
    return dictionary.take(group_labels), group_folds, groups.astype(np.intp)
