"""The commands `train`, `rollback` and `history`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from duckbayes.cli.app import register_command
from duckbayes.config.commands import TrainConfig

if TYPE_CHECKING:
    from duckbayes.storage.database import Database


@register_command
@click.argument("dataset")
def train_command(database: Database, dataset: str, config: TrainConfig) -> None:
    """Store a new version of a model.

    DATASET is any table or view in the database, or files to train on without loading them. The last version's
    settings and column roles are kept, and each option overrides only itself.

    \b
      duckbayes train churn --label churn
      duckbayes train churn --method auto --ignore region
      duckbayes train 'events/*.parquet' --name events --label class
    """
    from duckbayes.services.train import train_model

    train_model(database, dataset, config)


@register_command
@click.argument("model")
@click.argument("version", type=int, required=False)
@click.option("--release", is_flag=True, help="End the hold, and make the newest version current.")
def rollback_command(database: Database, model: str, version: int | None, release: bool) -> None:
    """Make an older version current, and hold it there.

    Without VERSION, go back one. `run` keeps the version current until it is released.

    \b
      duckbayes rollback churn
      duckbayes rollback churn --release
    """
    from duckbayes.services.catalog import rollback_model

    rollback_model(database, model, version, release=release)


@register_command
@click.argument("model")
def history_command(database: Database, model: str) -> None:
    """List a model's versions.

    \b
      duckbayes history churn
    """
    from duckbayes.io import writers
    from duckbayes.services.catalog import get_history

    writers.write_table(get_history(database, model))
