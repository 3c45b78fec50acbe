"""Recognition of numbers that are written with a unit or a currency sign."""

import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Mask, to_numpy

CURRENCY_SIGNS = "$€£¥₹₩₽￥"
_SPACE = r"[ \x{a0}\x{202f}]"
_NUMBER = rf"[-+−]?\d(?:[\d.,']|{_SPACE}\d{{3}})*"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[{CURRENCY_SIGNS}]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|Rs){_SPACE}*"
_WORD = r"\pL{1,10}(?:/\pL{1,6})?[²³.]?"
# Letters straight after digits are mostly a code, such as seat 12A, unless they are a common unit.
_UNIT = (
    rf"(?:{_SPACE}?[%°℃円元{CURRENCY_SIGNS}][CF]?|{_SPACE}+{_WORD}"
    r"|[kmc]?[gml][²³]?|lbs?|oz|ft|mi|ms|min|[hs]|km/h|mph|[kK]Wh?|[KkMGT]B)"
)
_QUANTITY_START = rf"^[-+−(]*(?:\d|{_CURRENCY})"
_BOUND = rf"[<>≤≥] ?{_NUMBER}|{_NUMBER}\+"  # A censored value, such as <5 or 65+, is read as its bound.
_QUANTITY = rf"^(?:[-+−(]?{_CURRENCY}\(?{_NUMBER}\)?{_SPACE}?(?:[kKM]|/?{_WORD})?|\(?{_NUMBER}{_UNIT}\)?|{_BOUND})$"


def list_thousands_patterns(decimal_mark: str) -> tuple[str, list[str]]:
    """Return the thousands mark, and the LIKE patterns of numbers in which it is one: three digits follow it.

    The last pattern is for a number that ends with those digits, such as 1.234.
    """
    mark = "." if decimal_mark == "," else ","
    return mark, [f"%{mark}___{ending}" for ending in (".%", ",%", "")]


def match_quantities(texts: pa.Array) -> Mask:
    """Return which of the trimmed `texts` are a number with a unit or a currency, such as $5.20, 12 kg or 45%."""
    # Compiling the Unicode classes of the whole pattern takes milliseconds, which most columns can skip.
    is_candidate = to_numpy(pc.match_substring_regex(texts, _QUANTITY_START), False)
    return to_numpy(pc.match_substring_regex(texts, _QUANTITY), False) if is_candidate.any() else is_candidate
