"""Rules in SQL that several packages use."""

import re
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from duckbayes import values
from duckbayes.common import scratch
from duckbayes.common.templates import render_sql
from duckbayes.io.readers.patterns import MISSING_MARKER
from hypothesis import example, given
from hypothesis import strategies as st


@pytest.mark.parametrize("kind", ["null", "missing"])
def test_python_and_the_readers_use_the_marks_of_the_macro(kind):
    [(marks,)] = scratch.connect().execute(f"select _nb_{kind}_marks()").fetchall()
    assert values.list_marks(kind) == marks
    assert all(re.match(MISSING_MARKER, mark.upper()) for mark in marks)


def test_timestamps_are_in_utc_in_any_session_time_zone():
    expected = {
        "2024-03-01": "2024-03-01 00:00:00",
        "2024-03-01T10:00:00.5": "2024-03-01 10:00:00.5",
        "2024-03-01T10:00:00Z": "2024-03-01 10:00:00",
        "2024-03-01 10:00:00.25+02:00": "2024-03-01 08:00:00.25",
        "2024-03-01 10:00-05": "2024-03-01 15:00:00",
        "2024-03-01 10:00:00 Europe/Paris": "2024-03-01 09:00:00",
        "2024-03-01 10:00:00 PM": "2024-03-01 22:00:00",
        "1 Mar 2024": "2024-03-01 00:00:00",
        "01-02-03": None,
        "2024": None,
    }
    query = "select raw, _nb_cast_timestamp(raw)::varchar from unnest(?) as cells (raw)"
    with scratch.connect() as connection:
        connection.execute(render_sql("macros/timestamp").replace("create or replace", "create temp"))
        connection.execute("set session timezone = 'Asia/Tokyo'")
        assert dict(connection.execute(query, [list(expected)]).fetchall()) == expected


@given(st.lists(st.from_regex(r"[A-Za-z][\w-]{0,4}( [A-Za-z0-9][\w-]{0,3})?", fullmatch=True), min_size=1, max_size=3))
@example(["NaN", "Null", "TRUE", "e5", "Mar", "Tech Support"])
@example(["Mar 1 2024"])
def test_the_fast_paths_for_words_agree_with_the_macros(texts):
    query = "select _nb_key(raw), _nb_fallback_key(raw) from unnest(?) as cells (raw)"
    keys, fallback_keys = zip(*scratch.connect().execute(query, [texts]).fetchall(), strict=True)
    assert values.compute_keys(pa.array(texts), exact=False).to_pylist() == list(keys)
    assert values.compute_fallback_keys(pa.array(texts)).to_pylist() == list(fallback_keys)


def test_python_trims_the_spaces_of_the_macro():
    characters = [chr(code) for code in range(1, 0x10000) if not 0xD800 <= code < 0xE000]
    query = "select raw from unnest(?) as cells (raw) where _nb_trim(raw) is null"
    blanks = {text for (text,) in scratch.connect().execute(query, [characters]).fetchall()}
    assert blanks == set(values.SPACES)


def test_a_timestamp_without_minutes_does_not_depend_on_the_other_cells():
    expected = datetime(2024, 1, 1, 10, tzinfo=UTC).timestamp() / 3600
    for others in ([], ["n/a"]):
        assert values.parse_hours(pa.array(["2024-01-01T10", *others]))[0] == expected
