"""From posteriors to a prediction: the most probable class, a threshold, or the least expected cost."""

from dataclasses import dataclass

import numpy as np

from duckbayes import values
from duckbayes.common.arrays import Codes, Floats
from duckbayes.common.errors import DuckbayesError, UsageError, format_names
from duckbayes.config.io import ReadOptions
from duckbayes.config.proportions import parse_proportions
from duckbayes.config.scoring import ScoreOptions
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.model.kernel import Model, find_best_indices, find_least_cost_indices, map_class_numbers
from duckbayes.model.thresholds import THRESHOLD_TOLERANCE
from duckbayes.storage.inputs import read_text_table


@dataclass
class DecisionRule:
    """How to choose a class."""

    thresholds: Floats | None = None  # Per class; NaN for none.
    costs: Floats | None = None  # True classes by predictions.

    @classmethod
    def from_options(cls, model: Model, options: ScoreOptions) -> "DecisionRule":
        rule = cls(costs=read_costs(model.label, options.costs) if options.costs else None)
        if pairs := [pair for text in options.threshold for pair in parse_proportions(text, "--threshold")]:
            if any(number > 1 for _, number in pairs):
                raise UsageError("--threshold takes probabilities. Give numbers from 0 to 1.")
            rule.thresholds = map_class_numbers(model.label, pairs, "--threshold")
        return rule

    def select_classes(self, best: Codes, posteriors: Floats) -> Codes:
        """Return each row's class index, or -1 for none, given the most probable ones in `best`."""
        if self.costs is not None:
            return np.where(best < 0, -1, find_least_cost_indices(self.costs, posteriors))
        if self.thresholds is not None:
            # A class that reaches its threshold beats all that have none, and one that does not is out.
            limit = self.thresholds[:, None]
            bonuses = np.where(np.isnan(limit), 0, np.where(posteriors >= limit - THRESHOLD_TOLERANCE, 1e4, -np.inf))
            return np.where(best < 0, -1, find_best_indices(bonuses + np.log(np.maximum(posteriors, 1e-320))))
        return best


def read_costs(label: CategoricalEncoder, path: str) -> Floats:
    """Return the costs in the file at `path`, as true classes by predicted classes."""
    classes = label.levels.to_pylist()
    header = ",".join(["actual", *classes[:3]]) + ",..." * (len(classes) > 3)
    layout = f"--costs takes a file in UTF-8 with the header {header} and a row per class."
    try:
        table = read_text_table(path, ReadOptions())
    except DuckbayesError as error:  # The reader's hints are options, and those apply only to the scored rows.
        raise DuckbayesError(f"{str(error).split('. ')[0]}. {layout}") from None

    def locate_classes(names: list[str], side: str) -> Codes:
        try:
            positions = map_class_numbers(label, [(name or "", index) for index, name in enumerate(names)], path)
        except DuckbayesError as error:
            raise DuckbayesError(f"{error} {layout}") from None
        if absent := [name for name, index in zip(classes, positions, strict=True) if np.isnan(index)]:
            raise DuckbayesError(
                f"{path} has no {side} for {format_names(absent)}. Give every class a row and a column."
            )
        return positions.astype(np.intp)

    rows, columns = locate_classes(table.column(0).to_pylist(), "row"), locate_classes(table.column_names[1:], "column")
    costs: Floats = np.column_stack([values.parse_numbers(column) for column in table.columns[1:]])[rows][:, columns]
    if not np.isfinite(costs).all():
        actual, predicted = (classes[index] for index in np.argwhere(~np.isfinite(costs))[0])
        raise DuckbayesError(
            f"In {path}, the cost of predicting {predicted!r} for {actual!r} is not a number. Enter one."
        )
    return costs
