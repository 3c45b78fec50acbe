"""Commands on datasets."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from duckbayes.cli.app import build_confirmation, register_command
from duckbayes.config.commands import LoadConfig

if TYPE_CHECKING:
    from duckbayes.storage.database import Database


@register_command
@click.argument("dataset")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
def load_command(database: Database, dataset: str, sources: tuple[str, ...], config: LoadConfig) -> None:
    """Append records, as text, to the table DATASET.

    A SOURCE is a file, a glob, a directory, a database URL, or - for standard input. They load as one batch, all or
    nothing, and a file that was loaded before is skipped.

    \b
      duckbayes load churn data/churn.csv
      duckbayes load events 'incoming/*.parquet'
      duckbayes load orders postgresql+psycopg://localhost/shop --table orders
    """
    from duckbayes.services.load import load_dataset

    load_dataset(database, dataset, sources, config)


@register_command
@click.argument("dataset")
@click.argument("batch", type=int)
def unload_command(database: Database, dataset: str, batch: int) -> None:
    """Remove a bad batch from a dataset.

    \b
      duckbayes unload churn 3
    """
    from duckbayes.services.load import unload_batch

    unload_batch(database, dataset, batch)


@register_command
@click.argument("dataset")
@click.argument("batch", type=int)
def accept_command(database: Database, dataset: str, batch: int) -> None:
    """Let training use a batch that `run` quarantined.

    \b
      duckbayes accept churn 3
    """
    from duckbayes.services.load import accept_batch

    accept_batch(database, dataset, batch)


@register_command
@click.argument("dataset")
@click.option("--where", metavar="SQL", required=True, help="The condition that the rows to erase satisfy.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def delete_command(database: Database, dataset: str, where: str, yes: bool) -> None:
    """Erase rows and their stored scores, after asking.

    The file is then rewritten, so their bytes do not remain in it. Model versions keep their counts until they are
    dropped.

    \b
      duckbayes delete churn --where "customer_id = 'C00042'"
    """
    from duckbayes.services.maintenance import delete_records

    delete_records(database, dataset, where, build_confirmation("Erase", yes))


@register_command
def vacuum_command(database: Database) -> None:
    """Rewrite the database file without its free space.

    \b
      duckbayes vacuum
    """
    from duckbayes.services.maintenance import vacuum_database

    vacuum_database(database)
