"""The counting pass."""

from duckbayes.common.errors import DuckbayesError
from duckbayes.training.count_table import CountingScheme, CountTable
from duckbayes.training.folds import FOLD_COLUMN, FoldedRows
from duckbayes.training.high_cardinality import choose_scheme, repair_scheme
from duckbayes.training.plan import Plan
from duckbayes.training.row_counter import RowCounter
from duckbayes.training.rows import Rows


def count_rows(rows: Rows, plan: Plan, scheme: CountingScheme | None = None, fold_column: str = "") -> CountTable:
    """Return the counts of `rows` under `scheme`, which by default is chosen for them.

    Rows are counted by the integer in `fold_column`, and FoldedRows by their folds.
    """
    scheme = scheme or choose_scheme(rows, plan)
    counter = RowCounter.from_plan(plan, scheme, FOLD_COLUMN if isinstance(rows, FoldedRows) else fold_column)
    counts = CountTable(counter.plan, scheme, rows.count_values(counter))
    check_not_empty(rows)
    repaired_scheme = repair_scheme(counts)
    return count_rows(rows, plan, repaired_scheme, fold_column) if repaired_scheme else counts


def subtract_rows(counts: CountTable, rows: Rows) -> CountTable:
    """Return `counts` without `rows`, which must be among the rows that were counted."""
    return counts - rows.count_values(RowCounter.from_plan(counts.plan, counts.scheme))


def check_not_empty(rows: Rows) -> None:
    """Raise if there are no `rows`."""
    if not rows.size:
        raise DuckbayesError(f"{rows.name} has no rows to train on. Load some, or make --where select more rows.")
