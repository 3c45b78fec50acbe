"""Scoring from a plain DuckDB connection, with the macros in the file."""

import agreement
import duckdb
import pyarrow as pa
import pytest
from agreement import CLASSES, MODELS, assert_agree, new_rows, records
from conftest import T
from duckbayes.storage import versions
from duckbayes.storage.database import Database

RED_S = "{colour: 'red', size: 'S'}"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return agreement.build(tmp_path_factory)


def run_query(query, path="duckbayes.duckdb"):
    with duckdb.connect(path, read_only=True) as connection:
        return records(connection.execute(query))


def p_a(sh, model):
    return sh.query(f"select posterior from nb_predict('{model}', {RED_S}) where class = 'A'")[0][0]


@pytest.mark.parametrize("model", MODELS)
def test_nb_classify_agrees_with_score(models, model):
    actual = run_query(f"from nb_classify('{model}', 'fresh')", models.path)
    assert list(actual[0]) == [*new_rows().column_names, "prediction", "probability"]
    assert_agree(actual, models.expected(model), ["key", "prediction", "probability"])


@pytest.mark.parametrize("model", ["auto", "unsmoothed"])
def test_nb_posterior_has_a_row_for_each_input_row_and_class(models, model):
    actual, expected = run_query(f"from nb_posterior('{model}', 'fresh')", models.path), models.expected(model)
    assert len(actual) == len(expected) * len(CLASSES)
    assert {(row["row_number"], row["class"]): row["posterior"] for row in actual} == pytest.approx(
        {(number, name): row[f"p_{name}"] for number, row in enumerate(expected, 1) for name in CLASSES}, abs=1e-9
    )
    assert [row["class"] for row in actual if row["rank"] == 1] == [
        row["prediction"] for row in expected if row["prediction"]
    ]


def test_typed_columns_are_the_same_values(models):
    typed = """select 1 as key, 'O''Brien' as "who ""said""\", 'red'::enum('red') as Colour, amount, rare, flag
        from (values (31.07::float, 1.0, true), ('nan', 2.0, false), (-999, null, null)) as v (amount, rare, flag)"""
    actual = run_query(f"with typed as ({typed}) from nb_classify('gaps', 'typed')", models.path)
    assert_agree(actual, models.expected("gaps", duckdb.sql(typed).to_arrow_table()), ["prediction", "probability"])


def test_one_record_typed_into_a_query(sh):
    sh.train(T)
    assert sh.query(f"from nb_predict('t', {RED_S})") == [
        ("A", pytest.approx(216 / 241), 1),
        ("B", pytest.approx(25 / 241), 2),
    ]
    assert sh.query("from nb_predict('T', {' SIZE': 's ', Colour: 'green'})")[0] == ("A", pytest.approx(18 / 23), 1)


def test_a_tie_goes_to_the_class_that_sorts_first(sh):
    sh.train("x,label / 1,b / 1,Z / 1,a / 2,b / 2,Z / 2,a")
    assert sh.query("select class, rank from nb_predict('t', {x: 1})") == [("Z", 1), ("a", 2), ("b", 3)]
    assert sh.query("select distinct prediction from nb_classify('t', 't')") == [("Z",)]


def test_rows_keep_their_order_on_many_threads(sh):
    sh.train(T)
    sh(["sql", "--write", "create table big as select range as id, 'red' as colour, 'S' as size from range(300000)"])
    with duckdb.connect("duckbayes.duckdb", read_only=True, config={"threads": 4}) as connection:
        ids = connection.sql("select id from nb_classify('t', 'big')").to_arrow_table()["id"]
    assert ids == pa.chunked_array([range(300_000)])


def test_columns_with_an_outputs_name_take_a_prefix_and_the_batch_is_dropped(sh):
    sh.train(T)
    given = "with given as (select *, 'old' as Prediction, 7 as probability, 'c' as class, 9 as rank from t limit 1)"
    [row] = run_query(f"{given} from nb_classify('t', 'given')")
    assert row == {
        **{"colour": "red", "size": "S", "label": "A", "input_prediction": "old", "input_probability": 7},
        **{"class": "c", "rank": 9, "prediction": "A", "probability": pytest.approx(216 / 241)},
    }
    row = run_query(f"{given} from nb_posterior('t', 'given')")[0]
    assert (row["input_class"], row["input_rank"], row["class"], row["rank"]) == ("c", 9, "A", 1)


def test_scored_rows_can_be_scored_by_another_model(sh):
    sh.train(T)
    sh.train("size,label / S,small / L,large", name="sizes")
    first = "with scored as (from nb_classify('t', 't'))"
    assert sh.query(f"{first} select input_prediction, prediction from nb_classify('sizes', 'scored')")[0] == (
        "A",
        "small",
    )


@pytest.mark.parametrize(("feature", "given"), [("colour", "color"), ("größe", "grösse")])
def test_an_absent_feature_is_an_error_that_suggests_the_nearest_column(sh, feature, given):
    sh.train(T.replace("colour", feature))
    with pytest.raises(duckdb.Error, match=rf"(?s){feature}\b.*{given}.*LINE"):
        sh.query(f"from nb_predict('t', {{{given}: 'red', size: 'S'}})")


def test_an_absent_feature_is_not_taken_for_a_function_of_its_name(sh):
    sh.train(T.replace("colour", "user"))
    with pytest.raises(duckdb.Error, match='column named "user"'):
        sh.query("from nb_predict('t', {size: 'S'})")


def test_many_classes_and_features(sh):
    """Past 8,000 terms times classes, one expression serves all classes."""
    rows = [",".join([*(str(label % (2 + index)) for index in range(9)), f"c{label}"]) for label in range(900)]
    sh.train(" / ".join([",".join([*"abcdefghi", "label"]), *rows * 2]), "--gaussian i")
    sh(["sql", "--write", "create table few as from t limit 5"])
    expected = [(row["prediction"], pytest.approx(float(row["probability"]))) for row in sh.rows("score t few")]
    for query in ("from nb_classify('t', 'few')", sh("export t --table few").stdout.removesuffix(";\n")):
        assert sh.query(f"select prediction, probability from ({query})") == expected


def test_names_follow_training_rollback_and_deletion(sh):
    sh.train(T)
    sh("train t --prior uniform")
    assert [p_a(sh, name) for name in ("t", "t@1", "t@2")] == pytest.approx([144 / 169, 216 / 241, 144 / 169])
    sh("rollback t")
    assert p_a(sh, "t") == pytest.approx(216 / 241)
    with Database().write() as connection:
        versions.delete_versions(connection, [versions.resolve_version(connection, "t@2")])
    with pytest.raises(duckdb.Error, match="There is no model 't@2'"):
        p_a(sh, "t@2")
    assert sh.query("select function_name from duckdb_functions() where function_name like '_nb_%_2'") == []


def test_a_new_release_writes_the_queries_again(sh):
    sh.train(T)
    sh(["sql", "--write", "drop macro _nb_scoring_1; update _nb_meta set value = 'old' where name = 'objects'"])
    sh(f"load more {sh.file('more.csv', T)}")
    assert p_a(sh, "t") == pytest.approx(216 / 241)


def test_a_models_name_stays_text(sh):
    sh.train(T)
    sh(["train", "t", "--label", "label", "--name", 'it\'s "x"); --'])
    assert p_a(sh, "it''s \"x\"); --") == pytest.approx(216 / 241)


@pytest.mark.parametrize("name", ["counts", "source", "model", "matrix", "every", "my rows"])
def test_a_table_named_like_a_step_of_a_macro(sh, name):
    sh.train(T)
    sh.train("colour,size,label / red,S,X / blue,L,Y", name="other")
    added = "'cat' as class, 0.5 as model, 0.25 as source, 1 as matrix"
    sh(["sql", "--write", f"create table \"{name}\" as select 'red' as colour, 'S' as size, {added}"])
    assert sh.query(f"select probability from nb_classify('t', '{name}')") == [(pytest.approx(216 / 241),)]
    assert sh.query(f"select class from nb_posterior('t', '{name}')") == [("A",), ("B",)]
    assert sh.query(f"from nb_given('{name}', 'colour', 'size')") == [("red", "S", 1, 1)]
    sh(["sql", "--write", f'alter table "{name}" drop colour; alter table "{name}" drop size'])
    assert sh.query(f"from nb_infer('{name}', ['model'])") == [("cat", 1, 1)]
