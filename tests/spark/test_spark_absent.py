"""Without pyspark or Java, all else works, and asking for Spark says what to install."""

import sys

import pytest
from conftest import T


def test_without_pyspark(sh, monkeypatch):
    for module in ("pyspark", "py4j"):
        monkeypatch.setitem(sys.modules, module, None)
    sh.train(T)
    assert sh.numbers("score t t.csv", "p_A")[0] == pytest.approx(216 / 241)
    for command in ("train t.csv", "score t t.csv -o scored"):
        assert "pip install pyspark" in sh(f"{command} --engine spark", code=1).stderr


def test_without_java(sh, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    sh.file("t.csv", T)
    assert "Java 17 or later" in sh("train t.csv --label label --master local[1]", code=1).stderr


def test_a_master_contradicts_the_duckdb_engine(sh):
    assert "--engine spark" in sh("train t.csv --engine duckdb --master yarn", code=2).stderr
