"""The commands `score` and `infer`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from duckbayes.cli import startup
from duckbayes.cli.app import register_command
from duckbayes.config.commands import InferConfig, ScoreConfig

if TYPE_CHECKING:
    from duckbayes.storage.database import Database


@register_command
@click.argument("model")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
def score_command(database: Database, model: str, sources: tuple[str, ...], config: ScoreConfig) -> None:
    """Predict the class of each row of a file or table.

    MODEL is name or name@version. The output has the input's non-feature columns, then prediction, probability,
    and p_<class> for each class.

    \b
      duckbayes score churn data/churn_new.csv -o scored.parquet
      duckbayes score churn@2 tonight --into scores --replace
      duckbayes score churn data/churn_new.csv --threshold yes=0.3 --keep contract
    """
    from duckbayes.services.score import score_source

    startup.preload_modules("numpy.ma")  # Arrow imports it on use.
    if (config.write.output or "").endswith(".parquet"):
        startup.preload_modules("pyarrow.parquet")
    score_source(database, model, sources, config)


@register_command
@click.argument("matrix")
@click.argument("observed", nargs=-1)
def infer_command(matrix: str, observed: tuple[str, ...], config: InferConfig) -> None:
    """Rank the classes of a prior matrix, given the features observed.

    MATRIX has a row per class: its name, then the probability of each feature. No database is needed.

    \b
      duckbayes infer data/animals.csv collar in_tree --top 2
      duckbayes infer data/animals.csv collar --absent in_tree
    """
    from duckbayes.io import writers
    from duckbayes.services.infer import infer_classes

    writers.write_table(infer_classes(matrix, observed, config))
