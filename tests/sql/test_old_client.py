"""The file, in the newest DuckDB 1.x. Make its directory with `pip install --target DIRECTORY 'duckdb<2'`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import agreement
import duckdb
import pytest
import raw_table
from agreement import MODELS, assert_agree, records
from conftest import ROOT, unavailable

CLIENT = """
import duckdb, json, sys
assert duckdb.__version__.startswith("1."), duckdb.__version__
connection = duckdb.connect(sys.argv[1], read_only=True)
answers = []
for query in json.load(sys.stdin):
    result = connection.execute(query)
    answers.append([dict(zip([column[0] for column in result.description], row)) for row in result.fetchall()])
json.dump(answers, sys.stdout, default=str)
"""
MACROS = {
    "nb_classify": "from nb_classify('naive@1', 'fresh')",
    "nb_dependence": "from nb_dependence('fresh', 'label')",
    "nb_diff": "from nb_diff('naive')",
    "nb_given": "from nb_given('fresh', 'colour', 'label')",
    "nb_infer": "from (values (['collar']), (['in_tree'])) v (seen), nb_infer('animals', seen, absent := ['upright'])",
    "nb_matrix": "from nb_matrix('naive')",
    "nb_posterior": "from nb_posterior('auto', 'fresh')",
    "nb_predict": "from nb_predict('animals', {collar: 0.70, in_tree: '2 Jan 2024', upright: 0.2})",
    "nb_scorecard": "from nb_scorecard('animals', 'cat', against := 'dog')",
}


@pytest.fixture
def old_client():
    directory = os.environ.get("DUCKBAYES_TEST_DUCKDB1") or unavailable("no DuckDB 1.x: set DUCKBAYES_TEST_DUCKDB1")

    def run_query(path, queries):
        command, environment = [sys.executable, "-c", CLIENT, path], os.environ | {"PYTHONPATH": directory}
        done = subprocess.run(command, input=json.dumps(queries), env=environment, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run_query


def test_every_view_and_macro_gives_what_it_gives_in_duckdb_2(sh, old_client, tmp_path_factory):
    shutil.copy(agreement.build(tmp_path_factory).path, "duckbayes.duckdb")
    sh(["load", "animals", ROOT / "data" / "animals.csv"])
    sh("train animals --label class")
    sh("train fresh --name naive")
    macros = sh.query("select distinct function_name from duckdb_functions() where function_name ^@ 'nb_'")
    assert sorted(MACROS) == sorted(name for (name,) in macros)
    views = [f"from {name}" for (name,) in sh.query("select view_name from duckdb_views() where view_name ^@ 'nb_'")]
    queries = [*views, *(f"{query} order by all" for query in MACROS.values())]
    with duckdb.connect("duckbayes.duckdb", read_only=True) as connection:
        expected = json.loads(json.dumps([records(connection.execute(query)) for query in queries], default=str))
    for query, actual, expected_cells in zip(queries, old_client("duckbayes.duckdb", queries), expected, strict=True):
        assert expected_cells or query in ("from nb_runs", "from nb_drift", "from nb_performance")
        assert actual == [{name: close_to(cell) for name, cell in row.items()} for row in expected_cells], query


def close_to(cell):
    return pytest.approx(cell, abs=1e-9) if isinstance(cell, float) else cell


def test_scores_agree_in_the_file_in_an_exported_query_and_in_a_published_file(sh, old_client, tmp_path_factory):
    models = agreement.build(tmp_path_factory)
    queries = [f"from nb_classify('{name}', 'fresh')" for name in MODELS]
    queries += [models.export(name, table="fresh") for name in MODELS]
    for name, actual in zip([*MODELS, *MODELS], old_client(models.path, queries), strict=True):
        assert_agree(actual, models.expected(name), ["key", "prediction", "probability"])
    models.export("auto", output="published.duckdb")
    shutil.copy(models.path, Path("rows.duckdb"))
    query = "attach 'rows.duckdb' as other (read_only); from nb_classify('auto', 'other.fresh')"
    assert_agree(*old_client("published.duckdb", [query]), models.expected("auto"), ["prediction", "probability"])


@pytest.mark.slow
def test_text_tags_and_codes_agree_in_the_file_and_in_an_exported_query(old_client, tmp_path_factory):
    models, names = raw_table.build_models(tmp_path_factory), ["mixed", "auto"]
    queries = [f"from nb_classify('{name}', 'fresh')" for name in names]
    queries += [models.export(name, table="fresh") for name in names]
    for name, actual in zip(names * 2, old_client(models.path, queries), strict=True):
        assert_agree(actual, models.expected(name, raw_table.get_new_rows()), ["key", "prediction", "probability"])
