"""What a new version takes from the previous one."""

import duckdb
from conftest import T
from duckbayes.config.commands import TrainConfig, build_config
from duckbayes.services.train import train_model
from duckbayes.storage.database import Database


def get_roles(result):
    return {column.name: column.decision.role for column in result.trained.columns}


def train_candidate(**options):
    return train_model(Database(), "t", build_config(TrainConfig, options), as_candidate=True)


def test_a_candidate_inherits_no_setting_but_the_label(sh):
    sh.train(T, "--ignore colour --alpha 3")
    result = train_candidate()
    assert (result.trained.alpha, get_roles(result)) == (1, {"colour": "categorical", "size": "categorical"})


def test_a_column_of_a_later_batch_is_a_feature_only_on_request(sh):
    sh.train(T)
    sh(f"load t {sh.file('more.csv', 'colour,size,closed_by,label / red,S,web,A')}")
    with duckdb.connect("duckbayes.duckdb") as connection:
        connection.execute("alter table t add column derived varchar; update t set derived = colour || size")
    for _ in range(2):
        roles = get_roles(train_candidate())
        assert (roles["closed_by"], roles["derived"]) == ("ignored", "categorical")
        sh("train t")
    assert get_roles(train_candidate(categorical="closed_by"))["closed_by"] == "categorical"


def test_evaluate_uses_the_roles_and_null_texts_that_train_uses(sh):
    rows = [f"{index},{'red' if index % 3 else 'blue'},{'AB'[index % 2]}" for index in range(40)]
    sh(f"load t {sh.file('t.csv', ' / '.join(['id,colour,label', *rows[:10], '99,red,UNKNOWN']))} --null unknown")
    sh("train t --label label")
    later_rows = [f"{row},{row[-1]}" for row in rows[10:]]
    sh(f"load t {sh.file('more.csv', ' / '.join(['id,colour,label,outcome', *later_rows]))}")
    expected = sh("evaluate t --json --ignore outcome --null unknown").stdout
    assert sh("evaluate t --json").stdout == expected
    assert sh("evaluate t --json --label label").stdout == expected
