"""A source of records before it is opened: a file, an object in storage, a pipe or a table in memory."""

import os
import shutil
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError
from duckbayes.common.names import normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.filesystem import translate_storage_errors
from duckbayes.io.readers.content import Content, build_read_error
from duckbayes.io.readers.formats import open_content
from duckbayes.io.readers.records import Records
from duckbayes.io.readers.stream import RawSource, RecordStream
from duckbayes.io.spool import translate_disk_errors
from duckbayes.io.temporary import create_temporary_directory

SMALL_FILE_BYTES = 1 << 20  # A file up to this size is read into memory with one call.
Partitions = Mapping[str, str | None]


class Source(ABC):
    """A file, a database table or query, or a table in memory."""

    name: str  # For messages: never contains a password.
    identity: str | None = None  # The canonical path or URL. None for a pipe or a frame.
    path: Path | None = None  # The local file, if there is one.
    cursor_value: str | None = None  # For a database source with a cursor: the highest value that was read.

    def compute_fingerprint(self) -> str | None:
        """Return a digest that changes when the records do, or None if there is no cheap one."""
        return None

    @abstractmethod
    def open(self) -> AbstractContextManager[Records]:
        """Return a context manager of the records, which can be read until its block ends."""


class FileSource(Source):
    """A local file. `partitions` are the constant columns that the names of its directories define."""

    is_remote = False
    byte_count = 0  # Known once the file has been opened.

    def __init__(self, path: Path, options: ReadOptions, partitions: Partitions) -> None:
        self.path = self._path = path
        location = os.fsencode(os.path.realpath(path)).decode(errors="backslashreplace")
        self._initialize_source(os.fsencode(path).decode(errors="replace"), location, options, partitions)

    def _initialize_source(self, name: str, location: str, options: ReadOptions, partitions: Partitions) -> None:
        self.name, self.identity = name, location + (f"#{options.sheet}" if options.sheet else "")
        self._options, self._partitions = options, partitions
        self._first_state: tuple[int, ...] | None = None

    def compute_fingerprint(self, byte_count: int = sys.maxsize) -> str:
        """Return the digest that the file would have with only its first `byte_count` bytes."""
        import xxhash

        digest = xxhash.xxh3_128()
        with self._open_content().open_stored() as file:
            while block := file.read(min(8 << 20 if self.is_remote else 1 << 16, byte_count - file.tell())):
                digest.update(block)
        if self._options.sheet or self._partitions:
            digest.update(ascii((self._options.sheet, sorted(self._partitions.items()))).encode())
        return digest.hexdigest()

    @contextmanager
    def open(self) -> Iterator[Records]:
        with ExitStack() as stack:
            content = stack.enter_context(closing(self._open_content()))
            raw = open_content(content, self._options, stack)
            yield RecordStream(self.name, _add_partitions(raw, self._partitions), self._options, self._check_unchanged)

    def _open_content(self) -> Content:
        self._check_unchanged()
        content = Content(self.name, self.byte_count, self._open_file, self._options.encoding, is_remote=self.is_remote)
        if self.byte_count > SMALL_FILE_BYTES:
            return content
        with content.open_stored() as file:
            return Content.from_bytes(self.name, file.read(), self._options.encoding)

    def _open_file(self) -> pa.NativeFile:
        return pa.OSFile(os.fsencode(self._path))

    def _read_state(self) -> tuple[int, ...]:
        """Return the size of the file, and then whatever else changes when it is written."""
        try:
            status = self._path.stat()
        except OSError as error:
            raise build_read_error(self.name, error) from error
        return status.st_size, status.st_mtime_ns, status.st_ino

    def _check_unchanged(self) -> None:
        """Raise if the file has been written since the first call."""
        state = self._read_state()
        self._first_state = self._first_state or state
        if state != self._first_state:
            raise DuckbayesError(f"{self.name} changed while it was being read. Run again once it is fully written.")
        self.byte_count = state[0]


class ObjectSource(FileSource):
    """The object at `key` in the Arrow `filesystem`, whose canonical URL is `url`. It is streamed, not copied."""

    is_remote = True

    def __init__(self, url: str, filesystem: Any, key: str, options: ReadOptions, partitions: Partitions) -> None:
        self._filesystem, self._key = filesystem, key
        self._initialize_source(url, url, options, partitions)

    def _open_file(self) -> pa.NativeFile:
        with translate_storage_errors(self.name, "read"):
            return self._filesystem.open_input_file(self._key)

    def _read_state(self) -> tuple[int, ...]:
        with translate_storage_errors(self.name, "read"):
            info = self._filesystem.get_file_info(self._key)
        return info.size or 0, info.mtime_ns


class PipeSource(FileSource):
    """Standard input or a named pipe, copied to a temporary file so that it can be read more than once."""

    def __init__(self, name: str, pipe: IO[bytes], options: ReadOptions) -> None:
        stack = ExitStack()
        weakref.finalize(self, stack.close)
        with translate_disk_errors(name):
            path = stack.enter_context(create_temporary_directory()) / "pipe"
            with path.open("wb") as file:
                shutil.copyfileobj(pipe, file, 1 << 20)
        super().__init__(path, options, {})
        self.name, self.identity, self.path = name, None, None


class FrameSource(Source):
    """A table in memory."""

    def __init__(self, frame: object, options: ReadOptions) -> None:
        self.name, self._frame, self._options = f"the {type(frame).__name__}", frame, options
        self._records: Records | None = None  # Cached, because an Arrow stream can be read only once.

    @contextmanager
    def open(self) -> Iterator[Records]:
        from duckbayes.io.readers.frames import open_frame

        self._records = self._records or RecordStream(self.name, open_frame(self._frame, self.name), self._options)
        yield self._records


def _add_partitions(raw: RawSource, partitions: Partitions) -> RawSource:
    """Return `raw` with a constant column for each of `partitions` that it does not store itself."""
    stored_names = set(map(normalize_name, raw.schema.names)) if partitions else set()
    constants = {name: value for name, value in partitions.items() if normalize_name(name) not in stored_names}
    if not constants:
        return raw

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterator[pa.RecordBatch]:
        stored_columns = [name for name in columns if name not in constants] or raw.schema.names[:1]
        for batch in raw.read(stored_columns, keep_empty_rows):
            for name, value in constants.items():
                batch = batch.append_column(name, pa.repeat(pa.scalar(value, pa.string()), batch.num_rows))
            yield batch.select(columns)

    schema = pa.schema([*raw.schema, *(pa.field(name, pa.string()) for name in constants)])
    return replace(raw, schema=schema, read=read_batches)
