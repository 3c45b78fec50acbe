"""No message, log, traceback or stored value holds a password."""

import socket
import traceback
from pathlib import Path

import pytest
from conftest import T
from duckbayes import connect
from duckbayes.common.errors import DuckbayesError
from duckbayes.common.redaction import redact_passwords

CONNECTION_TEXTS = [
    "postgresql://ann:hunter2@127.0.0.1:PORT/db",
    "postgresql://ann:hunter2 /x#y@127.0.0.1:PORT/db",
    "postgresql://ann:a@hunter2@127.0.0.1:PORT/db",
    "postgresql://ann@127.0.0.1:PORT/db?password=hunter2",
    "postgresql://ann@127.0.0.1:PORT/db?password=my hunter2&sslmode=disable",
    "postgresql://ann:hunter2@127.0.0.1:no-port/db",
    "postgresql://ann:hunter2/db",
    "jdbc:postgresql://ann:hunter2@127.0.0.1:PORT/db",
    "postgresql:/ann:hunter2@127.0.0.1:PORT/db",
    "mariadb://ann:my hunter2@127.0.0.1:PORT/db",
    "nodriver://ann:hunter2@127.0.0.1:PORT/db",
    "host=127.0.0.1 user=ann password=hunter2",
    "password = 'my \\' hunter2' host=127.0.0.1",
    "Server=127.0.0.1;User Id=ann;PWD={a;b=hunter2}",
    "ann:hunter2@127.0.0.1/db",
]


@pytest.fixture
def closed_port():
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        yield unlistened.getsockname()[1]


@pytest.mark.parametrize("text", CONNECTION_TEXTS)
def test_a_failure_does_not_show_the_password(sh, closed_port, text):
    text, database = text.replace("PORT", str(closed_port)), connect()
    calls = [
        lambda: database.load("d", text, table="t" if "//" in text else None),
        lambda: database.run(text),
    ]
    for call in calls:
        with pytest.raises(DuckbayesError) as failure:
            call()
        assert "hunter2" not in "".join(traceback.format_exception(failure.value))
    assert "hunter2" not in sh(["status", text], code=2).output


@pytest.mark.slow
def test_the_database_file_holds_no_password(sh, closed_port, postgres_url):
    sh.train(T.replace("colour", "id"), "--ignore id")
    sh(["load", "d", postgres_url, "--query", "select length('host=h password=hunter2') as n"])
    url = f"postgresql://ann@127.0.0.1:{closed_port}/db?password=my hunter2"
    Path("job.toml").write_text(f"[score]\nmodel = 't'\nsources = ['t.csv']\noutput = '{url}'\ninto = 'scores'")
    assert "hunter2" not in sh("run job.toml", code=1).output
    assert "Cannot write table" in sh.query("select error from nb_runs")[0][0]
    stored = str(sh.query("from _nb_runs") + sh.query("from _nb_files"))
    assert "hunter2" not in stored
    assert "test-secret" not in stored


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Cannot read a://u@h/d?password=a b&x=1: no.", "Cannot read a://u@h/d?password=***&x=1: no."),
        ("host=h password=a b dbname=d", "host=h password=*** dbname=d"),
        ("https://h/f.csv?X-Amz-Signature=abc is gone", "https://h/f.csv?X-Amz-Signature=*** is gone"),
        ("a://u:p@h and b://v:q@i", "a://u:***@h and b://v:***@i"),
        ("jdbc:oracle:thin:scott/tiger@h:1521", "jdbc:oracle:thin:scott/***@h:1521"),
    ],
)
def test_redaction_removes_only_the_secret(text, expected):
    assert redact_passwords(text) == redact_passwords(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Exported churn@2 to out/churn@2.html: ask ann@example.com.",
        "Cannot reach postgresql://ann@h:5432: check the password.",
        "postgresql://ann:***@h/db has no table for churn@2.",
        "abfss://container@account.dfs.core.windows.net/a.csv",
        r"C:\models\churn@2.html and sqlite:///C:/data/crm.db",
    ],
)
def test_redaction_leaves_other_text(text):
    assert redact_passwords(text) == text
