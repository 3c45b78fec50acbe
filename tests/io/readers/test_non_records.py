"""A line that is not a record is skipped and reported, or is an error that names it. No record is lost."""

import csv
import io

import openpyxl
import pytest
from duckbayes.common.errors import DuckbayesError
from reading import read_columns, write_file

pytestmark = pytest.mark.usefixtures("sh")

HEADER = "id,colour,size,class"
ID_FORMATS = {"integers": "{}", "codes": "r{}"}


def build_rows(id_format="{}", count=120):
    return [
        f"{id_format.format(n + 1)},{['red', 'blue'][n % 2]},{'SL'[n // 2 % 2]},{['yes', 'no', 'no'][n % 3]}"
        for n in range(count)
    ]


def parse_lines(lines):
    """Return the columns of clean CSV lines, by the standard library."""
    names, *rows = csv.reader(lines)
    return {name: [row[index] or None for row in rows] for index, name in enumerate(names)}


def write_lines(lines, end="\n"):
    return write_file("\n".join(lines) + end)


def write_sheet(lines):
    book = openpyxl.Workbook()
    for row in csv.reader(lines):
        book.active.append([cell or None for cell in row])
    book.save("data.xlsx")
    return "data.xlsx"


IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}""}}"' for n in range(4))
EXTRA_LINES = {  # Name: (index among the records, lines).
    "Qualtrics": (0, ["Response ID,Which colour?,What size do you wear?,Did you buy?", IMPORT_IDS]),
    "Qualtrics before 2017": (0, ["ResponseID,Which colour?,What size do you wear?,Did you buy?"]),
    "SurveyMonkey": (0, [",Response,Response,Open-Ended Response"]),
    "translated names": (0, ["Nummer,Farbe,Größe,Klasse"]),
    "units": (0, ["count,name,code,flag"]),
    "types": (0, ["integer,string,string,string"]),
    "HXL tags": (0, ["#id,#colour,#size,#class"]),
    "sqlcmd rule": (0, ["--,------,----,-----"]),
    "rule": (60, ["=====,=====,=====,====="]),
    "short rule": (60, ["-" * 30]),
    "repeated header": (60, [HEADER]),
    "repeated header with a BOM": (60, ['\ufeff"ID",Colour,Size,Class']),
    "comment": (60, ["# checked by Ann, on Monday, twice, again"]),
    "section heading": (30, ["North,,,"]),
    "subtotal": (30, ["Subtotal,,30,"]),
    "subtotal of a group": (30, [",blue Total,15,"]),
    "total": (120, ["Total,120,,"]),
    "short total": (120, ["Total,120"]),
    "notes": (120, [",,,", "Source: CRM export,,,", "Confidential,,,"]),
    "export details": (120, ["", "Exported by,Ann,,"]),
    "sqlcmd footer": (120, ["", "(120 rows affected)"]),
    "padded footer": (120, ["(120 rows),,,"]),
    "Oracle footer": (120, ["", "120 rows selected."]),
}


@pytest.mark.parametrize("id_format", ID_FORMATS)
@pytest.mark.parametrize("case", EXTRA_LINES)
def test_extra_lines_are_skipped_and_reported(caplog, case, id_format):
    rows, (index, lines) = build_rows(ID_FORMATS[id_format]), EXTRA_LINES[case]
    expected = parse_lines([HEADER, *rows])
    path = write_lines([HEADER, *rows[:index], *lines, *rows[index:]])
    assert read_columns(path) == expected
    assert f"line {index + 1 + len(lines)} " in caplog.text
    assert read_columns(path, ["size"]) == {"size": expected["size"]}


@pytest.mark.parametrize("case", ["Qualtrics", "SurveyMonkey", "section heading", "subtotal", "notes"])
def test_extra_rows_of_a_sheet_are_skipped_and_reported(caplog, case):
    rows, (index, lines) = build_rows("r{}"), EXTRA_LINES[case]
    assert read_columns(write_sheet([HEADER, *rows[:index], *lines, *rows[index:]])) == parse_lines([HEADER, *rows])
    assert f"line {index + 1 + len(lines)} " in caplog.text


@pytest.mark.usefixtures("small_chunks")
def test_joined_exports_lose_the_titles_headers_and_footers_of_each(caplog):
    rows = build_rows(count=80)
    preamble = ["Sales report,,,", HEADER, *EXTRA_LINES["Qualtrics"][1]]
    lines = [*preamble, *rows[:60], "(60 rows)", *preamble, *rows[60:], "(20 rows)"]
    assert read_columns(write_lines(lines)) == parse_lines([HEADER, *rows])
    assert "6 non-record lines of data.csv: line 65 (footer)" in caplog.text


TOOL_OUTPUTS = {
    "psql": " id | colour \n----+--------\n  1 | red\n  2 | blue\n(2 rows)\n\n",
    "psql -A": "id|colour\n1|red\n2|blue\n(2 rows)\n",
    "mysql": "+----+--------+\n| id | colour |\n+----+--------+\n|  1 | red    |\n|  2 | blue   |\n+----+--------+\n"
    "2 rows in set (0.00 sec)\n",
    "sqlcmd": "id         ,colour    \n-----------,----------\n          1,red       \n          2,blue      \n\n"
    "(2 rows affected)\n",
    "Markdown": "| id | colour |\n|---:|:-------|\n| 1 | red |\n| 2 | blue |\n",
    "short Markdown": "id|colour\n-|-\n1|red\n2|blue\n",
    "code fence": "```csv\nid,colour\n1,red\n2,blue\n```\n",
    "R write.table": '"id" "colour"\n"1" 1 "red"\n"2" 2 "blue"\n',
    "R write.table with tabs": '"id"\t"colour"\n"1"\t1\t"red"\n"2"\t2\t"blue"\n',
    "R write.table without row names": '"id" "colour"\n1 "red"\n2 "blue"\n',
    "DOS end of file": "id,colour\r\n1,red\r\n2,blue\r\n\x1a",
    "comments": "# made by a script, version 2, on Monday\nid,colour\n1,red\n2,blue\n",
}


@pytest.mark.parametrize("tool", TOOL_OUTPUTS)
def test_a_table_as_a_tool_prints_it_is_read(tool):
    assert read_columns(write_file(TOOL_OUTPUTS[tool])) == {"id": ["1", "2"], "colour": ["red", "blue"]}


def test_a_single_column_loses_its_rule_and_footer_but_keeps_a_missing_value():
    text = "colour\n------\nred\n\nblue\nred\nblue\n\n(5 rows affected)\n"
    assert read_columns(write_file(text)) == {"colour": ["red", None, "blue", "red", "blue"]}


def test_group_names_above_the_column_names_are_not_the_header():
    rows = build_rows()
    assert read_columns(write_lines(["Key,Item,Item,Outcome", HEADER, *rows])) == parse_lines([HEADER, *rows])


def test_the_second_header_row_of_a_survey_names_its_checkbox_columns():
    rows = [f"{n},{'Tea' * (n % 2)},{'Coffee' * (n % 3 > 0)},{['yes', 'no'][n % 2]}" for n in range(1, 30)]
    columns = read_columns(write_lines(["Respondent ID,Drinks?,,Member?", ",Tea,Coffee,Response", *rows]))
    assert columns == parse_lines(["Respondent ID,Drinks?,Coffee,Member?", *rows])


def test_subtotals_with_no_gap_are_found_by_their_sums():
    lines = ["shop,units,cost", "a,1,2.5", "b,2,3", "Total,3,5.5", "c,4,1", "d,5,1", "Total,9,2", "Grand total,12,7.5"]
    assert read_columns(write_lines(lines))["shop"] == list("abcd")


def test_a_last_row_of_bare_sums_is_a_total():
    assert read_columns(write_lines(["shop,cost", "a,10", "b,22", "c,5", ",37"]))["cost"] == ["10", "22", "5"]
    assert read_columns(write_lines(["shop,cost", "a,10", "b,22", "c,5", ",36"]))["cost"] == ["10", "22", "5", "36"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, *build_rows(), "colour,id,size,class", "red,1,S,no"], "Line 122 .* header that differs"),
        ([HEADER, *build_rows(), "Nummer,Farbe,Größe,Klasse", "1,red,S,no"], "Line 122 .* header that differs"),
        (["a,b,c", "Farbe,Größe,Klasse", *(row.partition(",")[2] for row in build_rows())], "Line 2 .* --data-row 3"),
        (["id colour size", "-- ------ ----", " 1 red    S"], "separated by spaces.*sqlcmd"),
        (["id colour size", "1 red S", "2 blue L", "3 red L"], "--delimiter space"),
    ],
)
def test_an_ambiguous_line_is_an_error(lines, message):
    with pytest.raises(DuckbayesError, match=message):
        read_columns(write_lines(lines))


@pytest.mark.parametrize("last_line", ["121,red,S,ye", "121,red,S,", "121,red,S", "121,re", "12", '121,red,S,"ye'])
def test_a_cut_off_last_line_is_an_error(last_line):
    with pytest.raises(DuckbayesError, match=r"ine 122 of data\.csv.*(cut off|never closed)"):
        read_columns(write_lines([HEADER, *build_rows(), last_line], end=""))


def test_a_cut_off_date_is_an_error():
    with pytest.raises(DuckbayesError, match=r"Line 30 .* cut off"):
        read_columns(write_lines(["id,day", *(f"{n},2024-01-{n:02}" for n in range(1, 29)), "29,2024-01-2"], end=""))


@pytest.mark.parametrize(
    "record",
    [
        "121,,,",
        ",green,,",
        "121,green,XL,maybe",
        "k.A.,red,S,yes",
        "approx. 12,red,S,yes",
        "121,Total,S,yes",
        "121,-,-,-",
        "121,colour,size,no",
    ],
)
@pytest.mark.parametrize("index", [0, 30, 120])
def test_an_unusual_record_is_kept(caplog, record, index):
    rows = build_rows()
    lines = [HEADER, *rows[:index], record, *rows[index:]]
    assert read_columns(write_lines(lines, end="\n" * record.endswith(","))) == parse_lines(lines)
    assert not caplog.text


def test_free_text_and_titles_are_not_notes_or_totals():
    texts = [f"this is the text of message number {n}" for n in range(60)]
    lines = ["text,label", *(f"{text},{'AB'[n % 2]}" for n, text in enumerate(texts)), "Note: call me,", "# win,"]
    assert read_columns(write_lines(lines)) == parse_lines(lines)
    lines = ["title,year,label", "Alien,1979,A", "Heat,1995,B", "Total Recall,1990,", "Up,2009,A"]
    assert read_columns(write_lines(lines)) == parse_lines(lines)


@pytest.mark.parametrize(
    "lines", [["Total,,,"], ["TOTAL:,12,,"], ["Record count:,120,,"], [",,,", "Thanks,,,"], ["Data as of today,,,"]]
)
def test_a_footer_below_a_categorical_first_column_is_skipped(lines):
    records = ["colour,id,size,class", *(f"{b},{a},{c},{d}" for a, b, c, d in csv.reader(build_rows()))]
    assert read_columns(write_lines([*records, *lines])) == parse_lines(records)


@pytest.mark.parametrize("units", [",-,-", ",,-", ",EUR,"])
def test_the_units_of_a_table_of_two_rows_are_skipped(units):
    lines = ["actual,no,yes", "no,0,1.5", "yes,5,0"]
    assert read_columns(write_lines([lines[0], units, *lines[1:]])) == parse_lines(lines)


def test_options_overrule_the_inference():
    lines = [HEADER, "count,name,code,flag", *build_rows(), "Total,120,,"]
    assert read_columns(write_lines(lines), keep_all_rows=True) == parse_lines(lines)
    assert read_columns("data.csv", data_row=2) == parse_lines(lines[:-1])
    assert read_columns("data.csv", data_row=5) == parse_lines([HEADER, *lines[4:-1]])


def test_a_second_header_row_is_not_a_class(sh):
    lines = [HEADER, *EXTRA_LINES["Qualtrics"][1], *build_rows()]
    assert "Skipped 2 extra header rows" in sh(f"load t {write_lines(lines)}").stderr
    assert sh.query("select distinct class from t order by class") == [("no",), ("yes",)]


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ('{"total": 4}', "Record 5 .* none of the keys"),
        ('{"id": 5, "colour": "re', "line 5 is cut off"),
        ("4 rows", "line 5"),
    ],
)
def test_a_json_line_that_is_not_a_record_is_an_error(last_line, message):
    with pytest.raises(DuckbayesError, match=message):
        read_columns(write_file('{"id": 1, "colour": "red"}\n' * 4 + last_line, "data.jsonl"))


@pytest.mark.slow
def test_no_record_of_a_public_file_is_skipped(datasets, caplog):
    for path in sorted(datasets.glob("[crt]*/*.csv")):
        lines = io.StringIO(path.read_text(encoding="utf-8"), newline="")
        [(name, cells)] = read_columns(path, ["class"], verbatim=["class"]).items()
        assert cells == [row[name] or None for row in csv.DictReader(lines)], path
    assert not caplog.text
