"""Columns that identify a row or a person, and so are left out of a model unless the user gives them a role."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Floats, Mask, to_numpy
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import IDENTIFIER, RoleDecision
from duckbayes.features.person_names import GIVEN_NAMES, KNOWN_NAMES
from duckbayes.features.raw_values import ValuePool

MIN_ROWS = 100  # Fewer rows say too little about how often values repeat.
UNIQUE_FRACTION = 0.95  # From this ratio of distinct values to rows, a column is unique.
DISTINCT_TEXT = RoleDecision(IDENTIFIER, "almost every value is distinct")

_MAX_SINGLETON_FRACTION = 0.5
_MIN_DISTINCT = 10  # Fewer distinct values than this are categories, unless they are e-mail addresses.
_MIN_MATCH_FRACTION = 0.4

_STREET_TYPES = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|court|ct|way|place|pl|terrace|close"
_EMAIL = re.compile(r"[\w.%+-]@[\w-]+\.\w")
_PATTERNS = {
    "phone or account numbers": (
        r"(?=(?:\D*\d){9,19}(?!\d))(?!\d{1,3}(?:[ .]\d{3})+(?:\.\d+)?$|\+?\d+\.\d+$|[1-9]\d*-\d+$|[1-9]\d*$|00\d+$)"
        r"\+?\(?\d[\d ()./-]+(?: ?(?:x|ext\.?) ?\d+)?|\d{3}-\d{4}|[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3,7}(?: ?[A-Z\d]{1,3})?"
    ),
    "network addresses": r"\d{1,3}(?:\.\d{1,3}){3}(?:/\d+)?|(?i:(?:[\da-f]{0,4}:){4,7}[\da-f]{1,4})",
    "street addresses": (
        rf"(?is:\d+[a-z]?,? (?:[\w.'-]+ ){{1,3}}(?:{_STREET_TYPES})\b.{{0,60}}"
        r"|[\w .-]{1,30}(?:straße|strasse|str\.|straat|weg|gasse) \d+.{0,40}|\d+,? (?:rue|avenue|calle) .{1,60})"
    ),
}
_PERSON = (
    "first|last|full|given|family|middle|maiden|sur|fore|nick|vor|nach|user|person|customer|client|contact|patient"
    "|employee|member|passenger|applicant|student|owner|holder|guest|recipient|sender|borrower|driver"
)
_NAME_HEADER = re.compile(rf"(?:^| )(?:(?:{_PERSON}) ?name|[fl]name|apellidos?|pr[eé]nom|氏名|姓名|名前)$")
_CONTACT_HEADER = re.compile(
    r"(?:^| )(?:(?:tele|cell)?phone|tel|mobile|fax|msisdn|ssn|iban|passport|address|login|password)(?: n[or]| number)?$"
)
_KEY_HEADER = re.compile(r"(?:^| )(?:id|key|no|nr|number|ref|reference|serial)$")
_TIME_HEADER = re.compile(r"time|date|epoch|(?:^| )(?:ts|at|created|updated)$")
_NAME_WORD = re.compile(r"[^\W\d_]+")
_CAPITALIZED_WORDS = re.compile(r"[^\W\d_a-z](?:[^\W\d_]|['’.-])*(?:,? [^\W\d_a-z](?:[^\W\d_]|['’.-])*){1,3}")
# RE2 syntax: addresses and handles, seven or more digits, and a title or a known given name with what follows it.
_PERSONAL_SPAN = (
    r"[\p{Latin}\d._%+-]*@[\p{Latin}\d_.-]+|(?:\d[ ().-]{0,2}){6,}\d"
    rf"|\b(?:Mrs?\.?|Ms\.?|Miss|Dr\.?|{'|'.join(sorted(name.title() for name in GIVEN_NAMES))})"
    r"(?: \p{Lu}\.?)?(?: \p{Lu}[\p{Ll}'][\pL-]+){1,2}"
)


def detect_personal_data(column: ColumnCounts) -> RoleDecision | None:
    """Return the identifier role if the values of `column` identify people, however often they repeat."""
    description = _describe_personal_numbers(column) if _is_all_numbers(column) else _describe_personal_texts(column)
    return RoleDecision(IDENTIFIER, f"it holds {description}") if description else None


def detect_numeric_key(column: ColumnCounts) -> RoleDecision | None:
    """Return the identifier role if `column` holds distinct whole numbers that are no measurements."""
    row_count = column.value_rows.sum()
    if row_count < MIN_ROWS or len(column.value_rows) < UNIQUE_FRACTION * row_count:
        return None
    numbers, number_rows = column.distribution[0], column.rows[np.isfinite(column.raw_values.numbers)].sum()
    if number_rows < UNIQUE_FRACTION * row_count or (numbers != np.floor(numbers)).any():
        return None
    header = split_header(column.name)
    if _TIME_HEADER.search(header) and _count_digits(numbers) >= 9:  # Seconds or milliseconds since 1970.
        return None
    is_key = _KEY_HEADER.search(header) or _count_digits(numbers) >= 9 or _is_serial(numbers, number_rows)
    return RoleDecision(IDENTIFIER, "a serial key") if is_key else None


def detect_distinct_values(column: ColumnCounts) -> RoleDecision | None:
    """Return the identifier role if most rows of `column` have a value of their own, so that none generalizes."""
    row_count = column.value_rows.sum()
    if row_count < MIN_ROWS:
        return None
    if len(column.value_rows) >= UNIQUE_FRACTION * row_count:
        return DISTINCT_TEXT
    if column.singleton_fraction > _MAX_SINGLETON_FRACTION:
        return RoleDecision(IDENTIFIER, "most rows have a value that no other row has", is_provisional=True)
    return None


def has_capitalized_phrases(column: ColumnCounts) -> bool:
    """Return whether the values of `column` have the form of full names: two to four capitalized words."""
    texts = column.sample_texts
    return sum(bool(_CAPITALIZED_WORDS.fullmatch(text)) for text in texts) >= 0.8 * len(texts)


def redact_personal_data(texts: pa.Array) -> pa.Array:
    """Return `texts` with a space in place of each e-mail address, handle, long number and recognizable full name."""
    return pc.replace_substring_regex(texts, _PERSONAL_SPAN, " ")


def _is_all_numbers(column: ColumnCounts) -> bool:
    is_text = np.isinf(column.raw_values.numbers) | column.raw_values.padded
    is_text |= column.raw_values.match_predicate(_match_plus_signs)  # As in an international phone number.
    return bool(column.rows[is_text].sum() <= 0.05 * column.value_rows.sum())


def _match_plus_signs(pool: ValuePool) -> Mask:
    return to_numpy(pc.starts_with(pool.display_values, "+"), False)


def _describe_personal_numbers(column: ColumnCounts) -> str | None:
    numbers, header = column.distribution[0], split_header(column.name)
    if len(numbers) < _MIN_DISTINCT or (numbers != np.floor(numbers)).any() or _TIME_HEADER.search(header):
        return None
    is_named = _CONTACT_HEADER.search(header) and np.median(numbers) >= 1e6
    # The lengths of phone numbers and of card numbers. Product codes have 8, 12, 13 or 14 digits.
    has_length = len(numbers) > 2 * _MIN_DISTINCT and _count_digits(numbers) in (10, 11, 15, 16)
    return "phone or account numbers" if is_named or has_length else None


def _describe_personal_texts(column: ColumnCounts) -> str | None:
    texts = [text for text in column.sample_texts if len(text) <= 120]
    min_matches = _MIN_MATCH_FRACTION * len(column.sample_texts)
    email_count = sum(text.count(" ") <= 3 and bool(_EMAIL.search(text)) for text in texts if "@" in text)
    if email_count >= min_matches / 2:
        return "e-mail addresses"
    if len(column.value_rows) < _MIN_DISTINCT:
        return None
    for description, pattern in _PATTERNS.items():
        if _has_matches(re.compile(pattern).fullmatch, texts, min_matches):
            return description
    header = split_header(column.name)
    if _CONTACT_HEADER.search(header) and len(column.value_rows) > 5 * _MIN_DISTINCT:
        return "contact details"
    is_named = _NAME_HEADER.search(header) or (header == "name" and has_capitalized_phrases(column))
    return "names of people" if is_named or _has_matches(_is_known_name, texts, min_matches) else None


def _has_matches(predicate: Callable[[str], object], texts: list[str], min_count: float) -> bool:
    """Return whether `min_count` of `texts` satisfy `predicate`. A probe of a dozen rules most columns out."""
    return any(map(predicate, texts[:: len(texts) // 12 + 1])) and sum(map(bool, map(predicate, texts))) >= min_count


def _is_known_name(text: str) -> bool:
    """Return whether `text` is a few words, one of which is a frequent name: two, if they are many or in lower case."""
    words = _NAME_WORD.findall(text)
    if not 1 <= len(words) <= 7 or any(map(str.isdigit, text)):
        return False
    is_short_and_capitalized = len(words) <= 5 and sum(word.islower() for word in words) < len(words) / 2
    return sum(word.lower() in KNOWN_NAMES for word in words) >= (
        1 if is_short_and_capitalized or len(words) <= 2 else 2
    )


def split_header(name: str) -> str:
    """Return the words of the column name `name` in lower case, separated by spaces, without a trailing index."""
    return re.sub(r"[\W\d_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def _count_digits(numbers: Floats) -> int:
    """Return the number of digits that nearly all of the sorted `numbers` have, or 0 if their lengths vary."""
    low, high = numbers[len(numbers) // 50], numbers[-1 - len(numbers) // 50]
    return len(f"{low:.0f}") if low > 0 and len(f"{low:.0f}") == len(f"{high:.0f}") else 0


def _is_serial(numbers: Floats, row_count: float) -> bool:
    """Return whether the sorted whole `numbers` of `row_count` rows lie too close to be all distinct by chance."""
    # Measurements drawn at random from a span of this many steps would repeat about this often.
    step = np.gcd.reduce(np.minimum(np.diff(numbers), 2.0**62).astype(np.int64))
    span = 2 * (numbers[len(numbers) * 3 // 4] - numbers[len(numbers) // 4]) / step
    chance_repeats = row_count - span * -np.expm1(-row_count / span)
    return bool(chance_repeats > 10 and row_count - len(numbers) < chance_repeats / 5)
