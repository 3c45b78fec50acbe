"""`report`: write a model's HTML report."""

import logging
import re
from pathlib import Path

from duckbayes.common.errors import UsageError
from duckbayes.common.paths import expand_path
from duckbayes.config.commands import ReportConfig
from duckbayes.io import writers
from duckbayes.io.urls import is_url
from duckbayes.io.writers.target import is_device
from duckbayes.presentation.report import render_report
from duckbayes.presentation.sections.context import ReportContext
from duckbayes.services.outputs import build_guard
from duckbayes.storage.database import Database
from duckbayes.storage.models import open_version

log = logging.getLogger(__name__)


def resolve_report_output(model: str, config: ReportConfig) -> str:
    """Return the output of the report on `model`. Raise if it is not named as an HTML file."""
    output = config.report.output or re.sub(r"[^\w@-]", "_", model) + ".html"
    path = expand_path(output)
    if path.suffix.lower() not in (".html", ".htm") and not is_device(path):
        raise UsageError(f"A report is a web page, and {path} is not named as one. Give -o a name that ends in .html.")
    return output


def write_report(database: Database, model: str, config: ReportConfig) -> Path | str:
    """Write the report on the version that `model` names, and return its path or object URL."""
    output = resolve_report_output(model, config)
    with database.read() as connection:
        context = ReportContext(database, connection, *open_version(connection, model))
        page = render_report(context)
    with writers.write_atomically(output, build_guard(database)) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    log.info("Wrote the report on %s to %s.", context.version, output)
    return output if is_url(output) else expand_path(output)
