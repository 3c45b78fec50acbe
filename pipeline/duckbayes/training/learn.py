"""Counts rows, fits the model, and measures it on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa

from duckbayes.common.arrays import Codes
from duckbayes.features import is_numeric_role
from duckbayes.features.encoder import RoleDecision
from duckbayes.model.kernel import Model
from duckbayes.model.metrics import compute_holdout_metrics
from duckbayes.model.outcomes import merge_outcomes, predict_labelled_rows
from duckbayes.storage.models import build_model
from duckbayes.training.count_table import CountingScheme, CountTable, list_counted_columns
from duckbayes.training.counting import count_rows, subtract_rows
from duckbayes.training.fit import fit_model
from duckbayes.training.high_cardinality import choose_scheme
from duckbayes.training.holdout import RowsWithout, choose_holdout_indices, prefetch_holdout
from duckbayes.training.plan import Plan
from duckbayes.training.row_counter import RowCounter
from duckbayes.training.rows import Rows, StreamedRows
from duckbayes.training.snapshot import CountSnapshot
from duckbayes.training.split_holdout import select_holdout
from duckbayes.training.splits import RANDOM_SPLIT
from duckbayes.training.table_rows import TableRows
from duckbayes.training.trained import TrainedModel

MIN_HOLDOUT_ROWS = 50


@dataclass
class Holdout:
    """A sample of the training rows, and the model that was fitted without it."""

    model: Model
    sample: pa.Table


@dataclass
class Training:
    """A model, with the rows and the counts that it was fitted to."""

    rows: Rows
    counts: CountTable
    trained: TrainedModel

    @classmethod
    def from_counts(cls, rows: Rows, counts: CountTable, *, is_partial: bool = False) -> "Training":
        """Fit a model to `counts`. If `is_partial`, more rows follow, so a class or all features may be absent."""
        return cls(rows, counts, fit_model(rows, counts, partial=is_partial))

    @property
    def decisions(self) -> dict[str, RoleDecision]:
        """The role of each column."""
        return {column.name: column.decision for column in self.trained.columns}

    def measure_holdout(self, condition: str = "") -> None:
        """Set `trained.held_out` to the metrics on rows that are held out by the settings `time` and `group`.

        Without those, the rows are a random sample of all, or of those that meet the SQL `condition`.
        """
        if self.rows.size < MIN_HOLDOUT_ROWS:
            return
        columns = [*list_counted_columns(self.counts.plan), *self.counts.plan.targets]
        if split := select_holdout(self.rows, self.counts.plan.settings, columns):
            model = self.fit_without(split.excluded, split.excluded_indices)
            holdout = model and Holdout(model, split.sample)
        else:
            holdout = self.hold_out(choose_holdout_indices, columns, condition)
        if holdout:
            part = predict_labelled_rows(holdout.model, holdout.sample, self.rows.name)
            outcomes = merge_outcomes(holdout.model.label, [part])
            self.trained.held_out = (split.description if split else RANDOM_SPLIT) | compute_holdout_metrics(outcomes)

    def hold_out(
        self, choose_indices: Callable[[int], Codes], columns: list[str], condition: str = ""
    ) -> Holdout | None:
        """Return `columns` of a sample, and the model without it; None if either side has no labelled row.

        `choose_indices` takes the number of rows that meet the SQL `condition`, which only a table's rows support, and
        returns the sample's indices among those.
        """
        rows = self.rows
        if condition and isinstance(rows, TableRows):
            population = rows.filter_rows(condition)
            indices = choose_indices(population.size)
            sample = population.take_rows(indices, columns)
            model = self.fit_without(StreamedRows.from_table(sample), lambda: rows.find_indices(condition)[indices])
        else:
            indices = choose_indices(rows.size)
            sample = rows.take_rows(indices, columns)
            model = self.fit_without(StreamedRows.from_table(sample), indices)
        return Holdout(model, sample) if model else None

    def fit_without(self, excluded: Rows, indices: Codes | Callable[[], Codes]) -> Model | None:
        """Return the model with the same roles whose counts lack `excluded`, the rows at `indices`.

        Return None if those are none or all of the labelled rows.
        """
        counts = subtract_rows(self.counts, excluded)
        decisions = self.decisions
        if counts.plan.settings.method != "auto":  # Only auto treats inferred roles differently from forced ones.
            decisions = {name: replace(decision, is_inferred=False) for name, decision in decisions.items()}
        counts.plan = replace(counts.plan, role_decisions=decisions)
        if not 0 < counts.label_counts.value_rows.sum() < self.trained.row_count:
            return None
        return build_model(fit_model(RowsWithout(self.rows, indices, excluded), counts, partial=True).to_stored_model())


def train_on_rows(rows: Rows, plan: Plan, *, hold_out: bool = True) -> Training:
    """Return the model of all `rows`. With `hold_out`, it has the metrics of a model fitted without a sample."""
    scheme = choose_scheme(rows, plan)
    if hold_out:
        prefetch_holdout(rows, [*list_counted_columns(plan), *plan.targets])
    training = Training.from_counts(rows, count_rows(rows, plan, scheme))
    if hold_out:
        training.measure_holdout()
    return training


def train_on_snapshot(rows: Rows, plan: Plan, previous: CountSnapshot | None) -> Training:
    """Return the model of `rows` and of the rows counted in `previous`.

    It adds no column to the counting scheme, since later rows could contradict a role that these suggest.
    """
    if previous is None:
        return Training.from_counts(rows, count_rows(rows, plan, CountingScheme()), is_partial=True)
    counter = RowCounter.from_plan(
        replace(plan, role_decisions=plan.role_decisions | _get_fixed_roles(previous, plan)), previous.scheme
    )
    counts = CountTable(counter.plan, previous.scheme, rows.count_values(counter))
    return Training.from_counts(rows, counts + previous.rename_label(plan.settings.label).raw_counts, is_partial=True)


def _get_fixed_roles(snapshot: CountSnapshot, plan: Plan) -> dict[str, RoleDecision]:
    """Return the roles of the snapshot's scheme, except where `plan` chooses between bins and a curve for a grid."""
    return {
        name: decision
        for name, decision in snapshot.scheme.roles.items()
        if not (
            name in snapshot.scheme.grids
            and name in plan.role_decisions
            and is_numeric_role(plan.role_decisions[name].role)
        )
    }
