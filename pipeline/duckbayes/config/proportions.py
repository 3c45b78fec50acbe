"""Options of the form `A=0.9,B=0.1`."""

import re

from duckbayes.common.errors import UsageError
from duckbayes.config.training import require_non_negative

# A class may hold `=` or `,` itself, as `<=50K` does: a pair ends only where a number ends.
_PAIR = r"(.+?)=\s*(-?[\d.]+(?:[eE][-+]?\d+)?)\s*(?:,|$)"


def parse_proportions(text: str, flag: str) -> list[tuple[str, float]]:
    """Return the classes and numbers in `text`, the value of the option `flag`."""
    if not text or re.sub(_PAIR, "", text):
        raise UsageError(f"{flag} cannot be {text!r}. Give CLASS=NUMBER, such as yes=0.3.")
    return [(name.strip(), require_non_negative(number, flag)) for name, number in re.findall(_PAIR, text)]
