"""Temporary directories that the next run deletes if their process was killed."""

import glob
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

PREFIX = ".duckbayes-temporary-"
_LOCK_NAME = "lock"
_STARTUP_SECONDS = 60  # A directory with only its lock file may belong to a process that has not locked it yet.


@contextmanager
def create_temporary_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty private directory below `parent` (default: TMPDIR), and delete it when the block ends."""
    parent = parent or Path(tempfile.gettempdir())
    _delete_abandoned_directories(parent)
    directory = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        with (directory / _LOCK_NAME).open("wb") as lock_file:
            with suppress(OSError):  # The file system has no locks, so no other process can acquire this one either.
                _lock_file(lock_file)
            (directory / "files").mkdir()
            yield directory / "files"
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _delete_abandoned_directories(parent: Path) -> None:
    """Delete each temporary directory in `parent` whose lock no process holds."""
    for name in glob.glob(f"{PREFIX}*", root_dir=parent):  # noqa: PTH207 - this ignores an unreadable directory.
        directory = parent / name
        with suppress(OSError):
            is_started = (directory / "files").exists() or time.time() - directory.stat().st_mtime > _STARTUP_SECONDS
            if is_started and not directory.is_symlink():
                with suppress(FileNotFoundError), (directory / _LOCK_NAME).open("r+b") as lock_file:
                    _lock_file(lock_file)
                shutil.rmtree(directory)


def _lock_file(file: IO[bytes]) -> None:
    """Lock `file` until it is closed. Raise OSError if another handle holds the lock."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
