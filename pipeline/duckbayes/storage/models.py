"""Reading a stored version as a Model. Every score comes from the views."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes.common.arrays import group_indices, sum_by_code
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.config.declare import build_options
from duckbayes.config.training import Settings
from duckbayes.features.encoder import FeatureEncoder
from duckbayes.model.kernel import Feature, Model
from duckbayes.model.stored import StoredModel
from duckbayes.model.structure import ModelStructure, deserialize_structure
from duckbayes.storage import versions
from duckbayes.storage.database import Database
from duckbayes.storage.macros import fetch_structure_parts
from duckbayes.storage.memory import open_memory_transaction

_SCORE_VIEWS = {"learned": "learned_scores", "gaussian": "gaussian_entries"}  # By the kind of term.


def open_model(database: Database, reference: str) -> Model:
    """Return the model that `reference`, `name` or `name@version`, means. The file is locked only while it is read."""
    with database.read(internal_only=True) as connection:
        return read_model(connection, versions.resolve_version(connection, reference).id)


def open_version(connection: Connection, reference: str) -> tuple[versions.Version, Model, StoredModel]:
    """Return the version that `reference` means, its model, and its stored rows."""
    version = versions.resolve_version(connection, reference)
    return version, read_model(connection, version.id), versions.fetch_version(connection, version)


def build_model(stored: StoredModel, name: str = "the model") -> Model:
    """Return the model of `stored`, a version that is in no file, through the same views in memory."""
    with open_in_memory(StoredModel(stored | {"spellings": pa.table({})})) as connection:  # No view reads those.
        return _complete_model(connection, 1, name, stored)


@contextmanager
def open_in_memory(stored: StoredModel) -> Iterator[Connection]:
    """Yield a connection in whose in-memory database `stored` is the only version, with the id 1."""
    with open_memory_transaction() as connection:
        versions.insert_version(connection, stored, {"id": 1, "model": "", "version": 1})
        connection.execute("insert into _nb_current values ('', 1, false, 1)")
        yield connection


def read_model(connection: Connection, version_id: int) -> Model:
    """Return the model of the version whose id is `version_id`."""
    parts = fetch_structure_parts(connection, version_id)
    [identity] = parts["versions"].select(["model", "version"]).to_pylist()
    return _complete_model(connection, version_id, f"{identity['model']}@{identity['version']}", parts)


def _complete_model(connection: Connection, version_id: int, name: str, parts: Mapping[str, pa.Table]) -> Model:
    """Return the model whose structure is in `parts`, with the scores that the views give for `version_id`."""
    structure, [header] = deserialize_structure(parts), parts["versions"].to_pylist()
    score_views = _SCORE_VIEWS | {"table": "lift" if header["method"] == "auto" else "naive_scores"}
    kinds = sorted({term["kind"] for term in parts["terms"].to_pylist()}) or ["table"]
    _read_scores(connection, version_id, structure, [score_views[kind] for kind in kinds])
    priors = _fetch_arrays(connection, f"select score from _nb_all_prior where id = {version_id} order by class_id")
    return Model(
        structure.label,
        structure.encoders,
        structure.terms,
        name=name,
        column_formats=structure.column_formats,
        settings=build_options(Settings, json.loads(header["settings"])),
        log_prior=priors["score"],
        features=_read_features(connection, version_id, structure.encoders, header["n"]),
        held_out=json.loads(header["held_out"] or "null"),
    )


def _read_features(
    connection: Connection, version_id: int, encoders: list[FeatureEncoder], total_weight: float
) -> list[Feature]:
    novelties = dict(connection.execute(f"select name, novelty from _nb_columns where id = {version_id}").fetchall())
    counted = _fetch_arrays(connection, render_sql("model/code_counts", id=version_id))
    features: dict[str, Feature] = {}
    for encoder_id, indices in group_indices(counted["coding_id"]).items():
        encoder = encoders[encoder_id]
        counts = sum_by_code(counted["cell"][indices], counted["n"][indices], encoder.radix)
        counts = encoder.scale_to_rows(counts, total_weight)
        features.setdefault(encoder.feature, Feature(encoder.feature, encoder_id, counts, novelties[encoder.feature]))
    return list(features.values())


def _read_scores(connection: Connection, version_id: int, structure: ModelStructure, views: list[str]) -> None:
    """Fill the table of each term of `structure` from `views`. Planning a view takes longer than running it."""
    query = " union all ".join(render_sql("model/cells", id=version_id, view=view) for view in views)
    scores = _fetch_arrays(connection, query)
    indices_by_term = group_indices(scores["term_id"])
    for term in structure.terms:
        indices = indices_by_term.get(term.term_id, np.empty(0, np.intp))
        term.table = np.zeros((term.table_length, structure.class_count))
        term.table[term.locate_cells(scores["cell"][indices]), scores["class_id"][indices]] = scores["score"][indices]


def _fetch_arrays(connection: Connection, query: str) -> dict[str, Any]:
    return dict(connection.execute(query).fetchnumpy())
