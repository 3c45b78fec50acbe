"""SQLAlchemy and pandas on the file."""

import subprocess
import sys

import duckbayes
import pandas as pd
import pytest
import sqlalchemy as sa
from conftest import T
from duckbayes import views
from duckbayes.views import nb_conditional, nb_prior


@pytest.fixture
def engine(sh):
    sh.train(T)
    return duckbayes.engine("duckbayes.duckdb")


def test_select_and_read_sql(engine):
    query = sa.select(nb_conditional.c["class"], nb_conditional.c.probability).where(nb_conditional.c.value == "red")
    assert pd.read_sql(query, engine).to_numpy().tolist() == [["A", 3 / 5], ["B", 1 / 4]]
    assert pd.read_sql("from nb_classify('t', 't')", engine)["probability"][0] == pytest.approx(216 / 241)


def test_every_view_is_declared_as_it_is_in_the_file(sh, engine):
    stored = [name for (name,) in sh.query("select view_name from duckdb_views() where view_name ^@ 'nb_'")]
    assert sorted(views.metadata.tables) == sorted(stored)
    with engine.connect() as connection:
        for name, table in views.metadata.tables.items():
            plain = connection.execute(sa.text(f"from {name}"))
            assert (list(plain.keys()), plain.all()) == (table.c.keys(), connection.execute(sa.select(table)).all())
    assert "P(class)" in nb_prior.c.probability.comment


def test_tools_can_reflect_the_file(engine):
    assert "nb_prior" in sa.inspect(engine).get_view_names()
    assert sa.Table("t", sa.MetaData(), autoload_with=engine).c.keys()[:2] == ["colour", "size"]
    assert pd.read_sql("nb_prior", engine)["n"].tolist() == [3, 2]
    with pytest.raises(sa.exc.NoSuchTableError):
        sa.Table("absent", sa.MetaData(), autoload_with=engine)


def test_an_idle_engine_does_not_lock_the_file(engine):
    assert len(pd.read_sql(sa.select(views.nb_all_models), engine)) == 1
    subprocess.run([sys.executable, "-m", "duckbayes", "train", "t", "--wait", "0"], check=True, capture_output=True)
    assert len(pd.read_sql(sa.select(views.nb_all_models), engine)) == 2


def test_it_writes_only_if_asked_to(sh, engine):
    with pytest.raises(sa.exc.DBAPIError, match="read-only"), engine.begin() as connection:
        connection.execute(sa.text("delete from t"))
    pd.DataFrame({"a": [1]}).to_sql("mine", duckbayes.engine(write=True), index=False)
    assert sh.query("from mine") == [(1,)]


def test_an_absent_file_is_an_error(sh):
    with pytest.raises(duckbayes.DuckbayesError, match=r"typo\.duckdb does not exist"):
        duckbayes.engine("typo.duckdb")
