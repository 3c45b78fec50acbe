"""The exported SELECT, on real databases."""

import sqlite3
import uuid
from contextlib import closing, contextmanager

import agreement
import duckdb
import pyarrow as pa
import pytest
import sqlalchemy as sa
from agreement import MODELS, assert_agree, new_rows, records
from conftest import T


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return agreement.build(tmp_path_factory)


@contextmanager
def open_duckdb_table(name, table):
    with duckdb.connect() as connection:
        connection.from_arrow(table).create("given")
        connection.execute(f'alter table given rename to "{name}"')
        yield connection


@contextmanager
def open_driver_table(url, name, table):
    """A connection of the database's own driver. The table is never committed."""
    kinds = {pa.string(): sa.Text, pa.int64(): sa.BigInteger, pa.float64(): sa.Double, pa.bool_(): sa.Boolean}
    declared = sa.Table(name, sa.MetaData(), *(sa.Column(field.name, kinds[field.type]) for field in table.schema))
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        declared.create(connection)
        connection.execute(declared.insert(), table.to_pylist())
        yield connection.connection.driver_connection


@pytest.fixture(params=["duckdb", "postgres", "sqlite"])
def run(request):
    """Scores an Arrow table in another database, with the query that `exporter` makes."""
    dialect = request.param
    url = request.getfixturevalue("postgres_url") if dialect == "postgres" else "sqlite://"

    def run(exporter, table):
        name = f"New rows {uuid.uuid4().hex}"
        with (
            open_duckdb_table(name, table) if dialect == "duckdb" else open_driver_table(url, name, table) as connection
        ):
            return records(connection.execute(exporter(table=name, dialect=dialect)))

    return run


def make_exporter(models, model):
    return lambda **options: models.export(model, **options)


def make_cli_exporter(sh):
    return lambda table, dialect: sh(["export", "t", "--table", table, "--dialect", dialect]).stdout


@pytest.mark.parametrize("model", MODELS)
def test_the_query_agrees_with_score(run, models, model):
    assert_agree(run(make_exporter(models, model), new_rows()), models.expected(model))


def test_the_models_cover_combined_terms_and_rows_that_rule_out_every_class(models):
    with duckdb.connect(models.path, read_only=True) as connection:
        assert connection.execute("select max(size) from nb_terms where model = 'auto'").fetchone()[0] > 1
    assert None in [row["prediction"] for row in models.expected("unsmoothed")]


@pytest.mark.parametrize("model", ["naive", "gaps"])
def test_typed_columns_are_the_same_values(run, models, model):
    table = pa.table(
        {
            "key": [1, 2, 3, 4],
            'who "said"': ["O'Brien"] * 4,
            "Colour": ["red"] * 4,
            "amount": [0.0, -999.0, 31.07, float("nan")],
            "rare": [1.0, 2.0, float("nan"), 2.5],
            "flag": [True, False, None, True],
        }
    )
    assert_agree(run(make_exporter(models, model), table), models.expected(model, table))


def test_the_textbook_value(run, sh):
    sh.train(T)
    [row] = run(make_cli_exporter(sh), pa.table({"size": ["S"], "id": [9], "colour": ["red"]}))
    assert list(row) == ["size", "id", "colour", "prediction", "probability", "p_A", "p_B"]
    assert (row["prediction"], row["p_A"], row["p_B"]) == ("A", pytest.approx(216 / 241), pytest.approx(25 / 241))


def test_a_tie_goes_to_the_class_that_sorts_first(run, sh):
    sh.train("x,label / 1,b / 1,Z / 1,a / 2,b / 2,Z / 2,a")
    [row] = run(make_cli_exporter(sh), pa.table({"x": [1]}))
    assert (row["prediction"], row["probability"]) == ("Z", pytest.approx(1 / 3))


def test_an_absent_feature_is_an_error(run, sh):
    sh.train(T)
    with pytest.raises(Exception, match="colour"):
        run(make_cli_exporter(sh), pa.table({"color": ["red"], "size": ["S"]}))


def test_a_wide_model_stays_within_each_parsers_limits(run, sh):
    names = [f"f{number}" for number in range(130)]
    sh.train(f"{','.join(names)},label / {'a,' * 130}A / {'b,' * 130}B")
    [row] = run(
        make_cli_exporter(sh), pa.table({name: ["a" if index <= 65 else "b"] for index, name in enumerate(names)})
    )
    assert row["p_A"] == pytest.approx(4 / 5)  # Two more features for A, each at odds of 2 to 1.


def test_duckdb_applies_every_rule_for_values_and_names(sh):
    sh.train("Größe,day,label / Straße,2024-01-02,A / ΟΔΟΣ,2024-03-04,B")
    table = pa.table({" GRÖßE": ["STRASSE"], "DAY": ["2 Jan 2024"], "prediction": ["old"], "_nb_batch": [1]})
    with open_duckdb_table("given.rows", table) as connection:
        [row] = records(connection.execute(make_cli_exporter(sh)('main."given.rows"', "duckdb")))
    assert list(row)[:4] == [" GRÖßE", "DAY", "input_prediction", "prediction"]
    assert (row["input_prediction"], row["p_A"]) == ("old", pytest.approx(4 / 5))


def test_sqlite_scores_a_view_in_a_utf_16_file(sh):
    sh.train(T)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("pragma encoding = 'UTF-16'; create view v as select 'red' as colour, 'S' as size")
        assert records(connection.execute(make_cli_exporter(sh)("v", "sqlite")))[0]["p_A"] == pytest.approx(216 / 241)


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("t --format sql", 2, "--table NAME"),
        ("t --table a..b", 2, "SCHEMA.NAME"),
        ("t --format pmml --dialect sqlite", 2, "do not apply"),
        ("t --format duckdb", 2, "-o FILE"),
        ("t --table x --dialect oracle", 2, "postgres"),
        ("t@7 --table x", 1, "no version t@7"),
        ("t -o duckbayes.duckdb", 1, "would be overwritten"),
        ("t --table x --format sql -o duckbayes.duckdb", 1, "would be overwritten"),
    ],
)
def test_refusals(sh, options, code, message):
    sh.train(T)
    assert message in sh(f"export {options}", code=code).stderr
