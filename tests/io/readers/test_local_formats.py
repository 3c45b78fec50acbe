"""Local numbers and dates are read by the column's evidence, and never guessed."""

import pyarrow as pa
import pytest
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from reading import read_columns, write_file

pytestmark = pytest.mark.usefixtures("sh")


def convert_cells(cells, separator="\t", **options):
    rows = "".join(f"{cell}{separator}A\n" for cell in cells.split(" / "))
    return " / ".join(read_columns(write_file(f"x{separator}label\n{rows}"), **options)["x"])


@pytest.mark.parametrize(
    ("typed", "standard"),
    [
        ("1,5 / 20 / -0,25", "1.5 / 20 / -0.25"),
        ("1.234 / 1.234,5 / 2.500.300", "1234 / 1234.5 / 2500300"),
        ("1,234 / 1,234.5 / 12,34,567", "1234 / 1234.5 / 1234567"),
        ("1,234 / 0,5", "1.234 / 0.5"),
        ("1 234,5 / 15\u00a0000 / 7", "1234.5 / 15000 / 7"),
        ("1'234.5 / 7", "1234.5 / 7"),
        ("1,5E+03 / 2", "1.5E+03 / 2"),
        ("NA / 1,5 / ? / n/a", "NA / 1.5 / ? / n/a"),
        ("1,5 / 2.5", "1.5 / 2.5"),
        ("−12.5 / １２ / (3.25) / 4.5-", "-12.5 / 12 / -3.25 / -4.5"),
        ("01/02/2024 / 31/01/2024", "2024-02-01 / 2024-01-31"),
        ("1/2/2024 / 1/31/2024 / NA", "2024-01-02 / 2024-01-31 / NA"),
        ("31.01.2024 / 2024-03-04", "2024-01-31 / 2024-03-04"),
        ("05-05-2024", "2024-05-05"),
        ("1/31/2024 12:05 AM / 1/2/2024 1:05:09 PM", "2024-01-31 00:05:00 / 2024-01-02 13:05:09"),
    ],
)
def test_the_format_is_inferred_from_the_column(typed, standard):
    assert convert_cells(typed) == standard


@pytest.mark.parametrize(
    "typed",
    [
        "1,2 / 1,2,3 / 3",
        "1.234 / 2.500 / 007 / 1.10",
        "192.168.100.200 / 10.0.0.1",
        "1,5 / small / large",
        "(1) / (2) / 3-",
        "1.2.10 / 1.2.11",
        "01/02/2024 / soon / never",
        "2024/1/5 / 5 Jan 2024",
    ],
)
def test_other_columns_stay_as_typed(typed):
    assert convert_cells(typed) == typed


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("1,234 / 12", "'1,234' may .*--decimal"),
        ("1,234 / 1.5 / 2,5", "different decimal marks"),
        ("01/02/2024 / 03/04/2024", "'01/02/2024' may .*--date-order"),
        ("31/01/2024 / 01/31/2024", "opposite orders"),
    ],
)
def test_ambiguity_is_an_error_unless_the_column_is_kept_as_typed(typed, message):
    with pytest.raises(DuckbayesError, match=message):
        convert_cells(typed)
    assert convert_cells(typed, as_typed=("X",)) == convert_cells(typed, verbatim=["x"]) == typed


def test_options_resolve_the_ambiguity():
    assert convert_cells("1,234 / 12", decimal=".") == "1234 / 12"
    assert convert_cells("1,234 / 12", decimal=",") == "1.234 / 12"
    assert convert_cells("1.234 / 12", decimal=",") == "1234 / 12"
    assert convert_cells("1,2 / 3", decimal=".") == "1,2 / 3"
    assert convert_cells("01/02/2024", date_order="mdy") == "2024-01-02"
    with pytest.raises(DuckbayesError, match="no date in the order mdy"):
        convert_cells("31/01/2024", date_order="mdy")


def test_a_point_before_three_digits_is_ambiguous_between_semicolons():
    with pytest.raises(DuckbayesError, match="--decimal"):
        convert_cells("1.234 / 12", ";")
    assert convert_cells("1.234 / 0.125", ";") == "1.234 / 0.125"


@pytest.mark.parametrize("names", [None, ["income"]])
def test_another_column_shows_the_decimal_mark(names):
    text = "income;rate\n15.000;0,5\n900;1\n"
    assert read_columns(write_file(text), names)["income"] == ["15000", "900"]
    assert read_columns(write_file(text.replace(",", ".")), names)["income"] == ["15.000", "900"]
    assert read_columns(write_file('income,rate\n"15,000",0.5\n900,1\n'), names)["income"] == ["15000", "900"]
    with pytest.raises(DuckbayesError, match="--decimal"):
        read_columns(write_file(text.replace(";", "\t")), names)


@pytest.mark.usefixtures("small_chunks")
def test_evidence_in_the_last_row_counts():
    assert convert_cells("01/02/2024 / " * 200 + "01/31/2024") == "2024-01-02 / " * 200 + "2024-01-31"
    assert convert_cells("7 / " * 200 + "1,5") == "7 / " * 200 + "1.5"
    assert convert_cells("1.234 / " * 200 + "1,5", ";") == "1234 / " * 200 + "1.5"
    assert convert_cells("1.234 / " * 200 + "2.500.300", ";") == "1234 / " * 200 + "2500300"
    assert convert_cells("1,2 / " * 200 + "1,2,3") == "1,2 / " * 200 + "1,2,3"


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("last", ["1,5", "2.500.300"])
def test_evidence_that_comes_too_late_is_an_error(last):
    with pytest.raises(DuckbayesError, match=r"'1\.234' came long before .*--decimal ,"):
        convert_cells("1.234 / " * 200 + last)


def test_text_in_a_typed_source_is_read_the_same_way():
    table = pa.table({"x": pa.array(["1,5", "2", "1,5"]).dictionary_encode()})
    assert read_columns(table) == {"x": ["1.5", "2", "1.5"]}


def test_stored_values_show_whether_a_column_was_kept_as_typed():
    assert readers.has_local_format(pa.array(["1,2", "1,2,3", None]))
    assert readers.has_local_format(pa.array(["01/02/2024", "soon"]))
    assert not readers.has_local_format(pa.array(["1.234", "1.5", "NA", "12"]))
    assert not readers.has_local_format(pa.array(["2024-01-31", "Paris, TX"]))
    assert not readers.has_local_format(pa.array([], pa.string()))


@pytest.mark.parametrize(
    "cells", ["1,2 / 3 / 2,3 / 1", "1,2 / 1,3 / 2", "2,1 / 1 / 2", "101,102 / 103 / 102,103 / 101"]
)
def test_lists_of_codes_are_not_numbers(cells):
    values = cells.split(" / ")
    assert read_columns(write_file("x,rate\n" + "".join(f'"{value}",0.5\n' for value in values)))["x"] == values
    assert read_columns(pa.table({"x": values}))["x"] == values
    assert convert_cells(cells, decimal=",") == cells.replace(",", ".")
    with pytest.raises(DuckbayesError, match=r"number or a list.*--as-typed 'x'"):
        convert_cells(cells, ";")


def test_a_decimal_comma_between_commas_needs_a_cell_that_is_no_list():
    assert read_columns(write_file('x,y\n"12,5",A\n"7,05",B\n'))["x"] == ["12.5", "7.05"]
    assert read_columns(write_file('x,y\n"1,5",A\n5,B\n"2,5",B\n'))["x"] == ["1.5", "5", "2.5"]
    with pytest.raises(DuckbayesError, match="number or a list"):
        read_columns(write_file('x,y\n"1,7",A\n"2,9",B\n'))


@pytest.mark.parametrize("odd_cells", [["k.A."] * 50, ["."] * 50, ["refused"] * 12, ["1,2,5"], ["ca. 3", "x", "?!"]])
def test_odd_cells_do_not_stop_the_conversion_of_numbers(odd_cells):
    cells = [f"{n},0{n % 9}" for n in range(40)] + odd_cells
    assert convert_cells(" / ".join(cells)).split(" / ") == [f"{n}.0{n % 9}" for n in range(40)] + odd_cells


def test_one_cell_in_another_convention_does_not_overrule_the_column():
    assert convert_cells("1.234 / 2.5" + " / 7,05" * 30) == "1234 / 2.5" + " / 7.05" * 30
    dates = convert_cells("01/02/2024 / 01/31/2024 / soon / 99.99" + " / 31/01/2024" * 30)
    assert dates == "2024-02-01 / 01/31/2024 / soon / 99.99" + " / 2024-01-31" * 30


def read_with_defaults(text, default_formats=None):
    [source] = readers.find_sources([write_file(text)], ReadOptions())
    with source.open() as records:
        rows = pa.Table.from_batches(records.batches(default_formats=default_formats)).to_pylist()
        return rows, records.column_formats


def test_the_formats_of_one_file_resolve_the_ambiguous_cells_of_the_next():
    _, formats = read_with_defaults("a\tb\tc\td\te\tf\n1,05\t1.5\t31/01/2024\t1,2\t7\tx\n2\t2\t01/02/2024\t2\t8\ty\n")
    assert formats == {"a": ",", "b": ".", "c": "dmy", "d": "text"}
    rows, _ = read_with_defaults("A\tb\tc\td\n1.234\t1,234\t03/04/2024\t7,9\n", formats)
    assert rows == [{"A": "1234", "b": "1234", "c": "2024-04-03", "d": "7,9"}]


def test_the_evidence_of_a_column_overrules_its_default():
    rows, formats = read_with_defaults("a\tc\n1.234\t03/04/2024\n1.5\t12/31/2024\n", {"a": ",", "c": "dmy"})
    assert rows[0] == {"a": "1.234", "c": "2024-03-04"}
    assert formats == {"a": ".", "c": "mdy"}
