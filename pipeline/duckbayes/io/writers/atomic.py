"""Files and objects that are published completely or not at all."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.files import copy_permissions, sync_directory, sync_file
from duckbayes.common.paths import expand_path
from duckbayes.common.redaction import redact_passwords
from duckbayes.io.filesystem import is_object_url, resolve_url, translate_storage_errors
from duckbayes.io.temporary import create_temporary_directory
from duckbayes.io.urls import is_url
from duckbayes.io.writers.guard import OverwriteGuard
from duckbayes.io.writers.target import get_file_name, is_device

_SYNC_INTERVAL_SECONDS = 0.1
_REPLACE_TIMEOUT_SECONDS = 2.0


def check_file(output: str, guard: OverwriteGuard, *, is_export: bool = False) -> None:
    """Raise if the path or object URL `output` cannot be written, or if `guard` protects it."""
    if is_object_url(output):
        from pyarrow.fs import FileType

        with translate_storage_errors(output, "write"):
            guard.check_output(output, is_export=is_export)
            filesystem, key = resolve_url(output)
            if filesystem.get_file_info(key).type == FileType.Directory:
                raise DuckbayesError(f"{redact_passwords(output)} is a directory. Add a file name to it.")
            if filesystem.get_file_info(bucket := key.partition("/")[0] or "/").type == FileType.NotFound:
                raise DuckbayesError(f"Cannot write {redact_passwords(output)}: the bucket {bucket!r} does not exist.")
        return
    if is_url(output):
        raise DuckbayesError(f"Cannot write a file to {redact_passwords(output)}. Give -o a path or an s3:// URL.")
    path = expand_path(output)
    with _translate_os_errors(path):
        guard.check_output(output, is_export=is_export)
        check_writable(path)


def check_writable(path: Path) -> None:
    """Raise if no file can be created or replaced at `path`."""
    if path.is_dir():
        raise DuckbayesError(f"{path} is a directory. Give the output a file name, such as {path / 'scored.csv'}.")
    if is_device(path):
        return
    directory = path.resolve().parent
    if not directory.is_dir():
        raise DuckbayesError(f"Cannot write {path}: the directory {directory} does not exist. Create it first.")
    if not os.access(directory, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise DuckbayesError(f"Cannot write {path}: permission denied. Choose another output, or get write access.")


@contextmanager
def write_atomically(
    output: str | os.PathLike[str], guard: OverwriteGuard, *, is_export: bool = False
) -> Iterator[Path]:
    """Yield an unused staging path. If the block succeeds, the file there becomes the path or object URL `output`.

    `is_export` means that the file is an exported database, which may replace an earlier one.
    """
    output = os.fspath(output)
    check_file(output, guard, is_export=is_export)
    path, is_remote = expand_path(output), is_object_url(output)
    is_renamed = not is_remote and not is_device(path)
    with (
        _translate_os_errors(redact_passwords(output)),
        create_temporary_directory(path.resolve().parent if is_renamed else None) as staging_directory,
    ):
        staging_path = staging_directory / get_file_name(output)
        with _sync_while_writing(staging_path, is_renamed):
            yield staging_path
        check_file(output, guard, is_export=is_export)  # The guard may have learned of more inputs.
        if is_renamed:
            _replace_file(staging_path, path.resolve())  # Through a symbolic link, not over it.
        elif is_remote:
            _upload_file(staging_path, output)
        else:
            with staging_path.open("rb") as file, path.open("ab") as device:
                shutil.copyfileobj(file, device)


def _upload_file(staging_path: Path, url: str) -> None:
    """Copy `staging_path` to `url`. An object store shows the object only when the upload completes."""
    from pyarrow import fs

    with translate_storage_errors(url, "write"):
        filesystem, key = resolve_url(url)
        is_atomic = filesystem.type_name != "hdfs"
        upload_key = key if is_atomic else f"{key}._COPYING_"
        fs.copy_files(str(staging_path), upload_key, fs.LocalFileSystem(), filesystem)
        if not is_atomic:
            filesystem.move(upload_key, key)


def _replace_file(staging_path: Path, path: Path) -> None:
    """Durably rename `staging_path` to `path`, with the permissions of the file that it replaces."""
    sync_file(staging_path)
    if path.exists():
        copy_permissions(path, staging_path)
    deadline = time.monotonic() + _REPLACE_TIMEOUT_SECONDS
    while True:
        try:
            staging_path.replace(path)
            break
        except PermissionError as error:  # Windows cannot replace an open file. A virus scanner soon closes it.
            if time.monotonic() >= deadline:
                raise DuckbayesError(
                    f"Cannot replace {path}: another program has it open, or it belongs to another user. Close it "
                    "there, or choose another output."
                ) from error
            time.sleep(0.1)
    sync_directory(path.parent)


@contextmanager
def _sync_while_writing(path: Path, is_enabled: bool) -> Iterator[None]:
    """Flush the growing file at `path` to disk in the background, so that the final sync is short."""
    if not is_enabled or sys.platform == "win32":  # There, a second handle can make the writer's own open fail.
        yield
        return
    is_finished = Event()

    def sync_periodically() -> None:
        while not is_finished.wait(_SYNC_INTERVAL_SECONDS):
            with suppress(FileNotFoundError):
                sync_file(path)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(sync_periodically)
        try:
            yield
        finally:
            is_finished.set()
    future.result()  # The kernel reports a failed write to only one fsync call.


@contextmanager
def _translate_os_errors(output: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise DuckbayesError(
            f"Cannot write {output}: {cause}. Check the free space and the permissions, or choose another output."
        ) from error
