"""Cross-validation. One pass counts all partitions, each fold's model sums those it trains on, and one pass scores."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from duckbayes.analysis.comparison import compute_fold_std
from duckbayes.common.arrays import Floats, to_numpy
from duckbayes.common.parallel import get_thread_count, map_in_parallel
from duckbayes.config.evaluation import EvaluateOptions
from duckbayes.model.kernel import Model
from duckbayes.model.metrics import Metrics, Outcomes, compute_metrics, compute_summary
from duckbayes.model.outcomes import OutcomeCollector, predict_labelled_rows
from duckbayes.storage.models import build_model
from duckbayes.training.count_table import CountTable, list_counted_columns
from duckbayes.training.counting import check_not_empty, count_rows
from duckbayes.training.fit import fit_model
from duckbayes.training.folds import FOLD_COLUMN, FoldedRows
from duckbayes.training.plan import Plan
from duckbayes.training.rows import Rows
from duckbayes.training.splits import Partitions, split_rows

log = logging.getLogger(__name__)

_MAX_COUNTS_PER_PASS = 10_000_000  # Bounds the memory of the fold models that score in one pass.


class CrossValidation:
    """Rows that are split into folds and counted. `full_model` is the default method's model of all of them."""

    def __init__(self, rows: Rows, plan: Plan, options: EvaluateOptions) -> None:
        check_not_empty(rows)
        self.split = split_rows(rows, plan.settings, options.folds, options.seed)
        if len(self.split.folds) < options.folds:
            log.info("There are too few times or groups for %d folds. Using %d.", options.folds, len(self.split.folds))
        self.rows = FoldedRows(rows, self.split.partitions)
        self.counts = count_rows(self.rows, plan)
        # What `train` would refuse, such as a prior for an unknown class, is refused here too.
        all_partitions = list(range(self.split.partitions.max() + 1))
        self.full_model = fit_model(rows, self._select_counts("naive", all_partitions))
        self._training_sizes: dict[int, int] = {}

    def evaluate_method(
        self, method: str, positive: int | None, costs: Floats | None, advance: Callable[[int], None]
    ) -> Metrics:
        """Return the metrics of `method` over all test rows, with `folds` and `fold_std`.

        `positive` and `costs` index the classes of `full_model`. `advance` is called once per fold.
        """
        outcomes, partitions = self._predict_folds(method, advance)
        positive = outcomes.default_positive if positive is None else positive

        def summarize_fold(partition: int) -> Metrics:
            fold_outcomes = outcomes.select_rows(np.flatnonzero(partitions == partition))
            return compute_summary(fold_outcomes, positive) | {"training_rows": self._training_sizes[partition]}

        with ThreadPoolExecutor(min(get_thread_count(), 2)) as pool:  # Each further thread would hold a fold's copy.
            pooled = pool.submit(compute_metrics, outcomes, positive, costs)
            folds = pool.submit(lambda: [summarize_fold(fold.test_partition) for fold in self.split.folds]).result()
        by_fold = {"folds": folds, "fold_std": compute_fold_std(folds)}
        return {"method": method} | self.split.description | pooled.result() | by_fold

    def _predict_folds(self, method: str, advance: Callable[[int], None]) -> tuple[Outcomes, Partitions]:
        """Return the outcomes of all test rows, and the partition of each."""
        plan, partitions = self.counts.plan, []
        collector = OutcomeCollector(self.full_model.label, self.rows.size)
        columns = [*list_counted_columns(plan), *plan.targets, FOLD_COLUMN]
        for models in self._fit_folds(method, advance):
            for batch in map_in_parallel(partial(self._predict_batch, models), self.rows.stream_tables(columns)):
                for partition, part in batch.items():
                    collector.add_outcomes(part)
                    partitions.append(np.full(len(part.actual), partition, np.int16))
        pa.default_memory_pool().release_unused()  # The metrics allocate through NumPy, which cannot reuse it.
        return collector.get_outcomes(), np.concatenate(partitions)

    def _fit_folds(self, method: str, advance: Callable[[int], None]) -> Iterator[dict[int, Model]]:
        """Yield the folds' models by test partition, as many at a time as fit in memory."""
        models, count_total = {}, 0
        for fold in self.split.folds:
            counts = self._select_counts(method, fold.train_partitions)
            trained = fit_model(self.rows.select_folds(fold.train_partitions), counts, partial=True)
            stored = trained.to_stored_model()
            models[fold.test_partition] = build_model(stored)
            self._training_sizes[fold.test_partition] = trained.row_count
            count_total += stored["counts"].num_rows
            advance(1)
            if count_total > _MAX_COUNTS_PER_PASS or fold is self.split.folds[-1]:
                yield models
                models, count_total = {}, 0

    def _predict_batch(self, models: dict[int, Model], table: pa.Table) -> dict[int, Outcomes]:
        partitions, table = to_numpy(table[FOLD_COLUMN]), table.drop_columns(FOLD_COLUMN)
        return {
            partition: predict_labelled_rows(model, table.take(indices), self.rows.name)
            for partition, model in models.items()
            if len(indices := np.flatnonzero(partitions == partition))
        }

    def _select_counts(self, method: str, partitions: list[int]) -> CountTable:
        counts = self.counts.select_folds(*partitions)
        counts.plan = replace(counts.plan, settings=replace(counts.plan.settings, method=method))
        return counts
