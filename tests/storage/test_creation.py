"""New database files, and files that are opened in the background."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest
from conftest import T
from duckbayes.storage.creation import create_database_file
from duckbayes.storage.database import Database


def run_program(command):
    return subprocess.run([sys.executable, "-m", "duckbayes", *command.split()], capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["load t absent.csv", "train t.csv --label absent", "run absent.toml"])
def test_a_failed_first_command_leaves_no_file(sh, command):
    sh.file("t.csv", T)
    result = run_program(command)
    assert (result.returncode, result.stderr.count("Error"), result.stderr.count("Traceback")) == (1, 1, 0)
    assert list(Path().iterdir()) == [Path("t.csv")]


@pytest.mark.parametrize("read_only", [False, True])
def test_a_file_that_was_opened_in_the_background_is_usable_and_then_released(sh, read_only):
    sh.train(T)
    database = Database()
    database.open_in_background(read_only=read_only)
    with database.write() as connection:
        connection.execute("delete from t where colour = 'red'")
    with duckdb.connect(database.path, read_only=True) as connection:  # This fails beside a writable connection.
        assert connection.execute("select count(*) from t").fetchall() == [(3,)]


def test_a_failed_first_command_keeps_what_another_connection_committed_meanwhile(sh, monkeypatch):
    def create_and_use_file(path):
        state = create_database_file(path)
        with duckdb.connect(path) as connection:
            connection.execute("create table notes as select 1 as note")
        return state

    monkeypatch.setattr("duckbayes.storage.database.create_database_file", create_and_use_file)
    sh("train absent --label label", code=1)
    assert sh.query("from notes") == [(1,)]


@pytest.mark.slow
def test_several_processes_can_create_the_same_file_at_once(sh):
    sh.file("t.csv", T)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_program, [f"load {name} t.csv" for name in "abc"]))
    assert [result.returncode for result in results] == [0, 0, 0]
    assert sh.query("select dataset from nb_batches order by all") == [("a",), ("b",), ("c",)]


def test_the_warm_up_starts_without_arrow_or_numpy():
    code = "import sys, duckbayes.cli.warm_up, duckbayes.jobs.job; print({'pyarrow', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
