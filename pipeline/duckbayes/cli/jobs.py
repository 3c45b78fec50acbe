"""Commands for a database that runs unattended."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import click

from duckbayes.cli.app import build_confirmation, register_command

if TYPE_CHECKING:
    from duckbayes.storage.database import Database


@register_command
@click.argument("job", metavar="JOB.toml")
@click.option("--date", metavar="YYYY-MM-DD", help="The night to run, for a backfill. [default: today]")
@click.option(
    "--dry-run", is_flag=True, help="Show the plan, connect to each source and output, and check the columns."
)
@click.option("--json", "as_json", is_flag=True, help="Print the run's record, whether or not it succeeds.")
def run_command(database: Database, job: str, date: str | None, dry_run: bool, as_json: bool) -> None:
    """Load, check, train, score and publish, as a job file says.

    Running it twice does no harm. When a gate refuses a batch or the scores, the exit code is 3. A quarantined batch
    does not stop the scoring.

    \b
      duckbayes run nightly.toml
      duckbayes run nightly.toml --date 2027-01-31 --json
    """
    from duckbayes.jobs.run import run_job

    def print_json(record: dict[str, Any]) -> None:
        click.echo(json.dumps(record, ensure_ascii=False))

    result = run_job(database, job, date=date, dry_run=dry_run, on_finish=print_json if as_json else None)
    if dry_run:
        click.echo(json.dumps(result) if as_json else "\n  ".join([f"{result['plan']}\nchecks:", *result["checks"]]))


@register_command
@click.option("--all-batches", is_flag=True, help="List every batch, not only the recent and the quarantined.")
@click.option("--json", "as_json", is_flag=True, help="Print an object with datasets, models and runs.")
def status_command(database: Database, all_batches: bool, as_json: bool) -> None:
    """Show the datasets, batches, models, measured performance and last run.

    \b
      duckbayes status
      duckbayes status --json
    """
    from duckbayes.io import writers
    from duckbayes.services.status import get_status_summary, get_status_table

    if as_json:
        click.echo(json.dumps(get_status_summary(database, all_batches=all_batches), ensure_ascii=False))
    else:
        writers.write_table(get_status_table(database, all_batches=all_batches))


@register_command
@click.argument("name")
@click.option("--dataset", is_flag=True, help="Drop the dataset of this name.")
@click.option("--model", is_flag=True, help="Drop the model of this name.")
@click.option("--keep", type=int, metavar="N", help="Drop all versions but the newest N and the current one.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def drop_command(database: Database, name: str, dataset: bool, model: bool, keep: int | None, yes: bool) -> None:
    """Remove a dataset, a model, or old versions, after asking.

    \b
      duckbayes drop churn@1
      duckbayes drop churn --keep 30 --yes
      duckbayes drop churn --dataset --model
    """
    from duckbayes.services.catalog import drop_objects

    drop_objects(database, name, dataset=dataset, model=model, keep=keep, confirm=build_confirmation("Drop", yes))
