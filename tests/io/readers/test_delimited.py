"""CSV as people save it: each form gives the same records, or a message that names the cause."""

import csv
import gzip
import io

import pyarrow as pa
import pytest
from duckbayes.common import limits
from duckbayes.common.errors import DuckbayesError
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import CLEAN, RECORDS, read_columns, write_file

pytestmark = pytest.mark.usefixtures("sh")

FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark before a quote": '\ufeff"city"' + CLEAN[4:],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "cr cr lf": CLEAN.replace("\n", "\r\r\n"),
    "mixed line ends": CLEAN.replace("A\n", "A\r\n", 1),
    "no last line end": CLEAN.strip(),
    "title": "Customers by city\n\n" + CLEAN,
    "title with a comma": "Customers, by city\n\n" + CLEAN.replace(",", ";"),
    "padded title": "Customers by city,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("Rome", "\n,,\n   \n,\n , , \nRome") + ",,\n\n",
    "trailing empty columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator on records only": CLEAN.replace("A\n", "A,\n").replace("B\n", "B,\n"),
    "trailing separator on one record": CLEAN.replace("B\n", "B,\n"),
    "trailing separator on the header only": CLEAN.replace("label", "label,"),
    "leading empty column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces around quotes": 'city, "size", label\n"Köln" , "1.5", A\nRome, 20, "B" \nOslo, "", A\n',
    "all quoted": '"city","size","label"\n"Köln","1.5","A"\n"Rome","20","B"\n"Oslo","","A"\n',
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "saved index": ",city,size,label\n0,Köln,1.5,A\n1,Rome,20,B\n7,Oslo,,A\n",
    "joined files": CLEAN.replace("Rome", "city,size,label\nRome"),
    "units": CLEAN.replace("Köln", ",m²,\nKöln"),
    "totals": CLEAN + "Total,21.5,\n",
    "gzip": gzip.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_records(form):
    assert read_columns(write_file(FORMS[form])) == RECORDS
    assert read_columns("data.csv", ["size"]) == {"size": RECORDS["size"]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig", "mac-roman"])
def test_any_encoding_is_read_when_named(encoding):
    assert read_columns(write_file(gzip.compress(CLEAN.encode(encoding))), encoding=encoding) == RECORDS


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.encode("cp1252"), {}, "Line 2 of data.csv is not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16"), {}, "Line 1 .*--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "Line 1 .*--encoding"),
        (b"a,label\n" + b"x,A\n" * 9000 + b"\xe9,B\n", {}, "Line 9,002 .*--encoding"),
        (CLEAN, {"encoding": "ascii"}, "Line 2 .* not ascii"),
        (CLEAN, {"encoding": "klingon"}, "not a text encoding"),
        (CLEAN, {"delimiter": "::"}, "one ASCII character"),
        ("", {}, "is empty"),
        ("\ufeff\n \n", {}, "is empty"),
        (CLEAN + "Bern,3\n", {}, "Line 5 of data.csv has 2 fields, but the table has 3 columns"),
        (CLEAN + "Bern,3,A,x\n", {}, "Line 5 .* 4 fields"),
        ("colour,label\nred,S,A\nblue,L,B\n", {}, "Line 2 .* 3 fields"),
        ("a,label\r\n" + '"x\r\ny",A\r\n' * 5000 + "z\r\n", {}, "Line 10,002 .* 1 field"),
        ("a,label,\n" + "x,A,\n" * 100 + "x,A,note\n", {}, "Line 102 .* no name"),
        ('a,label\nx,"A\ny,B\nz,A\n', {}, "quote on line 2 .* never closed"),
        ('a,label\nx,"A\ny,"B"\nz,A\n', {}, "quote on line 2 .* never closed"),
        ("size,Size ,label\nx,y,A\n", {}, "two columns named 'size'"),
        ("39,clerk,A\n50,cook,B\n", {}, "looks like data.*--columns"),
        ("red,S,A\nred,L,A\nblue,S,A\n", {}, "looks like data"),
        ("a;b,c\nd;e,f\n", {}, "--delimiter"),
        (CLEAN, {"columns": ("a,b",)}, "3 fields, but the table has 2 columns"),
        (CLEAN, {"header_row": 9}, "Line 9 .* no column names"),
        (gzip.compress(CLEAN.encode() * 999, mtime=0)[:-20], {}, "cut short"),
        ("<!DOCTYPE html><html>Sign in</html>", {}, "HTML"),
        (",".join(f"c{n}" for n in range(limits.COLUMNS + 1)), {}, "limit is 10,000"),
        (f"a,label\n{'x' * (limits.CELL_BYTES + 1)},A\n", {}, "Column 'a' .* limit is 1,000,000"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_gets_its_cause(content, options, message):
    with pytest.raises(DuckbayesError, match=message):
        read_columns(write_file(content), **options)


@pytest.mark.parametrize(
    "text",
    [
        "x,label\nx,A\nx,A\ny,B\n",
        "a,b,label\na,b,A\nb,a,A\na,b,B\nb,b,B\n",
        "country,2019,2020\nfr,1,2\nde,3,4\n",
        "0,1,2\nred,S,A\nblue,L,B\n",
        "age,1st,2\n30,x,y\n",
        "tags\na|b\nc\nd\n",
    ],
)
def test_an_unusual_header_is_still_a_header(text):
    assert list(read_columns(write_file(text))) == text.splitlines()[0].split(",")


def test_columns_name_a_file_with_no_header():
    names = ("city, size, label",)
    assert read_columns(write_file("# a comment\n" + CLEAN.partition("\n")[2]), columns=names) == RECORDS
    assert read_columns(write_file(CLEAN), columns=names) == RECORDS


def test_header_row_resolves_an_ambiguous_header():
    assert read_columns(write_file("10,20\n1,2\n"), header_row=1) == {"10": ["1"], "20": ["2"]}
    assert read_columns(write_file("a,b,c\n" + CLEAN), header_row=2) == RECORDS
    assert read_columns(write_file("n,n\nx,y\n"), header_row=1, columns=("a", "b")) == {"a": ["x"], "b": ["y"]}


def test_a_header_alone_has_no_rows():
    assert read_columns(write_file("a,label")) == {"a": [], "label": []}


def test_an_unnamed_column_of_text_is_kept():
    assert read_columns(write_file(",collar\ncat,0.7\n")) == {"column1": ["cat"], "collar": ["0.7"]}


def test_a_row_of_empty_cells_can_be_kept():
    file = write_file("a,b\nx,y\n,\n\nz,\n")
    assert read_columns(file, keep_empty_rows=True) == {"a": ["x", None, "z"], "b": ["y", None, None]}
    assert read_columns(file, ["b"]) == {"b": ["y", None]}


def test_a_blank_line_is_a_record_in_a_file_of_one_column():
    assert read_columns(write_file("colour\r\nred\r\n\r\nblue\r\n")) == {"colour": ["red", None, "blue"]}


def test_a_category_called_total_is_a_record():
    assert read_columns(write_file("loss,cost,label\ntotal,9,A\npartial,2,B\ntotal,8,\n"))["cost"] == ["9", "2", "8"]


@pytest.mark.parametrize("cut", [False, True])
def test_loose_quotes_are_text(request, cut):
    if cut:
        request.getfixturevalue("small_chunks")
    rows = 'disk 5",A\n"Big" Joe,B\n "two\nlines" ,A\n"say \\"hi\\", Bo",B\n"C:\\",A\n'
    items = ['disk 5"', '"Big" Joe', "two\nlines", 'say "hi", Bo', "C:\\"]
    assert read_columns(write_file("item,label\n" + rows * 5))["item"] == items * 5


def test_null_text_is_compared_after_trimming():
    file = write_file("a,b\n? ,NA\nNA,?\n")
    assert read_columns(file) == {"a": ["? ", "NA"], "b": ["NA", "?"]}
    assert read_columns(file, null=("?",), verbatim=["b"]) == {"a": [None, "NA"], "b": ["NA", "?"]}


@pytest.mark.usefixtures("small_chunks")
def test_any_cells_come_back_wherever_the_file_is_cut():
    cells = st.text('ab,;"\\\n\ré🦆 ', max_size=12).map(lambda text: text.strip(" ") + "z")

    @settings(max_examples=150)
    @given(
        st.lists(st.tuples(cells, cells), min_size=1, max_size=30),
        st.sampled_from(",;\t"),
        st.sampled_from(["\n", "\r\n", "\r"]),
    )
    def check_round_trip(rows, separator, line_end):
        text = io.StringIO()
        for row in [("first", "second"), *rows]:
            csv.writer(text, delimiter=separator).writerow(row)
            text.seek(text.tell() - 2)
            text.write(line_end)
            text.truncate()
        columns = read_columns(write_file(text.getvalue()), delimiter=separator)
        assert [(first.strip(" "), second.strip(" ")) for first, second in zip(*columns.values(), strict=True)] == rows

    check_round_trip()


def test_totals_with_no_gap_are_found_by_their_sum():
    assert read_columns(write_file("id,cost,label\na,2,0\nb,3.5,1\nTotal,5.5,1\n"))["id"] == ["a", "b"]
    assert read_columns(write_file("id,cost,label\na,2,0\nb,3.5,1\nTotal,4,0\n"))["id"] == ["a", "b", "Total"]


@pytest.mark.parametrize("rows", range(20, 26))
def test_totals_are_judged_by_the_whole_file(small_chunks, rows):
    body = "".join(f"r{row},2,1\n" for row in range(rows))
    assert len(read_columns(write_file(f"id,cost,label\n{body}Total,{2 * rows},{rows}\n"))["id"]) == rows
    assert len(read_columns(write_file(f"id,cost,label\n{body}Total,2,1\n"))["id"]) == rows + 1
    assert len(read_columns(write_file(f"id,cost,label\nTotal,2,1\n{body}Total,8,\n"))["id"]) == rows + 2
