"""DuckDB's start-up work for each command, which runs in the background while Python imports the library."""

from contextlib import suppress
from datetime import date
from typing import Any

from duckbayes.cli import startup
from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError
from duckbayes.common.paths import expand_path
from duckbayes.config.engine import is_spark_run
from duckbayes.storage.creation import open_template
from duckbayes.storage.database import Database
from duckbayes.storage.memory import install_memory_schema

_CREATING_COMMANDS = {"load", "train", "run"}
_FITTING_COMMANDS = {"train", "run", "evaluate"}
_NORMALIZING_COMMANDS = {"load", "explain", "report", "infer"}
_READING_COMMANDS = {"load", "score", "evaluate", "explain", "report", "export", "status", "history"}


def start_warm_up(command: str, arguments: dict[str, Any]) -> None:
    """Start the work that `command`, which is about to be called with `arguments`, is sure or likely to need."""
    database: Database | None = arguments.get("database")
    config: Any = arguments.get("config")
    tasks: list[startup.Task] = []
    if database and command == "run":
        database = _find_job_database(database, arguments["job"])
    if database and not database.path.exists():
        tasks += [open_template] if command in _CREATING_COMMANDS else []
    elif database and _needs_write_lock(command, config):
        database.open_in_background(read_only=False)
    elif database and command in _READING_COMMANDS:
        database.open_in_background(read_only=True)
    if command == "export" and config.export.format == "duckdb":
        tasks.append(open_template)
    if command in _FITTING_COMMANDS:
        tasks.append(install_memory_schema)
    if command in _NORMALIZING_COMMANDS:
        tasks.append(scratch.create_cursor)
    startup.run_in_background(tasks)


def _needs_write_lock(command: str, config: Any) -> bool:
    if command not in ("train", "score") or is_spark_run(None, config.engine):
        return False
    return command == "train" or config.write.is_local_table


def _find_job_database(database: Database, job_path: str) -> Database | None:
    from duckbayes.jobs.job import read_job

    if not expand_path(job_path).is_file():  # A pipe can be read only once.
        return None
    with suppress(DuckbayesError):
        return Database(**read_job(job_path, date.today()).resolve_database_options(database.overrides))
    return None
