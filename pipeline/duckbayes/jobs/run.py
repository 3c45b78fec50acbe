"""`run`: one night of a job, recorded whatever its outcome."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import date as Date
from datetime import datetime
from typing import Any

from duckbayes.common.errors import DuckbayesError, GateError, UsageError, is_interruption
from duckbayes.common.redaction import redact_passwords
from duckbayes.jobs import run_log
from duckbayes.jobs.job import Job, read_job
from duckbayes.jobs.run_log import Run
from duckbayes.jobs.steps import run_steps
from duckbayes.storage.database import Database
from duckbayes.storage.datasets import get_utc_now

log = logging.getLogger(__name__)


def run_job(
    database: Database,
    job_path: str | os.PathLike[str],
    *,
    date: Date | str | None = None,
    dry_run: bool = False,
    on_finish: Callable[[dict[str, Any]], object] | None = None,
) -> dict[str, Any]:
    """Run the job file `job_path` for today, or for `date`, and return its row of nb_runs with its details.

    The options given for `database` override the job's keys. `on_finish` receives the record of a failed run too.
    A `dry_run` changes nothing, and returns the `plan` and the `checks` of its sources and outputs.
    """
    run, job = Run(os.fspath(job_path), _parse_run_date(date), get_utc_now()), None
    try:
        job = read_job(job_path, run.night)
        job.overrides, job.database_options = database.overrides, job.resolve_database_options(database.overrides)
        run.job, run.name = str(job.path), job.name
        if dry_run:
            from duckbayes.jobs.dry_run import check_job

            return {"plan": job.format_plan(), "checks": check_job(Database(**job.database_options), job)}
        _run_and_record(Database(**job.database_options), job, run)
    except BaseException as error:
        _record_failure(run, error, job)
        raise
    finally:
        if on_finish and run.finished_at:
            on_finish(run.to_json())
    return run.to_json()


def _run_and_record(database: Database, job: Job, run: Run) -> None:
    """Hold the file from first to last, so that runs never interleave."""
    with database.hold():
        with database.write() as connection:
            run_log.start_run(connection, run)
            overlapping = run_log.find_overlapping_run(connection, run)
        try:
            if overlapping is None:
                run_steps(database, job, run)
            else:
                log.info("Run %d did this night's work while this one waited, so there is nothing to do.", overlapping)
        except BaseException as error:
            _record_failure(run, error, job)
            with suppress(DuckbayesError), database.write() as connection:  # On a full disk, the next run records it.
                run_log.save_run(connection, run)
            raise
        run.status, run.finished_at = "succeeded" if overlapping is None else "skipped", get_utc_now()
        with database.write() as connection:
            run_log.save_run(connection, run)


def _record_failure(run: Run, error: BaseException, job: Job | None) -> None:
    """Set the status and the message of `run` from `error`, and remove passwords from both messages."""
    run.status = "refused" if isinstance(error, GateError) else "interrupted" if is_interruption(error) else "failed"
    redact = job.redact_secrets if job else redact_passwords
    run.error, run.finished_at = redact(str(error) or type(error).__name__), get_utc_now()
    if isinstance(error, DuckbayesError):
        error.args = (run.error,)


def _parse_run_date(date: Date | str | None) -> Date:
    try:
        return datetime.fromisoformat(str(date)).date() if date else Date.today()
    except ValueError:
        raise UsageError(f"--date cannot be {date!r}. Give a date such as 2027-01-31.") from None
