"""Recognition of an exported database, the only database file that an output may replace."""

import shutil
from pathlib import Path

import duckdb

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import quote_literal
from duckbayes.io.temporary import create_temporary_directory

EXPORT_BLOCK_SIZE = 16_384  # Working databases have DuckDB's default of 262,144.
_BLOCK_SIZE_OFFSET = 4096 + 40  # In the first database header, which can be read while a client locks the file.


def check_earlier_export(path: Path, name: str) -> None:
    """Raise unless the DuckDB file at `path`, shown as `name`, is an export to which nobody has added a table."""
    log_path = path.with_name(f"{path.name}.wal")
    if log_path.exists() and log_path.stat().st_size:
        raise DuckbayesError(
            f"{name} has changes in {log_path.name}, which DuckDB would apply to the new file. "
            "Close the client that writes to it, or choose another output."
        )
    with path.open("rb") as file:
        file.seek(_BLOCK_SIZE_OFFSET)
        has_export_header = int.from_bytes(file.read(8), "little") == EXPORT_BLOCK_SIZE
    contents = _describe_other_contents(path)
    if contents is None and has_export_header:  # A client's lock must not stop the nightly job, so inspect a copy.
        with create_temporary_directory() as directory:
            contents = _describe_other_contents(shutil.copyfile(path, directory / "export.duckdb"))
    if contents or contents is None or not has_export_header:
        raise DuckbayesError(
            f"{name} is a database{f' that holds {contents}' if contents else ''}, not an earlier export, and would be "
            "overwritten. Choose another output, or delete the file first."
        )


def _describe_other_contents(path: Path) -> str | None:
    """Return what the database at `path` has that an export does not, "" for nothing, or None if it does not open."""
    with scratch.configure_connection(duckdb.connect()) as connection:
        try:
            connection.execute(f"attach {quote_literal(str(path))} as earlier (type duckdb, read_only); use earlier")
        except duckdb.Error:
            return None
        query = "select if(schema_name = 'main', '', schema_name || '.') || table_name from duckdb_tables()"
        tables = {name.lower(): name for (name,) in connection.execute(query).fetchall()}
        if "_nb_score_tables" in tables:
            for (name,) in connection.execute("select table_name from _nb_score_tables").fetchall():
                tables.pop(name.lower(), None)
        if user_tables := [name for key, name in sorted(tables.items()) if not key.startswith("_nb_")]:
            return format_names(user_tables)
        if "_nb_versions" not in tables:
            return "no model"
        [(version_count,)] = connection.execute("select count(*) from _nb_versions").fetchall()
        return f"{version_count} model versions" if version_count > 1 else ""
