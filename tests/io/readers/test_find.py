"""The files of directories, patterns and object storage, and many files read as one."""

import contextlib
import gzip
import io
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.filesystem import resolve_url
from duckbayes.io.readers import chain
from reading import CLEAN, RECORDS, read_columns

pytestmark = pytest.mark.usefixtures("sh")


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.slow)])
def root(request):
    """A directory, or the URL of a bucket."""
    return "." if request.param == "local" else request.getfixturevalue("s3_bucket")


def write_files(root, contents):
    for name, content in contents.items():
        data = content if isinstance(content, bytes) else content.encode()
        if root == ".":
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(data)
        else:
            filesystem, key = resolve_url(f"{root}/{name}")
            with filesystem.open_output_stream(key, compression=None) as file:
                file.write(data)


def encode_parquet(**columns):
    data = io.BytesIO()
    pq.write_table(pa.table(columns), data)
    return data.getvalue()


def find_sources(*arguments):
    return readers.find_sources(arguments, ReadOptions())


def test_a_directory_includes_every_data_file_and_reports_the_others(root, caplog):
    names = [
        "000000_0",
        "000000_0_copy_1",
        "0000_part_00",
        "20240131_0001_abcde_bucket-00000",
        "a.PQ",
        "b.c000",
        "events",
    ]
    write_files(root, {f"lake/{name}": encode_parquet(n=[n]) for n, name in enumerate(names)})
    others = ["README", "_SUCCESS", "a.PQ.md5", "c.parquet.tmp", "_temporary/d.parquet", "notes.txt", "_old.csv"]
    write_files(root, {"lake/000001_0": "", **{f"lake/{name}": "junk" for name in others}})
    assert read_columns(f"{root}/lake") == {"n": list(range(len(names)))}
    assert "Skipped 2 files" in caplog.text
    assert "'_old.csv', 'notes.txt'" in caplog.text


@pytest.mark.parametrize("marker", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"])
def test_the_files_of_a_table_format_are_refused_by_any_route(root, marker):
    write_files(root, {f"lake/{marker}": "{}", "lake/data/day=1/a.parquet": encode_parquet(n=[1]), "lake/x.csv": CLEAN})
    for path in ["", "lake", "lake/data", "lake/data/day=1/a.parquet", "lake/**/*.parquet", "la*/data/*"]:
        with pytest.raises(DuckbayesError, match="deleted rows"):
            find_sources(f"{root}/{path}")
    assert read_columns(f"{root}/lake/x.csv") == RECORDS


def test_patterns_and_partitions_mean_the_same_everywhere(root):
    names = ["in/day=1/a b.csv", "in/day=2/c.csv", "in/day=2/c.json", "in/day=2/.d.csv"]
    write_files(root, {name: f"n,name\n{n},x\n" for n, name in enumerate(names)})
    expected = {"n": ["0", "1"], "name": ["x", "x"], "day": ["1", "2"]}
    assert read_columns(f"{root}/in/**/*.csv") == read_columns(f"{root}/in/day=?/*.[c]sv") == expected
    assert read_columns(f"{root}/in/day=1/") == read_columns(f"{root}/in/day=1/a b.csv")
    for path in ["in/*.csv", "in/day=3", "out/*.csv"]:
        with pytest.raises(readers.NoInputError):
            find_sources(f"{root}/{path}")


@pytest.mark.slow
def test_large_objects_are_streamed(s3_bucket, monkeypatch):
    monkeypatch.setattr("duckbayes.io.readers.source.SMALL_FILE_BYTES", 0)
    contents = {"a.csv": CLEAN, "a.csv.gz": gzip.compress(CLEAN.encode()), "a.parquet": encode_parquet(**RECORDS)}
    write_files(s3_bucket, contents | {"a.json": '[{"a": 1}, {"a": 2}]'})
    for name in contents:
        assert read_columns(f"{s3_bucket}/{name}") == RECORDS
    assert read_columns(f"{s3_bucket}/a.json") == {"a": ["1", "2"]}


@pytest.mark.slow
def test_objects_are_loaded_once_and_scored(sh, s3_bucket):
    write_files(s3_bucket, {"in/a.csv": CLEAN})
    sh(f"load t {s3_bucket}/in/*.csv")
    write_files(s3_bucket, {"in/b.csv": "city,size,label\nBern,3,B\n", "in/copy.csv": CLEAN})
    write_files(".", {"local.csv": CLEAN})
    sh(f"load t {s3_bucket}/in local.csv")
    assert sh.query("select count(*) from t") == [(4,)]
    sh("train t --label label")
    assert sh.rows(f"score t {s3_bucket}/in/[ab].csv")[:3] == sh.rows("score t local.csv")
    assert "bucket" in sh(f"load t {s3_bucket}-absent/a.csv", code=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/a.csv", "s3://key:hunter2/x@b/a", "s3://b/a?secret_key=hunter2"]
)
def test_credentials_in_a_url_are_refused_and_not_printed(sh, s3_bucket, url):
    message = sh(["load", "t", url], code=2).stderr
    assert "environment" in message
    assert "hunter2" not in message


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files through /proc")
@pytest.mark.parametrize("name", ["a.csv", "a.parquet", "a.json"])
def test_no_file_stays_open_after_an_unfinished_pass(monkeypatch, small_chunks, tmp_path, name):
    monkeypatch.setattr("duckbayes.io.readers.source.SMALL_FILE_BYTES", 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write_files(".", {"a.csv": "n\n" + "1\n" * 999, "a.parquet": encode_parquet(n=[1]), "a.json": '{"n": 1}\n' * 9})
    with find_sources(name)[0].open() as records:
        batches = records.batches()
        next(batches)
    open_paths = []
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            open_paths.append(descriptor.readlink())
    assert [path for path in open_paths if path.is_relative_to(tmp_path)] == []
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.csv", "a.json", "a.parquet"]


@pytest.mark.parametrize("cache_bytes", [0, 1 << 20])
def test_many_small_files_are_read_in_order_each_by_its_own_format(monkeypatch, cache_bytes):
    monkeypatch.setattr(chain, "_CACHE_BYTES", cache_bytes)
    contents = {f"in/{n:03}.csv": f"n\tday\n{n}\t2024-01-02\n" for n in range(150)}
    contents["in/070.csv"] = "n\tday\n70\t01/02/2024\n70\t01/31/2024\n"
    contents["in/071.csv"] = "n\tday\n71\t02/01/2024\n71\t31/01/2024\n"
    write_files(".", contents | {"in/150.parquet": encode_parquet(Day=["2024-01-02"], n=[150])})
    records = chain.ChainedRecords(find_sources("in"))
    columns = pa.Table.from_batches(records.batches()).to_pydict()
    assert columns["n"] == list(map(str, sorted([*range(151), 70, 71])))
    assert columns["day"] == ["2024-01-02"] * 71 + ["2024-01-31", "2024-01-02", "2024-01-31"] + ["2024-01-02"] * 79


def test_an_error_in_one_of_many_files_names_that_file():
    write_files(".", {"a.csv": CLEAN, "b.csv": CLEAN + "Bern,3\n"})
    with pytest.raises(DuckbayesError, match=r"Line 5 of b\.csv"):
        list(chain.ChainedRecords(find_sources("*.csv")).batches())
