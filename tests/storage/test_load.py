"""Loading: batches, fingerprints, changing columns, and errors that leave the file as it was."""

import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from conftest import T


def read_records(sh):
    return sh.query("select columns(lambda name: not name ^@ '_nb_') from t")


def test_records_are_stored_as_raw_text(sh):
    sh(f"load t {sh.file('a.csv', 'code,flag,x / 007,T,1.10')}")
    pd.DataFrame({"code": [7], "flag": [True], "x": [float("nan")]}).to_parquet("b.parquet")
    sh("load t b.parquet")
    assert sh.query("from t") == [("007", "T", "1.10", 1), ("7", "true", None, 2)]


def test_a_glob_loads_only_new_files(sh):
    sh.file("d1.csv", "x / 1")
    sh("load t 'd*.csv'")
    sh.file("d2.csv", "x / 2")
    sh.file("d3-copy.csv", "x / 1")
    assert "Skipped 2 files" in sh("load t 'd*.csv'").stderr
    assert read_records(sh) == [("1",), ("2",)]
    sh("load t d1.csv --again")
    assert read_records(sh) == [("1",), ("2",), ("1",)]


@pytest.mark.parametrize(("option", "expected"), [("--replace", "1 2 5 30"), ("--append", "1 2 3 4 5 30")])
def test_a_changed_file_waits_for_a_decision(sh, option, expected):
    for name, rows in {"a": "1 / 2", "b": "3 / 4", "c": "5"}.items():
        sh.file(f"{name}.csv", f"x / {rows}")
    sh("load t '*.csv'")
    sh.file("b.csv", "x / 30")
    message = sh("load t '*.csv'", code=1).stderr
    assert "b.csv" in message and "--replace" in message and "--append" in message
    sh(f"load t '*.csv' {option}")
    sh("load t '*.csv'")
    assert [x for (x,) in read_records(sh)] == expected.split()


def test_several_files_of_one_batch_can_be_replaced_in_turn(sh):
    for name in "abcd":
        sh.file(f"{name}.csv", f"x / {name}1 / {name}2")
    sh("load t '*.csv'")
    for changed in ("ac", "d"):
        for name in changed:
            sh.file(f"{name}.csv", f"x / {name}3")
        sh("load t '*.csv' --replace")
    assert sorted(x for (x,) in read_records(sh)) == ["a3", "b1", "b2", "c3", "d3"]


def test_a_later_batch_may_add_a_column_but_not_lack_one(sh):
    sh(f"load t {sh.file('a.csv', 'x,y / 1,2')}")
    sh(f"load t {sh.file('b.csv', 'z,Y,x / 3,4,5')}")
    assert "lacks 'y'" in sh(f"load t {sh.file('c.csv', 'x,z / 6,7')}", code=1).stderr
    sh("load t c.csv --allow-missing-columns")
    assert read_records(sh) == [("1", "2", None), ("5", "4", "3"), ("6", None, "7")]


def test_a_column_that_only_an_unloaded_batch_had_is_not_needed(sh):
    sh(f"load t {sh.file('a.csv', 'x / 1')}")
    sh(f"load t {sh.file('b.csv', 'x,junk / 2,3')}")
    sh("unload t 2")
    sh(f"load t {sh.file('c.csv', 'x / 4')}")
    assert read_records(sh) == [("1", None), ("4", None)]


def test_the_users_own_tables_are_left_alone_and_can_be_trained_on(sh):
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.execute("create table mine as from (values (1, 'A'), (3, 'A'), (2, 'B'), (2, 'B')) as _(x, label)")
    assert "did not create" in sh(f"load MINE {sh.file('a.csv', 'x,label / 1,A')}", code=1).stderr
    sh("train mine --label label")
    assert sh.numbers("score mine mine", "p_A") == pytest.approx([2 / 3, 2 / 3, 1 / 4, 1 / 4])


@pytest.mark.parametrize(
    ("command", "cause", "hint"),
    [
        ("load t good.csv absent.csv", "absent.csv", "Check"),
        ("load t good.csv empty.csv", "empty", "."),
        ("load t good.csv ragged.csv", "ragged.csv", "3"),
        ("load nb_prior good.csv", "nb_prior", "Choose another"),
        ("train t --label lable", "'lable' is not in t", "Did you mean 'label'"),
        ("train tt --label label", "no dataset, table or file 'tt'", "Use one of: 't'"),
        ("train t --where 'colour = red'", "--where", "quote values"),
        ("train t --where 'true); drop table t; --'", "--where", "quote values"),
        ("train t --weight size", "weight column 'size' holds", "number from 0 up"),
        ("score nope good.csv", "no model 'nope'", "Use one of: 't'"),
        ("score t@9 good.csv", "no version t@9", "are: 1"),
        ("score t good.csv --into t --replace", "is a dataset", "another name"),
        ("unload t 5", "no batch 5", "unload: 1"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(sh, command, cause, hint):
    sh.train(T)
    sh.file("good.csv", "colour,size,label / red,S,B")
    sh.file("ragged.csv", "colour,size,label / red,S,B / red,S")
    Path("empty.csv").touch()
    state = "select (select count(*) from t), (select count(*) from nb_batches), (select count(*) from nb_all_models)"
    result = sh(command, code=1)
    assert result.stderr.count("Error: ") == 1 and cause in result.stderr and hint in result.stderr
    assert (result.stdout, sh.query(state)) == ("", [(5, 1, 1)])


@pytest.mark.parametrize("command", ["load t ragged.csv", "train t --label x", "score t ragged.csv", "status"])
def test_a_failed_first_command_leaves_no_file(sh, command):
    sh.file("ragged.csv", "a,b / 1,2 / 1,2,3")
    sh(command, code=1)
    assert [path.name for path in Path().iterdir()] == ["ragged.csv"]


def test_a_data_file_is_not_taken_for_the_database(sh):
    sh.file("a.csv", "colour,label / red,A")
    assert "not a DuckDB database" in sh("--db a.csv load t a.csv", code=1).stderr
    assert "not a DuckDB database" in sh("--db a.csv status", code=1).stderr


@pytest.mark.parametrize("command", ["load {} t.csv", "train t --label label --name {}", "score t t.csv --into {}"])
def test_a_url_instead_of_a_name_is_refused_without_its_password(sh, command):
    sh.train("colour,label / red,A / blue,B")
    output = sh(command.format("postgresql://ann:sesame@127.0.0.1/crm"), code=2).output
    assert "a URL" in output and "sesame" not in output and b"sesame" not in Path("duckbayes.duckdb").read_bytes()


def test_column_that_no_model_reads_may_be_absent(sh):
    sh.train("colour,note,label / red,x,A / blue,y,B", "--ignore note")
    sh(f"load t {sh.file('b.csv', 'colour,label,closed_by / red,A,ann')}")
    sh(f"load t {sh.file('c.csv', 'colour,label / blue,A')}")
    assert "lacks 'colour'" in sh(f"load t {sh.file('d.csv', 'note,label / z,A')}", code=1).stderr


def test_reader_options_apply_to_later_loads_until_overridden(sh):
    sh(f"load t {sh.file('a.csv', 'x,day / -999,01/02/2024')} --null -999 --date-order dmy")
    sh(f"load t {sh.file('b.csv', 'x,day / -999,03/04/2024')}")
    sh(f"load t {sh.file('c.csv', 'x,day / -999,05/06/2024')} --null ''")
    assert read_records(sh) == [(None, "2024-02-01"), (None, "2024-04-03"), ("-999", "2024-06-05")]


def test_inferred_date_order_settles_a_later_ambiguous_file(sh):
    sh(f"load t {sh.file('a.csv', 'day / 25/02/2024')}")
    sh(f"load t {sh.file('b.csv', 'day / 03/04/2024')}")
    assert read_records(sh) == [("2024-02-25",), ("2024-04-03",)]


@pytest.mark.slow
def test_wide_table_is_stored_in_several_row_groups_which_other_writes_leave(sh, database):
    frame = pd.DataFrame({f"x{index}": pd.Categorical(["a"] * 8_200) for index in range(256)})
    database.load("t", frame)
    sh("sql --write 'create table other as select 1'")
    assert sh.query("select count(distinct row_group_id) from pragma_storage_info('t')") == [(2,)]
    with duckdb.connect("duckbayes.duckdb") as connection:
        database.load("t", frame[:1])
        assert connection.execute("select count(*) from t").fetchall() == [(8_201,)]


def test_dataset_that_a_user_altered_or_dropped_can_be_loaded_again(sh):
    sh(f"load t {sh.file('a.csv', 'k,n,day / 1,2,2024-01-02 03:00:00')} --key k")
    sh("sql --write 'alter table t alter day type timestamp; alter table t drop column n'")
    sh(f"load t {sh.file('b.csv', 'k,day / 1,2024-01-03 03:00:00')}")
    assert sh.query("select k, day(day) from t_typed") == [(1, 3)]
    sh("sql --write 'drop table t'")
    sh("vacuum")
    sh("load T a.csv")
    assert sh.query("select n, (select count(*) from nb_batches) from t_typed") == [(2, 1)]


def test_password_in_a_query_is_not_stored(sh):
    sqlite3.connect("source.db").close()
    sh(["load", "t", "sqlite:///source.db", "--query", "select 1 as x -- postgresql://ann:sesame@localhost/crm\n"])
    assert b"sesame" not in Path("duckbayes.duckdb").read_bytes()


def test_the_only_record_of_a_json_lines_file_is_not_taken_for_a_wrapper(sh):
    Path("one.jsonl").write_text('{"id": 1, "amount": 5, "items": [{"sku": "a"}, {"sku": "b"}]}\n')
    sh("load t one.jsonl")
    assert sh.query("select id, amount from t") == [("1", "5")]


def test_a_long_integer_keeps_its_digits_beside_a_later_fraction(sh):
    with closing(sqlite3.connect("source.db")) as connection, connection:
        connection.execute("create table cells (cell)")
        connection.executemany("insert into cells values (?)", [(2**53 + 1,)] * 100 + [(1.5,)])
    sh("load t sqlite:///source.db --table cells")
    assert sh.query("select cell, count(*) from t group by all order by all") == [("1.5", 1), (str(2**53 + 1), 100)]


def test_a_source_must_have_the_group_column_of_the_model(sh):
    sh.train("x,shop,label / a,1,A / b,2,B", "--group shop --ignore shop")
    assert "lacks 'shop'" in sh(f"load t {sh.file('new.csv', 'x,label / a,B')}", code=1).stderr


def test_a_growing_file_in_a_partition_directory_adds_only_its_new_lines(sh):
    Path("log/day=1").mkdir(parents=True)
    for rows in ("x / a", "x / a / a / b"):
        sh.file("log/day=1/part.csv", rows)
        sh("load t log")
    assert sh.query("select x, day from t order by x") == [("a", "1"), ("a", "1"), ("b", "1")]
