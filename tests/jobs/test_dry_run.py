"""`run --dry-run`."""

from pathlib import Path

import pytest
from nights import NightlyJob, make_records

COMMAND = "run job.toml --date 2027-01-02 --dry-run"


@pytest.mark.slow
@pytest.mark.parametrize("has_model", [False, True])
def test_a_dry_run_finds_what_a_run_would_fail_on_and_writes_nothing(sh, has_model):
    job, rows = NightlyJob(sh), make_records(300, 300)
    if has_model:
        job.run_night(1, make_records(300))
    databases = {path: path.read_bytes() for path in Path().glob("*.duckdb*")}
    assert "incoming/2027-01-02.csv" in sh(COMMAND).stdout.splitlines()[-1]  # The file may be yet to come.
    job.write_labelled("new", rows)
    job.write_incoming(2, rows.drop(columns="colour"))
    assert "'colour'" in sh(COMMAND, code=1).stderr
    job.write_file(train="ignore = 'colour'")
    assert "found every feature" in sh(COMMAND).stdout
    job.write_incoming(2, rows)
    for keys, expected_text in [
        ({"load": "key = 'customer'"}, "'customer'"),
        ({"train": "numeric = 'age'"}, "'age'"),
        ({"score": "output = 'absent/out.csv'"}, "absent"),
        ({"score": "output = 'labelled/out.csv'"}, "labelled/out.csv"),
    ]:
        job.write_file(**keys)
        assert expected_text in sh(COMMAND, code=1).stderr
    job.write_file()
    job.write_labelled("new", rows.drop(columns="class"))
    assert "'class'" in sh(COMMAND, code=1).stderr
    assert {path: path.read_bytes() for path in Path().glob("*.duckdb*")} == databases


def test_a_dry_run_connects_to_the_output_and_creates_no_table(sh, postgres_url):
    import sqlalchemy as sa

    NightlyJob(sh, score=f"output = '{postgres_url}'\ninto = 'dry_run_scores'")
    assert "can write to dry_run_scores" in sh(COMMAND).stdout
    engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
    assert not sa.inspect(engine).has_table("dry_run_scores")


def test_a_dry_run_opens_a_known_file_that_has_changed(sh):
    job = NightlyJob(sh, load="replace = true")
    job.write_labelled("latest", make_records(300))
    job.run_night(1)
    job.write_labelled("latest", make_records(300, 300).drop(columns="class"))
    assert "'class'" in sh(COMMAND, code=1).stderr


def test_a_dry_run_checks_the_name_of_the_report(sh):
    NightlyJob(sh, score="into = 'scores'\n[report]\noutput = 'report.txt'")
    assert ".html" in sh(COMMAND, code=2).stderr
