"""The gates between a scoring pass and the publication of its scores."""

import logging
from dataclasses import dataclass

from duckbayes.common.errors import GateError, format_count, format_names
from duckbayes.config.scoring import ScoreOptions
from duckbayes.features.encoder import UNSEEN
from duckbayes.model.kernel import Model
from duckbayes.monitoring.columns import find_column_faults, list_fault_columns
from duckbayes.monitoring.drift import MIN_ROWS, Drift, measure_drift
from duckbayes.monitoring.reference import TrainingReference
from duckbayes.scoring.statistics import ScoringStatistics

log = logging.getLogger(__name__)


@dataclass
class ScoreResult:
    """The statistics and the drift of one scoring pass with `model`."""

    model: Model
    statistics: ScoringStatistics
    drift: list[Drift]


class ScoresRefusedError(GateError):
    """A gate refused the scores of the pass that `result` describes."""

    def __init__(self, message: str, result: ScoreResult) -> None:
        super().__init__(message)
        self.result = result


def check_gates(
    model: Model,
    statistics: ScoringStatistics,
    options: ScoreOptions,
    source: str,
    reference: TrainingReference | None = None,
) -> ScoreResult:
    """Return the result of scoring `source`, or raise ScoresRefusedError if the scores must not be published.

    Without `reference`, every recoded column counts as material.
    """
    result = ScoreResult(model, statistics, measure_drift(model, statistics, options.max_drift))
    if statistics.row_count < options.min_rows:
        raise ScoresRefusedError(
            f"{source} has {format_count(statistics.row_count, 'row')}, fewer than the {options.min_rows:,} that "
            "--min-rows asks for. Nothing was written. Check the file, or lower that number.",
            result,
        )
    if not options.allow_unseen and (faults := find_column_faults(model, statistics, reference, result.drift)):
        columns, lines = list_fault_columns(faults), [f"  {fault.description}" for fault in faults[:10]]
        if reference is None or reference.is_material(columns):
            hint = "Nothing was written. Repair the input, train on the new values, or pass --allow-unseen."
            message = "\n".join([f"{source} looks recoded, or has swapped columns.", *lines, hint])
            raise ScoresRefusedError(message, result)
        log.warning(
            "%s changed in columns that carry %.1f%% of the model's evidence, too little to stop scoring:\n%s",
            source,
            100 * reference.compute_evidence_fraction(columns),
            "\n".join(lines),
        )
    if options.max_drift is not None and (drifted := _format_drifted(result.drift)):
        raise ScoresRefusedError(
            f"{source} drifted from the training data past the limit of {options.max_drift:g}: {drifted}. "
            "Nothing was written. Train on newer data, or raise --max-drift.",
            result,
        )
    return result


def log_unseen_values(model: Model, statistics: ScoringStatistics) -> None:
    """Warn of the five features with the most unseen values, if there are any."""
    pairs = sorted(zip(model.features, statistics.code_counts, strict=True), key=lambda pair: -pair[1][UNSEEN])
    summaries, hints = [], []
    for feature, counts in pairs[:5]:
        if examples := statistics.unseen_examples.get(feature.name):
            summaries.append(f"{feature.name} {counts[UNSEEN]:,.0f} ({format_names(examples)})")
            hints.append(model.encoders[feature.encoder_id].diagnose_unseen(examples))
    if summaries:
        message = f"{format_count(statistics.unseen_count, 'unseen value')} added nothing: {'; '.join(summaries)}."
        log.warning("%s", " ".join(filter(None, [message, *hints])))


def log_score_result(result: ScoreResult) -> None:
    """Log the number of rows scored, and any unseen values, missing values, abstentions and drift."""
    model, statistics = result.model, result.statistics
    log.info("Scored %s with %s.", format_count(statistics.row_count, "row"), model.name)
    log_unseen_values(model, statistics)
    if statistics.missing_count:
        log.info("Found %s.", format_count(statistics.missing_count, "missing value"))
    if statistics.empty_row_count:
        log.warning("%s had no value in any feature.", format_count(statistics.empty_row_count, "empty row"))
    if statistics.ruled_out_count:
        log.warning(
            "%s ruled out every class, and got no prediction. Train with --alpha above 0.",
            format_count(statistics.ruled_out_count, "row"),
        )
    if statistics.abstained_count:
        log.info("Abstained on %s.", format_count(statistics.abstained_count, "row"))
    if drifted := _format_drifted(result.drift):
        log.warning("Drift from the training data (stability index): %s.", drifted)
    elif statistics.row_count >= MIN_ROWS:
        log.info("No drift; the largest stability index is that of %s.", result.drift[0])


def _format_drifted(drifts: list[Drift]) -> str:
    return ", ".join([str(drift) for drift in drifts if drift.drifted][:10])
