"""The two choices that counts alone do not make: class priors, and the amount of smoothing."""

import numpy as np

from duckbayes.common.arrays import Floats, sum_by_code
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.config.proportions import parse_proportions
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import FIRST_LEVEL, MISSING
from duckbayes.features.evidence import compute_dirichlet_evidence
from duckbayes.model.kernel import map_class_numbers
from duckbayes.training.trained import TrainedModel

ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0, 30.0, 100.0)


def parse_class_priors(text: str, label: CategoricalEncoder, partial: bool = False) -> Floats | None:
    """Return the priors in `text`, the value of --prior, scaled to sum to 1. `partial` allows unknown classes."""
    classes = label.levels.to_pylist()
    if text in ("", "uniform"):
        return np.full(len(classes), 1 / len(classes)) if text else None
    priors = map_class_numbers(label, parse_proportions(text, "--prior"), "--prior", allow_unknown=partial)
    if absent := [name for name, prior in zip(classes, priors, strict=True) if np.isnan(prior)]:
        raise DuckbayesError(
            f"--prior gives no proportion to {format_names(absent)}. Name every class, or pass --prior uniform."
        )
    if not priors.sum():
        raise DuckbayesError("--prior gives every class a proportion of 0. Give at least one of them more.")
    scaled: Floats = priors / priors.sum()
    return scaled


def select_alpha(trained: TrainedModel) -> float:
    """Return the element of ALPHAS with the highest Dirichlet-multinomial evidence for the counts of `trained`."""
    cell_counts, class_totals = [np.empty(0)], []
    for encoder, term, has_missing in zip(trained.encoders, trained.terms, trained.match_missing_levels(), strict=True):
        is_level = (term.cells >= FIRST_LEVEL) | (has_missing & (term.cells == MISSING))
        if term.moments is None:
            cell_counts.append(term.n[is_level])
            totals = sum_by_code(term.class_ids[is_level], term.n[is_level], 0)
            class_totals += [(total, len(encoder.levels) + has_missing) for total in totals.tolist()]
    totals, level_counts = np.array(class_totals, float).reshape(-1, 2).T
    evidences = compute_dirichlet_evidence(np.concatenate(cell_counts), totals, level_counts, np.array(ALPHAS))
    return ALPHAS[int(evidences.argmax())]
