"""Matching of column names, and quoting for SQL."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from duckbayes.common.errors import DuckbayesError, format_names, suggest_name

BATCH_COLUMN = "_nb_batch"
SOURCE_COLUMN = "_nb_source"
INTERNAL_COLUMNS = (BATCH_COLUMN, SOURCE_COLUMN)  # What `load` adds to a dataset. Never features or output columns.


@lru_cache(maxsize=1 << 15)  # Many small files ask about the same few names.
def normalize_name(name: str) -> str:
    """Return the key that names share if they differ only in outer spaces, Unicode composition or case."""
    return unicodedata.normalize("NFC", name).strip().lower()


def find_column(name: str, columns: Iterable[str], source: str, option: str) -> str:
    """Return the one of `columns` that matches `name`. The error names the `source` and the `option`."""
    by_key = {normalize_name(column): column for column in columns}
    if normalize_name(name) not in by_key:
        raise DuckbayesError(
            f"Column {name!r} is not in {source}.{suggest_name(name, by_key.values())} "
            f"Pass {option} with one of: {format_names(by_key.values(), max_count=30)}."
        )
    return by_key[normalize_name(name)]


def make_unique_name(name: str, used_names: Iterable[str], prefix: str) -> str:
    """Return `name`, with `prefix` added until it differs from all of `used_names`."""
    keys = {normalize_name(other) for other in used_names}
    while normalize_name(name) in keys:
        name = prefix + name
    return name


def quote_identifier(name: str) -> str:
    """Return the table or column `name` as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def quote_literal(text: str) -> str:
    """Return `text` as a DuckDB string literal, for statements that cannot bind a parameter."""
    return "'" + text.replace("'", "''") + "'"
