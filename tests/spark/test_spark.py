"""Training and scoring on a cluster of two executors give what one machine gives."""

import gzip
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import duckbayes
import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from conftest import ROOT, T
from duckbayes.common.errors import DuckbayesError, GateError
from duckbayes.config.commands import ScoreConfig, TrainConfig, build_config
from duckbayes.config.engine import EngineOptions
from duckbayes.config.io import ReadOptions
from duckbayes.config.scoring import ScoreOptions
from duckbayes.scoring.scorer import Scorer
from duckbayes.services.score import score_source, score_to_memory
from duckbayes.services.train import train_model
from duckbayes.spark.score import build_score_frame, create_accumulator
from duckbayes.spark.sources import open_distributed_dataset
from duckbayes.storage.database import Database
from duckbayes.storage.models import open_model

pytestmark = [pytest.mark.usefixtures("spark"), pytest.mark.filterwarnings("ignore:PySpark does not yet")]

SPARK = "--engine spark"
CHURN = pyarrow.csv.read_csv(ROOT / "data" / "churn.csv")


def write_parts(table, directory, parts=3):
    Path(directory).mkdir()
    size = -(-table.num_rows // parts)
    for part in range(parts):
        pq.write_table(table.slice(part * size, size), f"{directory}/{part}.parquet")
    return directory


def to_url(path):
    return f"file://{Path(path).absolute()}"


def read_counts(sh, model):
    return sh.query(f"select feature, value, class, n from nb_frequency where model = '{model}' order by all")


def read_scores(path, key):
    return pq.read_table(path).sort_by(key)


def assert_same_scores(actual, reference):
    assert actual.column_names == reference.column_names
    for name in actual.column_names:
        expected = reference[name].to_pylist()
        numbers = pa.types.is_floating(reference[name].type)
        assert actual[name].to_pylist() == (pytest.approx(expected, abs=1e-9) if numbers else expected), name


def test_files_give_the_model_and_the_scores_of_one_machine(sh):
    write_parts(CHURN, "events")
    options = "--label churn --weight support_calls --gaussian tenure_months --where \"region ilike 'e%' is false\""
    sh(f"train events --name local {options}")
    sh(f"train events --name cluster {options} {SPARK} --master local-cluster[2,1,2048]")
    assert read_counts(sh, "cluster") == read_counts(sh, "local")
    [(in_contract,)] = sh.query("select sum(n) from nb_frequency where model = 'cluster' and feature = 'contract'")
    assert in_contract == sum(row["support_calls"] for row in CHURN.to_pylist() if row["region"] != "east")

    options = "--keep contract --threshold yes=0.3 --explain 2"
    local = sh(f"score local events -o local.parquet {options}")
    cluster = sh(f"score cluster events -o scored/ {options} {SPARK}")
    assert_same_scores(read_scores("scored", "customer_id"), read_scores("local.parquet", "customer_id"))
    assert "unseen" in local.stderr
    assert cluster.stderr.replace("cluster@", "local@") == local.stderr


def test_auto_finds_the_same_model(sh):
    generator = np.random.default_rng(0)
    a, b, noise = generator.integers(0, 2, (3, 3000))
    write_parts(pa.table({"id": np.arange(3000), "a": a, "b": b, "noise": noise, "label": a ^ b}), "xor")
    sh("train xor --name local --label label --method auto")
    sh(f"train xor --name cluster --label label --method auto {SPARK}")
    sh("score local xor -o local.parquet")
    sh(f"score cluster xor -o scored {SPARK}")
    scored = read_scores("scored", "id")
    assert scored["prediction"].to_pylist() == list(map(str, a ^ b))
    assert_same_scores(scored, read_scores("local.parquet", "id"))


def test_bins_of_many_numbers_are_the_same_from_files_and_near_from_shuffled_rows(sh, spark):
    generator = np.random.default_rng(0)
    numbers = generator.lognormal(size=250_000)
    label = numbers * generator.random(len(numbers)) > 0.5
    write_parts(pa.table({"x": numbers, "label": label}), "events")
    sh("train events --name local --label label")
    sh(f"train events --name cluster --label label {SPARK}")
    assert read_counts(sh, "cluster") == read_counts(sh, "local")

    train_model(
        Database(),
        spark.read.parquet(to_url("events")).repartition(3),
        build_config(TrainConfig, {"name": "shuffled", "label": "label"}),
    )
    [encoder] = open_model(Database(), "shuffled").encoders
    below = [np.mean(numbers <= edge) for edge in encoder.bins.highs]
    assert below == pytest.approx(np.arange(1, 11) / 10, abs=0.01)
    in_bins = {(value, name): n for _, value, name, n in read_counts(sh, "shuffled")}
    for level, low, high in zip(encoder.levels.to_pylist(), encoder.bins.lows, encoder.bins.highs, strict=True):
        assert in_bins[level, "true"] == np.sum(label & (numbers > low) & (numbers <= high))


def test_auto_on_shuffled_rows_is_as_good(sh, spark):
    generator = np.random.default_rng(0)
    a, b, c = generator.integers(0, 4, (3, 150_000))
    label = generator.random(len(a)) < np.where(a == b, 0.8, 0.1) + 0.05 * c
    table = pa.table({"a": a, "b": b, "c": c, "label": label})
    train_model(Database(), table, build_config(TrainConfig, {"name": "local", "label": "label", "method": "auto"}))
    shuffled = spark.read.parquet(to_url(write_parts(table, "events"))).repartition(3)
    train_model(
        Database(), shuffled, build_config(TrainConfig, {"name": "cluster", "label": "label", "method": "auto"})
    )

    def compute_log_loss(model):
        p = score_to_memory(Database(), model, [table], ScoreConfig())["p_true"].to_numpy()
        return -np.log(np.where(label, p, 1 - p)).mean()

    assert compute_log_loss("cluster") == pytest.approx(compute_log_loss("local"), abs=0.005)


def test_a_table_with_awkward_names_and_types(sh, spark):
    rows = duckdb.sql("""
        select i as "row.id", ['red', ' Red', 'blue', null][i % 4 + 1] as "a`b c", (i % 3)::double as "x.y",
            i % 5 = 0 as flag, date '2024-01-01' + (i % 2)::int as day, (i % 2 / 2)::decimal(4, 2) as price,
            timestamptz '2024-01-01 10:00:00+00' + to_hours(i % 2) as seen, [i, 1] as tags,
            if(i % 4 < 2, '<=50K', '>50K.') as "the label"
        from range(120) as numbers (i)
    """).to_arrow_table()
    spark.createDataFrame(rows).createOrReplaceTempView("awkward")
    options = {"label": "the label", "ignore": "tags", "null": "blue"}
    train_model(Database(), rows, build_config(TrainConfig, {"name": "local", **options}))
    train_model(Database(), "awkward", build_config(TrainConfig, {"name": "cluster", "engine": "spark", **options}))
    assert read_counts(sh, "cluster") == read_counts(sh, "local")

    sh(f"score cluster awkward -o scored {SPARK}")
    scored = read_scores("scored", "row.id")
    assert scored.column_names[-2:] == ["p_<=50K", "p_>50K."]
    assert_same_scores(scored, score_to_memory(Database(), "local", [rows], ScoreConfig()))


IRREGULAR_CSV = 'Monthly export\n\nid;note;price;label\n1;"two\nlines";1,5;été\n2;"say ""no""";2,5;B\n\n3;NA;1,5;B\n'


@pytest.mark.parametrize("to_source", [str, to_url])
def test_csv_is_read_as_on_one_machine(sh, to_source):
    for month in ("01", "02"):
        Path(f"in box/month={month}").mkdir(parents=True)
        Path(f"in box/month={month}/rows.csv.gz").write_bytes(gzip.compress(IRREGULAR_CSV.encode("cp1252")))
    options = {"label": "label", "id": "id", "encoding": "cp1252", "null": "NA"}
    train_model(
        Database(), to_source("in box"), build_config(TrainConfig, {"name": "cluster", "engine": "spark", **options})
    )
    assert [row for row in read_counts(sh, "cluster") if row[3] and row[2] == "été"] == [
        ("month", "01", "été", 1),
        ("month", "02", "été", 1),
        ("note", "two\nlines", "été", 2),
        ("price", "1.5", "été", 2),
    ]
    train_model(Database(), "in box", build_config(TrainConfig, {"name": "local", **options}))
    assert read_counts(sh, "cluster") == read_counts(sh, "local")


def test_a_ragged_line_is_named_and_nothing_is_stored(sh):
    sh.file("t.csv", T + " / red,S,A" * 100 + " / red,S,A,extra")
    assert "Line 107 of" in sh(f"train t.csv --label label {SPARK}", code=1).stderr
    assert not Path("duckbayes.duckdb").exists()


def test_parquet_at_a_url_keeps_directory_values_as_text(sh):
    table = pa.table({"id": [1, 2], "label": ["A", "B"]})
    pq.write_to_dataset(table.append_column("month", [["01", "02"]]), "events", partition_cols=["month"])
    sh(f"train {to_url('events')} --name t --label label --id id {SPARK}")
    sh(f"score t {to_url('events')} -o {to_url('scored')} {SPARK}")
    assert {value for _, value, _, _ in read_counts(sh, "t")} == {"01", "02"}
    assert read_scores("scored", "id")["p_A"].to_pylist() == pytest.approx([2 / 3, 1 / 3])
    assert "lies inside one" in sh(f"score t {to_url('events')} -o events/scored {SPARK}", code=1).stderr


def test_types_that_spark_lacks_pass_through(sh):
    sh.train(T)
    extras = duckdb.sql("select 18446744073709551615::ubigint as id, time '10:30' as time, 3::utinyint as small")
    pq.write_table(extras.select("*, 'red' as colour, 'S' as size").to_arrow_table(), "new.parquet")
    sh(f"score t new.parquet -o scored {SPARK}")
    [row] = pq.read_table("scored").to_pylist()
    assert (row["id"], row["time"], row["small"], row["p_A"]) == (2**64 - 1, "10:30:00", 3, pytest.approx(216 / 241))


def fail_first_attempts(frame, directory):
    """The same rows, from tasks whose first attempt dies after it has handed all of them on."""

    def fail_first_attempt(batches):
        from pyspark import TaskContext

        yield from batches
        task = TaskContext.get()
        if task.attemptNumber() == 0:
            Path(directory, f"failed-{task.stageId()}-{task.partitionId()}").touch()
            raise OSError("the disk went away")

    return frame.mapInArrow(fail_first_attempt, frame.schema)


def test_a_task_that_fails_once_changes_no_count(sh, spark, tmp_path):
    rows = CHURN.slice(0, 40)
    frame = fail_first_attempts(spark.read.parquet(to_url(write_parts(rows, "events", 2))), str(tmp_path))
    options = {"label": "churn", "id": "customer_id"}
    train_model(Database(), rows, build_config(TrainConfig, {"name": "local", **options}))
    train_model(Database(), frame, build_config(TrainConfig, {"name": "cluster", **options}))
    failures = len(list(tmp_path.glob("failed-*")))
    assert read_counts(sh, "cluster") == read_counts(sh, "local")

    statistics = score_source(
        Database(), "cluster", [frame], build_config(ScoreConfig, {"output": "scored"})
    ).statistics
    on_one_machine = score_source(Database(), "local", [rows], build_config(ScoreConfig, {"output": "local.parquet"}))
    expected = score_to_memory(Database(), "local", [rows], ScoreConfig())
    assert 0 < failures < len(list(tmp_path.glob("failed-*")))
    assert list(map(list, statistics.code_counts)) == list(map(list, on_one_machine.statistics.code_counts))
    assert_same_scores(read_scores("scored", "customer_id"), expected)


def test_a_task_that_succeeds_twice_is_in_the_statistics_once(sh, spark):
    sh.train(T)
    with open_distributed_dataset("t.csv", ReadOptions(), EngineOptions()) as dataset:
        accumulator = create_accumulator(dataset)
        frame = build_score_frame(
            Scorer(open_model(Database(), "t"), ScoreOptions(), dataset.schema, "t"), dataset, accumulator
        )
        assert len(frame.collect()) == len(frame.select("label").collect()) == 5
    assert accumulator.value.statistics.row_count == 5


def test_a_dataframe_is_scored_to_a_dataframe_once_it_passes_the_gates(sh, spark):
    database = duckbayes.connect()
    assert database.train(spark.read.csv(to_url(sh.file("t.csv", T)), header=True), name="t", label="label") == "t@1"
    frame = spark.createDataFrame(pa.table({"id": [7], "size": ["S"], "colour": ["red"]}))
    [row] = database.score("t", frame).collect()
    assert (row.id, row.prediction, row.p_A) == (7, "A", pytest.approx(216 / 241))
    with pytest.raises(GateError, match="min-rows"):
        database.score("t", frame, min_rows=2)
    with pytest.raises(DuckbayesError, match="no column that identifies its rows"):
        database.score("t", frame.drop("id"))


def test_where_on_a_dataframe_is_duckdbs_and_leaves_the_callers_cache(sh, spark):
    frame = spark.read.parquet(to_url(write_parts(CHURN, "events"))).repartition(2).cache()
    options = {"label": "churn", "where": "region glob '*th' and try_cast(tenure_months as double) > 9"}
    train_model(Database(), frame, build_config(TrainConfig, {"name": "cluster", **options}))
    train_model(Database(), CHURN, build_config(TrainConfig, {"name": "local", **options}))
    assert read_counts(sh, "cluster") == read_counts(sh, "local")
    assert frame.storageLevel.useMemory


def test_executors_without_the_package_are_told_of(sh, spark, monkeypatch):
    venv.create("bare", symlinks=True)
    monkeypatch.setattr(spark.sparkContext, "pythonExec", str(Path("bare/bin/python").absolute()))
    result = sh(f"train {sh.file('t.csv', T)} --label label {SPARK}", code=1)
    assert "Install duckbayes on every worker" in result.stderr


def test_only_a_run_that_passes_replaces_the_directory(sh):
    sh.train(T)
    run = f"score t new.csv -o out/scored {SPARK}"

    def read_state():
        return sorted(path.name for path in Path("out").iterdir()), pq.read_table("out/scored")["id"].to_pylist()

    sh.file("new.csv", "id,colour,size / 1,red,S")
    sh(run)
    Path("out/scored").chmod(0o700)
    sh.file("new.csv", "id,colour,size" + " / 2,rouge,S" * 200)
    assert "looks recoded" in sh(run, code=3).stderr
    assert "drifted" in sh(f"{run} --allow-unseen --max-drift 0.25", code=3).stderr
    sh.file("new.csv", "id,colour,size" + " / 2,red,S" * 200 + " / 3,red,S,extra")
    sh(run, code=1)
    assert read_state() == (["scored"], ["1"])

    sh.file("new.csv", "id,colour,size / 4,red,S")
    sh(run)
    assert read_state() == (["scored"], ["4"])
    assert Path("out/scored").stat().st_mode & 0o777 == 0o700

    shutil.copy(next(Path("out/scored").glob("part-*")), "out/scored/part-mine.parquet")
    assert "'part-mine.parquet', which duckbayes did not write" in sh(run, code=1).stderr
    assert read_state() == (["scored"], ["4", "4"])


def test_an_input_with_no_rows_gives_a_directory_with_none(sh):
    sh.train(T)
    sh(f"score t {sh.file('new.csv', 'id,colour,size')} -o scored {SPARK}")
    assert pq.read_table("scored").shape == (0, 5)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("score t inbox -o inbox", 1, "is an input"),
        ("score t inbox/t.csv -o inbox", 1, "is an input"),
        ("score t inbox -o link/scored", 1, "is an input"),
        ("score t inbox -o duckbayes.duckdb", 1, "is a file"),
        ("score t inbox", 2, "Name one with -o"),
        ("score t inbox -o scored.csv", 2, "directory of Parquet"),
        ("score t inbox --into scores", 2, "--into and --append do not work"),
        ("score t - -o scored", 2, "Spark reads files"),
        ("score t inbox -o scored --master local[7]", 2, "already runs Spark"),
        ("train t", 1, "For a table in the DuckDB file, drop --engine"),
        ("train inbox --label label --last 2", 2, "--last"),
        ("train inbox --label label --where 'colour > 3'", 1, "--where 'colour > 3' failed"),
        ("train sqlite:///t.db --table t --name t", 2, "--table and --query"),
    ],
)
def test_refusals_name_their_cause(sh, command, code, message):
    sh.train(T)
    Path("inbox").mkdir()
    shutil.copy("t.csv", "inbox")
    Path("link").symlink_to("inbox")
    assert message in sh(f"{command} {SPARK}", code=code).stderr
    assert [path.name for path in Path("inbox").iterdir()] == ["t.csv"]


def test_the_database_is_free_while_the_cluster_counts(sh, spark, tmp_path):
    sh.train(T)
    path = str(tmp_path / "duckbayes.duckdb")

    def open_database(batches):
        duckdb.connect(path).close()
        yield from batches

    frame = spark.read.csv(to_url("t.csv"), header=True)
    train_model(Database(), frame.mapInArrow(open_database, frame.schema), build_config(TrainConfig, {"name": "t"}))
    assert sh.query("select version, n from nb_models") == [(2, 5)]


def test_a_job_file_runs_on_spark(sh):
    write_parts(CHURN, "events")
    shutil.copy(ROOT / "data" / "churn_new.csv", "tonight.csv")
    Path("job.toml").write_text(
        '[train]\ndataset = "events"\nname = "churn"\nlabel = "churn"\nengine = "spark"\n'
        '[score]\nsources = ["tonight.csv"]\noutput = "scored/{date}"\nengine = "spark"\n'
    )
    sh("run job.toml --date 2027-01-31")
    sh("score churn tonight.csv -o local.parquet")
    assert_same_scores(read_scores("scored/2027-01-31", "customer_id"), read_scores("local.parquet", "customer_id"))
    assert sh.query("select status, rows_in from nb_runs") == [("succeeded", 200)]


def test_the_program_starts_and_stops_its_own_spark(sh):
    sh.train(T)
    command = f"score t t.csv -o scored {SPARK} --master local[1]".split()
    done = subprocess.run([sys.executable, "-m", "duckbayes", *command], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert "pandas" not in done.stderr
    assert pq.read_table("scored")["p_A"][0].as_py() == pytest.approx(216 / 241)


def test_column_formats_and_the_time_holdout_are_those_of_one_machine(sh):
    Path("events").mkdir()
    for part in range(2):
        rows = [f"{day};{day % 7},5;{'AB'[day % 7 > 3]}" for day in range(60 * part, 60 * part + 60)]
        sh.file(f"events/{part}.csv", " / ".join(["day;amount;label", *rows]))
    config = {"label": "label", "time": "day"}
    local, cluster = (
        train_model(Database(), "events", build_config(TrainConfig, config | options)).trained
        for options in ({"name": "local"}, {"name": "cluster", "engine": "spark"})
    )
    assert cluster.column_formats == local.column_formats == {"amount": ","}
    assert cluster.held_out["split"] == "time"
    assert cluster.held_out["log_loss"] == pytest.approx(local.held_out["log_loss"])
