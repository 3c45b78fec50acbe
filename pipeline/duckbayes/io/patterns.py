"""Whether a source that is a path, a directory or a pattern covers a file, which need not exist yet."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from duckbayes.common.paths import expand_path

# Formats that cannot be read are included, so that they are an error rather than left out.
_DATA_SUFFIXES = "csv|tsv|tab|psv|parquet|parq|pq|json|jsonl|ndjson|xlsx|xlsm|xlsb|xls|ods|orc|avro"
_DATA_FILE_NAME = re.compile(
    rf"(?i)(?:.*\.(?:{_DATA_SUFFIXES}|c?\d+)|[^.]+)(?:\.(?:gz|gzip|zst|zstd|bz2|xz|lz4|snappy))?|part-.*"
)
AUXILIARY_FILE_NAME = re.compile(
    r"(?i)(?:readme|licen[sc]e|notice|makefile|manifest|success|done|thumbs\.db|desktop\.ini|(?:md5|sha\d*)sums)"
    r"(?:\.txt)?|.*(?:\.(?:md|crc|md5|sha\d*|tmp|bak|part|crdownload|inprogress|_copying_)|~|\$folder\$)"
)


def is_same_file(first: Path, second: Path) -> bool:
    """Return whether two paths refer to one file, through any symbolic or hard links."""
    try:
        return first.samefile(second)
    except (OSError, ValueError):
        return os.path.realpath(first) == os.path.realpath(second)


def is_covered_by_source(path: Path, source: str) -> bool:
    """Return whether reading `source` reads `path`, or will once `path` exists."""
    pattern = expand_path(source)
    if is_same_file(path, pattern):
        return True
    # As in the reader, the part of `source` that exists is literal, even if it contains brackets.
    root = next((directory for directory in (pattern, *pattern.parents) if os.path.isdir(directory)), pattern)  # noqa: PTH112
    real_root, pattern_parts = root.resolve(), pattern.relative_to(root).parts
    return any(
        candidate.is_relative_to(real_root) and match_parts(candidate.relative_to(real_root).parts, pattern_parts)
        for candidate in (path.resolve(), path.parent.resolve() / path.name)
    )


def is_linked_from_source(path: Path, source: str) -> bool:
    """Return whether the existing file `path` is, under another name, a file that the pattern `source` matches."""
    names = glob.iglob(str(expand_path(source)), recursive=True) if glob.has_magic(source) else ()  # noqa: PTH207
    return any(is_same_file(path, Path(name)) for name in names)


def is_data_file_name(name: str) -> bool:
    """Return whether a directory that is given as a source includes a file of this name."""
    is_hidden = name.startswith((".", "_", "~$"))
    return not is_hidden and bool(_DATA_FILE_NAME.fullmatch(name)) and not AUXILIARY_FILE_NAME.fullmatch(name)


def is_data_directory_name(name: str) -> bool:
    """Return whether a source that is a directory includes its subdirectory `name`."""
    return not name.startswith((".", "_")) or "=" in name


def match_parts(parts: Sequence[str], pattern_parts: Sequence[str]) -> bool:
    """Return whether the glob `pattern_parts` matches the path `parts`, or a directory that has it as a data file."""
    if not pattern_parts:
        is_visible = all(map(is_data_directory_name, parts[:-1]))
        return not parts or (is_visible and is_data_file_name(parts[-1]))
    if not parts or (parts[0].startswith(".") and not pattern_parts[0].startswith(".")):
        return False
    if pattern_parts[0] == "**":
        return match_parts(parts, pattern_parts[1:] or ["*"]) or match_parts(parts[1:], pattern_parts)
    return fnmatch(parts[0], pattern_parts[0]) and match_parts(parts[1:], pattern_parts[1:])
