"""Whether the rows of `evaluate --test` are rows that the model was trained on."""

from collections.abc import Sequence
from datetime import UTC
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from duckbayes import values
from duckbayes.analysis.scored_rows import ScoredTestSet
from duckbayes.common import scratch
from duckbayes.common.arrays import to_numpy
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.names import BATCH_COLUMN, normalize_name
from duckbayes.common.scratch import Connection
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.storage import datasets, versions
from duckbayes.storage.database import Database
from duckbayes.storage.dataset_table import list_loads
from duckbayes.storage.versions import Version
from duckbayes.training.rows import Rows
from duckbayes.training.source import select_rows
from duckbayes.training.table_rows import TableRows

MIN_OVERLAP = 0.02
_MAX_COLUMNS = 8
_MAX_HASHES = 2_000_000


def describe_overlap(database: Database, scored: ScoredTestSet, sources: Sequence[object], paths: list[Path]) -> str:
    """Return a clause on which of the `scored` rows are training rows, or an empty string if none is known to be.

    `sources` are the arguments of `--test`, and `paths` their files.
    """
    with database.read() as connection:
        version = versions.resolve_version(connection, scored.model.name)
        if _has_training_counts(connection, version, scored):
            return "these are the training rows"
        if names := _find_trained_sources(connection, version, sources, paths):
            return f"they include the training rows of {format_names(names, max_count=3)}"
        fraction = _estimate_overlap(database, connection, version, scored.sample)
    return f"about {fraction:.0%} of them are training rows" if fraction else ""


def _has_training_counts(connection: Connection, version: Version, scored: ScoredTestSet) -> bool:
    """Return whether test rows have the version's own counts, as its training data has in any format and order.

    The statistics also count unlabelled rows and ignore weights, so they are only a bound, and none under `--weight`.
    """
    query = "select n from _nb_classes where id = ? order by class_id"
    trained_weights = [n for (n,) in connection.execute(query, [version.id]).fetchall()]
    model, class_weights = scored.model, scored.outcomes.class_weights[scored.class_indices]
    pairs = zip(scored.statistics.code_counts, model.features, strict=True)
    return bool(np.allclose(class_weights, trained_weights, rtol=1e-9, atol=0)) and all(
        (counts[feature.counts > 0] > 0 if model.settings.weight else counts >= feature.counts * (1 - 1e-9)).all()
        for counts, feature in pairs
    )


def _find_trained_sources(
    connection: Connection, version: Version, sources: Sequence[object], paths: list[Path]
) -> list[str]:
    """Return the test `sources` that name the version's dataset, and the `paths` whose content it was trained on."""
    dataset = datasets.find_dataset(connection, version.dataset or "")
    batches = versions.list_trained_batches(connection, version)
    if not dataset or not batches or version.settings.get("where"):  # --where may have left a whole file out.
        return []
    if not paths:
        return [
            name for name in sources if isinstance(name, str) and datasets.find_dataset(connection, name) == dataset
        ]
    fingerprints = {load.fingerprint for load in list_loads(connection, dataset) if load.batch in batches} - {None}
    files = readers.find_sources(paths, ReadOptions())
    return [file.name for file in files if file.compute_fingerprint() in fingerprints]


def _estimate_overlap(database: Database, connection: Connection, version: Version, sample: pa.Table) -> float:
    """Return the fraction of the test rows in `sample` that are training rows; 0 if that cannot be shown.

    Rows are compared as text, identifiers included. New rows also match by chance, as often as training rows match
    each other, so only a significant excess over that rate counts.
    """
    source = version.dataset or ""
    dataset = datasets.find_dataset(connection, source)
    if not dataset and not _is_unchanged_file(Path(source), version):
        return 0.0
    try:
        with select_rows(database, connection, source, version.settings | {"last": 0}, ReadOptions()) as selected:
            rows = selected.rows
            if dataset and isinstance(rows, TableRows):
                batches = versions.list_trained_batches(connection, version)
                rows = rows.filter_rows(f"list_contains({batches}::integer[], {BATCH_COLUMN})")
            elif dataset:  # A volatile --where selects other rows each time.
                return 0.0
            return _compare_rows(rows, sample)
    except DuckbayesError:  # The source can no longer be read as it was.
        return 0.0


def _is_unchanged_file(path: Path, version: Version) -> bool:
    return path.is_file() and path.stat().st_mtime <= version.trained_at.replace(tzinfo=UTC).timestamp()


def _compare_rows(rows: Rows, sample: pa.Table) -> float:
    training_names = {normalize_name(name): name for name in rows.columns}
    shared = [name for name in sample.column_names if normalize_name(name) in training_names]
    shared.sort(key=lambda name: -len(pc.unique(sample[name])))
    if not shared or not rows.size:
        return 0.0
    stride, names = 1 + rows.size // _MAX_HASHES, shared[:_MAX_COLUMNS]
    tables = rows.stream_tables([training_names[normalize_name(name)] for name in names])
    training_hashes = np.concatenate([_hash_rows(table, stride) for table in tables])
    test_hashes = _hash_rows(sample.select(names), stride)
    if not len(test_hashes):
        return 0.0
    distinct, counts = np.unique(training_hashes, return_counts=True)
    chance = (counts[counts > 1].sum() + 1) / (len(training_hashes) + 2)
    excess = np.isin(test_hashes, distinct).mean() - chance
    standard_error = np.sqrt(chance * (1 - chance) * (1 / len(test_hashes) + 2 / (len(training_hashes) + 1)))
    fraction = float(excess / (1 - chance))
    return fraction if excess > 5 * standard_error and fraction >= MIN_OVERLAP else 0.0


def _hash_rows(table: pa.Table, stride: int) -> NDArray[np.uint64]:
    """Return the rows' hashes that are multiples of `stride`, a sample that keeps equal rows together."""
    texts = pa.table({f"c{index}": values.to_text(column) for index, column in enumerate(table.columns)})
    cells = ", ".join(f"nullif({name}, '')" for name in texts.column_names)
    hashes = to_numpy(scratch.query_tables(f"select hash({cells}) from _nb_rows", _nb_rows=texts).column(0))
    return np.compress(hashes % stride == 0, hashes)
