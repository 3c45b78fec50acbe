"""The kind and the format of the output that `WriteOptions` selects."""

from pathlib import Path, PurePosixPath

from duckbayes.common.errors import UsageError
from duckbayes.common.paths import expand_path
from duckbayes.common.redaction import redact_passwords
from duckbayes.config.io import WriteOptions
from duckbayes.io.filesystem import is_database_url
from duckbayes.io.urls import get_backend_name, get_database_file, is_connection_string, is_url, make_invalid_url_error

_FORMATS = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".xlsx": "xlsx",
    ".md": "markdown",
}
_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
BINARY_FORMATS = ("parquet", "xlsx")


def is_table(options: WriteOptions) -> bool:
    """Return whether `options` selects a table, whose rows have no order."""
    return options.into is not None or is_database_url(options.output)


def is_device(path: Path) -> bool:
    """Return whether `path` is a pipe or a device, which is written to and never replaced."""
    return str(path) == "/dev/stdout" or (path.exists() and not path.is_file() and not path.is_dir())


def get_file_name(output: str) -> str:
    """Return the last component of the path or object URL `output`."""
    return PurePosixPath(output.partition("?")[0]).name if is_url(output) else expand_path(output).name


def get_file_format(output: str) -> tuple[str, str | None]:
    """Return the format and the compression codec that the extensions of `output` select."""
    name = PurePosixPath(get_file_name(output).lower())
    compression = _COMPRESSIONS.get(name.suffix)
    file_format = _FORMATS.get((name.with_suffix("") if compression else name).suffix)
    if file_format is None and is_device(expand_path(output)):
        return "csv", None
    if file_format is None or (compression and file_format in BINARY_FORMATS):
        raise UsageError(
            f"The name {redact_passwords(output)} has no supported extension. End it in .csv, .tsv, .parquet, .jsonl, "
            ".json or .xlsx; text formats may add .gz or .zst."
        )
    return file_format, compression


def validate_write_options(options: WriteOptions) -> None:
    """Raise UsageError if `options` is contradictory or incomplete."""
    output = options.output
    if options.replace and options.append:
        raise UsageError("--replace and --append contradict each other. Pass one of them.")
    if options.append and not is_table(options):
        raise UsageError("--append works only with --into TABLE: a file is always written whole.")
    if options.into is not None and not options.into.strip():
        raise UsageError("--into needs the name of a table.")
    if is_url(options.into):
        raise UsageError("--into takes the name of a table, not a URL. Pass the URL to -o.")
    if output is None:
        return
    if not is_database_url(output):
        if options.into is not None:
            raise UsageError("-o FILE and --into TABLE are two outputs. Pass one, or give -o a database URL.")
    elif is_connection_string(output):
        raise make_invalid_url_error(output)
    elif options.into is None:
        raise UsageError(f"To write to {redact_passwords(output)}, name the table with --into TABLE.")
    elif get_backend_name(output) in ("sqlite", "duckdb") and get_database_file(output) is None:
        raise UsageError(f"{output} names no file, so the results would be lost. Write it as sqlite:///scores.db.")
