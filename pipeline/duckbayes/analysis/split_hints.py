"""Columns that show that random folds may overestimate a model: rows in time order, and repeated entities."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes import values
from duckbayes.common.arrays import Codes, Column, combine_chunks, to_numpy
from duckbayes.features.identifiers import split_header
from duckbayes.training.plan import Plan
from duckbayes.training.rows import Rows
from duckbayes.training.splits import encode_values, parse_times

MIN_ROWS = 100
MIN_ENTITIES = 20
MIN_SORTED_FRACTION = 0.9
_MAX_HEAD_ROWS, _MAX_HEAD_CELLS = 50_000, 1_000_000
_PROBE_ROWS, _ORDER_ROWS = 5, 200
_TIME_NAME = re.compile(r"\b(time|timestamp|ts|epoch|date|year|month|week|day|period|step)$")
_ENTITY_NAME = re.compile(r"\b(id|uuid|guid|key|customer|client|user|account|patient|subject|session|device|email)$")


def suggest_splits(rows: Rows, plan: Plan) -> dict[str, list[str]]:
    """Return the columns to consider for the options `time` and `group`, best first."""
    if rows.size < MIN_ROWS or not plan.columns:
        return {"time": [], "group": []}
    label = plan.settings.label
    head = rows.read_head(
        max(min(_MAX_HEAD_ROWS, _MAX_HEAD_CELLS // len(plan.columns)), MIN_ROWS), [*plan.columns, label]
    )
    time_columns = _find_time_columns(head.select(plan.columns))
    classes = encode_values(head[label], plan.settings)
    others = head.select([name for name in plan.columns if name not in time_columns]).filter(classes > 0)
    strengths = dict(_find_entity_columns(others, classes[classes > 0]))
    return {
        "time": _select_sorted_columns(rows, time_columns) if time_columns else [],
        "group": sorted(strengths, key=lambda name: -strengths[name]),
    }


def _find_time_columns(head: pa.Table) -> list[str]:
    """Return the columns whose first cells are dates, or numbers under a name such as `year`."""
    probes = [values.to_text(combine_chunks(column.drop_null()[:_PROBE_ROWS])) for column in head.columns]
    numbers, seconds = parse_times(pa.concat_arrays(probes))
    ends = np.cumsum([len(probe) for probe in probes])
    return [
        name
        for name, probe, end in zip(head.column_names, probes, ends, strict=True)
        if np.isfinite(seconds[end - len(probe) : end]).any()
        or (_TIME_NAME.search(split_header(name)) and np.isfinite(numbers[end - len(probe) : end]).any())
    ]


def _select_sorted_columns(rows: Rows, names: list[str]) -> list[str]:
    """Return those of `names` that rise, or fall, almost throughout evenly spaced rows; the finest first."""
    sample = rows.take_rows(np.unique(np.linspace(0, rows.size - 1, _ORDER_ROWS).astype(np.intp)), names)
    change_counts = {}
    for name in names:
        numbers, seconds = parse_times(sample[name])
        times = seconds if np.isfinite(seconds).any() else numbers
        steps = np.diff(times[np.isfinite(times)])
        rise_count, fall_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
        if max(rise_count, fall_count) >= max(MIN_SORTED_FRACTION * (rise_count + fall_count), 2):
            change_counts[name] = rise_count + fall_count
    return sorted(change_counts, key=lambda name: -change_counts[name])


def _find_entity_columns(head: pa.Table, classes: Codes) -> Iterator[tuple[str, float]]:
    """Yield each column that repeats many values, if its name or the labels show that those are entities.

    Rows of one entity share their label more often than rows of adjacent values do, which tells an entity from a
    quantity. The number with each name is how much more often.
    """
    shuffled = np.random.default_rng(0).permutation(head.num_rows)
    for name, column in zip(head.column_names, head.columns, strict=True):
        ranks = _rank_values(column)
        if ranks is None or np.count_nonzero(np.bincount(ranks)[1:] > 1) < MIN_ENTITIES:
            continue
        order = shuffled[np.argsort(ranks[shuffled], kind="stable")]
        order = order[ranks[order] > 0]
        sorted_ranks, labels = ranks[order], classes[order]
        paired = np.flatnonzero(sorted_ranks[1:] == sorted_ranks[:-1])
        sizes = np.bincount(sorted_ranks)
        ends, next_ranks = np.cumsum(sizes), np.minimum(sorted_ranks[paired] + 1, len(sizes) - 1)
        same_errors = np.count_nonzero(labels[paired] != labels[paired + 1])
        adjacent_errors = np.count_nonzero(labels[paired] != labels[ends[next_ranks] - 1 - paired % sizes[next_ranks]])
        gain = (adjacent_errors - same_errors) / max(int(adjacent_errors), 1)
        is_significant = adjacent_errors - same_errors > 4 * np.sqrt(adjacent_errors + same_errors)
        has_entity_name = bool(_ENTITY_NAME.search(split_header(name))) and len(paired) > len(order) / 20
        if has_entity_name or (gain > 0.3 and is_significant and sizes.max() < len(order) / 2):
            yield name, gain + has_entity_name


def _rank_values(column: Column) -> Codes | None:
    """Return each cell's rank among the distinct ones from 1, numerically if possible; 0 for null.

    Return None for a column with few values, or with fractions, which is no entity.
    """
    encoded = pc.dictionary_encode(combine_chunks(column))
    if len(encoded.dictionary) < MIN_ENTITIES:
        return None
    texts = values.to_text(encoded.dictionary)
    is_number = pc.match_substring_regex(texts, r"^-?\d+(\.\d+)?$")
    if not pc.all(is_number).as_py():
        ranks = to_numpy(pc.rank(texts))
    elif ((numbers := values.parse_numbers(texts)) % 1 > 0).any():
        return None
    else:
        ranks = np.argsort(np.argsort(numbers)) + 1
    row_ranks = np.append(ranks, 0).astype(np.intp)[to_numpy(encoded.indices.cast(pa.int32()), len(ranks))]
    is_present = np.bincount(row_ranks) > 0  # A dictionary may hold values that no row has.
    is_present[0] = False
    dense_ranks: Codes = np.cumsum(is_present)[row_ranks]
    return dense_ranks
