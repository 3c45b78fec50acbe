"""The manual is true: its examples run, and it covers every command and option."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import click
import duckdb
import pytest
from conftest import ROOT
from duckbayes.cli import cli
from duckbayes.common import limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)


def examples(page):
    """A block marked `toml` and a file name is written to that file; `console` and `text` blocks are not run."""
    return re.findall(r"^```(sh|python|sql|toml) ?(\S*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(sh, page):
    shutil.copytree(ROOT / "data", "data")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    names = {"__name__": "example"}
    for language, name, code in examples(page):
        if language == "sh":
            done = subprocess.run(["bash", "-ec", code], env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sql":
            with duckdb.connect("duckbayes.duckdb") as connection:
                connection.execute(code).fetchall()
        elif name:
            Path(name).write_text(code, encoding="utf-8")


@pytest.mark.parametrize("name", cli.commands)
def test_each_command_has_examples_and_is_in_the_manual_with_its_options(sh, name):
    assert f"duckbayes {name}" in sh([name, "--help"]).stdout
    assert f"duckbayes {name}" in MANUAL
    flags = [max(option.opts, key=len) for option in cli.commands[name].params if isinstance(option, click.Option)]
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)] == []


def test_the_limits_are_stated():
    stated = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert [name for name, size in vars(limits).items() if name.isupper() and f"{size:,}" not in stated] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_help_imports_nothing_heavy():
    code = (
        "import sys, duckbayes.cli; print(*{'duckdb', 'numpy', 'pandas', 'pyarrow', 'sqlalchemy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip() == ""
