"""Conversion of cells to text, keys and numbers. sql/values.sql has the rules; the fast paths here agree with it."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes.common import scratch
from duckbayes.common.arrays import Column, Floats, combine_chunks, take_with_fill, to_numpy
from duckbayes.common.templates import render_sql

SPACES = unquote(re.findall(r"url_decode\('(.*?)'\)", render_sql("values"))[0])  # What `_nb_trim` removes.
_PLAIN_WORDS = r"^[A-Za-z][\w-]*( [A-Za-z][\w-]*)*$"


def _apply_macro(expression: str, column: Column) -> pa.Array:
    return combine_chunks(
        scratch.query_tables(f"select {expression} from _nb_values", _nb_values=pa.table({"raw": column})).column(0)
    )


def is_plain_text(data_type: pa.DataType) -> bool:
    """Return whether `data_type` is one of Arrow's string types. A dictionary of strings is not."""
    return bool(data_type in (pa.string(), pa.large_string(), pa.string_view()))


def to_text(column: Column) -> Column:
    """Return cells of any type as the text that `load` stores."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_plain_text(column.type) or pa.types.is_integer(column.type) or column.type in (pa.bool_(), pa.null()):
        return column if column.type == pa.string() else column.cast(pa.string())
    return _apply_macro("_nb_text(raw)", column)


def _are_plain_words(texts: Column) -> bool:
    """Return whether no rule but case folding applies to `texts`. Planning the macros takes longer than most calls."""
    return bool(texts.type == pa.string() and pc.all(pc.match_substring_regex(texts, _PLAIN_WORDS)).as_py())


def compute_keys(texts: Column, exact: bool) -> pa.Array:
    """Return the key that each of `texts` shares with its variants, or null if it is missing."""
    if not exact and _are_plain_words(texts):
        return pc.ascii_lower(combine_chunks(texts))
    return _apply_macro(f"_nb_key(raw, exact := {exact})", texts)


def compute_cased_keys(texts: Column) -> pa.Array:
    """Return keys that ignore outer spaces and Unicode composition, but not case."""
    return _apply_macro("_nb_key(_nb_trim(raw), exact := true)", texts)


def compute_fallback_keys(keys: Column) -> pa.Array:
    """Return the second key to try for each of `keys`: its number in the shortest form, or null for a null mark."""
    if _are_plain_words(keys):
        return combine_chunks(pc.if_else(pc.is_in(pc.ascii_lower(keys), pa.array(list_marks("null"))), None, keys))
    return _apply_macro("_nb_fallback_key(raw)", keys)


@cache
def list_marks(kind: Literal["null", "missing"]) -> list[str]:
    """Return the lower-case texts of the macro `_nb_null_marks` or `_nb_missing_marks`, without starting DuckDB."""
    body = render_sql("values").partition(f"macro _nb_{kind}_marks() as")[2].partition(";")[0]
    return [*(list_marks("null") if kind == "missing" else []), *re.findall("'([^']*)'", body)]


def compute_key_list(texts: Sequence[str], exact: bool) -> list[str | None]:
    return list(compute_keys(pa.array(texts, pa.string()), exact).to_pylist()) if texts else []


def map_distinct(column: Column, convert: Callable[[Column], NDArray[Any]], missing: float) -> NDArray[Any]:
    """Return `convert` of each cell of `column`, computed once per distinct value. Null cells get `missing`."""
    if not pa.types.is_dictionary(column.type):
        column = pc.dictionary_encode(combine_chunks(column))
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    dictionaries = [chunk.dictionary for chunk in chunks]
    converted = convert(dictionaries[0] if len(chunks) == 1 else pa.chunked_array(dictionaries, column.type.value_type))
    cells, start = np.empty(len(column), converted.dtype), 0
    for chunk in chunks:
        cells[start : start + len(chunk)] = take_with_fill(converted[: len(chunk.dictionary)], chunk.indices, missing)
        converted, start = converted[len(chunk.dictionary) :], start + len(chunk)
    return cells


def parse_numbers(column: Column) -> Floats:
    """Return each cell's number: NaN where it is missing, and infinity where it is other text."""
    if pa.types.is_dictionary(column.type):
        return map_distinct(column, parse_numbers, np.nan)
    if pa.types.is_float64(column.type) or pa.types.is_integer(column.type):
        typed = to_numpy(column.cast(pa.float64(), safe=False), np.nan)
        return np.where(np.isinf(typed), np.inf, typed)
    texts = to_text(column)
    for trim in (lambda plain: plain, pc.ascii_trim_whitespace):
        with suppress(pa.ArrowInvalid):
            parsed: Floats = to_numpy(trim(texts).cast(pa.float64()), np.nan)
            if np.isfinite(parsed).sum() == len(texts) - texts.null_count:
                return parsed
    return map_distinct(texts, lambda distinct: to_numpy(_apply_macro("_nb_number(raw)", distinct), np.nan), np.nan)


def parse_hours(column: Column) -> Floats:
    """Return each cell's whole hours since 1970 in UTC: NaN where it is missing, and infinity where it is no date."""
    if pa.types.is_dictionary(column.type):
        return map_distinct(column, parse_hours, np.nan)
    if is_plain_text(column.type):
        with suppress(pa.ArrowInvalid):  # Arrow parses ISO 8601 without an offset far faster than the macro does.
            column = column.cast(pa.timestamp("us"))
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        unit = getattr(column.type, "unit", "s")
        ticks = column.cast(pa.timestamp(unit, getattr(column.type, "tz", None))).cast(pa.int64())
        hours = to_numpy(ticks, 0) // (3600 * 1000 ** ["s", "ms", "us", "ns"].index(unit))
        return np.where(to_numpy(ticks.is_null()), np.nan, hours)
    return map_distinct(to_text(column), lambda texts: to_numpy(_apply_macro("_nb_hours(raw)", texts), np.nan), np.nan)
