"""Recognition of database files by their headers."""

from pathlib import Path

HEADER_BYTES = 16


def detect_database_format(path: Path) -> str | None:
    """Return "DuckDB" or "SQLite" if the regular file at `path` is such a database, else None."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return parse_database_header(file.read(HEADER_BYTES))


def parse_database_header(header: bytes) -> str | None:
    """Return "DuckDB" or "SQLite" if `header` is the first `HEADER_BYTES` bytes of such a database, else None."""
    # DuckDB's magic bytes follow a checksum and precede a 64-bit version number, which no text has.
    if header[8:12] == b"DUCK" and header[14:16] == b"\0\0":
        return "DuckDB"
    return "SQLite" if header == b"SQLite format 3\0" else None
