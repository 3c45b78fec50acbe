"""Commands that evaluate and explain a model."""

from __future__ import annotations

import json
import logging
import sys
from typing import TYPE_CHECKING

import click

from duckbayes.cli.app import register_command
from duckbayes.config.commands import EvaluateConfig, ExplainConfig, ReportConfig

if TYPE_CHECKING:
    from duckbayes.storage.database import Database

log = logging.getLogger(__name__)


@register_command
@click.argument("dataset", metavar="DATASET|MODEL")
@click.option("--test", metavar="SOURCE", help="Check a stored MODEL on these labelled rows.")
@click.option("--json", "as_json", is_flag=True, help="Print all metrics as JSON.")
def evaluate_command(database: Database, dataset: str, test: str | None, as_json: bool, config: EvaluateConfig) -> None:
    """Cross-validate on a dataset, or check a model on test rows.

    Without --label, the settings are those of the model that has the dataset's name.

    \b
      duckbayes evaluate churn --label churn --compare
      duckbayes evaluate loans --label status --time issued_on --positive bad --costs costs.csv
      duckbayes evaluate churn --test last_month.csv --json
    """
    from duckbayes.io import writers
    from duckbayes.presentation.evaluation_tables import build_long_table, build_wide_tables, describe_evaluation
    from duckbayes.services.evaluate import evaluate_model

    result = evaluate_model(database, dataset, config, test=test)
    if as_json:
        click.echo(json.dumps(result, ensure_ascii=False, indent=2))
        return
    log.info("%s", describe_evaluation(result))
    if not sys.stdout.isatty():
        writers.write_table(build_long_table(result))
        return
    for title, table in build_wide_tables(result).items():
        click.secho(f"\n{title}", bold=True)
        writers.write_table(table)


@register_command
@click.argument("model")
@click.argument("arguments", metavar="FEATURE=VALUE...|SOURCE", nargs=-1, required=True)
def explain_command(database: Database, model: str, arguments: tuple[str, ...], config: ExplainConfig) -> None:
    """Show why one row gets its class.

    The prior and each term contribute to the log odds of the predicted class against the runner-up. A feature that is
    not given is missing.

    \b
      duckbayes explain churn contract=monthly tenure_months=3
      duckbayes explain churn data/churn_new.csv --row 2
      duckbayes explain churn data/churn_new.csv --key customer_id=C02001
    """
    from duckbayes.io import writers
    from duckbayes.services.explain import explain_prediction

    explanation = explain_prediction(database, model, arguments, config)
    if not sys.stdout.isatty():
        writers.write_table(explanation.to_table())
        return
    from rich.console import Console

    from duckbayes.presentation.explanation_bars import draw_explanation

    draw_explanation(explanation, Console(highlight=False))


@register_command
@click.argument("model")
def report_command(database: Database, model: str, config: ReportConfig) -> None:
    """Write a model's report, as one HTML file that works offline.

    \b
      duckbayes report churn -o churn.html
    """
    from duckbayes.services.report import write_report

    write_report(database, model, config)
