"""`delete`, `vacuum` and retention."""

import signal
import subprocess
import sys
from datetime import date
from pathlib import Path

import duckdb
import pytest
from conftest import T
from duckbayes.common.errors import DuckbayesError
from duckbayes.storage import retention
from duckbayes.storage.database import Database, is_lock_conflict

DATABASE = Path("duckbayes.duckdb")
MARKER = "!Zq7#Xv9"  # Sorts first, so DuckDB stores it uncompressed as its column's minimum.


@pytest.mark.parametrize("key", [["id"], []], ids=["key", "identifier"])
def test_delete_erases_a_record_from_tables_scores_and_bytes(sh, database, make_records, write_file, key):
    records = make_records(0, 200).replace("customer-0007", MARKER)
    database.load("t", write_file("a.csv", records), key=key)
    database.load("t", write_file("a.csv", records.assign(size="XL")[:150]), replace=True)
    database.train("t", label="class")
    database.score("t", records.replace("customer-0008", "never-loaded"), into="scores")
    assert MARKER.encode() in DATABASE.read_bytes()

    where = f"id in ('{MARKER}', 'never-loaded') and (size = 'XL' or id = 'never-loaded')"
    prompt = sh(["delete", "t", "--where", where], code=1, input="n\n").stderr
    assert "1 row of t, 1 replaced row, 1 row of scores" in prompt and sh.query("select count(*) from t") == [(150,)]
    assert "'t@1'" in sh(["delete", "t", "--where", where], input="y\n").stderr
    assert database.delete("t", where="id = 'never-loaded'") == 0

    assert MARKER.encode() not in DATABASE.read_bytes()
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", DATABASE.name]
    assert sh.query("select count(*), (select sum(n) from nb_batches) from scores") == [(198, 149)]
    sh("unload t 2")
    assert sh.query("select count(*) from t") == [(199,)]


def test_delete_leaves_the_scores_of_another_dataset(sh, database, make_records):
    for name in ("t", "other"):
        database.load(name, make_records(0, 20), key="id")
        database.train(name, label="class", id="id")
        database.score(name, name, into=f"{name}_scores")
    assert database.delete("t", where="id = 'customer-0003'") == 1
    assert sh.query("select count(*), (select count(*) from other_scores) from t_scores") == [(19, 20)]


def test_vacuum_shrinks_the_file_and_keeps_user_objects_permissions_and_links(sh):
    sh.train(T)
    with duckdb.connect(DATABASE) as connection:
        connection.execute(
            "create schema crm; create table crm.notes (id integer primary key, note varchar); "
            "insert into crm.notes values (1, 'x'); create macro twice(x) as 2 * x; "
            "create view doubled as select twice(id) as id from crm.notes; comment on view doubled is 'kept'; "
            "create table filler as select md5(range::varchar) from range(100000); checkpoint; "
            "create table after_filler as select 1; checkpoint; drop table filler"
        )
    DATABASE.rename("target.duckdb")
    DATABASE.symlink_to("target.duckdb")
    DATABASE.chmod(0o640)
    old_size, old_scores = DATABASE.stat().st_size, sh.query("from nb_classify('t', 't')")
    sh("vacuum")
    assert DATABASE.is_symlink() and DATABASE.stat().st_size < old_size and DATABASE.stat().st_mode & 0o777 == 0o640
    assert sh.query("select id, comment from doubled, duckdb_views() where view_name = 'doubled'") == [(2, "kept")]
    assert sh.query("from nb_classify('t', 't')") == old_scores
    assert sh.query("select tags['storage_version'] from duckdb_databases() where not internal") == [("v1.4.0+",)]


def test_vacuum_and_delete_refuse_while_this_process_has_the_file_open(sh):
    sh.train(T)
    with duckdb.connect(DATABASE):
        for command in ("vacuum", "delete t --where true --yes"):
            assert "another connection" in sh(command, code=1).stderr
    assert sh.query("select count(*) from t") == [(5,)]


@pytest.mark.slow
def test_delete_that_is_killed_before_the_rename_is_finished_by_a_rerun(sh):
    sh(f"load t {sh.file('a.csv', f'x / {MARKER} / kept')}")
    code = (
        "import os, sys, duckbayes; "
        "sys.addaudithook(lambda event, _: event == 'os.rename' and os.kill(os.getpid(), 9)); "
        "duckbayes.connect().delete('t', where=\"x != 'kept'\")"
    )
    assert subprocess.run([sys.executable, "-B", "-c", code]).returncode == -signal.SIGKILL
    assert sh.query("select x from t") == [("kept",)] and len(list(Path().iterdir())) == 3
    sh(["delete", "t", "--where", "x != 'kept'"])
    assert len(list(Path().iterdir())) == 2 and MARKER.encode() not in DATABASE.read_bytes()


def test_retention_deletes_old_records_in_any_date_spelling_and_keeps_their_files_known(sh):
    days = ["2027-01-04", "4 Jan 2027", "20270104", "2027-01-05T01:00:00+02:00", "2027-01-05", "6 Jan 2027", "soon"]
    sh(f"load t {sh.file('a.csv', 'x,day / ' + ' / '.join(f'v,{day}' for day in days))} --as-typed day")
    sh(f"load t {sh.file('b.csv', 'x,day / v,2027-02-01')}")
    with Database().write() as connection:
        with pytest.raises(DuckbayesError, match="holds no dates"):
            retention.delete_expired_records(connection, "t", date(2027, 1, 5), "x")
        assert retention.delete_expired_records(connection, "t", date(2027, 1, 5), "day") == 4
        assert retention.expire_batches(connection, "t", [2]) == 1
    sh("load t a.csv b.csv")
    assert [day for (day,) in sh.query("select day from t")] == days[4:]
    assert sh.query("select n from nb_batches") == [(3,), (0,)]


def test_lock_conflict_is_recognized_in_a_localized_message():
    message = 'IO Error: Cannot open file "C:\\d.duckdb": Der Prozess kann nicht auf die Datei zugreifen.'
    assert is_lock_conflict(message, is_windows=True) and not is_lock_conflict(message, is_windows=False)
