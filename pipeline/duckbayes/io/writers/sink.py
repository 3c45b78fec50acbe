"""The interface that every output format implements."""

from abc import ABC, abstractmethod
from types import TracebackType
from typing import IO, Self

import pyarrow as pa


class Sink(ABC):
    """A consumer of batches that have `schema`. As a context manager, it finishes only if the block succeeds."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self.row_count = 0

    def write(self, batch: pa.RecordBatch) -> None:
        """Add the rows of `batch`."""
        if batch.num_rows:
            self.write_batch(batch)
            self.row_count += batch.num_rows

    @abstractmethod
    def write_batch(self, batch: pa.RecordBatch) -> None:
        """Add a non-empty `batch`, after the first `row_count` rows."""

    def write_header(self) -> None:  # noqa: B027
        """Write what precedes the rows."""

    def finish_output(self) -> None:  # noqa: B027
        """Write buffered rows and what follows them."""

    def close(self) -> None:  # noqa: B027
        """Release resources, after success or failure."""

    def __enter__(self) -> Self:
        self.write_header()
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is None:
                self.finish_output()
        finally:
            self.close()


class TextSink(Sink):
    """A sink that writes UTF-8 text to `file`."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        super().__init__(schema)
        self.file = file
