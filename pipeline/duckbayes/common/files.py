"""Syncing and permissions, for the atomic replacement of a file."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path


def sync_file(path: Path) -> None:
    """Flush the content of the file `path` to disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Make a rename in `directory` durable, if its file system can sync a directory."""
    with suppress(OSError):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def copy_permissions(source: Path, target: Path) -> None:
    """Give `target` the owner, group, mode and access control list of `source`, as far as this user may."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(PermissionError):
                os.chown(target, owner, group)
    shutil.copystat(source, target)
    target.touch()
