"""Rows of a database table, which DuckDB samples and counts in place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import Codes, coalesce_batches
from duckbayes.common.names import quote_identifier, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.io.readers.records import BATCH_ROWS
from duckbayes.model.kernel import group_by_size
from duckbayes.storage import tables
from duckbayes.training.raw_counts import RawCounts, count_distinct
from duckbayes.training.row_counter import RowCounter
from duckbayes.training.rows import Rows, TableCounter

_MIN_SQL_ROWS = 30_000  # Below this, planning a query per column takes longer than streaming the rows.
_SQL_ROWS_PER_COLUMN = 50  # Each query also binds every column of the table.
_PROBE_ROWS = 4_096
_MAX_JOINT_CELLS, _MIN_ROWS_PER_CELL = 16_384, 50  # For columns that are counted in one query, by the probe's values.
_QUERIES_PER_UNION = 24  # Each holds its hash tables until the whole union is done.


class TableRows(Rows):
    """The rows of a table of the database, or of a deterministic filter on one. DuckDB counts them in place."""

    def __init__(self, connection: Connection, name: str, table: str, conditions: Sequence[str] = ()) -> None:
        """Select the rows of the SQL relation `table` that meet all SQL `conditions`."""
        self.connection, self.name, self._table, self._conditions = connection, name, table, list(conditions)
        self.relation = f"(from {table} where ({') and ('.join(conditions)}))" if conditions else table

    @cached_property
    def columns(self) -> list[str]:  # type: ignore[override]
        return tables.get_column_names(self.connection, self.relation)

    def filter_rows(self, condition: str) -> "TableRows":
        """Return the rows that also meet the SQL expression `condition`."""
        return TableRows(self.connection, self.name, self._table, [*self._conditions, condition])

    def replace_table(self, relation: str) -> "TableRows":
        """Return the rows of `relation`, a subquery with the table's columns, that meet the same conditions."""
        return TableRows(self.connection, self.name, f"{relation} as {quote_identifier(self.name)}", self._conditions)

    def find_indices(self, condition: str) -> Codes:
        """Return the indices of the rows that meet the SQL expression `condition`."""
        query = f"select coalesce({condition}, false) as is_match from {self.relation}"
        return np.flatnonzero(self.connection.sql(query).fetchnumpy()["is_match"])

    def stream_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return coalesce_batches(tables.stream_relation(self.connection, self.relation, columns), BATCH_ROWS)

    @cached_property
    def size(self) -> int:
        return int(self.connection.execute(f"select count(*) from {self.relation}").fetchall()[0][0])

    def read_head(self, row_count: int, columns: Sequence[str]) -> pa.Table:
        return self._run_query(f"from _nb_rows limit {row_count}", columns)

    def _fetch_rows(self, indices: Codes, columns: Sequence[str]) -> pa.Table:
        self.connection.register("_nb_indices", pa.table({"row_index": indices}))
        return self._run_query(render_sql("training/sample"), columns)

    def count_values(self, counter: TableCounter) -> RawCounts:
        if self.size <= _MIN_SQL_ROWS + _SQL_ROWS_PER_COLUMN * len(self.columns) or not isinstance(counter, RowCounter):
            return super().count_values(counter)
        sql_columns = list(filter(counter.is_counted_by_value, counter.columns))
        streamed_counter = replace(counter, columns=[name for name in counter.columns if name not in set(sql_columns)])
        head = self.read_head(_PROBE_ROWS, counter.input_columns)
        if streamed_counter.columns or counter.plan.settings.weight:  # The counter also validates the weights.
            streamed_counts = super().count_values(streamed_counter)
        else:  # It refuses a label with too many values, before the queries pair those with every column's.
            streamed_counts = streamed_counter(self.read_head(_MIN_SQL_ROWS, streamed_counter.input_columns))
        label_count, *sizes = (count_distinct(head[name]) for name in [counter.plan.settings.label, *sql_columns])
        groups = group_by_size(sizes, min(_MAX_JOINT_CELLS, self.size // _MIN_ROWS_PER_CELL) // label_count)
        names = [[sql_columns[index] for index in group] for group in groups]
        fold = self._get_fold_sql(counter.fold_column)
        parts = [
            self._count_in_database(counter, fold, names[start : start + _QUERIES_PER_UNION])
            for start in range(0, len(names), _QUERIES_PER_UNION)
        ]
        counts = RawCounts.from_arrow(pa.concat_tables(parts))
        return counts + streamed_counts if streamed_counts.columns else counts

    def _get_fold_sql(self, column: str) -> str:
        """Return the SQL for a row's fold: a constant if `column` is '' or has one value, which is faster to group."""
        if not column:
            return "0"
        query = f"select distinct coalesce({quote_identifier(column)}, 0) from {self.relation} limit 2"
        folds = self.connection.execute(query).fetchall()
        return str(int(folds[0][0])) if len(folds) == 1 else quote_identifier(column)

    def _count_in_database(self, counter: RowCounter, fold: str, column_groups: list[list[str]]) -> pa.Table:
        settings = counter.plan.settings
        weight = f"_nb_number(_nb_text({quote_identifier(settings.weight)}))" if settings.weight else "1"

        def render_counts(names: list[str]) -> str:
            query = render_sql(
                "training/count_values",
                columns=", ".join(map(quote_identifier, names)),
                names=", ".join(map(quote_literal, names)),
                texts=", ".join(f"_nb_text({quote_identifier(name)})" for name in names),
                label=quote_identifier(settings.label),
                fold=fold,
                weight=weight,
                total_weight=f"fsum({weight})" if settings.weight else "count(*)",
            )
            return render_sql("training/sum_entries", entries=f"({query}\n)") if len(names) > 1 else query

        queries = map(render_counts, column_groups)
        columns = replace(counter, columns=list(chain.from_iterable(column_groups))).input_columns
        return self._run_query(" union all ".join(f"({query}\n)" for query in queries), columns)

    def _run_query(self, query: str, columns: Sequence[str]) -> pa.Table:
        """Return the result of `query` over `_nb_rows`. Naming its `columns` spares DuckDB binding all others."""
        rows = f"select {', '.join(map(quote_identifier, columns))} from {self.relation}"
        return self.connection.sql(f"with _nb_rows as not materialized ({rows}) from ({query}\n)").to_arrow_table()
