"""Training: column roles, bins, remembered settings and limits."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from conftest import T
from pytest import approx


def load(sh, name="t", **columns):
    rows = len(next(iter(columns.values())))
    pd.DataFrame({"label": np.resize(["A", "B"], rows)} | columns).to_csv(f"{name}.csv", index=False)
    sh(f"load t {name}.csv")


def roles(sh):
    return dict(sh.query("select name, role from nb_columns"))


def bins(sh, feature="x"):
    query = f"select value, sum(n) from nb_frequency where feature = '{feature}' group by all"
    return dict(sh.query(query))


def test_each_column_gets_its_role(sh):
    draw, rows = np.random.default_rng(0), np.arange(200)
    load(
        sh,
        key=[f"K{row}" for row in rows],
        row=rows,
        serial=draw.permutation(1000 + np.flatnonzero(draw.random(400) < 0.7)[:200]),
        empty=[None] * 200,
        amount=draw.normal(size=200),
        salary=draw.choice(10**6, 200, replace=False),
        twenty=rows % 20,
        twenty_one=rows % 21,
        zip=[f"{row % 40:03}" for row in rows],
        gappy=["NA" if row % 9 == 0 else "?" if row == 1 else row % 40 for row in rows],
        stray=["ten" if row == 5 else row % 40 for row in rows],
    )
    summary = sh("train t --label label").stderr
    assert roles(sh) == {
        **dict.fromkeys(["key", "row", "serial"], "identifier"),
        **dict.fromkeys(["amount", "salary", "twenty_one", "gappy", "stray"], "numeric"),
        **dict.fromkeys(["twenty", "zip"], "categorical"),
        "empty": "empty",
    }
    assert "no number in 1 row ('ten')" in summary


def test_under_100_rows_nothing_is_an_identifier(sh):
    load(sh, key=[f"K{row}" for row in range(99)])
    sh("train t --label label")
    assert roles(sh) == {"key": "categorical"}


def test_a_common_value_is_its_own_bin_and_the_rest_are_deciles(sh):
    load(sh, x=[15] * 21 + [row for row in range(1, 32) if row != 15])
    sh("train t --label label")
    edges = [3, 6, 9, 12, 16, 19, 22, 25, 28]
    ranges = ["(-inf, 3]", *(f"({low}, {high}]" for low, high in pairwise(edges)), "(28, inf)"]
    ranges[4] = "(12, 15) or (15, 16]"
    assert bins(sh) == dict.fromkeys(ranges, 3) | {"15": 21}


def test_a_bin_includes_its_upper_edge_and_text_is_unseen(sh):
    load(sh, x=range(1, 31), label=["A"] * 15 + ["B"] * 15)
    sh("train t --label label --bins 2")
    scored = sh.score("id,x / 1,-1e9 / 2,15 / 3,15.001 / 4,1e9 / 5,many / 6,NA / 7,inf")
    assert [float(row["p_A"]) for row in scored] == approx([16 / 17, 16 / 17, 1 / 17, 1 / 17, 0.5, 0.5, 0.5])
    assert "2 unseen values" in sh("score t new.csv").stderr


def test_wide_columns_of_a_big_table_get_the_same_roles_and_exact_counts(sh):
    draw, rows = np.random.default_rng(0), 300_000
    x = np.where(draw.random(rows) < 0.2, 0, draw.normal(size=rows))
    late_text = draw.integers(0, 50_000, rows).astype(str)
    late_text[np.setdiff1d(np.arange(rows), np.random.default_rng(0).choice(rows, 200_000, replace=False))[-1]] = "x"
    load(sh, x=x, row=range(rows), key=[f"K{row}" for row in range(rows)], late_text=late_text)
    sh("train t --label label")
    assert roles(sh) == {"x": "numeric", "row": "identifier", "key": "identifier", "late_text": "numeric"}
    counted = bins(sh)
    assert counted.pop("0") == (x == 0).sum() and len(counted) == 10
    for name, count in counted.items():
        low, *_, high = map(float, name[1:-1].replace(") or (", ", ").split(", "))
        assert count == ((x > low) & (x <= high) & (x != 0)).sum() == approx(24_000, rel=0.1)
        assert high == np.inf or high in x


def test_each_option_overrides_only_itself(sh):
    sh.train("a,b,c,label / 1,2,3,A / 4,5,6,B", "--alpha 0.5 --numeric a --ignore b --exact")
    sh("train t --numeric b --ignore c")
    assert roles(sh) == {"a": "numeric", "b": "numeric", "c": "ignored"}
    assert sh.query("select version, alpha, settings ->> 'exact' from nb_models") == [(2, 0.5, "true")]
    sh("train t --no-exact")
    assert sh.query("select settings ->> 'exact' from nb_models") == [("false",)]
    assert "--label" in sh("train t --reset", code=2).stderr
    sh("train t --reset --label label")
    assert (set(roles(sh).values()), sh.query("select alpha from nb_models")) == ({"categorical"}, [(1,)])


@pytest.mark.parametrize(("rows", "role"), [(999, "categorical"), (1000, "identifier")])
def test_only_a_role_inferred_from_enough_rows_is_kept(sh, rows, role):
    load(sh, x=[f"K{row}" for row in range(rows)], size=np.arange(rows) % 2, late=[None] * rows)
    sh("train t --label label")
    load(sh, "more", x=["K0"] * 2000, size=[0] * 2000, late=["y"] * 2000)
    sh("train t")
    assert roles(sh) == {"x": role, "size": "categorical", "late": "categorical"}


def test_older_versions_stay_as_they_were(sh):
    sh.train(T)
    sh("train t --alpha 0")
    assert float(sh.score("colour,size / red,S", name="t@1")[0]["p_A"]) == approx(216 / 241)
    query = "select version, probability from nb_all_conditional where value = 'red' and class = 'A'"
    assert sh.query(query) == [(1, approx(3 / 5)), (2, approx(2 / 3))]
    assert [row["is_current"] for row in sh.rows("history t")] == ["false", "true"]


def test_where_and_last_choose_rows(sh):
    sh.train(T)
    sh(f"load t {sh.file('more.csv', 'colour,size,label / red,S,C / blue,S,D')}")
    sh(["train", "t", "--where", "colour = 'red'"])
    assert sh.query("select class, n from nb_prior") == [("A", 2), ("C", 1)]
    sh(["train", "t", "--where", "", "--last", "1"])
    assert sh.query("select class, n from nb_prior") == [("C", 1), ("D", 1)]


def test_training_straight_from_files_equals_training_after_load(sh):
    sh.train(T, "--where \"size != 'XL'\"")
    sh.file("part1.csv", "colour,size,label / red,S,A / red,L,A / red,XL,B")
    pd.DataFrame({"label": ["A", "B", "B"], "size": ["S", "L", "L"], "colour": "blue"}).to_parquet("part2.parquet")
    sh("train 'part*' --name u --label label --where \"size != 'XL'\" --threads 1 --memory-limit 200MB")
    loaded, direct = (sh.query(f"select * exclude (model) from nb_conditional where model = '{name}'") for name in "tu")
    assert direct == loaded


def test_precounted_rows_equal_repeated_rows(sh):
    sh.train("colour,size,label,n / red,S,A,1 / red,L,A,1 / blue,S,A,1 / blue,L,B,2 / green,S,C,0", "--weight n")
    assert float(sh.score("colour,size / red,S")[0]["p_A"]) == approx(216 / 241)


def test_missing_can_be_a_category(sh):
    sh.train("id,x,label / 1,a,A / 2,,B / 3,-,B", "--missing category --ignore id --null -")
    assert [float(row["p_B"]) for row in sh.score("id,x / 1, / 2,- / 3,new")] == approx([9 / 11, 9 / 11, 2 / 3])


def test_a_gaussian_feature_is_safe_at_zero_variance(sh):
    sh.train("x,same,c,label / 1,0.1,u,A / 1,0.1,u,A / 1,0.1,u,A / 2,0.1,v,B / ,0.1,v,C", "--gaussian x,same")
    scored = sh.score("x,same,c / 1,0.1,u / 2,0.1,v / ,1e200,u / 1e6,-1e308,u")
    assert [row["prediction"] for row in scored] == ["A", "B", "A", "C"]
    assert float(scored[2]["p_A"]) == approx((3 * 4 / 5) / (3 * 4 / 5 + 2 / 3))


def test_alpha_auto_smooths_noise_more_than_signal(sh):
    draw = np.random.default_rng(0)
    load(sh, noise=draw.choice(list("abcdefgh"), 400), signal=np.resize(list("abcdefgh"), 400))
    sh("train t --label label --alpha auto --ignore signal")
    sh("train t --categorical signal --ignore noise")
    [(on_noise,), (on_signal,)] = sh.query("select alpha from nb_all_models")
    assert on_noise >= 10 and on_signal < 1


def test_an_identifier_as_label_is_refused(sh):
    load(sh, key=range(30_000), x=[1] * 30_000)
    assert "limit is 2,000 classes" in sh("train t --label key", code=1).stderr


def test_a_model_past_the_size_limit_is_refused(sh):
    load(sh, label=np.arange(60_000) % 1_900, x=[f"v{row // 2}" for row in range(60_000)])
    assert "--ignore for 'x'" in sh("train t --label label", code=1).stderr


@pytest.mark.parametrize("option", ["--alpha -1", "--alpha nan", "--bins 0", "--prior A", "--id size --numeric size"])
def test_senseless_options_are_usage_errors(sh, option):
    sh.train(T)
    assert option.split()[0] in sh(f"train t {option}", code=2).stderr


def test_empty_text_clears_a_repeatable_option(sh):
    first = sh.train("colour,size,label / red,S,A / ?,L,B", "--ignore size --null '?'").stderr
    assert "Settings: --null '?'\n" in first
    assert "Settings" not in sh("train t --ignore '' --null ''").stderr
    assert sh.query("select count(distinct (feature, value)) from nb_frequency") == [(4,)]


def test_alpha_auto_counts_missing_where_it_is_a_category(sh):
    rows = "x,label / " + "{0},A / " * 30 + "a,B / b,B / " * 15 + "a,A"
    sh.train(rows.format(""), "--alpha auto --missing category", "blank")
    sh.train(rows.format("c"), "--alpha auto", "named")
    sh("train blank --name skipped --label label --alpha auto")
    alphas = dict(sh.query("select model, alpha from nb_models"))
    assert alphas["blank"] == alphas["named"] != alphas["skipped"]
