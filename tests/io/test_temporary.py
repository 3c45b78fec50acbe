"""Temporary directories are deleted at the end of their block, or by a later run if their process was killed."""

import subprocess
import sys

from duckbayes.io.temporary import create_temporary_directory

KILLED_RUN = """
import os, pathlib, sys
from duckbayes.io.temporary import create_temporary_directory
with create_temporary_directory(pathlib.Path(sys.argv[1])) as directory:
    (directory / "copy.csv").write_text("a,b")
    os._exit(1)
"""


def test_the_directory_of_a_killed_run_is_deleted_and_one_in_use_is_kept(tmp_path):
    with create_temporary_directory(tmp_path) as in_use:
        subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path])
        assert len(list(tmp_path.rglob("copy.csv"))) == 1
        with create_temporary_directory(tmp_path):
            assert list(tmp_path.rglob("copy.csv")) == []
        assert in_use.is_dir()
    assert list(tmp_path.iterdir()) == []
