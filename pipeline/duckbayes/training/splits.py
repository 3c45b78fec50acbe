"""Which rows each fold trains and tests on: at random, by time, by group, or by both."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes import values
from duckbayes.common import scratch
from duckbayes.common.arrays import Codes, Column, Floats, Mask, combine_chunks, to_numpy
from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names
from duckbayes.common.templates import render_sql
from duckbayes.config.training import Settings
from duckbayes.model.outcomes import get_row_weights
from duckbayes.training.rows import Rows
from duckbayes.values import ValueRules

log = logging.getLogger(__name__)

Partitions = NDArray[np.int16]

RANDOM_SPLIT = {"split": "random", "split_description": "held out at random"}


class TooFewValuesError(DuckbayesError):
    """There are too few rows, times or groups to hold any out."""


@dataclass(frozen=True)
class Fold:
    """The partitions that one model trains on, and the one that it is tested on."""

    train_partitions: list[int]
    test_partition: int


@dataclass(frozen=True)
class Split:
    """Each row's partition, and the folds over those. `description` has the keys of RANDOM_SPLIT."""

    partitions: Partitions
    folds: list[Fold]
    description: dict[str, str]


def split_rows(rows: Rows, settings: Settings, fold_count: int, seed: int) -> Split:
    """Return the folds that `settings.time` and `settings.group` ask for, and otherwise stratified random ones.

    There are fewer than `fold_count` if there are too few times or groups.
    """
    if settings.label in (settings.time, settings.group):
        raise UsageError(f"{settings.label!r} is the label, so it cannot take --time or --group. Name another column.")
    columns = filter(None, [settings.label, settings.weight, settings.time, settings.group])
    rows = rows.collect_columns(list(dict.fromkeys(columns)))
    classes = _read_column(rows, settings.label, partial(encode_values, settings=settings), 0)
    if settings.weight:
        tables = rows.stream_tables([settings.weight])
        classes *= np.concatenate([get_row_weights(table, settings.weight) > 0 for table in tables])
    if (labelled_count := int(np.count_nonzero(classes))) < fold_count:
        raise TooFewValuesError(
            f"{rows.name} has {format_count(labelled_count, 'labelled row')}, too few for {fold_count} folds. "
            "Load more, or lower --folds."
        )
    groups = _read_groups(rows, settings) if settings.group else None
    if settings.time:
        return _split_by_time(_read_times(rows, settings), classes > 0, groups, fold_count, settings)
    if groups is None:
        return Split(assign_stratified_folds(classes, fold_count, seed), _build_folds(fold_count), RANDOM_SPLIT)
    if (fold_count := min(fold_count, len(np.unique(groups[classes > 0])))) < 2:
        raise TooFewValuesError(f"--group {settings.group!r} has one value in {rows.name}. Name a column with more.")
    description = {"split": "group", "split_description": f"held out in whole groups of {settings.group}"}
    return Split(_assign_group_folds(classes, groups, fold_count, seed), _build_folds(fold_count), description)


def assign_stratified_folds(classes: Codes, fold_count: int, seed: int) -> Partitions:
    """Return a fold for each row, assigned round-robin to the shuffled rows of one class after another."""
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    folds = np.empty(len(classes), np.int16)
    folds[shuffled] = assign_round_robin(classes.astype(np.min_scalar_type(classes.max()))[shuffled], fold_count)
    return folds


def assign_round_robin(classes: NDArray[Any], fold_count: int) -> Partitions:
    """Return a fold for each row, in turn for the rows of one class after another. Narrow `classes` sort fastest."""
    folds = np.empty(len(classes), np.int16)
    folds[np.argsort(classes, kind="stable")] = np.arange(len(classes), dtype=np.uint32) % fold_count
    return folds


def encode_values(cells: Column, settings: Settings) -> NDArray[Any]:
    """Return a code per cell that is equal for equal values and follows the order of their keys; 0 if missing."""
    distinct = pc.dictionary_encode(combine_chunks(values.to_text(cells)), null_encoding="encode")
    keys = ValueRules.from_options(settings.exact, settings.null).compute_keys(distinct.dictionary)
    codes = np.where(to_numpy(keys.is_null()), 0, to_numpy(pc.rank(keys, tiebreaker="dense")))
    return codes.astype(np.int32).take(to_numpy(distinct.indices))


def parse_times(cells: Column) -> tuple[Floats, Floats]:
    """Return each cell as a number and as seconds since 1970. Either is NaN where the cell is not of that kind."""
    macro = render_sql("macros/timestamp").replace("create or replace", "create temp")
    query = f"{macro}; {render_sql('evaluation/times')}"
    parsed = scratch.query_tables(query, _nb_values=pa.table({"raw": values.to_text(cells)}))
    return to_numpy(parsed["number"], np.nan), to_numpy(parsed["seconds"], np.nan)


def _build_folds(fold_count: int) -> list[Fold]:
    return [Fold([other for other in range(fold_count) if other != fold], fold) for fold in range(fold_count)]


def _read_column(rows: Rows, name: str, convert: Callable[[Column], NDArray[Any]], missing: float) -> NDArray[Any]:
    """Return `convert` of each row's cell. It is called once, with the distinct cells of every batch as text."""
    chunks = []
    for table in rows.stream_tables([name]):
        for chunk in map(pc.dictionary_encode, table[name].chunks):
            texts = values.to_text(chunk.dictionary)
            chunks.append(pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), texts, safe=False))
    return values.map_distinct(pa.chunked_array(chunks), convert, missing)


def _read_groups(rows: Rows, settings: Settings) -> Codes:
    """Return each row's group. A row with no value is a group of its own."""
    groups = _read_column(rows, settings.group, partial(encode_values, settings=settings), 0).astype(np.intp)
    is_missing = groups == 0
    if is_missing.all():
        raise TooFewValuesError(f"--group {settings.group!r} is empty in {rows.name}. Name a column with values.")
    groups[is_missing] = groups.max() + 1 + np.arange(np.count_nonzero(is_missing))
    return groups


def _read_times(rows: Rows, settings: Settings) -> Floats:
    """Return each row's time as a number that sorts as it does; NaN if it is missing."""

    def convert_times(cells: Column) -> Floats:
        numbers, seconds = parse_times(cells)
        if settings.null:
            numbers, seconds = np.where(encode_values(cells, settings) == 0, np.nan, [numbers, seconds])
        has_dates = not np.isnan(seconds).all()
        is_invalid = np.isnan(seconds) & ~np.isnan(numbers) if has_dates else np.isinf(numbers)
        if is_invalid.any():
            examples = format_names(pc.unique(cells.filter(is_invalid))[:3].to_pylist())
            raise DuckbayesError(
                f"--time {settings.time!r} holds {examples}, which cannot be ordered in time. Name a column of dates "
                "or of numbers, or pass --null for a value that means missing."
            )
        return seconds if has_dates else numbers

    return _read_column(rows, settings.time, convert_times, np.nan)


def _assign_group_folds(classes: Codes, groups: Codes, fold_count: int, seed: int) -> Partitions:
    """Return a fold for each row, the same within a group.

    Groups are ordered by their rarest class and their size, and each run of `fold_count` goes to the folds in a random
    order. That balances both the classes and the sizes.
    """
    generator, is_labelled = np.random.default_rng(seed), classes > 0
    sizes = np.bincount(groups[is_labelled], minlength=groups.max() + 1)
    frequency_ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(len(sizes), len(frequency_ranks))  # Groups with no labelled row come last.
    np.minimum.at(strata, groups[is_labelled], frequency_ranks[classes[is_labelled]])
    order = np.lexsort([generator.random(len(sizes)), -sizes, strata])
    runs = np.tile(np.arange(fold_count, dtype=np.int16), (len(sizes) // fold_count + 1, 1))
    folds = np.empty(len(sizes), np.int16)
    folds[order] = generator.permuted(runs, axis=1).ravel()[: len(sizes)]
    return folds[groups]


def _split_by_time(
    times: Floats, is_labelled: Mask, groups: Codes | None, fold_count: int, settings: Settings
) -> Split:
    """Return forward-chaining folds: each tests one period, and trains on all earlier ones.

    Period p is the partition 2p. With `groups`, its rows whose group occurs in an earlier period are the partition
    2p + 1, which is trained on but never tested. Rows with no time are in a partition that no fold uses.
    """
    is_usable = is_labelled & ~np.isnan(times)
    starts = _find_period_starts(times[is_usable], fold_count)
    if not len(starts):
        raise TooFewValuesError(f"--time {settings.time!r} has fewer than two distinct times. Name another column.")
    if untimed_count := np.count_nonzero(is_labelled & ~is_usable):
        log.warning("The metrics leave out %s with no %s.", format_count(int(untimed_count), "row"), settings.time)
    partitions = 2 * np.where(is_usable, np.searchsorted(starts, times, "right"), len(starts) + 1).astype(np.int16)
    description = {"split": "time", "split_description": f"held out as the latest by {settings.time}"}
    if groups is not None:
        first_partitions = np.full(groups.max() + 1, partitions.max())
        np.minimum.at(first_partitions, groups, partitions)
        partitions += partitions > first_partitions[groups]
        text = f"{description['split_description']}, with no {settings.group} that was trained on"
        description = {"split": "time_and_group", "split_description": text}
    sizes = np.bincount(partitions, minlength=2 * len(starts) + 1)
    folds = [Fold(list(range(test)), test) for test in range(2, 2 * len(starts) + 1, 2) if sizes[test]]
    if not folds:
        raise TooFewValuesError(
            f"Every {settings.group!r} already occurs in the earliest rows by {settings.time!r}, so no later row is of "
            "a new group. Pass only one of --time and --group."
        )
    return Split(partitions, folds, description)


def _find_period_starts(times: Floats, fold_count: int) -> Floats:
    """Return up to `fold_count` times that cut `times` into periods of about equal size, with no tie across a cut."""
    distinct, counts = np.unique(times, return_counts=True)
    start_count = max(min(fold_count, len(distinct) - 1), 0)
    offsets = np.arange(1, start_count + 1)
    nearest = np.searchsorted(np.cumsum(counts) - counts / 2, offsets * len(times) / (start_count + 1))
    # Large ties can put two cuts at one index, so the later cuts move on.
    indices = offsets + np.maximum.accumulate(np.clip(nearest - offsets, 0, len(distinct) - 1 - start_count))
    starts: Floats = distinct[indices]
    return starts
