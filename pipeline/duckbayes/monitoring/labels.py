"""Detection of labels that were respelled, swapped, shuffled or overwritten, as opposed to changing over time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from math import sqrt
from statistics import NormalDist

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, Floats, sum_by_code
from duckbayes.common.errors import format_count, format_names
from duckbayes.features.variants import BOOLEAN_SYNONYMS
from duckbayes.model.curves import ClassCurve
from duckbayes.model.kernel import UNKNOWN_CLASS, Model, normalize_scores
from duckbayes.model.metrics import Outcomes, compute_summary
from duckbayes.model.outcomes import get_row_weights, match_known_rows
from duckbayes.monitoring.reference import TrainingReference

MIN_LABELLED_ROWS = 20
RARE_CLASS_FRACTION = 0.05
MAX_COMPARED_CLASSES = 12
MAX_TESTED_TOKENS = 100
SIGNAL_P_VALUE = 0.002


@dataclass(frozen=True)
class BatchFault:
    """Why a batch is quarantined. Batches agree if their `kind` is equal. Only an `is_plausible` one can be real."""

    kind: str
    description: str
    is_plausible: bool = True


def find_label_fault(model: Model, rows: pa.Table, reference: TrainingReference) -> BatchFault | None:
    """Return the fault in the labels of `rows`, a sample of one batch that `model` has not seen, if there is one."""
    labelled = LabelledRows(model, rows)
    if labelled.row_count < MIN_LABELLED_ROWS:
        return None
    if np.ptp(labelled.class_ids) == 0:
        return _find_constant_label(labelled, reference)
    return _find_swapped_classes(labelled) or _find_shuffled_labels(labelled, reference)


def find_new_labels(model: Model, labels: pa.Array, counts: Floats) -> BatchFault | None:
    """Return a fault if a batch, whose distinct `labels` occur `counts` times, has a class that `model` lacks."""
    class_ids = model.encode_labels(labels)
    new_indices = np.flatnonzero(class_ids == UNKNOWN_CLASS)
    if not len(new_indices):
        return None
    names = labels.take(new_indices[np.argsort(-counts[new_indices], kind="stable")]).to_pylist()
    new_count, total_count = counts[new_indices].sum(), counts[class_ids >= UNKNOWN_CLASS].sum()
    summary = f"{format_count(new_count, 'row')} with the new label {format_names(names, max_count=5)}"
    for name in names[:100]:
        if similar := [known for known in model.classes if _is_variant(name, known)]:
            description = f"it has {summary}, and {name!r} looks like a variant of {similar[0]!r}"
            return BatchFault(f"respelled label {name}", description, is_plausible=False)
    description = f"it has {summary}, where the classes are {format_names(model.classes)}"
    expected = total_count * np.exp(model.log_prior)
    if (expected[np.setdiff1d(np.arange(len(expected)), class_ids)] >= MIN_LABELLED_ROWS).any() and len(expected) == 2:
        return BatchFault("renamed class", description, is_plausible=False)
    # A first batch may have one class only, and a label with many classes keeps gaining rare ones.
    if len(expected) == 1 or (len(expected) > 3 and new_count < RARE_CLASS_FRACTION * total_count):
        return None
    return BatchFault("new class", description)


def _is_variant(name: str, known: str) -> bool:
    """Return whether `name` abbreviates, extends or is a boolean synonym of the class `known`."""
    shorter, longer = sorted((re.sub(r"[\W_]+", " ", text.lower()).strip() for text in (name, known)), key=len)
    if shorter == longer or any({shorter, longer} <= synonyms for synonyms in BOOLEAN_SYNONYMS):
        return True
    return shorter.isalpha() and (longer.startswith(shorter) or shorter in longer.split())


class LabelledRows:
    """The rows that have a positive weight and one of the classes of `model`, with their scores."""

    def __init__(self, model: Model, rows: pa.Table) -> None:
        class_ids, weights = (
            model.encode_labels(rows[model.label.feature]),
            get_row_weights(rows, model.settings.weight),
        )
        indices = np.flatnonzero(match_known_rows(class_ids, weights))
        self.model, self.row_count, self.class_ids = model, len(indices), class_ids[indices]
        # Scaled to add up to the effective sample size, so that they can stand for counts in tests of significance.
        self.weights = weights[indices] * weights[indices].sum() / ((weights[indices] ** 2).sum() or 1)
        self.class_weights = sum_by_code(self.class_ids, self.weights, len(model.classes))
        self.encoded = model.encode(rows.take(indices))
        self.log_scores = np.maximum(model.compute_log_scores(self.encoded), -1e300)
        self.predicted, self.posteriors = normalize_scores(self.log_scores.copy())

    def compute_pair_auc(self, first: int, second: int) -> float:
        """Return the AUC of the log odds of the class `second` against `first`, over the rows of those two."""
        indices = np.flatnonzero(np.isin(self.class_ids, (first, second)))
        log_odds = self.log_scores[second, indices] - self.log_scores[first, indices]
        is_second = self.class_ids[indices] == second
        return float(ClassCurve(log_odds, is_second, self.weights[indices]).compute_ranking_metrics()["auc"])

    def measure_signal(self) -> tuple[bool, float]:
        """Return whether any feature is significantly associated with the label, and the largest effect size.

        This is Pearson's chi-squared test within the rows, so it does not depend on what the model has learned.
        """
        class_groups = _pool_rare_codes(self.class_ids, self.weights, MIN_LABELLED_ROWS / 2)
        min_weight = 5 * self.weights.sum() / np.bincount(class_groups, self.weights).min()
        z_scores, effect_sizes = [0.0], [0.0]
        for codes in self._iterate_codes():
            groups = _pool_rare_codes(codes, self.weights, min_weight)
            shape = int(groups.max()) + 1, int(class_groups.max()) + 1
            if degrees := (shape[0] - 1) * (shape[1] - 1):
                actual = sum_by_code(groups * shape[1] + class_groups, self.weights, shape[0] * shape[1]).reshape(shape)
                expected = np.outer(actual.sum(axis=1), actual.sum(axis=0)) / actual.sum()
                statistic, variance = float(((actual - expected) ** 2 / expected).sum()), 2 / (9 * degrees)
                z_scores.append(((statistic / degrees) ** (1 / 3) - 1 + variance) / sqrt(variance))  # Wilson-Hilferty.
                effect_sizes.append((statistic - degrees) / actual.sum())
        return max(z_scores) > NormalDist().inv_cdf(1 - SIGNAL_P_VALUE / len(z_scores)), max(effect_sizes)

    def _iterate_codes(self) -> Iterator[Codes]:
        """Yield the codes of each encoder or, if it has several per row, an indicator of each frequent one."""
        for encoder, codes, parsed in zip(self.model.encoders, self.encoded.codes, self.encoded.parsed, strict=True):
            if not encoder.is_multivalued:
                yield codes
                continue
            for code in np.argsort(-np.bincount(parsed.codes))[:MAX_TESTED_TOKENS]:
                yield np.minimum(np.bincount(parsed.row_indices[parsed.codes == code], minlength=self.row_count), 1)


def _pool_rare_codes(codes: Codes, weights: Floats, min_weight: float) -> Codes:
    """Return consecutive group numbers for `codes`, merging neighbors until each group has `min_weight`."""
    distinct, indices = np.unique(codes, return_inverse=True)
    groups, group, group_weight = np.empty(len(distinct), np.intp), 0, 0.0
    for index, weight in enumerate(np.bincount(indices, weights).tolist()):
        groups[index], group_weight = group, group_weight + weight
        if group_weight >= min_weight:
            group, group_weight = group + 1, 0.0
    pooled: Codes = np.minimum(groups, max(group - 1, 0))[indices]
    return pooled


def _find_constant_label(labelled: LabelledRows, reference: TrainingReference) -> BatchFault | None:
    """Return a fault if both the model and the last batch call for many rows of another class than the only one."""
    model, class_id, previous = labelled.model, labelled.class_ids[0], reference.last_batch
    if previous is None or len(previous_ids := _select_known(model, previous)) < MIN_LABELLED_ROWS:
        return None
    other_fraction = min(1 - labelled.posteriors[class_id].mean(), (previous_ids != class_id).mean())
    if other_fraction < RARE_CLASS_FRACTION or other_fraction * labelled.row_count < 30:
        return None
    description = f"every label is {model.classes[class_id]!r}, where {other_fraction:.0%} should be another class"
    return BatchFault("constant label", description)


def _select_known(model: Model, rows: pa.Table) -> Codes:
    class_ids = model.encode_labels(rows[model.label.feature])
    return class_ids[class_ids >= 0]


def _find_swapped_classes(labelled: LabelledRows) -> BatchFault | None:
    """Return a fault if the model ranks two classes the wrong way round, by much and by more than chance."""
    model, sizes = labelled.model, labelled.class_weights
    present = [int(class_id) for class_id in np.argsort(-sizes, kind="stable") if sizes[class_id] >= 2]
    pairs = list(combinations(present[:MAX_COMPARED_CLASSES], 2))
    for class_id in present[MAX_COMPARED_CLASSES:]:
        predicted = int(np.bincount(labelled.predicted[labelled.class_ids == class_id]).argmax())
        pairs += [(predicted, class_id)] if predicted != class_id and predicted in present else []
    expected_auc = (model.held_out or {}).get("auc") or 0.75
    min_gap, min_z_score = max(0.03, (expected_auc - 0.5) / 4), NormalDist().inv_cdf(1 - 0.001 / max(len(pairs), 1))
    for first, second in pairs if expected_auc > 0.55 else ():
        auc = labelled.compute_pair_auc(first, second)
        if 0.5 - auc > max(min_gap, min_z_score * _compute_auc_error(sizes[first], sizes[second])):
            names = f"{model.classes[first]!r} and {model.classes[second]!r}"
            description = (
                f"the labels {names} look swapped (flipped): {model.name} has an AUC of {auc:.2f} between them"
            )
            return BatchFault("swapped labels", description)
    return None


def _find_shuffled_labels(labelled: LabelledRows, reference: TrainingReference) -> BatchFault | None:
    """Return a fault if the model has lost its skill on the rows, and they have no signal of their own."""
    model, sizes, held_out = labelled.model, labelled.class_weights, labelled.model.held_out
    if not held_out or not held_out["auc"]:
        return None
    outcomes = Outcomes(model.classes, labelled.class_ids, labelled.predicted, labelled.posteriors, labelled.weights)
    error = _compute_auc_error(sizes.max(), sizes.sum() - sizes.max())
    majority_count = held_out["rows"] * held_out["baseline_accuracy"]
    held_out_error = _compute_auc_error(majority_count, held_out["rows"] - majority_count)
    skill, expected_skill = compute_summary(outcomes)["auc"] - 0.5, held_out["auc"] - 0.5
    if skill > max(expected_skill / 4, min(3 * error, expected_skill / 2)):
        return None
    if expected_skill - skill < 3 * sqrt(error**2 + held_out_error**2):
        return None
    has_signal, effect_size = labelled.measure_signal()
    previous = reference.last_batch
    if has_signal and (
        previous is None
        or len(_select_known(model, previous)) < MIN_LABELLED_ROWS
        or effect_size > 0.1 * LabelledRows(model, previous).measure_signal()[1]
    ):
        return None
    description = (
        f"its labels look shuffled: no feature predicts them, and {model.name} has an AUC of {skill + 0.5:.2f} on its "
        f"rows, against {held_out['auc']:.2f} on held-out rows"
    )
    return BatchFault("shuffled labels", description, is_plausible=False)


def _compute_auc_error(first_size: float, second_size: float) -> float:
    """Return the standard error of the AUC of a random ranking of two classes of these sizes (Mann-Whitney)."""
    return sqrt((first_size + second_size + 1) / (12 * max(first_size * second_size, 1e-9)))
