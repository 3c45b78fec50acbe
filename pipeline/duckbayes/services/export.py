"""`export`: write one version of a model in another format."""

import logging

from duckbayes.config.commands import ExportConfig
from duckbayes.config.exporting import ExportOptions
from duckbayes.io import writers
from duckbayes.model.kernel import Model
from duckbayes.services.outputs import build_guard
from duckbayes.storage import versions
from duckbayes.storage.database import Database
from duckbayes.storage.models import read_model

log = logging.getLogger(__name__)


def export_model(database: Database, model: str, config: ExportConfig) -> str | None:
    """Write `model` to the output of `config`, completely or not at all. Without an output, return the text."""
    options = config.export
    with database.share_reads(), database.read(internal_only=True) as connection:
        guard = build_guard(database)
        version = versions.resolve_version(connection, model)
        if options.format == "duckdb":
            stored_model, text = versions.fetch_version(connection, version), ""
        else:
            text = _render_model(read_model(connection, version.id), options)
    if options.output is None:
        return text
    is_database = options.format == "duckdb"
    with writers.write_atomically(options.output, guard, is_export=is_database) as staging_path:
        if is_database:
            from duckbayes.storage.publish import publish_database

            publish_database(database, stored_model, version, staging_path, options.include)
        else:
            staging_path.write_bytes(text.encode())
    log.info("Exported %s to %s.", version, options.output)
    return None


def _render_model(model: Model, options: ExportOptions) -> str:
    """Return `model` as PMML or as a SQL query."""
    if options.format == "pmml":
        from duckbayes.codegen.pmml import render_pmml

        return render_pmml(model)
    from duckbayes.codegen.dialects import render_select

    return render_select(model, str(options.table), options.dialect or "duckdb")
