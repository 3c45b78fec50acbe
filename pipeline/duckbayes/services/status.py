"""`status`: the datasets, batches, models and runs of a database."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from typing import Any

import pyarrow as pa

from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.monitoring.performance import METRICS, list_recent_performance
from duckbayes.storage import datasets, tables
from duckbayes.storage.database import Database

RECENT_RUNS = 10


def get_status_table(database: Database, *, all_batches: bool = False) -> pa.Table:
    """Return a row for each dataset, listed batch and model, each model's newest labelled night, and the last run.

    The recent and the quarantined batches are listed, or with `all_batches` every one.
    """
    with _open_database(database) as connection:
        query = render_sql("services/status", listed_batches=f"({render_sql('services/listed_batches')})")
        parameters = {"datasets": datasets.list_datasets(connection), "all_batches": all_batches}
        return connection.sql(query, params=parameters).to_arrow_table()


def get_status_summary(database: Database, *, all_batches: bool = False) -> dict[str, Any]:
    """Return the `datasets` with their listed batches, the `models` and the recent `runs`, with JSON's types."""
    with _open_database(database) as connection:
        names = datasets.list_datasets(connection)
        parameters = {"datasets": names, "all_batches": all_batches}
        batches = tables.fetch_rows(connection, render_sql("services/listed_batches"), parameters)
        query = "select model, version, dataset, label, method, n, trained_at, pinned from nb_models"
        runs = tables.fetch_rows(connection, f"from nb_runs order by run desc limit {RECENT_RUNS}")
        return {
            "datasets": [_describe_dataset(connection, name, batches) for name in names],
            "models": [_describe_model(connection, model) for model in tables.fetch_rows(connection, query)],
            "runs": list(map(format_dates, reversed(runs))),
        }


def get_held_out_metrics(connection: Connection, model: str, version: int) -> dict[str, float] | None:
    """Return the held-out values of the metrics in nb_performance for one version, or None if it has none."""
    metrics = ", ".join(f"(held_out ->> '{name}')::double as {name}" for name in METRICS)
    query = f"select {metrics} from _nb_versions where model = ? and version = ? and held_out is not null"
    return next(iter(tables.fetch_rows(connection, query, [model, version])), None)


def format_dates(record: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return `record` with its dates and times as ISO text."""
    return {name: value.isoformat() if isinstance(value, date) else value for name, value in dict(record).items()}


@contextmanager
def _open_database(database: Database) -> Iterator[Connection]:
    database.require_file()
    with database.read() as connection:
        yield connection


def _describe_dataset(connection: Connection, name: str, batches: list[dict[str, Any]]) -> dict[str, Any]:
    query = "select coalesce(sum(n), 0)::bigint from nb_batches where dataset = ? and list_contains(?, status)"
    listed = [format_dates(batch) for batch in batches if batch["dataset"] == name]
    return {
        "dataset": name,
        "n": tables.fetch_count(connection, query, [name, datasets.ACTIVE_STATUSES]),
        "key": datasets.get_key_columns(connection, name),
        "quarantined": [batch["batch"] for batch in listed if batch["status"] == "quarantined"],
        "batches": listed,
    }


def _describe_model(connection: Connection, model: dict[str, Any]) -> dict[str, Any]:
    return format_dates(model) | {
        "held_out": get_held_out_metrics(connection, model["model"], model["version"]),
        "performance": list(map(format_dates, list_recent_performance(connection, model["model"]))),
    }
