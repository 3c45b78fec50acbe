"""Managing what the file holds: status, rollback, unload, and drop."""

from conftest import T


def list_version_numbers(sh):
    return [version for (version,) in sh.query("select version from nb_all_models")]


def test_rollback_and_release(sh):
    sh.train(T)
    sh("train t --alpha 2")
    sh("train t --alpha 3")
    for command, expected in [("t", (2, True)), ("t", (1, True)), ("t --release", (3, False)), ("t 2", (2, True))]:
        sh(f"rollback {command}")
        assert sh.query("select version, pinned from nb_models") == [expected]
    assert "no version t@7" in sh("rollback t 7", code=1).stderr


def test_after_unload_training_gives_the_model_that_never_saw_the_batch(sh):
    good = "x,label" + "".join(f" / {row % 40},{'AB'[row % 3 == 0]}" for row in range(1200))
    sh.train(good, name="clean")
    sh(f"load t {sh.file('bad.csv', 'x,label' + ' / text,Z' * 300)}")
    sh("load t clean.csv")
    sh("train t --label label")  # The text makes x categorical, a guess that must not outlive its cause.
    sh("unload t 1")
    sh("train t")
    clean, repaired = (
        sh.query(f"select * exclude (model, version) from nb_conditional where model = '{name}'")
        for name in ("clean", "t")
    )
    assert repaired == clean
    assert "unloaded" in sh("load t bad.csv").stderr and sh.query("select count(*) from t") == [(1200,)]


def test_status_lists_datasets_batches_and_models(sh):
    sh.train(T)
    assert [(row["kind"], row["name"], row["n"]) for row in sh.rows("status")] == [
        (kind, "t", "5") for kind in ("dataset", "batch", "model")
    ]


def test_drop_asks_first(sh):
    sh.train(T)
    assert "both a dataset and a model" in sh("drop t --yes", code=2).stderr
    assert "the dataset t and all its rows" in sh("drop t --dataset", code=1, input="n\n").stderr
    sh("drop t --dataset", code=1)
    assert sh.query("select count(*) from t") == [(5,)]
    sh("drop t --dataset", input="y\n")
    assert len(sh.score("colour,size / red,S")) == 1 and "Loaded 5 rows" in sh("load t t.csv").stderr
    sh("drop t --dataset --model --yes")
    assert sh.rows("status") == [] and sh.query("select count(*) from _nb_counts") == [(0,)]


def test_old_versions_can_go_but_not_the_current_one_and_no_number_returns(sh):
    sh.train(T)
    for _ in range(4):
        sh("train t")
    sh("rollback t 2")
    assert "current version" in sh("drop t@2 --yes", code=1).stderr
    sh("drop t@5 --yes")
    sh("drop t --keep 1 --yes")
    sh("train t")
    assert list_version_numbers(sh) == [2, 4, 6]
