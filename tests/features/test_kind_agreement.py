"""Text, tags and integer codes get the same scores in every interface."""

import uuid

import duckdb
import pyarrow as pa
import pytest
import raw_table
import sqlalchemy as sa
from agreement import assert_agree, records
from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.scoring.single_row import RowScorer
from duckbayes.storage.models import open_model
from raw_table import MODELS, get_new_rows
from scipy.special import softmax

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return raw_table.build_models(tmp_path_factory)


@pytest.fixture(scope="module", params=MODELS)
def case(request, models):
    """A model's name, and the rows that `score` gives."""
    return request.param, models.expected(request.param, get_new_rows())


def test_each_column_is_detected(models):
    with duckdb.connect(models.path, read_only=True) as connection:
        roles = connection.execute("select name, role from nb_columns where model = 'mixed'").fetchall()
    assert roles[1:4] == [("message", "text"), ("channels", "tags"), ("teacher", "categorical")]


def test_nb_classify_agrees_with_score(models, case):
    name, expected = case
    with duckdb.connect(models.path, read_only=True) as connection:
        actual = records(connection.execute(f"from nb_classify('{name}', 'fresh')"))
    assert_agree(actual, expected, ["key", "prediction", "probability"])


def test_the_duckdb_export_agrees_with_score(models, case):
    name, expected = case
    with duckdb.connect() as connection:
        connection.from_arrow(get_new_rows()).create("fresh")
        assert_agree(records(connection.execute(models.export(name, table="fresh"))), expected)


@pytest.mark.parametrize("dialect", ["postgres", "sqlite"])
def test_other_exports_agree_with_score(request, models, case, dialect):
    name, expected = case
    url, rows = request.getfixturevalue("postgres_url") if dialect == "postgres" else "sqlite://", get_new_rows()
    columns = (sa.Column(field.name, sa.BigInteger if field.type == pa.int64() else sa.Text) for field in rows.schema)
    table = sa.Table(f"rows_{uuid.uuid4().hex}", sa.MetaData(), *columns)
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:  # Never committed.
        table.create(connection)
        connection.execute(table.insert(), rows.to_pylist())
        query = models.export(name, table=str(table.name), dialect=dialect)
        assert_agree(records(connection.connection.driver_connection.execute(query)), expected)


def test_one_row_agrees_with_score(models, case):
    name, expected = case
    scorer = RowScorer(open_model(models.database, name), ReadOptions())
    actual = [softmax(scorer.compute_scores(row))[0] for row in get_new_rows().to_pylist()]
    assert actual == pytest.approx([row["p_a"] for row in expected], abs=1e-9)


@pytest.mark.parametrize(("name", "message"), [("text", "text feature 'message'"), ("tags", "tags feature 'channels'")])
def test_pmml_names_the_feature_that_it_cannot_express(models, name, message):
    with pytest.raises(DuckbayesError, match=f"PMML cannot express the {message}"):
        models.export(name, format="pmml")
