"""Numbered versions of models, and which one is current."""

import json
import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from duckbayes.common.errors import DuckbayesError, format_names, suggest_name
from duckbayes.common.names import normalize_name
from duckbayes.common.scratch import Connection
from duckbayes.model.stored import PARTS, StoredModel
from duckbayes.storage import macros
from duckbayes.storage.datasets import ACTIVE_STATUSES, delete_stored_counts, get_utc_now
from duckbayes.storage.tables import fetch_rows, reject_url


class Version(NamedTuple):
    """The identity and settings of a stored version."""

    id: int
    model: str
    version: int
    dataset: str | None
    trained_at: datetime
    batches: list[int] | None
    digest: str
    is_current: bool
    pinned: bool
    settings: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.model}@{self.version}"


def list_models(connection: Connection) -> list[str]:
    """Return the model names, sorted."""
    return [name for (name,) in connection.execute("select model from _nb_current order by model").fetchall()]


def list_versions(connection: Connection, name: str) -> list[Version]:
    """Return the versions of the model `name`, oldest first, or an empty list if there is no such model."""
    model = next((known for known in list_models(connection) if normalize_name(known) == normalize_name(name)), name)
    query = f"select {', '.join(Version.__annotations__)} from _nb_all_models where model = ? order by version"
    return [
        Version(**row | {"settings": json.loads(row["settings"])}) for row in fetch_rows(connection, query, [model])
    ]


def split_reference(reference: str) -> tuple[str, int | None]:
    """Return the model name in `reference`, and its version number if it is `name@version`."""
    match = re.fullmatch(r"(.*)@(\d+)", reference, re.DOTALL)
    return (match[1], int(match[2])) if match else (reference, None)


def resolve_version(connection: Connection, reference: str) -> Version:
    """Return the version that `reference` means: `name@version`, or `name` for the current one."""
    name, number = split_reference(reference)
    versions = list_versions(connection, name)
    if not versions:
        names = list_models(connection)
        hint = (
            f"Use one of: {format_names(names)}."
            if names
            else "Train one with `duckbayes train`, or pass the right --db."
        )
        raise DuckbayesError(f"There is no model {name!r}.{suggest_name(name, names)} {hint}")
    for version in versions:
        if version.is_current if number is None else version.version == number:
            return version
    numbers = ", ".join(str(version.version) for version in versions)
    raise DuckbayesError(f"There is no version {reference}. The versions of {name} are: {numbers}.")


def list_trained_batches(connection: Connection, version: Version) -> list[int]:
    """Return the batches that `version` was trained on and that are still active."""
    query = "select batch from _nb_batches where dataset = ? and list_contains(?, status) and loaded_at <= ?"
    active_batches = {
        batch
        for (batch,) in connection.execute(query, [version.dataset, ACTIVE_STATUSES, version.trained_at]).fetchall()
    }
    return [batch for batch in version.batches or [] if batch in active_batches]


def check_name(name: str) -> None:
    """Raise an error unless `name` can name a model."""
    reject_url(name, "model")
    if not name.strip() or split_reference(name)[1] is not None:
        raise DuckbayesError(f"{name!r} cannot name a model, as @ marks a version. Pass another with --name.")


def insert_version(connection: Connection, stored: StoredModel, identity: dict[str, Any]) -> None:
    """Insert the rows of `stored`. `identity` holds its id, and may override other columns of _nb_versions."""
    header = stored["versions"].to_pylist()[0] | identity
    connection.execute(
        f"insert into _nb_versions ({', '.join(header)}) values ({', '.join('?' * len(header))})", [*header.values()]
    )
    for part in PARTS[1:]:
        if stored[part].num_rows:
            connection.register("_nb_part", stored[part])
            connection.execute(f"insert into _nb_{part} by name select {int(identity['id'])} as id, * from _nb_part")
    connection.unregister("_nb_part")


def fetch_version(connection: Connection, version: Version) -> StoredModel:
    """Return the rows of `version`, independent of the file."""
    query = "select * exclude (id) from _nb_{} where id = {}"
    return StoredModel({part: connection.sql(query.format(part, version.id)).to_arrow_table() for part in PARTS})


def save_version(
    connection: Connection, name: str, stored: StoredModel, dataset: str | None = None, batches: list[int] | None = None
) -> Version:
    """Store and return the next version of the model `name`. Only a first version becomes current here."""
    check_name(name)
    earlier = list_versions(connection, name)
    [(new_id,)] = connection.execute("select coalesce(max(id), 0) + 1 from _nb_versions").fetchall()
    if earlier:
        name = earlier[0].model
    else:
        connection.execute("insert into _nb_current values (?, ?, false, 0)", [name, new_id])
    numbering = "update _nb_current set last_version = last_version + 1 where model = ? returning last_version"
    [(number,)] = connection.execute(numbering, [name]).fetchall()
    identity = {"id": new_id, "model": name, "version": number, "dataset": dataset, "batches": batches}
    insert_version(connection, stored, identity | {"trained_at": get_utc_now()})
    macros.create_version_macros(connection, new_id, stored)
    macros.refresh_references(connection)
    return resolve_version(connection, f"{name}@{number}")


def save_training_files(connection: Connection, version: Version, paths: list[Path]) -> None:
    """Record the local files that `version` was trained on directly."""
    locations = [os.fsencode(path.resolve()).decode(errors="backslashreplace") for path in paths]
    connection.execute("insert into _nb_training_files select ?, unnest(?::varchar[])", [version.id, locations])


def make_current(connection: Connection, version: Version, pinned: bool = False) -> None:
    """Make `version` its model's current one. The nightly job does not replace a `pinned` version."""
    connection.execute("update _nb_current set id = ?, pinned = ? where model = ?", [version.id, pinned, version.model])
    macros.refresh_references(connection)


def delete_versions(connection: Connection, versions: list[Version]) -> None:
    """Delete `versions`, and any model that has none left, with its stored counts."""
    for part in (*PARTS, "training_files"):
        connection.execute(f"delete from _nb_{part} where list_contains(?, id)", [[each.id for each in versions]])
    query = "delete from _nb_current where id not in (select id from _nb_versions) returning model"
    for (model,) in connection.execute(query).fetchall():
        delete_stored_counts(connection, model, "model")
    for version in versions:
        macros.drop_version_macros(connection, version.id)
    macros.refresh_references(connection)
