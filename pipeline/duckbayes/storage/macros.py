"""The macros that depend on the file's models: a scoring query per version, and the version that a name means.

`query()` takes only constants, so these cannot be rows of a table. Each query is stored as one string, which costs
almost nothing when the file is opened.
"""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.names import quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import schema

MAX_MATRIX_COLUMNS = 1_000


def create_version_macros(
    connection: Connection, version_id: int, stored: Mapping[str, pa.Table], *, temporary: bool = False
) -> None:
    """Create the scoring query and the matrix headings of the version `version_id`, whose rows are `stored`."""
    from duckbayes.codegen.duckdb_query import StoredQuery  # Imported late, as `load` needs none of it.
    from duckbayes.model.structure import deserialize_structure

    query = StoredQuery(deserialize_structure(stored), stored["spellings"].num_rows).render(version_id)
    for name, text in (("scoring", query), ("headings", _render_headings(stored))):
        constant = quote_literal(text.replace("\0", "\ufffd"))  # SQL text ends at a NUL.
        connection.execute(f"{schema.render_create_macro(temporary)} _nb_{name}_{version_id}() as {constant}")


def fetch_structure_parts(connection: Connection, version_id: int) -> dict[str, pa.Table]:
    """Return the rows of the version `version_id` that `deserialize_structure` reads."""
    conditions = dict.fromkeys(("versions", "classes", "codings", "levels", "spellings", "terms"), "true")
    conditions["counts"] = "score is not null"
    return {
        part: connection.sql(f"from _nb_{part} where id = {version_id} and {condition}").to_arrow_table()
        for part, condition in conditions.items()
    }


def _render_headings(stored: Mapping[str, pa.Table]) -> str:
    """Return the columns of the version's prior matrix as a list of literals, which a pivot in a macro requires."""
    primary = [row for row in stored["codings"].to_pylist() if row["is_primary"]]
    if sum(row["radix"] - 2 for row in primary) > MAX_MATRIX_COLUMNS:
        return ""
    names = {row["coding_id"]: row.get("name") or row["feature"] for row in primary}
    levels = stored["levels"].filter(pc.is_in(stored["levels"]["coding_id"], pa.array(list(names), pa.int32())))
    headings = (f"{names[row['coding_id']]}={row['value'] or ''}" for row in levels.to_pylist())
    return ", ".join(map(quote_literal, dict.fromkeys(headings)))


def rebuild_version_macros(connection: Connection, *, temporary: bool = False) -> None:
    """Create every version's query again, to match a new release's macros."""
    for (version_id,) in connection.execute("select id from _nb_versions").fetchall():
        create_version_macros(
            connection, version_id, fetch_structure_parts(connection, version_id), temporary=temporary
        )
    refresh_references(connection, temporary=temporary)


def drop_version_macros(connection: Connection, version_id: int) -> None:
    for name in ("scoring", "headings"):
        connection.execute(f"drop macro if exists _nb_{name}_{version_id}")


def refresh_references(connection: Connection, *, temporary: bool = False) -> None:
    """Recreate `_nb_references` from the existing versions and the current ones."""
    references = connection.execute(render_sql("storage/references")).fetchall()
    connection.execute(schema.render_references(references, temporary=temporary))
