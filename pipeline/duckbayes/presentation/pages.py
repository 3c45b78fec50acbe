"""The HTML templates in assets/."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from duckbayes.analysis.explanation import format_percent
from duckbayes.common.errors import format_count


@cache
def get_environment() -> Environment:
    """Return the Jinja environment, which escapes every value."""
    environment = Environment(
        loader=PackageLoader("duckbayes.presentation", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": format_percent, "count_of": format_count}
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":"), "allow_nan": False}
    return environment
