"""The library's exceptions. Each message names a cause and a hint, and each class is one exit code."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from duckbayes.common.redaction import redact_passwords


class DuckbayesError(ValueError):
    """The work could not be done, and nothing was changed."""

    exit_code = 1

    def __init__(self, *arguments: object) -> None:
        """Store `arguments` without passwords, since a message may quote any text that the user gave."""
        super().__init__(*(redact_passwords(text) if isinstance(text, str) else text for text in arguments))


class UsageError(DuckbayesError):
    """The options contradict each other, or one has a value that it cannot take."""

    exit_code = 2


class GateError(DuckbayesError):
    """A quality gate refused the data. The last good model and output stay."""

    exit_code = 3


def is_interruption(error: BaseException) -> bool:
    """Return whether `error` is Ctrl-C, which DuckDB reports as an exception of its own."""
    return isinstance(error, KeyboardInterrupt) or (
        not isinstance(error, DuckbayesError) and bool(re.search("KeyboardInterrupt|[Qq]uery interrupted", str(error)))
    )


def format_names(names: Iterable[object], max_count: int = 12) -> str:
    """Return `names` quoted for a message, with long names and those after the first `max_count` abbreviated."""
    texts = [str(name) for name in names]
    quoted = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:max_count])
    return quoted if len(texts) <= max_count else f"{quoted} and {len(texts) - max_count:,} more"


def suggest_name(name: str, known: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the closest of `known` to `name`, or ''."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case)
    nearest.sort(key=lambda near: sorted(near) != sorted(name.lower()))  # Transpositions come first.
    return f" Did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""


def format_count(count: float, noun: str, nouns: str | None = None) -> str:
    """Return `count` with `noun` or its plural `nouns`, such as `1 row` or `1,200 rows`."""
    return f"{count:,.0f} {noun if count == 1 else nouns or noun + 's'}"


def get_first_line(error: object) -> str:
    """Return the first line of the message of a library's `error`, without its full stop."""
    return str(error).strip().partition("\n")[0].rstrip(".!")
