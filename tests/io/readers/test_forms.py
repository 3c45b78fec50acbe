"""One data set in every form: a model trained on any of them gives the same posteriors on any other."""

import datetime
import io
import json
import random
import shlex
import uuid
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlalchemy as sa
from conftest import T
from sklearn.naive_bayes import CategoricalNB
from sklearn.preprocessing import OrdinalEncoder

COLUMNS = ["city", "price", "joined", "member", "rooms", "label"]


def draw_records():
    draw = random.Random(3)
    cities = ["Köln", "Paris, TX", 'The "Loop"', "two\nlines", "a;b|c", "NA"]
    days = [datetime.date(2024, 1, 2), datetime.date(2024, 2, 1), datetime.date(2023, 12, 31)]
    choices = [cities, [0.5, 12.25, 1234.5, 15000.0, -2500300.75], days, [True, False], [1, 2, 10], "AB"]
    return pd.DataFrame([list(map(draw.choice, choices)) for _ in range(80)], columns=COLUMNS)


RECORDS = draw_records()


def format_csv(frame=RECORDS, **keywords):
    return frame.to_csv(index=False, **keywords)


def format_column(column, format_value):
    return RECORDS.assign(**{column: RECORDS[column].map(format_value)})


def write_source(name, content, options=""):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return f"{name} {options}"


def write_with(name, write):
    write(name)
    return name


def write_two_sheets(name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"note": ["see the other sheet"]}).to_excel(book, sheet_name="notes")
        RECORDS.to_excel(book, sheet_name="data", startrow=2)


def create_table(url):
    table = f"forms_{uuid.uuid4().hex[:8]}"
    RECORDS.to_sql(table, sa.create_engine(url, poolclass=sa.NullPool), index=False)
    return table


GERMAN = str.maketrans(",.", ".,")
FORMS = {
    "comma": lambda: write_source("a.csv", format_csv()),
    "tab and crlf": lambda: write_source("a.tsv", "\ufeff" + format_csv(sep="\t", lineterminator="\r\n")),
    "pipe": lambda: write_source("a.txt", format_csv(sep="|")),
    "decimal comma": lambda: write_source(
        "a.csv", format_csv(format_column("price", lambda x: f"{x:,}".translate(GERMAN)), sep=";")
    ),
    "thousands": lambda: write_source("a.csv", format_csv(format_column("price", "{:,}".format))),
    "day first": lambda: write_source("a.csv", format_csv(format_column("joined", "{:%d.%m.%Y}".format))),
    "month first": lambda: write_source(
        "a.csv", format_csv(format_column("joined", "{0.month}/{0.day}/{0.year}".format))
    ),
    "month name": lambda: write_source("a.csv", format_csv(format_column("joined", "{:%d %b %Y}".format))),
    "title and empty columns": lambda: write_source(
        "a.csv", "Report,,,,,,\n\n" + format_csv(lineterminator=",\n") + ",,,,,,\n\n"
    ),
    "no header": lambda: write_source("a.data", format_csv(header=False), f"--columns {','.join(COLUMNS)}"),
    "cp1252": lambda: write_source("a.csv", format_csv().encode("cp1252"), "--encoding cp1252"),
    "utf-16": lambda: write_source("a.txt", format_csv(sep="\t").encode("utf-16"), "--encoding utf-16"),
    "gzip with an index": lambda: write_with("a.csv.gz", RECORDS.to_csv),
    "zstd": lambda: write_source("a.csv.zst", pa.compress(format_csv().encode(), "zstd", asbytes=True)),
    "standard input": lambda: "-",
    "json": lambda: write_source("a.json", json.dumps(RECORDS.to_dict("records"), default=str)),
    "json lines": lambda: write_source("a.jsonl", RECORDS.to_json(orient="records", lines=True, date_format="iso")),
    "workbook": lambda: write_with("a.xlsx", write_two_sheets) + " --sheet data",
    "parquet with an index": lambda: write_with(
        "a.parquet", RECORDS.set_axis(RECORDS.index.to_numpy() ** 2).to_parquet
    ),
    "timestamps": lambda: write_with("a.parquet", format_column("joined", pd.Timestamp).to_parquet),
    "partitions": lambda: write_with("lake", lambda name: RECORDS.to_parquet(name, partition_cols=["rooms"])),
    "sqlite": lambda: f"sqlite:///a.db --query 'select * from {create_table('sqlite:///a.db')}'",
}


@pytest.fixture(scope="module")
def posteriors():
    """scikit-learn's, in the order of the records."""
    codes = OrdinalEncoder().fit_transform(RECORDS.drop(columns="label").astype(str))
    return CategoricalNB().fit(codes, RECORDS["label"]).predict_proba(codes)[:, 0]


def check_posteriors(sh, source, posteriors):
    """Score the source with a model that was trained on any form."""
    scored = pd.read_csv(io.StringIO(sh(f"score one {source}", input=format_csv()).stdout))
    order = np.argsort(RECORDS["rooms"].astype(str), kind="stable") if source == "lake" else RECORDS.index
    assert list(scored.columns) == ["label", "prediction", "probability", "p_A", "p_B"]
    np.testing.assert_allclose(scored["p_A"], posteriors[order], rtol=1e-9)


@pytest.mark.parametrize(("training", "scoring"), list(pairwise([*FORMS, "comma"])))
def test_the_form_does_not_change_the_posteriors(sh, training, scoring, posteriors):
    sh(f"load one {FORMS[training]()}", input=format_csv())
    sh("train one --label label")
    check_posteriors(sh, FORMS[scoring](), posteriors)


def test_postgresql_is_a_source_and_a_sink_and_its_password_stays_secret(sh, postgres_url, posteriors):
    table, url = create_table(postgres_url), shlex.quote(postgres_url)
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
    try:
        sh(f"load one {url} --table {table}")
        sh("train one --label label")
        check_posteriors(sh, FORMS["comma"](), posteriors)
        score = f"--table {table} -o {url} --into"
        results = [
            sh(f"score one {url} {score} {table}_scored"),
            sh(f"score one {url} {score} {table}_scored", code=1),
            sh(f"score one {url} {score} {table} --replace", code=1),
            sh(f"load again {url} --table {table}"),
            sh(f"load again {url} --query 'select nothing'", code=1),
        ]
        np.testing.assert_allclose(pd.read_sql_table(f"{table}_scored", engine)["p_A"], posteriors, rtol=1e-9)
        assert "is the input" in results[2].stderr
    finally:
        with engine.begin() as connection:
            connection.exec_driver_sql(f"drop table if exists {table}, {table}_scored")
    stored = [sh.query(f'from "{name}"') for (name,) in sh.query("select table_name from duckdb_tables()")]
    everything = "".join(result.output for result in results) + str(stored)
    secret = f":{engine.url.password}@"
    assert secret not in everything
    assert secret.encode() not in Path("duckbayes.duckdb").read_bytes()


def test_a_category_that_looks_like_a_number_is_scored_as_it_was_trained(sh):
    sh.train('picks,label / "1,2",A / "1,2",A / "1,2,3",B / ?,B')
    assert float(sh.score('picks / "1,2"')[0]["p_A"]) == pytest.approx(3 / 4)
    assert float(sh.score('picks / "1,2" / ?', "--null ?")[1]["p_A"]) == pytest.approx(1 / 2)


def test_a_column_that_only_passes_through_is_never_converted_or_refused(sh):
    sh.train(T)
    [row] = sh.score("day;cost;colour;size / 01/02/2024;1,234;red;S")
    assert (row["day"], row["cost"], float(row["p_A"])) == ("01/02/2024", "1,234", pytest.approx(216 / 241))


def test_scores_go_into_the_same_file_from_one_of_its_tables(sh):
    sh.train(T)
    sh("score t t --into scores")
    assert "--replace" in sh("score t t --into scores", code=1).stderr
    sh("score t t --into scores --append")
    assert sh.query("select count(*), max(p_A) from scores") == [(10, pytest.approx(216 / 241))]


def test_an_input_or_the_database_is_never_an_output(sh):
    sh.train(T)
    before = Path("t.csv").read_bytes()
    for output in ("t.csv", "duckbayes.duckdb"):
        assert "would be overwritten" in sh(f"score t t.csv -o {output}", code=1).stderr
    assert Path("t.csv").read_bytes() == before
