"""[train]: a candidate version, and the decision whether it becomes current."""

import logging
import re
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from duckbayes.common.scratch import Connection
from duckbayes.config.commands import TrainConfig
from duckbayes.jobs import run_log
from duckbayes.jobs.job import Job
from duckbayes.jobs.run_log import Run
from duckbayes.monitoring.promotion import Promotion, compare_held_out, compare_on_rows
from duckbayes.services.train import TrainResult, train_model
from duckbayes.storage import tables, versions
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import RelationName
from duckbayes.storage.models import read_model
from duckbayes.storage.versions import Version

log = logging.getLogger(__name__)

MAX_DEFERRED_RUN_DATES = 7


@dataclass
class Candidate:
    """The `version` that training produced, the `current` one, and the decision between them."""

    version: Version
    current: Version
    promotion: Promotion


def run_train_step(database: Database, job: Job, run: Run) -> Candidate | None:
    """Train a candidate, and return it with the promotion gate's decision; None if the job has no [train]."""
    if "train" not in job.steps:
        return None
    source = resolve_source(database, job, "train", job.steps["train"]["dataset"])
    result = train_model(database, source, job.build_config(TrainConfig), as_candidate=True)
    with database.write() as connection:
        current = versions.resolve_version(connection, result.version.model)
        candidate = Candidate(result.version, current, _decide_promotion(connection, run, result, current))
    run.model, run.candidate = current.model, result.version.version
    run.version = (result.version if candidate.promotion.is_promoted else current).version
    return candidate


def promote_candidate(connection: Connection, run: Run, candidate: Candidate | None) -> None:
    """Carry out the decision on `candidate`, and record it in `run`."""
    if candidate is None:
        return
    version, current, promotion = candidate.version, candidate.current, candidate.promotion
    run.promoted = promotion.is_promoted
    if version.id == current.id:
        return
    if promotion.is_promoted:
        versions.make_current(connection, version)
        message = f"{version} is now current: {promotion.reason}."
    else:
        message = (
            f"{version} was not promoted, and {current} stays current: {promotion.reason}. "
            f"`duckbayes rollback {version.model} --release` makes the newest version current."
        )
    log.log(logging.INFO if promotion.is_promoted or current.pinned else logging.WARNING, "%s", message)
    run.add_note(message)


def resolve_source(database: Database, job: Job, step: str, text: str) -> str:
    """Return `text` if it names a table, and otherwise its path relative to the job file."""
    path = job.resolve_path(text)
    if job.is_spark_step(step):
        return path if re.search(r"[/\\*?\[]", text) or Path(path).exists() else text
    with database.read() as connection:
        return RelationName(text) if tables.find_relation(connection, text) else path


def _decide_promotion(connection: Connection, run: Run, result: TrainResult, current: Version) -> Promotion:
    candidate = result.version
    if candidate.id == current.id:
        return Promotion(True, "it is current already")
    if current.pinned:
        return Promotion(False, "a rollback holds it")
    if (candidate.dataset, candidate.settings["label"]) != (current.dataset, current.settings["label"]):
        return Promotion(True, f"it has another source or label than {current}")
    promotion = _compare_versions(connection, run, result, current)
    if not promotion.is_promoted and _count_deferred_run_dates(connection, run, current) >= MAX_DEFERRED_RUN_DATES:
        log.warning(
            "Newer versions than %s were held back on %d nights, so the hold ends.", current, MAX_DEFERRED_RUN_DATES
        )
        return Promotion(True, f"a hold ends after {MAX_DEFERRED_RUN_DATES} nights, although {promotion.reason}")
    return promotion


def _compare_versions(connection: Connection, run: Run, result: TrainResult, current: Version) -> Promotion:
    """Compare on new rows if there are any. Rows that replace those of `current` would favor it, and are not new."""
    candidate = result.version
    old_batches = {*versions.list_trained_batches(connection, current), *run.repeating_batches}
    new_batches = [batch for batch in candidate.batches or [] if batch not in old_batches]
    if new_batches and (holdout := result.fit_holdout_model(new_batches)):
        current_model = read_model(connection, current.id)
        if {feature.name for feature in current_model.features} <= set(holdout.sample.column_names):
            return compare_on_rows(current_model, holdout.model, holdout.sample)
    elif candidate.settings != current.settings:
        return compare_held_out(read_model(connection, current.id), read_model(connection, candidate.id))
    return Promotion(True, f"there are no new rows to compare it with {current} on")


def _count_deferred_run_dates(connection: Connection, run: Run, current: Version) -> int:
    """Return the number of other nights on which a candidate was held back, since `current` was promoted."""
    decided = [
        earlier for earlier in run_log.list_earlier_runs(connection, run, current.model) if earlier.promoted is not None
    ]
    held = takewhile(
        lambda earlier: not earlier.promoted and (earlier.candidate or 0) > current.version, reversed(decided)
    )
    return len({earlier.night for earlier in held} - {run.night})
