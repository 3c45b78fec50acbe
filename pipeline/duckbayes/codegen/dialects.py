"""The SQL dialects of `export`. Each is one module, one template in sql/codegen/export, and one entry in DIALECTS."""

from duckbayes.codegen.duckdb_export import DuckDBExport
from duckbayes.codegen.postgres import PostgresExport
from duckbayes.codegen.spark_sql import SparkExport
from duckbayes.codegen.sqlite import SQLiteExport
from duckbayes.codegen.standalone import StandaloneQuery
from duckbayes.model.kernel import Model

DIALECTS: dict[str, type[StandaloneQuery]] = {
    "duckdb": DuckDBExport,
    "postgres": PostgresExport,
    "sqlite": SQLiteExport,
    "spark": SparkExport,
}


def render_select(model: Model, table: str, dialect: str) -> str:
    """Return a SELECT that gives the columns of `table`, then `prediction`, `probability` and `p_<class>`."""
    safe_name = "".join(character if character.isalnum() or character in "@_-. " else "_" for character in model.name)
    return f"-- Scores rows with the duckbayes model {safe_name}.\n{DIALECTS[dialect](model).render(table)};\n"
