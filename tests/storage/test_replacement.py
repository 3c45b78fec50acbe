"""Row identity: --replace, --key, files that grow, and restoring the rows that a batch displaced."""

import random

import duckdb
import pandas as pd
import pytest
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.config.commands import LoadConfig, build_config
from duckbayes.services.load import load_dataset
from duckbayes.storage.batches import set_batch_status
from duckbayes.storage.database import Database


def execute_sql(statement):
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.execute(statement)


def quarantine_batch(batch):
    with Database().write() as connection:
        set_batch_status(connection, "t", batch, "quarantined")


def read_live_rows(sh, columns):
    return sh.query(
        f"select {columns} from t semi join nb_batches on batch = _nb_batch and status != 'quarantined' order by all"
    )


def test_replace_finds_a_files_rows_with_a_rowid_column_and_after_they_were_moved(sh):
    sh.file("a.csv", "rowid,x / 9,a1 / 8,a2")
    sh.file("b.csv", "rowid,x / 1,b1 / 2,b2")
    sh("load t a.csv b.csv")
    execute_sql("create or replace table t as from t order by x desc; update t set x = upper(x)")
    sh(f"load t {sh.file('a.csv', 'rowid,x / 7,a3')} --replace")
    assert read_live_rows(sh, "x") == [("B1",), ("B2",), ("a3",)]
    assert sh.query("select n from nb_batches") == [(2,), (1,)]


@pytest.mark.parametrize("is_sibling_present", [True, False])
def test_replace_in_a_format_1_batch_finds_rows_by_content(sh, make_records, write_file, is_sibling_present, tmp_path):
    sh(["load", "t", write_file("a.csv", make_records(0, 30)), write_file("b.csv", make_records(30, 60))])
    execute_sql(  # Format 1 had no _nb_source.
        "create or replace table t as select * exclude (_nb_source) from t order by hash(id); "
        "update t set colour = 'green' where id in ('customer-0003', 'customer-0033')"
    )
    write_file("a.csv", make_records(100, 110))
    if is_sibling_present:
        sh("load t a.csv --replace")
        assert [int(key[-4:]) for (key,) in read_live_rows(sh, "id")] == [*range(30, 60), *range(100, 110)]
    else:
        (tmp_path / "b.csv").unlink()
        assert "has changed or moved" in sh("load t a.csv --replace", code=1).stderr
        assert sh.query("select count(*) from t") == [(60,)]


def test_quarantine_restores_the_replaced_rows_and_accept_replaces_them_again(sh, make_records, write_file):
    sh(["load", "t", write_file("a.csv", make_records(0, 200))])
    write_file("a.csv", make_records(0, 15))
    summary = load_dataset(Database(), "t", ["a.csv"], build_config(LoadConfig, {"replace": True})).details[2]
    assert (summary.row_count, summary.replaced_row_count) == (15, 200)
    quarantine_batch(2)
    assert len(read_live_rows(sh, "id")) == 200
    sh("accept t 2")
    assert sh.query("select count(*) from t") == [(15,)]
    sh("unload t 2")
    assert sh.query("select n from nb_batches") == [(200,), (0,)]


def test_repeated_replace_keeps_one_old_generation_and_loads_old_content_again(sh):
    for value in "abab":
        sh(f"load t {sh.file('a.csv', f'x / {value}')} --replace")
    assert sh.query("select (select list(x) from t), (select list(x) from _nb_replaced_t)") == [(["b"], ["a"])]


@pytest.mark.parametrize(
    ("name", "columns", "step", "options"),
    [
        ("all.csv", ["colour", "size", "class"], 1, ""),
        ("all.parquet", ["colour", "size", "class"], 1, "--append"),
        ("all.csv", ["id", "colour", "size", "class"], -1, ""),
    ],
    ids=["appended lines", "rewritten with no identifier", "newest first"],
)
def test_grown_file_adds_only_its_new_rows(sh, make_records, write_file, name, columns, step, options):
    for row_count in (400, 600, 650):
        sh(f"load t {write_file(name, make_records(0, 650)[columns][:row_count][::step])} {options}")
    assert sh.query("select n from nb_batches") == [(400,), (200,), (50,)]
    assert read_live_rows(sh, "columns('^[^_]')") == sorted(make_records(0, 650)[columns].itertuples(False, None))


def test_grown_file_does_not_undo_a_users_changes(sh, make_records, write_file):
    sh(["load", "t", write_file("all.csv", make_records(0, 40))])
    execute_sql("delete from t where id = 'customer-0001'")
    sh(["load", "t", write_file("all.csv", make_records(0, 60))])
    assert sh.query("select count(*), count(*) filter (id = 'customer-0001') from t") == [(59, 0)]


def test_append_keeps_every_row_of_a_new_file_that_has_the_old_combinations(sh, make_records, write_file):
    for seed, row_count in enumerate((40, 300)):
        sh(["load", "t", write_file("a.csv", make_records(0, row_count, seed).drop(columns="id")), "--append"])
    assert sh.query("select count(*) from t") == [(340,)]


def test_key_is_stored_and_the_last_row_of_each_key_wins(sh):
    sh(f"load t {sh.file('a.csv', 'k,day,x / 1,1,old / 1,2,other / 2,1,old')} --key k --key DAY")
    sh.file("b.csv", "k,day,x / 1,1,first / 3,1,first / 1,1,second")
    assert "repeats 1 key" in sh(f"load t b.csv {sh.file('c.csv', 'k,day,x / 3,1,third')}").stderr
    assert read_live_rows(sh, "k || day, x") == [("11", "second"), ("12", "other"), ("21", "old"), ("31", "third")]


def test_bad_keys_are_refused(database):
    database.load("t", [{"k": "1", "x": "a"}], key="k")
    with pytest.raises(DuckbayesError, match="'k' is empty in 1 row"):
        database.load("t", [{"k": None, "x": "a"}, {"k": "2", "x": "b"}])
    with pytest.raises(DuckbayesError, match="'k' is not in"):
        database.load("t", [{"x": "a"}], allow_missing_columns=True)
    with pytest.raises(UsageError, match="cannot change"):
        database.load("t", [{"k": "1", "x": "a"}], key="x")
    assert len(database.sql("from t")) == 1


def test_key_that_is_added_later_applies_to_the_earlier_batches(sh):
    sh(f"load t {sh.file('a.csv', 'k,x / 1,old / 2,old')}")
    sh(f"load t {sh.file('b.csv', 'k,x / 1,new')}")
    sh("load t b.csv --key k")
    assert read_live_rows(sh, "k, x") == [("1", "new"), ("2", "old")]


@pytest.mark.slow
def test_live_rows_equal_a_replay_of_the_active_batches_after_any_status_change(sh):
    generator, batches, statuses, database = random.Random(1), {}, {}, Database()
    transitions = {"loaded": ["quarantined", "unloaded"], "quarantined": ["accepted"], "accepted": ["unloaded"]}
    with database.hold() as connection:
        for _ in range(20):
            changeable = [batch for batch, status in statuses.items() if status in transitions]
            if len(changeable) < 3 or generator.random() < 0.3:
                batch = len(batches) + 1
                batches[batch], statuses[batch] = generator.sample("abcdef", 3), "loaded"
                load_dataset(
                    database, "t", [pd.DataFrame({"k": batches[batch]})], build_config(LoadConfig, {"key": "k"})
                )
            else:
                batch = generator.choice(changeable)
                statuses[batch] = generator.choice(transitions[statuses[batch]])
                with database.write():
                    set_batch_status(connection, "t", batch, statuses[batch])
            expected = {
                key: batch for batch in batches if statuses[batch] in ("loaded", "accepted") for key in batches[batch]
            }
            assert connection.execute("from t_typed order by all").fetchall() == sorted(expected.items())


@pytest.mark.parametrize("option", ["--key id", "--replace"])
@pytest.mark.parametrize("tail", ["", " / 2,c"], ids=["same", "grown"])
def test_a_file_that_reverts_to_earlier_content_is_loaded(sh, option, tail):
    for rows in ("1,a", "1,b", f"1,a{tail}"):
        sh(f"load t {sh.file('t.csv', f'id,x / {rows}')} {option}")
    assert sh.query("select x from t where id = '1'") == [("a",)]
    assert "Skipped 1 file" in sh(f"load t t.csv {option}").stderr
