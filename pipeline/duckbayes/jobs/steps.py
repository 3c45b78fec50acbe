"""The order of a run's steps. Each commits on its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from duckbayes.common.errors import DuckbayesError, GateError, UsageError, format_count
from duckbayes.config.commands import ExportConfig, ReportConfig
from duckbayes.io.writers.atomic import check_file
from duckbayes.jobs import run_log
from duckbayes.jobs.job import Job
from duckbayes.jobs.load_step import expire_records, list_quarantined_batches, run_load_step
from duckbayes.jobs.run_log import Run
from duckbayes.jobs.score_step import run_score_step
from duckbayes.jobs.train_step import Candidate, promote_candidate, run_train_step
from duckbayes.monitoring.performance import list_recent_performance
from duckbayes.monitoring.quarantine import format_quarantine
from duckbayes.services.outputs import build_guard
from duckbayes.services.status import get_held_out_metrics
from duckbayes.storage import retention, versions
from duckbayes.storage.database import Database

log = logging.getLogger(__name__)


def run_steps(database: Database, job: Job, run: Run) -> None:
    """Run the steps of `job`, and fill in `run`.

    A fault in the labelled data does not prevent scoring: it is raised after the last good model has scored.
    """
    check_output_files(database, job)
    errors = run_load_step(database, job, run)
    errors += _report_quarantines(database, job, run)
    try:
        candidate = None
        with _defer_data_errors(errors):
            expire_records(database, job)
            candidate = run_train_step(database, job, run)
        if errors and not _has_scoring_model(database, job):
            del errors[1:]  # With no model yet, the later errors follow from the first.
        else:
            _publish_results(database, job, run, candidate)
    except DuckbayesError as error:
        errors.append(error)
    if errors:
        _raise_errors(errors)


def check_output_files(database: Database, job: Job, *, is_dry_run: bool = False) -> None:
    """Raise if an output file of `job` is, or would be matched as, an input of any of its steps."""
    sources = [job.resolve_path(source) for options in job.steps.values() for source in options.get("sources", ())]
    guard = build_guard(database, sources, [job.path, job.steps.get("score", {}).get("costs")])
    for step, options in job.steps.items():
        if (output := options.get("output")) and "into" not in options and not job.is_spark_step(step):
            is_export = step == "export" and job.build_config(ExportConfig).export.format == "duckdb"
            if is_dry_run:
                check_file(output, guard, is_export=is_export)
            else:  # An export that cannot be written must not prevent scoring.
                guard.check_output(output, is_export=is_export)


def _publish_results(database: Database, job: Job, run: Run, candidate: Candidate | None) -> None:
    """Score, promote, prune and export. A new version becomes current only with the scores that it gave."""
    try:
        if not run_score_step(database, job, run, candidate):
            with database.write() as connection:
                promote_candidate(connection, run, candidate)
    except GateError:
        _report_performance(database, run)
        raise
    _report_performance(database, run)
    with database.write() as connection:
        if candidate and (keep_count := job.steps["train"].get("keep_versions")):
            retention.prune_versions(connection, candidate.version.model, keep_count)
        run_log.save_run(connection, run)  # The export and the report show this run too.
    if options := job.steps.get("export"):
        from duckbayes.services.export import export_model

        export_model(database, options["model"], job.build_config(ExportConfig))
    if options := job.steps.get("report"):
        from duckbayes.services.report import write_report

        write_report(database, options["model"], job.build_config(ReportConfig))


def _report_quarantines(database: Database, job: Job, run: Run) -> list[DuckbayesError]:
    """Note every quarantined batch in `run`. Return an error for each of this night's, and warn of the others."""
    errors: list[DuckbayesError] = []
    for dataset, record in list_quarantined_batches(database, job):
        message = format_quarantine(dataset, record)
        run.quarantined.append(record.batch)
        run.add_note(message)
        # A retry of the night fails again, unless a corrected file has been loaded since.
        if (record.job, record.run_date) == (run.job, run.night) and record.is_latest:
            errors.append(GateError(message))
        else:
            log.warning("%s", message)
    return errors


def _report_performance(database: Database, run: Run) -> None:
    if run.model:
        with database.read() as connection:
            run.held_out = get_held_out_metrics(connection, run.model, run.version or 0)
            run.performance = list_recent_performance(connection, run.model)
        if run.performance:
            newest = run.performance[0]
            rows, accuracy = format_count(newest["n_labelled"], "labelled row"), 100 * newest["accuracy"]
            log.info("The scores of %s had an accuracy of %.1f%% on %s.", newest["night"], accuracy, rows)


def _has_scoring_model(database: Database, job: Job) -> bool:
    names = {versions.split_reference(options["model"])[0] for options in job.steps.values() if "model" in options}
    with database.read() as connection:
        return all(versions.list_versions(connection, name) for name in names)


@contextmanager
def _defer_data_errors(errors: list[DuckbayesError]) -> Iterator[None]:
    """Append an error of the block to `errors`. A mistake in the job file is raised at once."""
    try:
        yield
    except UsageError:
        raise
    except DuckbayesError as error:
        errors.append(error)


def _raise_errors(errors: list[DuckbayesError]) -> None:
    """Raise the first of `errors` that is not a GateError, or else the first, with the messages of all."""
    error = next((error for error in errors if not isinstance(error, GateError)), errors[0])
    error.args = ("\n".join(dict.fromkeys(map(str, errors))),)
    raise error
