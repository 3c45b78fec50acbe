"""Real processes that are killed, starved of disk, or in each other's way; and a month of nights."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from conftest import T

JOB = """
[load]
dataset = "t"
sources = "labelled-*.parquet"
[train]
label = "label"
[score]
sources = "new-{date}.parquet"
"""


def make_records(row_count, seed):
    generator = np.random.default_rng(seed)
    label = generator.random(row_count) < 0.3
    features = {f"f{n}": np.take(list("abcdef"), generator.binomial(5, 0.35 + 0.2 * label)) for n in range(4)}
    return pd.DataFrame(
        {"id": [f"r{seed}-{row}" for row in range(row_count)], "label": np.where(label, "yes", "no")} | features
    )


def start_command(command, **options):
    arguments = [sys.executable, "-m", "duckbayes", *command.split()]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def has_open_file(process, name):
    """Whether a process has a file open, or has ended."""
    try:
        links = [str(link.readlink()) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except OSError:
        links = []
    return process.poll() is not None or any(name in link for link in links)


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="watches processes through /proc")


@pytest.fixture
def second_night(sh):
    """A good first night, and a second one whose files are waiting."""
    Path("job.toml").write_text(JOB + "output = 'out.parquet'")
    for day, rows in ((1, 2_000), (2, 150_000)):
        make_records(rows, day).to_parquet(f"labelled-{day}.parquet")
        make_records(rows, 10 + day).to_parquet(f"new-2027-01-0{day}.parquet")
        if day == 1:
            sh("run job.toml --date 2027-01-01")
    return "run job.toml --date 2027-01-02"


def assert_consistent(sh):
    [(rows, recorded, trained, counted)] = sh.query(
        "select (select count(*) from t), (select sum(n) from nb_batches), (select n from nb_models), "
        "(select sum(n) from nb_frequency where feature = 'f0')"
    )
    assert rows == recorded and trained == counted and {rows, trained} <= {2_000, 152_000}
    assert len(pd.read_parquet("out.parquet")) in (2_000, 150_000)


def assert_recovers(sh, command, files):
    sh(command)
    assert sh.query("select n from nb_models") == [(152_000,)] and len(pd.read_parquet("out.parquet")) == 150_000
    assert sh.query("select count(*) from nb_runs where status = 'running'") == [(0,)]
    assert set(Path().iterdir()) == set(files)


@needs_proc
@pytest.mark.parametrize(("signal_number", "kill_count"), [(signal.SIGKILL, 8), (signal.SIGINT, 3)])
def test_a_kill_at_any_moment_leaves_everything_consistent(sh, second_night, signal_number, kill_count):
    files = {path: path.read_bytes() for path in Path().iterdir()}

    def start_from_backup():
        for path in (Path("duckbayes.duckdb"), Path("out.parquet")):
            path.write_bytes(files[path])
        process = start_command(second_night)
        wait_until(lambda: has_open_file(process, "duckbayes.duckdb"))
        return process, time.monotonic()

    process, start_time = start_from_backup()
    assert process.wait() == 0
    duration, killed_count = time.monotonic() - start_time, 0
    for delay in np.linspace(0, duration, kill_count, endpoint=False):
        process, _ = start_from_backup()
        time.sleep(delay)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate()[1]
        killed_count += process.returncode != 0
        assert_consistent(sh)
        assert_recovers(sh, second_night, files)
    assert killed_count


@pytest.mark.parametrize("size_fraction", [0, 0.1, 0.9])
def test_a_full_disk_is_an_error_and_loses_nothing(sh, second_night, size_fraction):
    files = list(Path().iterdir())
    limit = int(size_fraction * Path("duckbayes.duckdb").stat().st_size)

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    process = start_command(second_night, preexec_fn=limit_file_size)
    message = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in message and "disk" in message
    assert_consistent(sh)
    assert_recovers(sh, second_night, files)


@needs_proc
def test_a_directory_that_cannot_be_written_is_an_error(sh):
    sh.train(T)
    for command in ("score t t.csv -o /proc/out.csv", "--db /proc/new.duckdb load t t.csv"):
        assert "/proc" in sh(command, code=1).stderr


def test_a_file_in_use_is_waited_for_and_its_holder_named(sh):
    sh.train(T)
    with duckdb.connect("duckbayes.duckdb"):
        long_timeout, short_timeout = (
            start_command("load t t.csv --again --wait 60"),
            start_command("load t t.csv --again --wait 0.3"),
        )
        assert f"process {os.getpid()}" in short_timeout.communicate()[1] and short_timeout.returncode == 1
        assert long_timeout.poll() is None
    assert long_timeout.wait() == 0 and sh.query("select count(*) from t") == [(10,)]


def test_scoring_to_a_file_does_not_hold_the_database(sh):
    sh.train(T)
    scorers = [start_command(f"score t - -o out{number}.csv", stdin=subprocess.PIPE) for number in range(2)]
    for scorer in scorers:
        scorer.stdin.write("colour,size\n" + "red,S\n" * 50_000)  # More than a pipe holds, so it is past its start.
        scorer.stdin.flush()
    sh("train t --wait 0")
    assert [scorer.communicate() and scorer.returncode for scorer in scorers] == [0, 0]


@needs_proc
def test_two_overlapping_runs_do_not_both_publish(sh, second_night):
    os.mkfifo("slow.toml")
    waiting = start_command(second_night.replace("job.toml", "slow.toml") + " --json")
    with Path("slow.toml").open("w") as slow:  # Opens once that run has started, and holds it up.
        Path("slow.toml").unlink()
        Path("slow.toml").write_text(Path("job.toml").read_text())
        sh(second_night.replace("job.toml", "slow.toml"))
        published = Path("out.parquet").stat().st_mtime_ns
        slow.write(Path("job.toml").read_text())
    assert json.loads(waiting.communicate()[0])["status"] == "skipped"
    assert Path("out.parquet").stat().st_mtime_ns == published


@needs_proc
def test_thirty_nights(sh):
    Path("job.toml").write_text(JOB + "into = 'scores'")
    good, codes = [], {}
    for day in range(1, 31):
        command, labelled, new = (
            f"run job.toml --date 2027-01-{day:02}",
            make_records(500, day),
            make_records(200, 100 + day),
        )
        incoming_files = {day: labelled}
        if day == 4:  # Yesterday's file again, under a new name.
            incoming_files = {4: make_records(500, 3)}
        elif day in (8, 9):  # A day late.
            incoming_files = {} if day == 8 else {8: make_records(500, 8), 9: labelled}
        elif day == 12:
            new["f2"] = new["f2"].map({letter: number for number, letter in enumerate("abcdef")})
        elif day == 16:
            labelled["label"] = labelled["label"].sample(frac=1, random_state=0).to_numpy()
        elif day == 24:
            sh("rollback t")
        elif day == 27:
            sh("rollback t --release")
        for number, rows in incoming_files.items():
            rows.to_parquet(f"labelled-{number:02}.parquet")
            good += [f"labelled-{number:02}.parquet"] * (day not in (4, 16))
        new.to_parquet(f"new-2027-01-{day:02}.parquet")
        if day == 20:
            process = start_command(command)
            wait_until(lambda process=process: Path("duckbayes.duckdb.wal").exists() or process.poll() is not None)
            process.kill()
            assert process.wait() == -signal.SIGKILL
        codes[day] = sh(command, code=3 if day in (12, 16) else 0)
    assert "'f2'" in codes[12].stderr and "quarantined" in codes[16].stderr
    used = dict(sh.query("select day(nb_night), any_value(nb_version) from scores group by all having count(*) = 200"))
    assert set(used) == set(range(1, 31)) - {12}
    assert used[22] == used[24] == used[26] < used[23] < used[27] and used[3] == used[4]

    sh(["--db", "fresh.duckdb", "load", "t", *good])
    sh("--db fresh.duckdb train t --label label")
    query = "sql 'select * exclude (version) from nb_conditional'"
    assert sh.rows(query) == sh.rows(f"--db fresh.duckdb {query}")


def test_the_file_levels_off_when_a_big_job_is_rerun(sh):
    Path("job.toml").write_text(JOB + "into = 'scores'")
    make_records(100_000, 1).to_parquet("labelled-1.parquet")
    make_records(100_000, 2).to_parquet("new-2027-01-01.parquet")
    sizes, results = [], set()
    for _ in range(20):
        sh("run job.toml --date 2027-01-01")
        sizes.append(Path("duckbayes.duckdb").stat().st_size)
        results.update(
            sh.query("select count(*), sum(hash(id, p_yes)), (select count(*) from nb_all_models) from scores")
        )
    [(rows, _, versions)] = results
    assert (rows, versions) == (100_000, 1) and max(sizes[10:]) <= 1.1 * max(sizes[:10])
