"""How metrics vary over folds, and whether two methods differ beyond chance."""

from collections.abc import Sequence

import numpy as np

from duckbayes.model.metrics import Metrics

SIGNIFICANCE_LEVEL = 0.05
IS_HIGHER_BETTER = {
    "accuracy": True,
    "log_loss": False,
    "auc": True,
    "average_precision": True,
    "brier_score": False,
    "ks": True,
}


def compute_fold_std(folds: Sequence[Metrics]) -> dict[str, float | None]:
    """Return each metric's sample standard deviation over the `folds` that have it; None for fewer than two."""
    samples = {name: [fold[name] for fold in folds if fold[name] is not None] for name in IS_HIGHER_BETTER}
    return {name: float(np.std(sample, ddof=1)) if len(sample) > 1 else None for name, sample in samples.items()}


def compare_methods(baseline: Metrics, candidate: Metrics) -> list[Metrics]:
    """Return a row per metric with the mean `difference` over folds, `candidate` less `baseline`, and its `p_value`.

    `better` names a method only if the difference is significant. Folds share training rows, so a plain paired t-test
    finds differences too often: this is the corrected resampled t-test of Nadeau and Bengio (2003).
    """
    from scipy.special import stdtr

    pairs = list(zip(baseline["folds"], candidate["folds"], strict=True))
    test_ratio = sum(fold["rows"] for fold, _ in pairs) / sum(fold["training_rows"] for fold, _ in pairs)
    rows = []
    for name, is_higher_better in IS_HIGHER_BETTER.items():
        differences = [second[name] - first[name] for first, second in pairs if first[name] is not None]
        if len(differences) < 2:
            continue
        mean = float(np.mean(differences))
        error = float(np.sqrt((1 / len(differences) + test_ratio) * np.var(differences, ddof=1)))
        p_value = float(2 * stdtr(len(differences) - 1, -abs(mean) / max(error, 1e-9)))
        is_significant = p_value < SIGNIFICANCE_LEVEL
        better = (candidate if (mean > 0) == is_higher_better else baseline)["method"] if is_significant else None
        rows.append(
            {"metric": name, "difference": mean, "standard_error": error, "p_value": p_value}
            | {"significant": is_significant, "better": better}
        )
    return rows
