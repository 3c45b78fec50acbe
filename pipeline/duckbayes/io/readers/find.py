"""Expands paths, patterns, directories and URLs into sources."""

import glob
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote

from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names, suggest_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.filesystem import is_database_url, is_object_url, translate_storage_errors
from duckbayes.io.patterns import AUXILIARY_FILE_NAME, is_data_directory_name, is_data_file_name
from duckbayes.io.readers.content import build_read_error
from duckbayes.io.readers.frames import is_frame
from duckbayes.io.readers.source import FileSource, FrameSource, ObjectSource, Partitions, PipeSource, Source
from duckbayes.io.urls import is_url

if TYPE_CHECKING:
    from duckbayes.io.readers.object_path import ObjectPath

log = logging.getLogger(__name__)
AnyPath = TypeVar("AnyPath", Path, "ObjectPath")

# Spark's markers and unfinished output, and the lock file of an open workbook.
_MARKER_PREFIXES = ("_SUCCESS", "_temporary", "_metadata", "_common_metadata", "_started_", "_committed_", "~$")
_NULL_PARTITION_VALUES = ("__HIVE_DEFAULT_PARTITION__", "")
_TABLE_FORMATS = {"_delta_log": "Delta", ".hoodie": "Hudi"}  # By the directory of their metadata.


class NoInputError(DuckbayesError):
    """A path, pattern or directory has no file."""


def find_sources(arguments: Sequence[object], options: ReadOptions) -> list[Source]:
    """Return the sources of `arguments` (paths, patterns, directories, `-`, URLs, frames) in order, each file once."""
    if not arguments:
        raise NoInputError("There is nothing to read. Give a file, a pattern, a directory or a database URL.")
    if (options.table or options.query) and not any(map(is_database_url, arguments)):
        raise UsageError("--table and --query need a database URL as the source, such as sqlite:///sales.db.")
    sources: dict[object, Source] = {}
    for argument in arguments:
        for source in _expand_argument(argument, options):
            sources.setdefault(source.identity or len(sources), source)
    return list(sources.values())


def _expand_argument(argument: object, options: ReadOptions) -> Iterator[Source]:
    if not isinstance(argument, str | os.PathLike):
        if not is_frame(argument):
            raise UsageError(
                f"Cannot read a {type(argument).__name__}. Give a path, a URL, or a pandas, Polars or Arrow table."
            )
        yield FrameSource(argument, options)
    elif argument == "-":
        yield PipeSource("standard input", sys.stdin.buffer, options)
    elif is_object_url(argument):
        with translate_storage_errors(str(argument), "list"):
            objects = _list_objects(str(argument))
            _reject_table_formats(objects)
        for item in objects:
            yield ObjectSource(item.url, item.filesystem, item.key, options, _parse_partitions(item.url.split("/")))
    elif is_url(argument):
        from duckbayes.io.readers.database import DatabaseSource

        yield DatabaseSource(str(argument), options)
    else:
        try:
            paths = _list_paths(os.path.expanduser(argument))  # noqa: PTH111 - Path.expanduser fails on "~$book.xlsx".
            _reject_table_formats(
                [directory.resolve() / name for directory, name in {p.parent: p.name for p in paths}.items()]
            )
            for path in paths:
                if path.is_file():
                    yield FileSource(path, options, _parse_partitions(path.parts))
                else:
                    with path.open("rb") as pipe:
                        yield PipeSource(str(path), pipe, options)
        except OSError as error:
            raise build_read_error(error.filename or str(argument), error) from error


def _list_paths(text: str) -> list[Path]:
    path = Path(text)
    if text and path.exists():
        return _list_files(text, [path])
    if not glob.has_magic(text):
        suggestion = suggest_name(path.name, (other.name for other in path.parent.glob("*")))
        raise NoInputError(f"{text} does not exist.{suggestion} Check the path.")
    root = next(parent for parent in path.parents if parent.is_dir())  # Brackets in an existing directory are literal.
    names = sorted(glob.glob(str(path.relative_to(root)), root_dir=root, recursive=True))  # noqa: PTH207
    return _list_files(text, [root / name for name in names if not _is_marker(Path(name).parts)])


def _list_objects(url: str) -> list["ObjectPath"]:
    from duckbayes.io.readers.object_path import ObjectPath

    path = ObjectPath.from_url(url)
    if path.is_file() or path.is_dir():
        return _list_files(url, [path])
    root = next((parent for parent in path.parents if not glob.has_magic(parent.url)), None)
    if not root or not glob.has_magic(url):
        if not path.parents or not path.parents[-1].is_dir():
            raise DuckbayesError(f"The bucket of {url} does not exist. Check the URL and the endpoint.")
        raise NoInputError(f"{url} does not exist. Check the URL.")
    matches = sorted(set(root.match_pattern(path.url[len(root.url) + 1 :].split("/"))))
    return _list_files(url, [match for match in matches if not _is_marker(match.url[len(root.url) :].split("/"))])


def _is_marker(parts: Sequence[str]) -> bool:
    return any(part.startswith(_MARKER_PREFIXES) for part in parts)


def _list_files(argument: str, matches: Sequence[AnyPath]) -> list[AnyPath]:
    """Return the files among `matches` and the data files in its directories. Warn about their other files."""
    files: list[AnyPath] = []
    skipped_names: list[str] = []

    def add_directory(directory: AnyPath) -> None:
        children = sorted(directory.iterdir(), key=lambda child: child.name)
        if any(child.name in (*_TABLE_FORMATS, "metadata") for child in children):
            _reject_table_root(directory)
        for child in children:
            name = child.name
            if child.is_dir():
                if is_data_directory_name(name):
                    add_directory(child)
            elif is_data_file_name(name):
                # Hive and Spark write an empty file for an empty partition.
                if ("." in name and not name.startswith("part-")) or _get_size(child):
                    files.append(child)
            elif not (name.startswith((".", *_MARKER_PREFIXES)) or AUXILIARY_FILE_NAME.fullmatch(name)):
                skipped_names.append(name)

    for match in matches:
        if match.is_dir():
            add_directory(match)
        else:
            files.append(match)
    names = format_names(dict.fromkeys(skipped_names), 3)
    if not files:
        if not matches:
            raise NoInputError(f"No file matches {argument}. Check the pattern.")
        hint = f"To read {names}, give a pattern or the file names" if names else "Check the path"
        raise NoInputError(f"The directory {argument} holds no CSV, Parquet, JSON or Excel file. {hint}.")
    if names:
        file_count = format_count(len(set(skipped_names)), "file")
        log.warning(
            "Skipped %s in %s by name: %s. To read them, give a pattern or the file names.", file_count, argument, names
        )
    return files


def _get_size(path: "Path | ObjectPath") -> int:
    return path.stat().st_size if isinstance(path, Path) else int(path.get_info().size)


def _reject_table_formats(files: Sequence[AnyPath]) -> None:
    """Raise if one of `files` is a data file of a Delta, Iceberg or Hudi table, at any depth below its root."""
    columnar_files = (file for file in files if file.name.lower().endswith((".parquet", ".orc", ".avro")))
    for directory in {parent for file in columnar_files for parent in file.parents if "=" not in parent.name}:
        with suppress(OSError):  # Access may be limited to a directory further down.
            _reject_table_root(directory)


def _reject_table_root(directory: "Path | ObjectPath") -> None:
    table_format = next((name for marker, name in _TABLE_FORMATS.items() if (directory / marker).is_dir()), None)
    metadata = directory / "metadata"
    if not table_format and metadata.is_dir() and any(".metadata.json" in child.name for child in metadata.iterdir()):
        table_format = "Iceberg"
    if table_format:
        raise DuckbayesError(
            f"{directory} is a table in the {table_format} format, whose files include deleted rows. Export it as "
            "plain Parquet."
        )


def _parse_partitions(parts: Sequence[str]) -> Partitions:
    """Return the columns that the `name=value` directories just above a file define. `parts` are its path's."""
    partitions = []
    for directory in reversed(parts[:-1]):
        name, separator, value = directory.partition("=")
        if not name or not separator:
            break
        partitions.append((unquote(name), None if value in _NULL_PARTITION_VALUES else unquote(value)))
    return dict(reversed(partitions))
