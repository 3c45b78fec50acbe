"""A directory of Parquet files that appears whole or not at all, on any storage that Spark can write to."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.paths import expand_path
from duckbayes.common.redaction import redact_passwords
from duckbayes.spark.session import Session, is_url

_MARKER_PREFIX = "_duckbayes-"  # With the id that Spark puts in the name of each file of one write. Readers skip it.
_match_part = re.compile(r"part-(\d+)-([0-9a-f-]{36})-.*\.parquet").fullmatch
_STAGING_PREFIX = ".duckbayes-draft-"
_ABANDONED_SECONDS = 7 * 24 * 3600


class OutputDirectory:
    """The directory `output`, which holds scores."""

    def __init__(self, spark: Session, output: str) -> None:
        self.name, self._jvm = redact_passwords(output), spark._jvm
        self._configuration = spark._jsparkSession.sessionState().newHadoopConf()
        self._path = self._qualify_path(output if is_url(output) else f"file:{expand_path(output).resolve()}")
        self._filesystem = self._path.getFileSystem(self._configuration)
        if self._path.isRoot():
            raise DuckbayesError(f"{self.name} is the root of its file system. Pass a directory in it.")

    def check_target(self, roots: Iterable[str], files: Iterable[str]) -> None:
        """Raise if the directory holds one of the input `files`, lies in one of `roots`, or holds more than scores."""
        output_uri = self._path.toUri().toString() + "/"
        inputs = [self._qualify_path(root).toUri().toString().rstrip("/") + "/" for root in roots]
        output_uri, *inputs = map(_normalize_uri, [output_uri, *inputs])
        if any(output_uri.startswith(root) for root in inputs) or any(
            _normalize_uri(file).startswith(output_uri) for file in files
        ):
            raise DuckbayesError(f"{self.name} is an input, holds one, or lies inside one. Choose another output.")
        self._check_contents()

    @contextmanager
    def open_staging(self) -> Iterator[str]:
        """Yield the URL of a hidden sibling directory, which is removed unless `publish_staging` has moved it."""
        for status in self._filesystem.globStatus(self._get_sibling(f"{_STAGING_PREFIX}*")) or ():
            if status.getModificationTime() / 1000 < time.time() - _ABANDONED_SECONDS:  # A killed run left it.
                self._filesystem.delete(status.getPath(), True)
        staging = self._get_sibling(_STAGING_PREFIX + uuid4().hex)
        try:
            yield str(staging.toString())
        finally:
            self._filesystem.delete(staging, True)

    def publish_staging(self, url: str, partition_ids: Collection[int]) -> None:
        """Replace any earlier scores with the directory at `url`, if it has a file for each of `partition_ids`."""
        staging = self._qualify_path(url)
        parts = [part for name in self._list_names(staging) if (part := _match_part(name))]
        if not parts or set(partition_ids) - {int(part[1]) for part in parts}:
            raise DuckbayesError(
                f"The executors' files did not all reach {self.name}. Choose storage that every worker shares."
            )
        self._filesystem.create(staging.suffix(f"/{_MARKER_PREFIX}{parts[0][2]}")).close()
        self._check_contents()
        if not self._filesystem.exists(self._path):
            self._move_directory(staging, self._path)
            return
        backup, status = staging.suffix("-earlier"), self._filesystem.getFileStatus(self._path)
        self._filesystem.setPermission(staging, status.getPermission())
        self._move_directory(self._path, backup)
        try:
            self._move_directory(staging, self._path)
        except BaseException:
            self._move_directory(backup, self._path)
            raise
        self._filesystem.delete(backup, True)

    def _check_contents(self) -> None:
        if not self._filesystem.exists(self._path):
            return
        if not self._filesystem.getFileStatus(self._path).isDirectory():
            raise DuckbayesError(f"{self.name} is a file, and Spark writes a directory. Remove it, or choose another.")
        names = self._list_names(self._path)
        write_ids = [name.removeprefix(_MARKER_PREFIX) for name in names if name.startswith(_MARKER_PREFIX)]
        managed_names = [
            name
            for name in names
            if name.startswith(_MARKER_PREFIX) or ((part := _match_part(name)) and part[2] in write_ids)
        ]
        if unknown_names := sorted(set(names) - {*managed_names, "_SUCCESS"}):
            raise DuckbayesError(
                f"{self.name} holds {format_names(unknown_names, max_count=3)}, which duckbayes did not write "
                "and will not replace. "
                "Choose a new directory, or move those out."
            )

    def _move_directory(self, source: Any, target: Any) -> None:
        # Hadoop would move a directory into an existing one, which a concurrent run may have created.
        if self._filesystem.exists(target) or not self._filesystem.rename(source, target):
            raise DuckbayesError(f"Cannot replace {self.name}. Check its permissions, and that no other run writes it.")

    def _list_names(self, directory: Any) -> list[str]:
        return [status.getPath().getName() for status in self._filesystem.listStatus(directory)]

    def _get_sibling(self, name: str) -> Any:
        return self._jvm.org.apache.hadoop.fs.Path(self._path.getParent(), name)

    def _qualify_path(self, url: str) -> Any:
        path = self._jvm.org.apache.hadoop.fs.Path(url)
        return path.getFileSystem(self._configuration).makeQualified(path)


def _normalize_uri(uri: str) -> str:
    """Return `uri` in one form. Java and Python escape different characters, and write file:/ in different ways."""
    return re.sub(r"^file:/+", "file:/", unquote(uri))
