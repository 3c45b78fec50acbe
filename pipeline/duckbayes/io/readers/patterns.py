"""Regular expressions for the text of cells, valid in both RE2 and Python, and conversion from local formats."""

import datetime
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.io.columns import get_text_bytes, match_pattern
from duckbayes.values import list_marks

GROUP_SEPARATORS = " '’\u00a0\u2009\u202f"  # They separate thousands with either decimal mark.
_GROUP_SPACE = f"[{GROUP_SEPARATORS}]"
_FULL_WIDTH = dict(zip("０１２３４５６７８９．，－＋−", "0123456789.,-+-", strict=True))


def _build_number_pattern(decimal: str, thousands: str) -> str:
    lakhs = rf"[1-9]\d?(?:{thousands}\d\d)+{thousands}\d{{3}}|" if thousands == "," else ""
    integer = rf"(?:{lakhs}[1-9]\d{{0,2}}(?:(?:{thousands}\d{{3}})+|(?:{_GROUP_SPACE}\d{{3}})+)|\d+)"
    unsigned = rf"(?:{integer}(?:{decimal}\d+)?|{decimal}\d+)(?:[eE][+-]?\d+)?"
    return rf"^(?:[+-]?{unsigned}|\({unsigned}\)|{unsigned}-)$"


NUMBER = {".": _build_number_pattern(r"\.", ","), ",": _build_number_pattern(",", r"\.")}  # By decimal mark.
PLAIN_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
# Text that is no evidence of a column's type: a missing mark, a similar abbreviation, infinity or a spreadsheet error.
MISSING_MARKER = (
    rf"(?i)^(?:|{'|'.join(map(re.escape, list_marks('missing')))}"
    r"|[a-z]\. ?[a-z]\.|\.[a-z]|[?.–—-]+|[+-]?inf(?:inity)?|#[a-z/0]+[!?])$"
)
RULE = r"^[-=_+:|*~ ]*$"
YEAR_FIRST_DATE = r"^\d{4}[-/.]\d\d?[-/.]\d\d?(?:[ T]|$)"
YEAR_LAST_DATE = (
    r"^(?P<first>\d\d?)(?:/|-|\. ?)(?P<second>\d\d?)(?:/|-|\. ?)(?P<year>[12]\d{3}|9999)"
    r"(?:,?[ T]+(?P<hour>\d\d?):(?P<minute>\d\d)(?P<seconds>:\d\d(?:\.\d+)?)? ?(?P<meridiem>[AaPp][Mm])?)?$"
)
_match_date = re.compile(YEAR_LAST_DATE).match


def normalize_width(text: pa.Array) -> pa.Array:
    """Return `text` trimmed, with ASCII for full-width digits and the typographic minus sign."""
    text = pc.utf8_trim_whitespace(text)
    if get_text_bytes(text).min(initial=0) < 0 and match_pattern(text, f"[{''.join(_FULL_WIDTH)}]").true_count:
        for wide, narrow in _FULL_WIDTH.items():
            text = pc.replace_substring(text, wide, narrow)
    return text


def convert_numbers(text: pa.Array, decimal_marks: Sequence[str]) -> pa.Array:
    """Return `text` with each number in the form 1234.5, read with the first of `decimal_marks` that is valid."""
    normalized = normalize_width(text)
    for mark in reversed(decimal_marks):
        numbers = pc.replace_substring(normalized, "," if mark == "." else ".", "")
        if mark == ",":
            numbers = pc.replace_substring(numbers, ",", ".")
        if match_pattern(numbers, r"[^\d.-]|-$").true_count:
            numbers = pc.replace_substring_regex(numbers, _GROUP_SPACE, "")
            numbers = pc.replace_substring_regex(numbers, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
        text = pc.if_else(match_pattern(normalized, NUMBER[mark]), numbers, text)
    return text


def convert_date(text: str, order: str) -> str | None:
    """Return the ISO form of a date whose year is last, or None if `text` is no date in `order` (dmy or mdy)."""
    if not (parts := _match_date(text.strip())):
        return None
    day, month = (parts["first"], parts["second"]) if order == "dmy" else (parts["second"], parts["first"])
    try:
        date = datetime.date(int(parts["year"]), int(month), int(day))
    except ValueError:
        return None
    if not parts["hour"]:
        return str(date)
    hour = int(parts["hour"])
    if parts["meridiem"]:
        hour = hour % 12 + 12 * (parts["meridiem"].lower() == "pm")
    return f"{date} {hour:02}:{parts['minute']}{parts['seconds'] or ':00'}"


def convert_dates(text: pa.Array, order: str) -> pa.Array:
    """Return `text` with each date in `order` in ISO form."""
    encoded = text.dictionary_encode()
    dates = [convert_date(value, order) or value for value in encoded.dictionary.to_pylist()]
    return pa.array(dates, pa.string()).take(encoded.indices)


def diagnose_date_serials(column: str, texts: Sequence[str]) -> str:
    """Return a hint if all `texts` of `column` could be a spreadsheet's serial numbers of days from 1954 to 2091."""
    if texts and all(re.fullmatch(r"[2-6]\d{4}(?:\.\d+)?", text.strip()) for text in texts):
        return f"{column!r} has a spreadsheet's serial numbers for dates: format it as dates, and save again."
    return ""
