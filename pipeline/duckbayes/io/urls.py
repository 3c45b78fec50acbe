"""Database URLs as text: detection, the file that one names, and the identity of a table."""

import re
from pathlib import Path

from duckbayes.common.errors import UsageError
from duckbayes.common.redaction import redact_passwords

# Includes mistyped URLs, which would otherwise be resolved and stored as paths, with their passwords.
_URL = re.compile(r"[A-Za-z][\w+.:-]+://|jdbc:\w+:|(?:postgres|mysql|mariadb|mssql|oracle)[\w+]*(?::/|//)[^/:]*:.*@")
_CONNECTION_STRING = re.compile(r"(?is)(?=\s*[a-z][\w ]*=.*[\s;]\w[\w ]*=)(?:.*[\s;])?(?:password|pwd)\s*=")
_BACKEND_ALIASES = {"postgres": "postgresql", "mariadb": "mysql"}


def is_url(text: object) -> bool:
    """Return whether `text` is a URL or a connection string, and not a path."""
    return isinstance(text, str) and (_URL.match(text) is not None or is_connection_string(text))


def is_connection_string(text: str) -> bool:
    """Return whether `text` is a libpq or ODBC list of `key=value` pairs that includes a password."""
    return _CONNECTION_STRING.match(text) is not None


def make_invalid_url_error(text: str) -> UsageError:
    """Return the error for a `text` that cannot be parsed as a SQLAlchemy URL."""
    return UsageError(
        f"{redact_passwords(text)} is not a database URL. Write it as postgresql://user:password@host:port/database, "
        "with %40 for an @ in the password."
    )


def get_backend_name(url: str) -> str:
    """Return the database type of `url` without the driver, such as `postgresql` or `mysql`."""
    scheme = re.split("[+:]", url, maxsplit=1)[0].lower()
    return _BACKEND_ALIASES.get(scheme, scheme)


def get_database_file(url: str) -> Path | None:
    """Return the path in a SQLite or DuckDB `url`, or None for a server or an in-memory database."""
    match = re.match(r"(?:sqlite|duckdb)(?:\+\w+)?:///(?:file:)?([^?]+)", url)
    return Path(match[1]) if match and match[1] != ":memory:" else None


def get_database_identity(url: str, table: str) -> str:
    """Return `location#table`, which has no secret and does not depend on the driver or the working directory.

    `table` is a table name or a parenthesized query, whose string literals may hold connection strings.
    """
    file = get_database_file(url)
    location = file.resolve() if file else re.sub(r"^(\w+)\+\w+", r"\1", redact_passwords(url)).replace(":***@", "@")
    table = re.sub(r"'((?:''|[^'])*)'", lambda literal: f"'{redact_passwords(literal[1])}'", table)
    return f"{location}#{table}"
