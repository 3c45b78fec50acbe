"""The commands `sql` and `export`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from duckbayes.cli.app import register_command
from duckbayes.config.commands import ExportConfig, QueryConfig

if TYPE_CHECKING:
    from duckbayes.storage.database import Database


@register_command
@click.argument("query", required=False)
@click.option("-f", "--file", metavar="FILE.sql", help="Read the query from this file, or from stdin for -.")
def sql_command(database: Database, query: str | None, file: str | None, config: QueryConfig) -> None:
    """Run a query on the database.

    The rows of the last statement are the result. With --write, all statements take effect or none does.

    \b
      duckbayes sql "from nb_conditional where feature = 'contract'"
      duckbayes sql "from nb_classify('churn', 'churn')" -o scored.parquet
      duckbayes sql -f report.sql --format markdown
    """
    from duckbayes.services.query import resolve_query, show_query

    show_query(database, resolve_query(query, file), config, source=file)


@register_command
@click.argument("model")
def export_command(database: Database, model: str, config: ExportConfig) -> None:
    """Write a model as a SQL query, as PMML, or as a small database with no records.

    \b
      duckbayes export churn --format sql --dialect postgres --table customers -o churn.sql
      duckbayes export churn@2 --format pmml -o churn.pmml
      duckbayes export churn --format duckdb -o published.duckdb
    """
    from duckbayes.services.export import export_model

    if text := export_model(database, model, config):
        click.echo(text.encode(), nl=False)
