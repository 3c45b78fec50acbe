"""`explain`, and `score --explain`."""

import io
import math
import pickle

import duckdb
import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, T
from duckbayes import NaiveBayes, connect
from duckbayes.config.commands import ExplainConfig
from duckbayes.config.scoring import ScoreOptions
from duckbayes.presentation.explanation_bars import draw_explanation
from duckbayes.scoring.scorer import Scorer
from duckbayes.services.explain import explain_prediction
from duckbayes.storage.database import Database
from duckbayes.storage.models import open_model
from rich.console import Console


def get_steps(sh, arguments):
    return {row["term"]: row for row in sh.rows(f"explain t {arguments}")}


def test_the_contributions_and_counts_are_those_worked_by_hand(sh):
    sh.train(T)
    result = get_steps(sh, "colour=red size=S")
    assert list(result) == ["(prior)", "colour", "size"]
    assert [math.exp(float(row["push"])) for row in result.values()] == pytest.approx([3 / 2, 12 / 5, 12 / 5])
    assert float(result["size"]["log_odds"]) == pytest.approx(math.log(216 / 25))
    counts = [
        [float(row[name]) for name in ("n", "class_n", "against_n", "against_class_n")] for row in result.values()
    ]
    assert counts == [[3, 5, 2, 5], [2, 3, 0, 2], [2, 3, 0, 2]]
    assert (result["size"]["prediction"], result["size"]["against"]) == ("A", "B")


def test_what_is_missing_or_unseen_is_named_and_adds_nothing(sh):
    sh.train(T)
    result = get_steps(sh, "COLOUR=green")
    assert [
        (result[name]["value"], result[name]["note"], float(result[name]["push"])) for name in ("colour", "size")
    ] == [
        ("green", "unseen", 0),
        ("(missing)", "missing", 0),
    ]


@pytest.mark.parametrize(("missing", "rows"), [("skip", 2), ("category", 3)])
def test_the_counts_are_out_of_the_rows_that_the_likelihood_is(sh, missing, rows):
    sh.train(T + " / ,S,B", f"--missing {missing}")
    assert float(get_steps(sh, "colour=red size=S")["colour"]["against_class_n"]) == rows


def test_a_row_of_a_source_is_chosen_by_number_or_key(sh):
    sh.train(T)
    sh.file("new.csv", "id,size,colour / 007,L,blue / 7,S,red / x,S,red / x,S,red")
    by_values = get_steps(sh, "colour=red size=S")
    assert (
        get_steps(sh, "new.csv --row 2")
        == get_steps(sh, "new.csv --key id=7")
        == get_steps(sh, "t --row 1")
        == by_values
    )
    assert "several rows" in sh("explain t new.csv", code=2).stderr
    assert "has 4 rows" in sh("explain t new.csv --row 5", code=1).stderr
    assert "2 rows whose id is 'x'" in sh("explain t new.csv --key id=x", code=1).stderr


def test_a_wrong_argument_gets_its_cause(sh):
    sh.train(T)
    assert "Did you mean 'colour'" in sh("explain t color=red", code=1).stderr
    assert "given twice" in sh("explain t size=S size=L", code=2).stderr
    assert "FEATURE=VALUE" in sh("explain t size=S red", code=2).stderr
    assert "not a class" in sh("explain t size=S --against Z", code=1).stderr


def test_names_and_values_may_hold_an_equals_sign(sh):
    sh.train("a=b,pay,label / x,<=50K,A / y,>50K,B")
    result = get_steps(sh, "a=b=x 'pay=<=50K'")
    assert [math.exp(float(result[name]["push"])) for name in ("a=b", "pay")] == pytest.approx([2, 2])


def test_against_names_another_class(sh):
    sh.train(T + " / green,S,C / green,S,C")
    result = get_steps(sh, "colour=green size=S --against B")
    assert float(list(result.values())[-1]["log_odds"]) == pytest.approx(math.log(9))


def test_without_smoothing_a_contribution_may_be_infinite_but_never_nan(sh):
    sh.train("colour,size,label / red,S,A / blue,L,B", "--alpha 0")
    assert [float(row["log_odds"]) for row in get_steps(sh, "colour=red size=S").values()] == [0, math.inf, math.inf]
    assert "colour rules out 'B'; size rules out 'A'" in sh("explain t colour=red size=L", code=1).stderr
    rows = sh.score("colour,size / red,L / red,S", "--explain 1")
    assert [(row["reason_1"], row["push_1"]) for row in rows] == [("", ""), ("colour=red", "inf")]


def test_a_terminal_gets_bars_on_each_side_and_no_markup_or_control_codes(sh):
    sh.train(T.replace("red", "[bold]r\x1b[2Jed"))
    console = Console(file=io.StringIO(), width=100)
    draw_explanation(
        explain_prediction(Database(), "t", ["colour=[bold]r\x1b[2Jed", "size=L"], ExplainConfig()), console
    )
    lines = {line.split()[0]: line for line in console.file.getvalue().splitlines() if line.strip()}
    assert "[bold]r\\x1b[2Jed" in lines["colour"]
    assert "│██" in lines["colour"] and "██│" in lines["size"]
    assert lines["colour"].split()[-2:] == ["2/3", "0/2"]


def test_long_class_names_leave_room_for_the_terms(sh):
    sh.train(T.replace("A", "a" * 60).replace("B", "b" * 60))
    console = Console(file=io.StringIO(), width=80)
    draw_explanation(explain_prediction(Database(), "t", ["colour=red"], ExplainConfig()), console)
    assert ["colour", "red", "+0.875"] in [line.split()[:3] for line in console.file.getvalue().splitlines()]
    assert "Missing, so no push: size." in console.file.getvalue()


def test_reasons_are_the_terms_for_the_prediction_strongest_first(sh):
    sh.train(T)
    rows = sh.score("colour,size / blue,L / red,L / green,", "--explain 5")
    assert list(rows[0])[-4:] == ["reason_1", "push_1", "reason_2", "push_2"]
    assert [(row["reason_1"], row["reason_2"]) for row in rows] == [
        ("colour=blue", "size=L"),
        ("colour=red", ""),
        ("", ""),
    ]
    assert float(rows[0]["push_1"]) == pytest.approx(math.log(15 / 8))


def test_reasons_follow_a_threshold_and_an_abstention(sh):
    sh.train(T)
    [row] = sh.score("colour,size / red,L", "--explain 1 --threshold B=0.1")
    assert (row["prediction"], row["reason_1"]) == ("B", "size=L")
    [row] = sh.score("colour,size / red,L", "--explain 1 --min-probability 0.99")
    assert (row["prediction"], row["reason_1"]) == ("", "")


def test_one_class_has_no_reasons(sh):
    sh.train("colour,label / red,A / blue,A")
    assert sh.score("colour / red", "--explain 1")[0]["reason_1"] == ""
    assert "one class" in sh("explain t colour=red", code=1).stderr


def test_reasons_of_many_rows_are_those_that_sql_finds_in_the_views(sh, datasets):
    rows = pd.read_csv(datasets / "clean/nursery.csv", dtype=str)
    label, database = rows.columns[-1], connect()
    database.train(rows, name="m", label=label)
    database.score("m", rows.reset_index(), explain=3, top=2, output="out.parquet")
    with duckdb.connect("duckbayes.duckdb", read_only=True) as connection:
        connection.register("cells", rows.reset_index().melt("index", rows.columns[:-1], "feature"))
        mismatches = connection.sql("""
            with contributions as (
                select index, feature || '=' || value as reason, won.log_probability - lost.log_probability as push
                from 'out.parquet' as scored join cells using (index)
                join nb_conditional as won using (feature, value) join nb_conditional as lost using (feature, value)
                where won.class = prediction and lost.class = prediction_2
            ),
            best as (
                select index, max(push, 3) as top, map(list(reason), list(push)) as of from contributions group by all
            )
            select count(*), count(*) filter (where not (
                abs(top[1] - push_1) < 1e-12 and abs(of[reason_1] - push_1) < 1e-12
                and if(top[3] > 1e-12, coalesce(abs(top[3] - of[reason_3]) < 1e-12, false), reason_3 is null)
            ))
            from best join 'out.parquet' using (index)
        """).fetchall()
    assert mismatches == [(len(rows), 0)]


@pytest.mark.parametrize("options", [{"gaussian": "monthly_charge", "prior": "uniform"}, {"method": "auto"}])
def test_the_contributions_add_up_to_the_log_odds_with_every_kind_of_term(sh, options):
    rows, database = pd.read_csv(ROOT / "data/churn.csv"), connect()
    model = NaiveBayes(label="churn", **options).fit(rows)
    database.save("m", model)
    logs, scored = model.predict_log_proba(rows[:10]), database.score("m", rows[:10], explain=1)
    for index, row in rows[:10].iterrows():
        result = model.explain(row)
        assert result["push"].sum() == pytest.approx(np.ptp(logs[index]), abs=1e-12)
        assert result["term"].tolist().count("tenure_months") == 1
        assert result["push"][1:].max() == pytest.approx(scored["push_1"][index])
    pd.testing.assert_frame_equal(result, database.explain("m", rows, row=10))


def test_a_scorer_that_explains_can_be_pickled(sh):
    import pyarrow as pa

    sh.train(T)
    rows = pa.table({"colour": ["red"], "size": ["L"]})
    scorer = Scorer(open_model(Database(), "t"), ScoreOptions(explain=1), rows.schema, "rows")
    assert pickle.loads(pickle.dumps(scorer))(rows)[0]["reason_1"].to_pylist() == ["colour=red"]
