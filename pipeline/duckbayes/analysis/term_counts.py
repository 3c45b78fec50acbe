"""A version's training counts, by term."""

import numpy as np

from duckbayes.common.arrays import Codes, Floats, group_indices, to_numpy
from duckbayes.model.stored import StoredModel


class TermCountIndex:
    """The rows of `stored["counts"]`, grouped by `term_id`."""

    def __init__(self, stored: StoredModel) -> None:
        self._cells, self._class_ids, self._n = (to_numpy(stored["counts"][name]) for name in ("cell", "class_id", "n"))
        self._indices = group_indices(to_numpy(stored["counts"]["term_id"]))

    def get_counts(self, term_id: int) -> tuple[Codes, Codes, Floats]:
        """Return the cell, class index and weight of each count of one term."""
        indices = self._indices.get(term_id, np.empty(0, np.intp))
        return self._cells[indices], self._class_ids[indices], self._n[indices]
