"""`delete` and `vacuum`: erasing records, and rewriting the file."""

import logging
from collections.abc import Callable
from contextlib import suppress

from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names
from duckbayes.common.names import quote_identifier
from duckbayes.common.scratch import Connection
from duckbayes.monitoring import performance
from duckbayes.storage import datasets, vacuum
from duckbayes.storage.conditions import compile_condition, translate_condition_errors
from duckbayes.storage.database import Database
from duckbayes.storage.erasure import Erasure, erase_rows
from duckbayes.storage.versions import split_reference

log = logging.getLogger(__name__)


class _DryRunError(Exception):
    """Rolls back the transaction that counts what `delete` would erase."""


def delete_records(
    database: Database, dataset: str, where: str, confirm: Callable[[str], object] | None = None
) -> Erasure:
    """Erase the rows of `dataset` that satisfy `where`, with their scores, from the tables and the bytes of the file.

    `confirm` receives a description of those rows while the file is not locked, and raises to cancel.
    """
    if not where.strip():
        raise UsageError("--where is empty. Give a SQL condition, such as \"customer_id = 'C00042'\".")
    database.require_file()
    preview = None
    if confirm:
        with suppress(_DryRunError), database.write() as connection:
            preview = _erase_rows(connection, dataset, where)
            raise _DryRunError
        if preview and not preview.is_empty:
            confirm(_describe_erasure(preview, dataset))
    with database.hold() as connection:
        vacuum.require_only_connection(connection, database.path)
        with database.write():
            erasure = _erase_rows(connection, dataset, where)
            if preview not in (None, erasure):
                raise DuckbayesError(f"{dataset} changed during the prompt, so nothing was deleted. Try again.")
        try:
            vacuum.rewrite_file(connection, database.path)  # Even with no match: an earlier run may have been killed.
        except BaseException:
            log.warning("The rows are deleted, but their bytes stay in the file until `duckbayes vacuum` succeeds.")
            raise
    _log_erasure(erasure, dataset)
    return erasure


def _erase_rows(connection: Connection, name: str, where: str) -> Erasure:
    dataset = datasets.require_dataset(connection, name)
    condition = compile_condition(connection, quote_identifier(dataset), where)
    with translate_condition_errors(where):
        erasure = erase_rows(connection, dataset, condition)
    if erasure.keyed_score_count:
        performance.measure_all_run_dates(connection, dataset)
    return erasure


def _describe_erasure(erasure: Erasure, dataset: str) -> str:
    parts = [f"{format_count(erasure.row_count, 'row')} of {dataset}"]
    parts += [format_count(erasure.replaced_row_count, "replaced row")] if erasure.replaced_row_count else []
    parts += [f"{format_count(count, 'row')} of {table}" for table, count in erasure.score_counts.items()]
    parts += (
        [f"{format_count(erasure.keyed_score_count, 'score')} of nb_performance"] if erasure.keyed_score_count else []
    )
    return ", ".join(parts)


def _log_erasure(erasure: Erasure, dataset: str) -> None:
    if erasure.is_empty:
        log.info("No row of %s matches --where.", dataset)
        return
    log.info(
        "Erased %s. Exports, and scores in other files and databases, are unchanged.",
        _describe_erasure(erasure, dataset),
    )
    for model in dict.fromkeys(split_reference(version)[0] for version in erasure.versions):
        log.info(
            "The counts of these rows, and any value that only they had, remain in %s. To remove those, run "
            "`duckbayes train %s --name %s`, `duckbayes drop %s --keep 1` and `duckbayes vacuum`.",
            format_names(version for version in erasure.versions if split_reference(version)[0] == model),
            dataset,
            model,
            model,
        )


def vacuum_database(database: Database) -> int:
    """Rewrite the file without its free space, and return the number of bytes by which it shrank."""
    database.require_file()
    with database.hold() as connection:
        old_size = database.path.stat().st_size
        vacuum.rewrite_file(connection, database.path)
    new_size = database.path.stat().st_size
    log.info("Rewrote %s, from %.1f MB to %.1f MB.", database.path, old_size / 1e6, new_size / 1e6)
    return old_size - new_size
