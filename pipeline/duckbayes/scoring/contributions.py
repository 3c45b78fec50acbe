"""A contribution is what a term adds to the predicted class's score, minus what it adds to the runner-up's."""

import numpy as np

from duckbayes.common.arrays import Codes, Floats
from duckbayes.features.encoder import EncodedRows
from duckbayes.model.kernel import Model, find_best_indices
from duckbayes.model.terms import ALL_ROWS, BagTerm, ClassPairs, Term


def find_runners_up(scores: Floats, predicted: Codes) -> Codes:
    """Return each row's best class other than `predicted`, from `scores` as classes by rows, even if ruled out."""
    others = np.maximum(scores, -1e300)
    others[predicted, np.arange(len(predicted))] = -np.inf
    return find_best_indices(others)


def group_terms(model: Model) -> list[list[Term]]:
    """Return the terms grouped by the features that they read. The first of a group represents it.

    The auto method bins a number in several ways, each of which alone would look like a weak reason. A term of tokens
    is always a group of its own.
    """
    groups: dict[frozenset[str] | int, list[Term]] = {}
    for term in model.terms:
        names = frozenset(model.encoders[encoder_id].name for encoder_id in term.encoder_ids)
        groups.setdefault(term.term_id if isinstance(term, BagTerm) else names, []).append(term)
    return list(groups.values())


def compute_contributions(terms: list[Term], encoded: EncodedRows, pairs: ClassPairs, rows: slice = ALL_ROWS) -> Floats:
    """Return the contribution of the group `terms` to each of `rows`: infinite if it rules out only the runner-up."""
    total = terms[0].compute_contributions(encoded, pairs, rows)
    with np.errstate(invalid="ignore"):
        for term in terms[1:]:
            total += term.compute_contributions(encoded, pairs, rows)
    total[np.isnan(total)] = 0  # The group rules out both classes.
    return total
