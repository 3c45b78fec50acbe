"""The files that DuckDB statements read and write."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.io.patterns import is_covered_by_source

_QUOTED_TEXT = re.compile(r"""'(?:''|[^'])*'|"(?:""|[^"])*\"""")
_COPY_TARGET = re.compile(rf"(?i)to\s*({_QUOTED_TEXT.pattern}|[\w./-]+)")


@contextmanager
def trace_scanned_files(connection: Connection, query: str) -> Iterator[set[str]]:
    """Yield a set that, after the block, has the paths and patterns of the files read on `connection`.

    DuckDB's log gives each opened file, even behind a view, a macro or an expression. The literals of `query` and of
    the stored definitions add the patterns, and the members of a file list that DuckDB did not need to open.
    """
    paths: set[str] = set()
    connection.execute("call enable_logging('FileSystem')")
    try:
        yield paths
        opened = [path for (path,) in connection.execute(render_sql("databases/duckdb/opened_files")).fetchall()]
        paths.update(opened)
        definitions = connection.execute(render_sql("databases/duckdb/definitions")).fetchall() if opened else []
        for statement in [query, *(definition for (definition,) in definitions)]:
            literals = list_path_literals(statement)
            matched = {text for text in literals if any(is_covered_by_source(Path(path), text) for path in opened)}
            if matched:
                paths.update(matched, (text for text in literals if not glob.has_magic(text)))
    finally:
        with suppress(duckdb.Error):
            connection.execute("call disable_logging(); call truncate_duckdb_logs()")


def list_path_literals(statement: str) -> list[str]:
    """Return the quoted strings of `statement` that could be paths: a file extension, or a directory and a pattern."""
    texts = map(_strip_text_quotes, _QUOTED_TEXT.findall(statement))
    return [text for text in texts if re.fullmatch(r"[^\n\0]{1,1000}(?:\.[\w*]+|/[^\n\0]*\*)", text)]


def split_copy_statement(statement: str) -> tuple[str, str] | None:
    """Return the text before `TO` and the output path of a `COPY ... TO` statement, or None for `COPY ... FROM`."""
    encoded, depth = statement.encode(), 0
    for offset, token_type in duckdb.tokenize(statement):
        if token_type.name == "operator":
            depth += (encoded[offset] == ord("(")) - (encoded[offset] == ord(")"))
        elif token_type.name == "keyword" and not depth and (match := _COPY_TARGET.match(encoded[offset:].decode())):
            return encoded[:offset].decode(), _strip_text_quotes(match[1])
    return None


def _strip_text_quotes(text: str) -> str:
    return text[1:-1].replace(text[0] * 2, text[0]) if text[0] in "'\"" else text
