"""Real history, replayed in file order through a default job."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from replays import COLUMN_FAULTS, LABEL_FAULTS, REPLAYS, Replay, inject_fault

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "night_count", "fault_names"),
    [
        ("bank-marketing", 19, (*LABEL_FAULTS, *COLUMN_FAULTS)),
        ("flight-delay", 6, ("shuffled", "flipped")),
        ("bike-demand", 6, ("recoded", "truncated")),
        ("hotel-room", 6, ("swapped", "respelled")),
    ],
)
def test_every_night_is_scored_and_each_fault_is_caught_on_its_night(
    datasets, tmp_path, name, night_count, fault_names
):
    """A faulty file arrives on random nights, and is corrected on the next. bench/gates.py runs every combination."""
    data, generator = REPLAYS[name], np.random.default_rng(1)
    replay = Replay(tmp_path, datasets / data.path, night_count + 1)
    faults = dict(zip(2 * generator.permutation(np.arange(1, night_count // 2)), fault_names, strict=False))
    for night in range(night_count):
        if not (fault := faults.get(night)):
            if night - 1 in faults:
                replay.write_labelled(night - 1, replay.slices[night - 1])
            record = replay.run_night(night)
        else:
            labelled, expected_text = inject_fault(replay.slices[night], fault, data, generator)
            if fault in COLUMN_FAULTS:
                refused = replay.run_night(
                    night, labelled, inject_fault(replay.slices[night + 1], fault, data, generator)[0]
                )
                assert refused["rows_out"] == 0 and "looks recoded, or has swapped columns" in refused["error"]
            record = replay.run_night(night, labelled)
            assert record["status"] == "refused" and expected_text in record["error"], (night, fault)
        assert record["rows_out"] == len(replay.slices[night + 1]), record["error"]
    with duckdb.connect(tmp_path / "replay.duckdb", read_only=True) as connection:
        assert connection.sql("select count(distinct nb_night) from scores").fetchall() == [(night_count,)]
        assert connection.sql("select count(*) from nb_batches where status = 'quarantined'").fetchall() == [
            (len(faults),)
        ]
        assert connection.sql("select len(batches), n from nb_models").fetchall() == [
            (night_count, sum(map(len, replay.slices[:-1])))
        ]
        if name == "bank-marketing":  # Its first slices have only -1 there.
            assert connection.sql("select role from nb_columns where name = 'pdays'").fetchall() == [("numeric",)]


def test_strong_columns_of_mushroom_stop_the_scores_and_a_weak_one_does_not(sh, datasets):
    rows = pd.read_csv(datasets / "clean/mushroom.csv", dtype=str).sample(frac=1, random_state=0)
    rows[:4000].to_csv("t.csv", index=False)
    sh("load t t.csv")
    sh("train t --label class")
    rows = rows[4000:5000]
    changes = {
        "'odor'": rows.assign(odor=pd.factorize(rows["odor"])[0]),
        "look swapped": rows.rename(columns={"odor": "spore-print-color", "spore-print-color": "odor"}),
    }
    for expected_text, changed in changes.items():
        changed.to_csv("new.csv", index=False)
        assert expected_text in sh("score t new.csv", code=3).stderr
    rows.assign(**{"veil-color": "colour " + rows["veil-color"]}).to_csv("new.csv", index=False)
    assert "'veil-color'" in sh("score t new.csv").stderr
