"""Two months of a job that reads from PostgreSQL with a key and a cursor, and writes its scores there."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sqlalchemy as sa
from nights import flip_labels, get_run_date, make_records
from sklearn import metrics

NIGHTS, ROWS_PER_NIGHT, LABEL_DELAY, KEEP_DAYS = 60, 400, 7, 14
ERASURE_NIGHT, HARMFUL_NIGHT, KILL_NIGHTS = 25, 35, (20, 45)
JOB = """
[load]
dataset = "leads"
sources = "$WAREHOUSE"
table = "{prefix}_labelled"
key = "id"
cursor = "updated_on"
time = "scored_on"
keep_days = {keep_days}

[train]
label = "class"
ignore = ["scored_on", "updated_on"{ignored}]
keep_versions = 3

[score]
sources = "$WAREHOUSE"
query = "select id, colour, size from {prefix}_incoming where scored_on = '{{date}}'"
output = "$WAREHOUSE"
into = "{prefix}_scores"
keep_days = {keep_days}
"""


@pytest.fixture
def warehouse(postgres_url, monkeypatch):
    """An engine, and a prefix for the names of this test's tables."""
    monkeypatch.setenv("WAREHOUSE", postgres_url)
    engine, prefix = sa.create_engine(postgres_url, poolclass=sa.NullPool), f"nights_{os.getpid()}"
    yield engine, prefix
    with engine.begin() as connection:
        connection.execute(sa.text(f"drop table if exists {prefix}_labelled, {prefix}_incoming, {prefix}_scores"))


def kill_run(command, marker):
    """Start `command`, and kill it when it logs `marker`."""
    arguments = [sys.executable, "-m", "duckbayes", *command.split()]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert any(marker in line for line in process.stderr)
        process.kill()
    assert process.returncode == -signal.SIGKILL


@pytest.mark.slow
def test_sixty_nights(sh, warehouse):
    engine, prefix = warehouse
    nights = range(1 - LABEL_DELAY, NIGHTS + 1)
    truth = pd.concat(
        make_records(ROWS_PER_NIGHT, 1000 * (night + LABEL_DELAY)).assign(scored_on=get_run_date(night))
        for night in nights
    ).set_index("id", drop=False)
    truth.to_sql(f"{prefix}_incoming", engine, index=False)
    erased_id = truth.index[truth["scored_on"] == get_run_date(ERASURE_NIGHT - LABEL_DELAY - 1)][-1]
    scores, sizes = [], []
    for night in range(1, NIGHTS + 1):
        run_date, command = get_run_date(night), f"run job.toml --date {get_run_date(night)} --json"
        corrections = flip_labels(truth[truth["scored_on"] == get_run_date(night - LABEL_DELAY - 2)][:5])
        truth.loc[corrections.index] = corrections
        arrivals = pd.concat([truth[truth["scored_on"] == get_run_date(night - LABEL_DELAY)], corrections])
        with engine.begin() as connection:
            if len(corrections):
                statement = sa.text(f"delete from {prefix}_labelled where id = any(:ids)")
                connection.execute(statement, {"ids": list(corrections.index)})
            arrivals.assign(updated_on=run_date).to_sql(
                f"{prefix}_labelled", connection, index=False, if_exists="append"
            )
        ignored = ', "colour"' if night == HARMFUL_NIGHT else ""
        Path("job.toml").write_text(JOB.format(prefix=prefix, keep_days=KEEP_DAYS, ignored=ignored))
        if night in KILL_NIGHTS:
            kill_run(command, "Loaded" if night == KILL_NIGHTS[0] else "Scored")
        record = json.loads(sh(command).stdout)
        assert (record["rows_out"], record["promoted"]) == (ROWS_PER_NIGHT, night != HARMFUL_NIGHT), record["note"]
        scores.append(pd.read_sql(f"select * from {prefix}_scores where nb_night = '{run_date}'", engine))
        if night == ERASURE_NIGHT:
            with engine.begin() as connection:
                connection.execute(sa.text(f"delete from {prefix}_labelled where id = '{erased_id}'"))
            sh(["delete", "leads", "--where", f"id = '{erased_id}'", "--yes"])
            truth = truth.drop(erased_id)
        sizes.append(Path("duckbayes.duckdb").stat().st_size)

    assert sh.query("select count(*) from nb_runs where status = 'interrupted'") == [(len(KILL_NIGHTS),)]
    assert max(sizes[45:]) <= 1.1 * max(sizes[:45])
    stored_count = pd.read_sql(f"select count(*) from {prefix}_scores", engine).iloc[0, 0]
    assert stored_count == (KEEP_DAYS + 1) * ROWS_PER_NIGHT

    is_kept = truth["scored_on"].between(get_run_date(NIGHTS - KEEP_DAYS), get_run_date(NIGHTS - LABEL_DELAY))
    truth[is_kept].drop(columns="scored_on").to_csv("final.csv", index=False)
    sh("--db fresh.duckdb train final.csv --name leads --label class")
    for view in ("nb_prior", "nb_conditional"):
        query = f"sql 'select * exclude (version) from {view}'"
        assert sh.rows(query) == sh.rows(f"--db fresh.duckdb {query}")

    joined = pd.concat(scores).merge(truth[["id", "class"]].reset_index(drop=True), on="id")
    expected = [
        (
            len(rows),
            metrics.accuracy_score(rows["class"], rows["prediction"]),
            metrics.log_loss(rows["class"], rows[["p_no", "p_yes"]]),
            metrics.roc_auc_score(rows["class"] == "yes", rows["p_yes"]),
        )
        for _, rows in joined.groupby("nb_night")
    ]
    actual = sh.query("select n_labelled, accuracy, log_loss, auc from nb_performance where n_labelled > 0")
    np.testing.assert_allclose(actual, expected[: NIGHTS - LABEL_DELAY])
