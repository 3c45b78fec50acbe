"""Which role a column gets."""

import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.raw_values import RawValues
from duckbayes.training.roles import infer_role
from duckbayes.values import ValueRules

GIVEN_NAMES = ["Maria", "James", "Wei", "Fatima", "Olu", "Priya", "Tom", "Anna", "Kwame", "Elena", "Björn", "Luis"]
SURNAMES = ["Smith", "Okoye", "Lindqvist", "Garcia", "Nakamura", "Haddad", "O'Neill", "Novak", "Adeyemi", "Brandt"]
SYLLABLES = ["ka", "lo", "mi", "ru", "te", "sha", "vo", "ni", "pe", "zu"]
ADJECTIVES = ["Blue", "Large", "Cotton", "Wireless", "Steel", "Classic", "Mini", "Organic", "Leather", "Smart"]
NOUNS = ["Shirt", "Mouse", "Kettle", "Lamp", "Chair", "Cable", "Boots", "Tea", "Desk", "Watch"]


def invent_word(generator):
    return "".join(generator.choices(SYLLABLES, k=3)).title()


def infer(name, cells, labels):
    """Return the role of the column `name` with these `cells`, whose rows have the class indices `labels`."""
    distinct, indices = RawValues.from_cells(pa.array(map(str, cells), pa.string()), ValueRules())
    ones, zeros = np.ones(len(cells)), np.zeros(len(cells))
    return infer_role(ColumnCounts(name, distinct, indices, np.array(labels), ones, ones, zeros, zeros)).role


def generate_column(generate, distinct_count=1000):
    """Return 1,000 cells that repeat `distinct_count` results of `generate`, and random labels."""
    generator = random.Random(0)
    pool = [generate(generator) for _ in range(distinct_count)]
    return [pool[index % distinct_count] for index in range(1000)], generator.choices([0, 1], k=1000)


PERSONAL_DATA = {
    "e-mail": lambda g: f"{invent_word(g)}@example.org",
    "e-mail with name": lambda g: f"{invent_word(g)} <{invent_word(g)}@example.org>",
    "US phone": lambda g: f"({g.randrange(200, 999)}) 555-{g.randrange(10_000):04}",
    "international phone": lambda g: f"+44 20 {g.randrange(1000, 9999)} {g.randrange(1000, 9999)}",
    "E.164 phone": lambda g: f"+49{g.randrange(10**9, 10**10)}",
    "national phone": lambda g: f"07{g.randrange(10**9):09}",
    "bare phone": lambda g: g.randrange(2 * 10**9, 10**10),
    "social security": lambda g: f"{g.randrange(100, 899)}-{g.randrange(10, 99)}-{g.randrange(1000, 9999)}",
    "card": lambda g: " ".join(str(g.randrange(1000, 9999)) for _ in range(4)),
    "IBAN": lambda g: f"DE{g.randrange(10**19, 10**20)}",
    "IP": lambda g: f"10.{g.randrange(256)}.{g.randrange(256)}.{g.randrange(256)}",
    "street": lambda g: f"{g.randrange(1, 900)} {invent_word(g)} Street, Springfield",
    "name": lambda g: f"{g.choice(GIVEN_NAMES)} {g.choice(SURNAMES)}",
    "surname first": lambda g: f"{g.choice(SURNAMES)}, Mr. {g.choice(GIVEN_NAMES)} {invent_word(g)}",
}


@pytest.mark.parametrize("distinct_count", [900, 50])
@pytest.mark.parametrize("kind", PERSONAL_DATA)
def test_personal_data_is_an_identifier_also_when_it_repeats(kind, distinct_count):
    assert infer("x", *generate_column(PERSONAL_DATA[kind], distinct_count)) == "identifier"


@pytest.mark.parametrize(
    ("name", "generate", "distinct_count", "role"),
    [
        ("lastName", invent_word, 50, "identifier"),
        ("x", lambda g: f"{invent_word(g)} {invent_word(g)}", 1000, "identifier"),
        ("x", lambda g: f"K{g.randrange(10**6)}", 900, "identifier"),
        ("x", lambda g: g.randrange(10**9, 2 * 10**9), 1000, "identifier"),
        ("order_no", lambda g: g.randrange(10**7), 1000, "identifier"),
        ("product_name", invent_word, 50, "categorical"),
        ("x", lambda g: f"K{g.randrange(10**6)}", 200, "categorical"),
        ("x", lambda g: f"{invent_word(g)}, {g.choice(['OR', 'WA', 'TX'])}", 60, "categorical"),
        ("x", lambda g: f"{(low := g.randrange(10, 40) * 1000)}-{low + 999}", 1000, "categorical"),
        ("x", lambda g: f"{g.randrange(99_999):05}", 100, "categorical"),
        (
            "x",
            lambda g: g.choice(["Yes, often", "Yes, rarely", "No, never", "No, but soon", "Unsure"]),
            1000,
            "categorical",
        ),
        ("revenue", lambda g: int(g.lognormvariate(20, 2)), 1000, "numeric"),
        ("mobile_minutes", lambda g: g.randrange(900), 1000, "numeric"),
        ("x", lambda g: g.randrange(18, 90) if g.random() > 0.11 else "verweigert", 1000, "numeric"),
        ("x", lambda g: g.randrange(18, 90) if g.random() > 0.02 else invent_word(g), 1000, "numeric"),
        ("x", lambda g: g.randrange(900) if g.random() > 0.005 else "007", 1000, "numeric"),
        ("x", lambda g: " ".join([*g.sample(ADJECTIVES, 2), g.choice(NOUNS)]).lower(), 1000, "text"),
        ("x", lambda g: "".join(g.choices("很好吃送餐太慢了味道不错", k=12)), 1000, "text"),
        ("x", lambda g: ", ".join(g.sample(NOUNS, g.randrange(1, 4))), 1000, "tags"),
        ("x", lambda g: "|".join(sorted(g.sample("abc", g.randrange(1, 4)))), 1000, "tags"),
    ],
)
def test_the_role_of_a_column(name, generate, distinct_count, role):
    assert infer(name, *generate_column(generate, distinct_count)) == role


def test_capitalized_titles_are_text_if_their_words_predict_the_class():
    titles, _ = generate_column(lambda g: " ".join([*g.sample(ADJECTIVES, 2), g.choice(NOUNS)]))
    assert infer("title", titles, [NOUNS.index(title.split()[-1]) % 3 for title in titles]) == "text"


def test_whole_numbers_are_codes_if_each_has_its_own_class_rates_and_quantities_if_order_matters():
    generator = np.random.default_rng(0)
    numbers = generator.integers(100, 400, 3000)
    assert infer("x", numbers, generator.integers(0, 3, 400)[numbers]) == "categorical"
    assert infer("x", numbers, (numbers + generator.normal(0, 30, 3000) > 250).astype(int)) == "numeric"


def load(sh, name, **columns):
    frame = pd.DataFrame(columns)
    frame.assign(label=np.where(np.arange(len(frame)) < len(frame) / 2, "A", "B")).to_csv(f"{name}.csv", index=False)
    sh(f"load t {name}.csv")


def test_a_frequent_mark_among_numbers_is_missing_in_python_and_in_sql(sh):
    load(sh, "t", age=["Refused" if row % 9 == 0 and row < 90 else 18 + row // 3 for row in range(180)])
    assert "read as missing: 'refused'" in sh("train t --label label --missing category").stderr
    [missing, marked] = sh.score("id,age / 1, / 2,REFUSED")
    [(posterior,)] = sh.query("select posterior from nb_predict('t', {age: 'refused'}) where class = 'A'")
    assert float(marked["p_A"]) == float(missing["p_A"]) == pytest.approx(posterior) == pytest.approx(11 / 12)


def test_a_column_that_starts_constant_becomes_numeric(sh):
    load(sh, "first", pdays=[-1] * 1200, size=["S", "L"] * 600)
    sh("train t --label label")
    load(sh, "second", pdays=np.arange(400) // 2, size=["S", "L"] * 200)
    sh("train t")
    assert sh.query("select role from nb_columns") == [("numeric",), ("categorical",)]


@pytest.mark.parametrize(
    ("option", "cell"), [("--numeric", "cheap"), ("--gaussian", "dear"), ("--text", "?!"), ("--tags", ";")]
)
def test_a_forced_role_that_finds_nothing_is_an_error(sh, option, cell):
    load(sh, "t", price=[cell] * 4, size=["S", "L"] * 2)
    assert f"{option} cannot encode 'price'" in sh(f"train t --label label {option} price", code=1).stderr


def test_a_forced_role_overrides_the_identifier_rules(sh):
    load(sh, "t", inbox=["sales@example.com", "help@example.com"] * 2)
    sh("train t --label label --categorical inbox")
    assert sh.query("select role from nb_columns") == [("categorical",)]


@pytest.mark.parametrize(("repeats", "expected"), [(3, "text"), (60, "categorical")])
def test_long_labels_that_all_recur_often_are_categories(repeats, expected):
    phrases = [f"the {adjective} {noun} was not as described".lower() for adjective in ADJECTIVES for noun in NOUNS]
    assert infer("reason", phrases * repeats, [0, 1] * 50 * repeats) == expected
