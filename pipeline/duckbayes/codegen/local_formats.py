"""SQL that converts text in a column's local number or date format, as the reader does for a file.

It uses only string functions that every dialect has. Text in standard form passes through, as a dataset holds that.
"""

from duckbayes.features.builders import SqlBuilder
from duckbayes.features.units import list_thousands_patterns
from duckbayes.io.readers.patterns import GROUP_SEPARATORS

_NUMBER_CHARACTERS = f"0123456789.,+-{GROUP_SEPARATORS}"


def emit_standard_text(query: SqlBuilder, text: str, column_format: str, has_thousands_points: bool) -> str:
    """Return the column `text`, in `column_format` (".", ",", "dmy" or "mdy"), in standard form.

    With a decimal comma, 1.234 is 1234 if `has_thousands_points`, and otherwise a decimal in standard form.
    """
    if column_format in ("dmy", "mdy"):
        return _emit_standard_date(query, text, is_day_first=column_format == "dmy")
    is_numeric = f"{query.delete_characters(text, _NUMBER_CHARACTERS)} = ''"
    thousands_mark, patterns = list_thousands_patterns(column_format)
    patterns = patterns if column_format == "." or has_thousands_points else patterns[:-1]
    has_thousands = " or ".join(f"{text} like '{pattern}'" for pattern in patterns)
    digits = query.define(f"case when {has_thousands} then replace({text}, '{thousands_mark}', '') else {text} end")
    standard = f"replace({query.delete_characters(digits, GROUP_SEPARATORS)}, ',', '.')"
    return query.define(f"case when {is_numeric} then {standard} else {text} end")


def _emit_standard_date(query: SqlBuilder, text: str, is_day_first: bool) -> str:
    """Return `text` with its year moved to the front, if it starts with two short numbers and a four-digit year."""
    rest, parts = query.define(f"replace(replace(trim({text}), '.', '/'), '-', '/')"), []
    for _ in range(2):
        separator = query.define(f"nullif({query.find_function}(substr({rest}, 1, 3), '/'), 0)")
        parts.append(f"substr('00' || substr({rest}, 1, {separator} - 1), {separator}, 2)")
        rest = query.define(f"substr({rest}, {separator} + 1)")
    day, month = parts if is_day_first else reversed(parts)
    year = query.define(f"substr({rest}, 1, 4)")
    is_year = f"length({year}) = 4 and {query.trim_characters(year, '0123456789')} = ''"
    time = f"substr(trim({text}), length(trim({text})) - length({rest}) + 5)"
    return query.define(f"case when {is_year} then {year} || '-' || {month} || '-' || {day} || {time} else {text} end")
