"""Text features."""

import csv
import pickle
import random
from pathlib import Path

import duckbayes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import ROOT
from duckbayes.features import bags
from duckbayes.features.text import TextEncoder
from duckbayes.values import ValueRules
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

MESSAGES = pd.read_csv(ROOT / "data" / "messages.csv")
TEXTBOOK = (
    "text,label / Chinese Beijing Chinese,c / Chinese Chinese Shanghai,c / Chinese Macao,c / Tokyo Japan Chinese,j"
)


def list_tokens(sh):
    return {token for (token,) in sh.query("select value from nb_conditional where feature = 'text'")}


def test_the_textbook_example(sh):
    """Example 13.1 of Manning, Raghavan and Schütze, Introduction to Information Retrieval."""
    sh.train(TEXTBOOK, "--text text")
    likelihoods = sh.query("select class, probability from nb_conditional where value = 'chinese'")
    assert likelihoods == [("c", pytest.approx(3 / 7)), ("j", pytest.approx(2 / 9))]
    china, japan = 3 / 4 * (3 / 7) ** 3 * (1 / 14) ** 2, 1 / 4 * (2 / 9) ** 5
    [row] = sh.score("text / Chinese Chinese Chinese Tokyo Japan", "--explain 3")
    assert float(row["p_c"]) == pytest.approx(china / (china + japan), abs=1e-12)
    assert (row["reason_1"], row["reason_2"]) == ("text=chinese", "")
    assert float(row["push_1"]) == pytest.approx(3 * np.log((3 / 7) / (2 / 9)))


@pytest.mark.parametrize(("alpha", "is_weighted"), [(1.0, False), (0.1, True)])
def test_the_default_equals_multinomial_nb(alpha, is_weighted):
    train, test = MESSAGES[:500], MESSAGES[500:].assign(message=lambda rows: rows["message"] + " Unseen words?")
    weights = np.arange(500) % 3 + 0.5 if is_weighted else None
    reference = make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))
    reference.fit(train["message"], train["team"], multinomialnb__sample_weight=weights)
    model = duckbayes.NaiveBayes(alpha=alpha).fit(train[["message"]], train["team"], sample_weight=weights)
    assert model.predict_proba(test[["message"]]) == pytest.approx(reference.predict_proba(test["message"]), abs=1e-9)


def test_partial_fit_and_a_pickle_equal_one_fit():
    features, labels = MESSAGES[["message", "flags"]], MESSAGES["team"]
    model = pickle.loads(pickle.dumps(duckbayes.NaiveBayes().fit(features[:300], labels[:300])))
    model.partial_fit(features[300:], labels[300:])
    expected = duckbayes.NaiveBayes().fit(features, labels).predict_proba(features)
    assert model.predict_proba(features) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't STOP—now_1 a", {"don", "stop", "now_1"}),
        ("很好吃，ok", {"很", "好", "吃", "很好", "好吃", "ok"}),
        ("Привет, ΟΔΟΣ οδος", {"привет", "οδοσ"}),
        ("cafe\u0301 हिन्दी 배송", {"café", "हिन्दी", "배송"}),
        ("ดีมาก", {"ด", "ี", "ม", "า", "ก", "ดี", "ีม", "มา", "าก"}),
    ],
)
def test_tokens_of_each_script(text, expected):
    encoder = TextEncoder("text", ValueRules(), pa.array([], pa.string()), {})
    assert set(encoder.tokenize(pa.array([text])).dictionary.to_pylist()) == expected


def test_ngrams_are_words_symbols_and_pairs_within_a_text():
    encoder = TextEncoder("text", ValueRules(), pa.array([], pa.string()), {})
    encoder = encoder.refit_for_auto(pa.array(["A b!", None, "b b"]), ValueRules(), 100)
    assert encoder.levels.to_pylist() == ["!", "a", "a b", "b", "b !", "b b"]
    matrix = encoder.to_sparse(encoder.parse(pa.array(["b b b", "c"]))).toarray()[:, 2:]
    assert matrix == pytest.approx(np.array([[0, 0, 0, 1, 0, 1], [0] * 6]) / np.sqrt(2))


def test_personal_data_stays_out_of_the_vocabulary(sh):
    rows = [
        "write to ann.lee77@corp.example today",
        "call +44 (20) 7946-0958 today",
        "ask Maria Kowalczyk or Mr. Oyelaran",
    ]
    sh.train("text,label / " + " / ".join(f"{row},{index % 2}" for index, row in enumerate(rows)), "--text text")
    assert list_tokens(sh) == {"write", "to", "today", "call", "ask", "or"}


def test_the_vocabulary_keeps_the_most_frequent_tokens(sh, monkeypatch):
    monkeypatch.setattr(bags, "MAX_VOCABULARY", 2)
    sh.train("text,label / aa bb zz zz,A / zz cc bb,B", "--text text")
    assert list_tokens(sh) == {"bb", "zz"}


def test_text_mixes_with_other_columns_in_every_command(sh):
    sh(["load", "t", ROOT / "data" / "messages.csv"])
    sh("train t --label team")
    assert sh.query("select role from nb_columns") == [("identifier",), ("text",), ("tags",)]
    row = {"message": "the courier lost the lamp", "flags": "gift;member"}
    steps = duckbayes.connect("duckbayes.duckdb").explain("t", row)
    assert set(steps["value"][1:]) == {"the", "courier", "lost", "lamp", "gift", "member"}
    assert steps["push"].sum() == pytest.approx(np.log(steps["probability"][0] / steps["against_probability"][0]))
    assert "No drift" in sh("score t t -o scores.csv").stderr
    sh("report t -o report.html")
    page = Path("report.html").read_text(encoding="utf-8")
    assert "courier" in page and "@example.com" not in page


def test_text_in_another_language_stops_scoring(sh):
    sh(["train", ROOT / "data" / "messages.csv", "--label", "team", "--ignore", "flags", "--name", "t"])
    with Path("new.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["message"], *([f"Paket {index} fehlt"] for index in range(200))])
    assert "'message'" in sh("score t new.csv", code=3).stderr


def generate_noise(kind, generator):
    if kind == "text":
        return " ".join(f"word{generator.randrange(400)}x" for _ in range(8))
    if kind == "tags":
        return ";".join(f"tag{generator.randrange(100)}" for _ in range(generator.randrange(1, 5)))
    return str(generator.randrange(1000, 1300))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "role"), [("text", "text"), ("tags", "tags"), ("codes", "numeric")])
def test_noise_evaluates_at_chance(sh, kind, role):
    generator = random.Random(0)
    sh.train(
        "x,label / " + " / ".join(f"{generate_noise(kind, generator)},{generator.choice('AB')}" for _ in range(2000))
    )
    assert sh.query("select role from nb_columns") == [(role,)]
    accuracy = duckbayes.connect("duckbayes.duckdb").evaluate("t", folds=3)["accuracy"]
    assert accuracy == pytest.approx(0.5, abs=0.05)  # Three standard errors, as folds are correlated.


def test_null_texts_apply_to_whole_cells_when_tokens_are_counted(sh, monkeypatch):
    rows = pd.DataFrame({"x": ["cause unknown", "Unknown", "not known", "known cause"] * 2, "label": list("AABB") * 2})
    options = {"label": "label", "text": "x", "null": ["unknown", "not known"]}
    # A has the tokens cause and unknown twice each, and B has known and cause: P(unknown | class) is 3/7 and 1/7.
    expected = pytest.approx([0.75, 0.25])
    new_rows = pd.DataFrame({"x": ["still unknown"]})
    restored = pickle.loads(pickle.dumps(duckbayes.NaiveBayes(**options).fit(rows[:4])))
    assert restored.partial_fit(rows[4:]).predict_proba(new_rows)[0] == expected
    monkeypatch.setattr("duckbayes.training.high_cardinality.EXACT_ROWS", 2)
    database = duckbayes.connect()
    database.load("t", rows)
    database.train("t", **options)
    assert database.model("t").predict_proba(new_rows)[0] == expected


def test_a_dictionary_encoded_column_scores_as_its_texts():
    reference = make_pipeline(CountVectorizer(), MultinomialNB()).fit(MESSAGES["message"], MESSAGES["team"])
    model = duckbayes.NaiveBayes().fit(MESSAGES[["message"]], MESSAGES["team"])
    texts = [*MESSAGES["message"][:20], None, "", "unknownword"] * 5
    actual = model.predict_proba(pa.table({"message": pa.array(texts).dictionary_encode()}))
    assert actual == pytest.approx(reference.predict_proba([text or "" for text in texts]), abs=1e-9)
