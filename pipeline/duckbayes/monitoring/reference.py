"""What the gates compare new rows with. It is read from the database only when a column or a label looks wrong."""

from collections.abc import Collection, Sequence
from functools import cached_property

import pyarrow as pa

from duckbayes.common.names import BATCH_COLUMN, quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import datasets, versions
from duckbayes.storage.database import Database

REFERENCE_ROWS = 5_000
MATERIAL_FRACTION = 0.1  # Of the evidence of all terms.
MATERIAL_RATIO = 1 / 3  # To the evidence of the strongest feature. In a wide model, no feature has a large fraction.


class TrainingReference:
    """The training data of the stored version that `reference` (`name@version`) names."""

    def __init__(self, database: Database, reference: str) -> None:
        self._database, self._reference = database, reference

    @cached_property
    def last_batch(self) -> pa.Table | None:
        """A sample of the newest active batch that the version was trained on, or None if there is no such batch."""
        with self._database.read(internal_only=True) as connection:
            version = versions.resolve_version(connection, self._reference)
            dataset = datasets.find_dataset(connection, version.dataset or "")
            batches = versions.list_trained_batches(connection, version)[-1:]
            if not dataset or not batches:
                return None
            return sample_batches(connection, dataset, batches, REFERENCE_ROWS, version.settings.get("where", ""))

    @cached_property
    def _term_evidence(self) -> list[tuple[list[str], float]]:
        with self._database.read(internal_only=True) as connection:
            parameters = {"id": versions.resolve_version(connection, self._reference).id}
            return connection.execute(render_sql("monitoring/term_evidence"), parameters).fetchall()

    def compute_evidence_fraction(self, columns: Collection[str]) -> float:
        """Return the fraction of the model's evidence that is in the terms that read any of `columns`."""
        terms = self._term_evidence
        selected = sum(evidence for names, evidence in terms if any(name in columns for name in names))
        return selected / sum(evidence for _, evidence in terms) if selected else 0.0

    def is_material(self, columns: Collection[str]) -> bool:
        """Return whether the loss of `columns` would make the scores materially wrong."""
        features = {name for names, _ in self._term_evidence for name in names}
        strongest = max((self.compute_evidence_fraction([name]) for name in features), default=0.0)
        fraction = self.compute_evidence_fraction(columns)
        return features <= set(columns) or (
            fraction > 0 and fraction >= min(MATERIAL_FRACTION, MATERIAL_RATIO * strongest)
        )


def sample_batches(
    connection: Connection, dataset: str, batches: Sequence[int], max_rows: int, where: str = ""
) -> pa.Table:
    """Return up to `max_rows` rows of `batches` that meet the condition `where`, in table order."""
    table = quote_identifier(dataset)
    rows = f"{table} where {BATCH_COLUMN} in ({', '.join(map(str, batches))})"
    if where.strip():
        from duckbayes.storage.conditions import compile_condition

        rows += f" and {compile_condition(connection, table, where)}"
    [(row_count,)] = connection.execute(f"select count(*) from {rows}").fetchall()
    # A hash, because a fixed stride would select one phase of periodic data.
    stride = -(-row_count // max_rows) or 1
    query = f"from {rows} qualify hash(row_number() over ()) % {stride} = 0 limit {max_rows}"
    return connection.sql(query).to_arrow_table()
