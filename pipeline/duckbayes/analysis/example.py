"""The values that characterize a class. They come from the counts, so a shared report shows nobody's record."""

import numpy as np
import pyarrow as pa

from duckbayes.analysis.term_counts import TermCountIndex
from duckbayes.common.arrays import Codes, Floats
from duckbayes.features.encoder import FIRST_LEVEL
from duckbayes.model.kernel import Model
from duckbayes.model.terms import BagTerm, GaussianTerm

_MIN_SCORE = -30.0  # Stands in for minus infinity under --alpha 0.


def find_top_tokens(term: BagTerm, counts: TermCountIndex, class_index: int, limit: int) -> tuple[Codes, Floats]:
    """Return the codes of up to `limit` tokens that favour a class, and their scores less the other classes' mean.

    Tokens are chosen by that margin times the log of their count in the class, which leaves out rare tokens.
    """
    cells, class_ids, n = counts.get_counts(term.term_id)
    is_candidate = (class_ids == class_index) & (cells >= FIRST_LEVEL)
    codes, scores = cells[is_candidate], np.maximum(term.table[cells[is_candidate]], _MIN_SCORE)
    margins = scores[:, class_index] - (scores.sum(axis=1) - scores[:, class_index]) / max(scores.shape[1] - 1, 1)
    top = np.argsort(-margins * np.log1p(n[is_candidate]), kind="stable")[:limit]
    top = top[margins[top] > 0]
    top = top[np.argsort(-margins[top], kind="stable")]
    return codes[top], margins[top]


def build_typical_row(model: Model, counts: TermCountIndex, class_index: int) -> pa.Table:
    """Return a row with each feature's most frequent value in a class, its mean, or its top token."""
    row: dict[str, str | None] = {}
    for feature in model.features:
        cells, class_ids, n = counts.get_counts(feature.encoder_id)  # A primary encoder's term has the same id.
        n = n * ((class_ids == class_index) & (cells >= FIRST_LEVEL))
        encoder = model.encoders[feature.encoder_id]
        row[feature.name] = encoder.get_example(int(cells[np.argmax(n)]) - FIRST_LEVEL) if n.any() else None
    for term in model.terms:
        encoder = model.encoders[term.encoder_ids[0]]
        if isinstance(term, GaussianTerm):
            row[encoder.feature] = f"{term.mean[class_index]:.6g}"
        elif isinstance(term, BagTerm):
            for code in find_top_tokens(term, counts, class_index, 1)[0]:
                row[encoder.feature] = encoder.get_example(int(code) - FIRST_LEVEL)
    return pa.table({name: pa.array([cell], pa.string()) for name, cell in row.items()})
