"""The auto method, through the command line."""

import math
from collections import Counter
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest


def train_auto(sh, frame, options="", name="t"):
    frame.to_csv(f"{name}.csv", index=False)
    return sh(f"train {name}.csv --label label --method auto {options}")


def predict_probabilities(sh, frame, name="t", class_name="A"):
    frame.assign(row=range(len(frame))).to_csv("new.csv", index=False)
    return np.array(sh.numbers(f"score {name} new.csv", f"p_{class_name}"))


def get_term_weights(sh, name="t"):
    return dict(sh.query(f"select term, weight from nb_terms where model = '{name}'"))


def add_labels(frame, is_a):
    return frame.assign(label=np.where(is_a, "A", "B"))


def make_xor(row_count=400, noise_count=3, seed=0):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {name: generator.choice(["x", "y"], row_count) for name in ["a", "b", *(f"n{i}" for i in range(noise_count))]}
    )
    return add_labels(frame, frame["a"] != frame["b"])


def make_noisy_feature(row_count=1_000, seed=0):
    """Return rows in which `a` agrees with the label 80% of the time."""
    generator = np.random.default_rng(seed)
    is_a = generator.random(row_count) < 0.5
    return add_labels(pd.DataFrame({"a": np.where(is_a == (generator.random(row_count) < 0.8), "x", "y")}), is_a)


@pytest.mark.parametrize("noise_count", [3, 60])
def test_two_features_that_matter_only_together_are_found(sh, noise_count):
    train_auto(sh, make_xor(noise_count=noise_count))
    new = make_xor(noise_count=noise_count, seed=1)
    assert np.abs(predict_probabilities(sh, new) - (new["label"] == "A")).max() < 0.05
    assert {"a × b", "b × a"} & set(get_term_weights(sh))


@pytest.mark.slow
def test_max_order_limits_the_size_of_terms(sh):
    frame = make_xor(2_000)
    frame = add_labels(frame, (frame["a"] == frame["b"]) & (frame["n0"] == "x") | (frame["n1"] + frame["n2"] == "xx"))
    largest = []
    for order in (1, 2, 0):
        train_auto(sh, frame, f"--max-order {order}")
        largest += sh.query("select max(size) from nb_terms")[0]
    assert largest[:2] == [1, 2] and largest[2] > 2


def test_copies_of_a_feature_count_once(sh):
    frame = make_noisy_feature()
    frame = frame.assign(b=frame["a"], c=frame["a"], d=frame["a"])
    train_auto(sh, frame, "--max-order 1")
    fraction = (frame["label"][frame["a"] == "x"] == "A").mean()
    assert predict_probabilities(sh, frame[frame["a"] == "x"][:1]) == pytest.approx([fraction], abs=0.02)
    assert list(get_term_weights(sh).values()) == pytest.approx([0.25] * 4, abs=0.03)


def test_noise_is_not_learned(sh):
    def make_noise(seed):
        generator = np.random.default_rng(seed)
        columns = {
            f"c{size}": [f"v{value}" for value in generator.integers(size, size=600)] for size in (2, 3, 5, 8, 40, 200)
        }
        return add_labels(pd.DataFrame(columns | {"x": generator.normal(size=600)}), generator.random(600) < 0.5)

    train_auto(sh, make_noise(0))
    assert np.abs(predict_probabilities(sh, make_noise(1)) - 0.5).mean() < 0.06


def test_a_threshold_between_quantiles_is_found(sh):
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 100, 1_000).round(2)})
    train_auto(sh, add_labels(frame, frame["x"] > 43.3))
    assert (predict_probabilities(sh, pd.DataFrame({"x": [42.8, 43.8]})) > 0.5).tolist() == [False, True]


@pytest.mark.slow
def test_the_same_data_gives_the_same_model_on_any_number_of_threads(sh):
    frame = make_xor(12_000).assign(x=np.random.default_rng(0).normal(size=12_000))
    frame.loc[::7, "label"] = "C"
    frame.to_csv("t.csv", index=False)
    for threads in (1, 2):
        sh(f"--threads {threads} train t.csv --label label --method auto")
    assert sh.query("select count(*), count(distinct digest) from _nb_versions") == [(2, 1)]


def test_single_features_hold_the_counts_of_all_rows_and_the_documented_formula(sh, monkeypatch):
    monkeypatch.setattr("duckbayes.training.auto.sample.MAX_ROWS", 300)
    frame = make_noisy_feature()
    train_auto(sh, frame)
    counts, totals = pd.crosstab(frame["a"], frame["label"]), frame["label"].value_counts(normalize=True)
    cells = sh.query(
        "select cell['a'], class, n, expected, score, weight, smoothing from nb_cells join nb_terms using (term)"
    )
    assert len(cells) == 4
    for value, label, n, expected, score, weight, smoothing in cells:
        assert (n, expected) == pytest.approx((counts[label][value], counts.loc[value].sum() * totals[label]))
        assert score == pytest.approx(weight * math.log((n + smoothing) / (expected + smoothing)), abs=1e-9)


def test_a_combination_counts_the_rows_of_its_cells(sh):
    frame = make_xor()
    train_auto(sh, frame)
    cells = sh.query("select cell, class, n from nb_cells where cardinality(cell) > 1")
    assert cells
    for cell, label, n in cells:
        assert n == (frame[[*cell, "label"]] == [*cell.values(), label]).all(axis="columns").sum()


@pytest.mark.slow
def test_three_numbers_that_act_together_are_cut_jointly(sh):
    def make_rows(seed):
        frame = pd.DataFrame(np.random.default_rng(seed).uniform(size=(1_500, 3)), columns=[*"xyz"])
        return add_labels(frame, (frame["x"] > 0.37) == ((frame["y"] > 0.23) & (frame["z"] > 0.41)))

    train_auto(sh, make_rows(0))
    new = make_rows(1)
    assert np.mean((predict_probabilities(sh, new) > 0.5) != (new["label"] == "A")) < 0.02


def test_a_pair_of_codes_with_few_rows_per_cell_is_learned(sh):
    generator = np.random.default_rng(0)
    pairs = pd.DataFrame(generator.integers(100, size=(1_000, 2)), columns=["user", "resource"]).drop_duplicates()
    pairs = add_labels("c" + pairs.astype(str), generator.random(len(pairs)) < 0.5)
    train_auto(sh, pairs.sample(4_000, replace=True, random_state=0))
    assert np.mean((predict_probabilities(sh, pairs) > 0.5) != (pairs["label"] == "A")) < 0.05


def test_a_number_acts_as_a_quantity_and_as_a_code(sh):
    generator = np.random.default_rng(0)
    log_odds = np.linspace(-4, 4, 200) + generator.choice([-2, 2], 200)
    indices = generator.integers(200, size=6_000)
    frame = add_labels(pd.DataFrame({"x": indices + 0.5}), generator.logistic(size=6_000) < log_odds[indices])
    train_auto(sh, frame)
    probabilities = predict_probabilities(sh, pd.DataFrame({"x": [*(np.arange(200) + 0.5), 5_000]}))
    assert np.abs(probabilities[:200] - 1 / (1 + np.exp(-log_odds))).mean() < 0.07
    assert probabilities[200] > 0.5


def make_reviews(seed, has_signal=True):
    """Return texts whose label depends only on whether `not` precedes `good` or `bad`. Each has all three words."""
    generator = np.random.default_rng(seed)
    is_a = generator.random(400) < 0.5
    filler = generator.choice([f"word{letter}" for letter in "abcdefghijklmnopqrst"], (400, 4))
    texts = [
        f"{words[0]} not {'bad' if is_positive else 'good'} {words[1]} {words[2]} {'good' if is_positive else 'bad'} "
        f"{words[3]}"
        for words, is_positive in zip(filler, is_a, strict=True)
    ]
    return add_labels(pd.DataFrame({"review": texts}), is_a if has_signal else generator.permutation(is_a))


@pytest.mark.slow
def test_word_pairs_are_learned(sh):
    train_auto(sh, make_reviews(0))
    new = make_reviews(1)
    assert np.abs(predict_probabilities(sh, new) - (new["label"] == "A")).mean() < 0.05
    assert sh.query("select cell['review'] from nb_cells where class = 'A' order by score desc limit 1") == [
        ("not bad",)
    ]


def test_text_without_signal_is_not_learned(sh):
    train_auto(sh, make_reviews(0, has_signal=False))
    assert np.abs(predict_probabilities(sh, make_reviews(1)) - 0.5).mean() < 0.07


def test_a_few_texts_are_enough(sh):
    texts = [
        "win a free prize now",
        "claim your free cash prize",
        "see you at lunch today",
        "the meeting is after lunch",
    ]
    train_auto(sh, pd.DataFrame({"message": texts, "label": [*"AABB"]}), "--text message")
    assert (predict_probabilities(sh, pd.DataFrame({"message": ["free prize", "lunch meeting"]})) > 0.5).tolist() == [
        True,
        False,
    ]


def test_a_score_is_the_prior_plus_the_cells_and_an_unseen_value_adds_nothing(sh):
    frame = make_xor()
    frame.loc[::5, "label"] = "A"
    train_auto(sh, frame)
    cells = sh.query("select cell, class, score from nb_cells")
    new = pd.DataFrame(product(["x", "y", "new", None], repeat=2), columns=["a", "b"]).assign(n0="x", n1="y", n2="x")
    expected = []
    for row in new.to_dict("records"):
        scores = dict(sh.query("select class, score from nb_prior"))
        for cell, label, score in cells:
            scores[label] += score * all(row[name] == value for name, value in cell.items())
        expected.append(1 / (1 + math.exp(scores["B"] - scores["A"])))
    assert predict_probabilities(sh, new) == pytest.approx(expected)


def test_a_table_of_counts_is_as_good_as_its_rows(sh):
    frame = make_xor(2_000, noise_count=1)
    frame.loc[::4, "label"] = "A"
    train_auto(sh, frame, name="rows")
    train_auto(sh, frame.value_counts().reset_index(), "--weight count", name="counts")
    new = frame.drop_duplicates()
    assert predict_probabilities(sh, new, "counts") == pytest.approx(predict_probabilities(sh, new, "rows"), abs=0.03)
    assert predict_probabilities(sh, new, "counts").max() > 0.95


def test_weights_shift_the_posterior_and_their_unit_does_not_matter(sh):
    frame = make_noisy_feature().assign(
        **{f"n{i}": np.random.default_rng(i).choice([*"uvwxyz"], 1_000) for i in range(1, 6)}
    )
    probabilities = []
    for unit in (0.001, 1_000):
        train_auto(sh, frame.assign(w=np.where(frame["label"] == "A", 4, 1) * unit), "--weight w")
        probabilities.append(predict_probabilities(sh, frame))
    assert probabilities[0] == pytest.approx(probabilities[1], abs=1e-3)
    # Odds of 1 to 4, times a weight of 4. A model that took heavy rows for many would overfit.
    assert np.abs(probabilities[1][frame["a"] == "y"] - 0.5).mean() < 0.08


def test_a_prior_multiplies_the_odds(sh):
    frame, odds = make_noisy_feature(), []
    for options in ("--prior uniform", "--prior A=0.9,B=0.1"):
        train_auto(sh, frame, options)
        probability = predict_probabilities(sh, frame[:5])
        odds.append(probability / (1 - probability))
    assert odds[1] == pytest.approx(9 * odds[0])


def test_gaussian_features_are_weighted_too(sh):
    generator = np.random.default_rng(0)
    is_a = generator.random(3_000) < 0.5
    x = generator.normal(is_a * 2.0)
    train_auto(sh, add_labels(pd.DataFrame({"x": x, "copy": x, "flat": 3}), is_a), "--gaussian x,copy,flat")
    assert sh.query("select distinct kind from nb_terms") == [("gaussian",)]
    new = pd.DataFrame({"x": [0, 1, 2], "copy": [0, 1, 2], "flat": 3})
    assert predict_probabilities(sh, new) == pytest.approx(
        [1 / (1 + math.exp(2 - 2 * value)) for value in (0, 1, 2)], abs=0.04
    )


@pytest.mark.parametrize("options", ["", "--missing category"])
def test_missing_is_always_a_value(sh, options):
    frame = make_noisy_feature()
    train_auto(sh, frame.assign(a=frame["a"].replace("x", None)), options)
    assert predict_probabilities(sh, pd.DataFrame({"a": [None, "y", "new"]})) == pytest.approx(
        [0.8, 0.2, 0.5], abs=0.04
    )


def test_text_in_a_numeric_feature_adds_nothing_even_if_training_had_it(sh):
    frame = make_noisy_feature().assign(x=[str(value % 50) for value in range(1_000)])
    frame.loc[frame.index[frame["label"] == "A"][:200], "x"] = "lots"
    train_auto(sh, frame, "--numeric x")
    lots, missing = predict_probabilities(sh, pd.DataFrame({"a": "y", "x": ["lots", None]}))
    assert lots == missing


def test_bins_sets_the_first_coding_and_scales_the_others(sh):
    frame = pd.DataFrame({"x": np.random.default_rng(0).uniform(size=2_000)})
    train_auto(sh, add_labels(frame, np.random.default_rng(1).random(2_000) < frame["x"]), "--bins 5")
    assert sh.query("select count(distinct value) from nb_conditional") == [(5,)]
    quantile_terms = {term for term in get_term_weights(sh) if "(" in term and "fitted" not in term}
    assert quantile_terms <= {f"x ({n} bins)" for n in (2, 3, 8, 32)}
    assert len(get_term_weights(sh)) > 3


def test_numbers_named_categorical_are_not_cut_into_ranges(sh):
    frame = pd.DataFrame({"x": np.arange(1_000) % 12})
    frame = add_labels(frame, np.random.default_rng(0).random(1_000) < frame["x"] / 11)
    train_auto(sh, frame)
    assert len(get_term_weights(sh)) > 1
    train_auto(sh, frame, "--categorical x")
    assert list(get_term_weights(sh)) == ["x"]


def test_alpha_scales_the_smoothing_and_zero_rules_nothing_out(sh):
    frame, smoothing = add_labels(pd.DataFrame({"a": [*"xy"] * 50}), [True, False] * 50), {}
    for alpha in ("1", "auto", "3", "0"):
        train_auto(sh, frame, f"--alpha {alpha}")
        [(smoothing[alpha],)] = sh.query("select smoothing from nb_terms")
    assert (smoothing["auto"], smoothing["3"]) == pytest.approx((smoothing["1"], 3 * smoothing["1"]))
    assert 0 < predict_probabilities(sh, frame[1:2])[0] < 0.01


@pytest.mark.parametrize(
    ("rows", "predictions"),
    [
        ("a,label / x,A", "AA"),
        ("a,label / x,A / y,B", "AB"),
        ("a,label / x,B / x,B / x,A / y,", "BB"),
        ("a,label" + " / x,A / y,B" * 30 + " / z,C", "AB"),
    ],
)
def test_tiny_and_degenerate_tables_train(sh, rows, predictions):
    sh.train(rows, "--method auto")
    assert "".join(row["prediction"] for row in sh.score("a / x / y")) == predictions


def test_features_past_those_with_a_weight_each_still_count(sh, monkeypatch):
    monkeypatch.setattr("duckbayes.training.auto.singles.MAX_WEIGHTED_FEATURES", 3)
    generator = np.random.default_rng(0)
    is_a = generator.random(2_000) < 0.5
    columns = {f"f{value}": np.where(is_a == (generator.random(2_000) < 0.65), "x", "y") for value in range(15)}
    train_auto(sh, add_labels(pd.DataFrame(columns), is_a), "--max-order 1")
    [(shared, features)] = Counter(get_term_weights(sh).values()).most_common(1)
    assert (shared, features) == (pytest.approx(1, abs=0.1), 12)  # They are independent, so the textbook is right.


def query_dependence(sh, frame, table="t"):
    sh.train("a,label / x,A", name="other")
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.from_df(frame).create(table)
        return connection.execute("from nb_dependence(?, 'LABEL')", [table]).fetchall()


@pytest.mark.parametrize("table", ["t", "source", "counts"])
def test_dependence_is_the_conditional_mutual_information(sh, table):
    from sklearn.metrics import mutual_info_score

    frame = make_xor(noise_count=1).rename(columns={"n0": "feature"})
    frame.loc[::9, "feature"] = None
    expected = {
        (a, b): sum(len(part) * mutual_info_score(part[a], part[b].fillna("")) for _, part in frame.groupby("label"))
        / 400
        for a, b in [("a", "b"), ("a", "feature"), ("b", "feature")]
    }
    frame.loc[::2, "a"] = " " + frame["a"].str.upper()
    frame = pd.concat([frame, frame[:50].assign(label=None)]).assign(
        key=[f"k{value}" for value in range(450)], _nb_batch=1
    )
    pairs = query_dependence(sh, frame, table)
    assert {(a, b): nats for a, b, nats, *_ in pairs} == pytest.approx(expected)
    assert pairs[0] == ("a", "b", pytest.approx(math.log(2), abs=0.01), 2 / 800, 1)


def test_dependence_cuts_numbers_into_bins(sh):
    frame = pd.DataFrame({"x": np.arange(1_000) / 8, "y": np.arange(1_000) ** 2, "label": "A"})
    assert query_dependence(sh, frame)[0][:3] == ("x", "y", pytest.approx(math.log(10)))
