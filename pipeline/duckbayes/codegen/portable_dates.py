"""Date parsing for exported queries, in the string functions that PostgreSQL, SQLite and Spark share."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckbayes.codegen.portable import PortableQuery

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def emit_hours(query: "PortableQuery", text: str) -> str:
    """Return what `_nb_hours` gives for the trimmed lower-case column `text`, or null if that is no date or time."""
    padded = query.define(f"'  ' || {text} || case when {text} like '____-__-_____' then ':00' else '' end")
    colon = query.define(f"nullif({query.find_function}({padded}, ':'), 0)")
    date_text = query.define(f"coalesce({query.trim_end('rtrim', f'substr({padded}, 1, {colon} - 3)', 't')}, {padded})")
    minutes = _emit_minutes(query, query.define(f"coalesce(substr({padded}, {colon} - 2), '00:00')"))
    return f"24 * {_emit_days(query, date_text)} + floor({minutes} / {query.quote_number(60.0)})"


def _emit_integer(query: "PortableQuery", text: str, maximum: int) -> str:
    """Return a column with the whole number in `text`, or null if it is other text or above `maximum`."""
    text = query.define(text)
    is_integer = f"length({text}) between 1 and 4 and {query.trim_characters(text, '0123456789')} = ''"
    number = query.define(f"case when {is_integer} then cast({text} as integer) end")
    return query.define(f"case when {number} <= {maximum} then {number} end")


def _emit_minutes(query: "PortableQuery", time: str) -> str:
    """Return the minutes since midnight in UTC of the column `time`, whose third character is the first colon."""
    hour = _emit_integer(query, query.trim_characters(f"substr({time}, 1, 2)", " t"), 23)
    hour = f"case when {time} like '%pm' then {hour} % 12 + 12 when {time} like '%am' then {hour} % 12 else {hour} end"
    sign_index = query.define(f"nullif({query.find_function}(replace({time}, '-', '+'), '+'), 0)")
    offset_text = f"substr(replace(substr({time}, {sign_index} + 1), ':', '') || '00', 1, 4)"
    offset = _emit_integer(query, offset_text, 2359)
    offset_minutes = f"({offset} - 40 * ({offset} - {offset} % 100) / 100)"
    signed_offset = f"coalesce(case when {time} like '%-%' then -1 else 1 end * {offset_minutes}, 0)"
    return query.define(f"60 * {hour} + {_emit_integer(query, f'substr({time}, 4, 2)', 59)} - {signed_offset}")


def _emit_days(query: "PortableQuery", text: str) -> str:
    """Return the days since 1970 of the date in the column `text`, and 0 if it is blank."""
    for separator in ("-", "/", ".", ",", "年", "月", "日", "  "):
        text = query.define(f"replace({text}, '{separator}', ' ')")
    text = query.define(f"trim({text})")
    is_compact = f"length({text}) = 8 and {query.trim_characters(text, '0123456789')} = ''"
    separated = f"substr({text}, 1, 4) || ' ' || substr({text}, 5, 2) || ' ' || substr({text}, 7)"
    rest = query.define(f"case when {is_compact} then {separated} else {text} end || '   '")
    tokens = []
    for _ in range(3):
        space = f"{query.find_function}({rest}, ' ')"
        tokens.append(query.define(f"substr({rest}, 1, {space} - 1)"))
        rest = query.define(f"substr({rest}, {space} + 1)")
    first, second, third = (_emit_integer(query, token, 9999) for token in tokens)
    names = " ".join(f"when '{name}' then {number}" for number, name in enumerate(_MONTHS, 1))
    first_name, second_name = (query.define(f"case substr({token}, 1, 3) {names} end") for token in tokens[:2])
    layouts = [  # A condition, then the year, the month and the day.
        (
            f"length({tokens[0]}) = 4 and {first} > 0",
            first,
            second,
            f"case {tokens[2]} when '' then 1 else {third} end",
        ),
        (f"{first_name} > 0 and length({tokens[1]}) = 4", second, first_name, "1"),
        (f"{first_name} > 0 and length({tokens[2]}) = 4", third, first_name, second),
        (f"{second_name} > 0 and length({tokens[2]}) = 4", third, second_name, first),
    ]
    year, month, day = (
        query.define(f"case {' '.join(f'when {layout[0]} then {layout[index]}' for layout in layouts)} end")
        for index in (1, 2, 3)
    )
    leap_day = f"case when {year} % 4 = 0 and ({year} % 100 != 0 or {year} % 400 = 0) then 1 else 0 end"
    day_count = query.define(
        f"case when {month} = 2 then 28 + {leap_day} when {month} in (4, 6, 9, 11) then 30 else 31 end"
    )
    # Howard Hinnant's `days_from_civil`, whose years start in March.
    year = query.define(f"{year} - case when {month} < 3 then 1 else 0 end + {query.quote_number(0.0)}")
    days = (
        f"365 * {year} + floor({year} / 4) - floor({year} / 100) + floor({year} / 400) "
        f"+ floor((153 * (({month} + 9) % 12) + 2) / {query.quote_number(5.0)}) + {day} - 719469"
    )
    is_valid = f"{month} between 1 and 12 and {day} between 1 and {day_count}"
    return query.define(f"case when {text} = '' then 0 when {is_valid} then {days} end")
