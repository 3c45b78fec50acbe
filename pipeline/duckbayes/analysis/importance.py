"""Feature importances as scikit-learn defines them."""

from collections.abc import Sequence

import numpy as np

from duckbayes.common.arrays import Floats
from duckbayes.common.templates import render_sql
from duckbayes.model.stored import StoredModel
from duckbayes.storage.models import open_in_memory


def compute_feature_importances(stored: StoredModel, columns: Sequence[str]) -> Floats:
    """Return the `importance` in nb_importance of each of `columns`, scaled to sum to 1; 0 for one that is no feature.

    If no feature tells anything beyond chance, as in a tiny table, it is `mutual_information` instead.
    """
    with open_in_memory(stored) as connection:
        connection.execute(render_sql("views/60_evidence", scope="all_", only=""))
        rows = connection.execute("select feature, importance, mutual_information from nb_all_importance").fetchall()
    by_feature = {feature: measures for feature, *measures in rows}
    importance, information = np.array([by_feature.get(name, (0.0, 0.0)) for name in columns]).T
    selected: Floats = importance if importance.any() else information
    return selected / (selected.sum() or 1)
