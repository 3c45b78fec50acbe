"""`history`, `rollback` and `drop`: listing and pinning versions, and deleting datasets, models and versions."""

import logging
from collections.abc import Callable

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names, suggest_name
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import datasets, versions
from duckbayes.storage.database import Database
from duckbayes.storage.retention import list_expired_versions
from duckbayes.storage.versions import Version

log = logging.getLogger(__name__)


def get_history(database: Database, model: str) -> pa.Table:
    """Return one row per version of `model`."""
    with database.read() as connection:
        parameters = {"model": versions.resolve_version(connection, model).model}
        return connection.sql(render_sql("storage/history"), params=parameters).to_arrow_table()


def rollback_model(database: Database, model: str, version: int | None = None, *, release: bool = False) -> Version:
    """Pin and return `version` of `model`, by default the previous one. `release` unpins, and selects the newest."""
    with database.write() as connection:
        selected = versions.resolve_version(connection, model if version is None else f"{model}@{version}")
        history = versions.list_versions(connection, selected.model)
        if release:
            selected = history[-1]
        elif version is None and versions.split_reference(model)[1] is None:
            older = [each for each in history if each.version < selected.version]
            if not older:
                raise DuckbayesError(f"{selected} is the oldest version, so there is nothing to go back to.")
            selected = older[-1]
        versions.make_current(connection, selected, pinned=not release)
    pin_note = "" if release else f", and `run` keeps it so until `duckbayes rollback {selected.model} --release`"
    log.info("%s is now current%s.", selected, pin_note)
    return selected


def drop_objects(
    database: Database,
    name: str,
    *,
    dataset: bool = False,
    model: bool = False,
    keep: int | None = None,
    confirm: Callable[[str], object] | None = None,
) -> None:
    """Drop a dataset, a model, the version `name@N`, or all but the `keep` newest versions and the current one.

    `confirm` receives a description of those objects while the file is not locked, and raises to cancel.
    """
    with database.read(internal_only=True) as connection:
        selection = _select_objects(connection, name, dataset, model, keep)
    dataset_name, old_versions = selection
    parts = [f"the dataset {dataset_name} and all its rows"] if dataset_name else []
    if old_versions:
        count = format_count(len(old_versions), "version")
        parts.append(f"{count} of the model {old_versions[0].model} ({format_names(old_versions)})")
    if not parts:
        log.info("%s has no older versions to drop.", name)
        return
    if confirm:
        confirm(" and ".join(parts))
    with database.write() as connection:
        if _select_objects(connection, name, dataset, model, keep) != selection:
            raise DuckbayesError(f"{name} changed during the prompt, so nothing was dropped. Try again.")
        if dataset_name:
            datasets.drop_dataset(connection, dataset_name)
        if old_versions:
            versions.delete_versions(connection, old_versions)
    log.info("Dropped %s.", " and ".join(parts))


def _select_objects(
    connection: Connection, name: str, is_dataset: bool, is_model: bool, keep_count: int | None
) -> tuple[str | None, list[Version]]:
    """Return the dataset and the versions that `drop` is to delete."""
    if keep_count is not None:
        if keep_count < 1 or is_dataset:
            raise UsageError("--keep takes the number of a model's versions to keep, from 1 up, and no --dataset.")
        return None, list_expired_versions(connection, versions.resolve_version(connection, name).model, keep_count)
    if is_dataset or is_model:
        dataset = datasets.require_dataset(connection, name) if is_dataset else None
        return dataset, _select_versions(connection, name) if is_model else []
    dataset, has_model = datasets.find_dataset(connection, name), bool(versions.list_versions(connection, name))
    if dataset and has_model:
        raise UsageError(f"{name!r} is both a dataset and a model. Pass --dataset, --model, or both.")
    if not dataset and not has_model and versions.split_reference(name)[1] is None:
        names = sorted({*datasets.list_datasets(connection), *versions.list_models(connection)})
        raise DuckbayesError(
            f"There is no dataset or model {name!r}.{suggest_name(name, names)} `duckbayes status` lists them."
        )
    return dataset, [] if dataset else _select_versions(connection, name)


def _select_versions(connection: Connection, reference: str) -> list[Version]:
    """Return every version of the model `reference`, or the one version `name@N` unless it is current."""
    version = versions.resolve_version(connection, reference)
    if all_versions := versions.list_versions(connection, reference):
        return all_versions
    if version.is_current:
        raise DuckbayesError(f"{version} is the current version. Roll back to another first, or drop the whole model.")
    return [version]
