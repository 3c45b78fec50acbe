"""[score]: which version scores the night, and which earlier rows its scores replace."""

import logging
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import normalize_name
from duckbayes.common.scratch import Connection
from duckbayes.config.commands import ScoreConfig
from duckbayes.config.declare import build_options
from duckbayes.config.jobs import InputOptions
from duckbayes.io import readers
from duckbayes.io.databases import RowFilter
from duckbayes.io.spool import Spool
from duckbayes.io.writers import ExistingRowsError, RowReplacement
from duckbayes.jobs import run_log
from duckbayes.jobs.job import Job, read_job
from duckbayes.jobs.load_step import handle_no_input
from duckbayes.jobs.run_log import Run
from duckbayes.jobs.train_step import Candidate, promote_candidate, resolve_source
from duckbayes.model.kernel import MissingFeatureError
from duckbayes.monitoring import performance
from duckbayes.monitoring.gates import ScoresRefusedError
from duckbayes.monitoring.promotion import Promotion
from duckbayes.services.score import Stamps, score_source
from duckbayes.storage import datasets, versions
from duckbayes.storage.database import Database
from duckbayes.storage.versions import Version

log = logging.getLogger(__name__)


def run_score_step(database: Database, job: Job, run: Run, candidate: Candidate | None) -> bool:
    """Score the night and carry out the decision on `candidate`, in one transaction. Return whether it scored."""
    if "score" not in job.steps:
        return False
    with database.read() as connection:
        version = versions.resolve_version(connection, job.steps["score"]["model"])
        earlier_runs = run_log.list_earlier_runs(connection, run, version.model)
        job_runs = [earlier for earlier in earlier_runs if not _is_other_job(database, job, earlier.job)]
        is_current = versions.split_reference(job.steps["score"]["model"])[1] is None
        original = _find_original_version(connection, run, job_runs, version) if is_current else None
    is_replaceable = is_current and not original and candidate is not None and candidate.current.id == version.id
    if candidate and is_replaceable and candidate.promotion.is_promoted:
        version = candidate.version
    scoring = _ScoringRun(database, job, run, job_runs, is_name_shared=len(job_runs) < len(earlier_runs))
    try:
        return scoring.write_scores(original or version, candidate)
    except (ScoresRefusedError, MissingFeatureError) as error:
        if not (candidate and is_replaceable) or candidate.promotion.is_promoted or version.pinned:
            raise
        # The promotion gate must not prevent scoring either.
        log.warning("%s cannot score the new rows, so %s is tried: %s", version, candidate.version, error)
        promotion = Promotion(True, f"{version} cannot score the new rows")
        return scoring.write_scores(candidate.version, replace(candidate, promotion=promotion))


def build_stamps(job: Job, run: int, model: str, version: int) -> Stamps | None:
    """Return the constant columns of the scores, which only a table gets."""
    stamps = {"nb_night": job.run_date, "nb_run": run, "nb_model": model, "nb_version": version, "nb_job": job.name}
    return {name: pa.scalar(value) for name, value in stamps.items()} if job.steps["score"].get("into") else None


def build_replacement(job: Job, model: str, may_replace: bool = True) -> RowReplacement | None:
    """Return the rows of the output table that the night's scores replace, and those that have expired."""
    options, owner = job.steps["score"], {"nb_model": model, "nb_job": job.name}
    if not options.get("into") or options.get("replace"):
        return None
    expired = None
    if keep_days := options.get("keep_days"):
        expired = RowFilter(owner, {"nb_night": str(job.run_date - timedelta(keep_days))})
    return RowReplacement({"nb_night": str(job.run_date)} | owner, may_replace, expired)


class _ScoringRun:
    """The scoring of one night. `job_runs` are the job's earlier runs with the same model."""

    def __init__(self, database: Database, job: Job, run: Run, job_runs: list[Run], is_name_shared: bool) -> None:
        self.database, self.job, self.run, self.job_runs = database, job, run, job_runs
        # A run that was killed, or failed after scoring, may have written to another database before it could say so.
        was_scored = any(
            earlier.rows_out or earlier.status == "interrupted" or (earlier.status == "failed" and earlier.rows_in)
            for earlier in job_runs
            if earlier.night == run.night
        )
        self.may_replace = was_scored or (job.explicit_name is not None and not is_name_shared)

    def write_scores(self, version: Version, candidate: Candidate | None) -> bool:
        """Score with `version`, and return whether there was any input."""
        run = self.run
        run.model, run.version = version.model, version.version
        with self.database.write() as connection:
            run_log.save_run(connection, run)
        try:
            with self.database.write() as connection:
                self._score_sources(connection, version)
                run.rows_out = run.rows_in
                promote_candidate(connection, run, candidate)
                run_log.save_run(connection, run)
        except readers.NoInputError as error:
            if refusal := handle_no_input(error, "score", self.job):
                raise refusal from None
            return False
        except ScoresRefusedError as error:
            run.record_statistics(error.result)
            raise
        except ExistingRowsError as error:
            raise DuckbayesError(
                f"{error} {self.job.path} did not write them, so they stay. If another job did, give each job its own "
                f"name at the top of its file, as in name = {self.job.path.parent.name!r}. If this one did, from "
                f"another path or database, set name = {self.job.name!r}."
            ) from None
        except BaseException:
            run.rows_out, run.promoted = 0, None  # The transaction was rolled back.
            raise
        return True

    def _score_sources(self, connection: Connection, version: Version) -> None:
        job, run, options = self.job, self.run, self.job.steps["score"]
        inputs = build_options(InputOptions, options)
        key_columns = datasets.get_key_columns(connection, version.dataset or "")
        query = "select distinct feature from _nb_codings where id = ? and list_contains(?::varchar[], feature)"
        key_features = [name for (name,) in connection.execute(query, [version.id, key_columns]).fetchall()]
        with closing(Spool("the keyed scores")) as spool:
            result = score_source(
                self.database,
                str(version),
                [resolve_source(self.database, job, "score", source) for source in inputs.sources],
                job.build_config(ScoreConfig, min_rows=inputs.min_rows, keep=[*options.get("keep", ()), *key_features]),
                stamps=build_stamps(job, run.run, version.model, version.version),
                replacement=build_replacement(job, version.model, self.may_replace),
                on_batch=spool.write if key_columns else None,
            )
            run.record_statistics(result)
            replaced_runs = [earlier.run for earlier in self.job_runs if earlier.night == run.night]
            performance.delete_scores(connection, replaced_runs)
            if (first_batch := next(iter(spool), None)) is not None:
                if set(map(normalize_name, key_columns)) <= set(map(normalize_name, first_batch.schema.names)):
                    scores = pa.RecordBatchReader.from_batches(first_batch.schema, spool)
                    scored_run = performance.ScoredRun(run.run, job.name, run.night, version)
                    performance.store_scores(connection, scored_run, result.model, scores)
                else:
                    log.warning("The scored rows lack the key of %s, so nb_performance omits them.", version.dataset)
        if keep_days := options.get("keep_days"):
            performance.delete_expired_scores(connection, job.name, version.model, run.night - timedelta(keep_days))


def _find_original_version(connection: Connection, run: Run, job_runs: list[Run], current: Version) -> Version | None:
    """Return the version that scored the night of `run`, if a later night has run since.

    A later version may have been trained on that night's labels. If the original was dropped, or rolled back, the
    nearest older version stands in.
    """
    scoring_runs = [earlier for earlier in job_runs if earlier.night == run.night and earlier.rows_out]
    if not scoring_runs or all(earlier.night <= run.night for earlier in job_runs):
        return None
    last_run, history = scoring_runs[-1], versions.list_versions(connection, current.model)
    if history[0].version == 1 and history[0].trained_at > (last_run.finished_at or run.started_at):
        return None  # The model was dropped, and this is a new one of the same name.
    number = min(last_run.version or 0, current.version) if current.pinned else last_run.version or 0
    if not (older := [version for version in history if version.version <= number]):
        raise DuckbayesError(
            f"{current.model}@{last_run.version} scored the night {run.night}, and has been dropped. "
            "Later versions may have seen that night's labels, so its scores stay. "
            f"To use one anyway, set model = '{current}' under [score]."
        )
    log.info("The night %s was scored before, so %s scores it again.", run.night, older[-1])
    return older[-1]


def _is_other_job(database: Database, job: Job, path: str) -> bool:
    """Return whether the file `path`, which has run under the name of `job`, is another job and not its copy."""
    if path == str(job.path) or not Path(path).is_file():
        return False
    try:
        other = read_job(path, job.run_date)
    except DuckbayesError:
        return True
    other_database = Database(db=other.resolve_database_options(job.overrides).get("db")).path
    if other_database.exists() and not other_database.samefile(database.path):
        return False  # The job's directory was copied, with its database.
    if job.explicit_name and not other.explicit_name:
        return False
    return _get_score_inputs(other) != _get_score_inputs(job)


def _get_score_inputs(job: Job) -> tuple[object, ...]:
    options = job.steps.get("score", {})
    return *map(job.resolve_path, options.get("sources", ())), options.get("table"), options.get("query")
