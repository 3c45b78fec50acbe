"""The .sql files. `${name}` is a placeholder for generated SQL; `$name` is a parameter for DuckDB to bind."""

import re
from functools import cache
from importlib.resources import files

from duckbayes.common.tolerances import TIE


@cache
def _read_template(name: str) -> str:
    return files("duckbayes.sql").joinpath(f"{name}.sql").read_text(encoding="utf-8")


def render_sql(name: str, /, **fragments: object) -> str:
    """Return sql/`name`.sql with its placeholders replaced by `fragments`, whose names must already be quoted."""
    fragments = {"tie": TIE} | fragments
    return (
        re.sub(r"\$\{(\w+)\}", lambda match: str(fragments[match[1]]), _read_template(name)).strip().removesuffix(";")
    )
