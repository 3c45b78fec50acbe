"""Batches held in a temporary file, so that memory stays bounded while a stream waits or is read twice."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError


@contextmanager
def translate_disk_errors(description: str) -> Iterator[None]:
    """Raise a failure to write the temporary file for `description` as a DuckbayesError."""
    try:
        yield
    except OSError as error:
        raise DuckbayesError(
            f"Cannot hold {description} in {tempfile.gettempdir()}: {error.strerror or error}. "
            "Free some space there, or set TMPDIR to another directory."
        ) from error


class Spool:
    """Batches, whose schemas may differ, in an anonymous file that a killed process does not leave behind."""

    def __init__(self, description: str) -> None:
        self._description = description
        self._spans: list[tuple[int, int]] = []  # The offset and the size of each batch.
        with translate_disk_errors(description):
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` closes it.

    def write(self, batch: pa.RecordBatch) -> None:
        """Append `batch`."""
        with translate_disk_errors(self._description):
            offset = self._file.seek(0, os.SEEK_END)
            with pa.ipc.new_stream(self._file, batch.schema) as writer:
                writer.write_batch(batch)
            self._file.flush()
        self._spans.append((offset, self._file.tell() - offset))

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        for offset, size in self._spans:
            buffer = pa.allocate_buffer(size)  # Arrow's pool reuses memory, where `read` would map new pages.
            self._file.seek(offset)
            self._file.readinto(buffer)
            yield from pa.ipc.open_stream(buffer)

    def close(self) -> None:
        """Delete the file."""
        with suppress(OSError):  # Buffered bytes that do not fit on the disk are no longer needed.
            self._file.close()
