"""The interface of an opened source, and the size of its batches."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType

import pyarrow as pa

BATCH_ROWS = 122_880  # One DuckDB row group.
BATCH_BYTES = 32 << 20  # The limit for batches of wide rows or long cells.


def compute_batch_size(row_count: int, byte_count: int) -> int:
    """Return the number of rows per batch, given that `row_count` rows take `byte_count` bytes."""
    return max(1, min(BATCH_ROWS, BATCH_BYTES * max(row_count, 1) // max(byte_count, 1)))


class Records(ABC):
    """An opened source, whose columns are known and whose rows can be streamed any number of times."""

    name: str  # For messages and the database: never contains a password.
    schema: pa.Schema  # Names are distinct by `normalize_name`. Text is string or a dictionary of strings.
    expected_rows: int | None = None  # For a progress bar: may be an estimate.
    # The format that `batches` has inferred for each column so far, by name: ".", ",", "dmy", "mdy" or "text".
    column_formats: Mapping[str, str] = MappingProxyType({})

    @abstractmethod
    def batches(
        self,
        columns: Sequence[str] | None = None,
        *,
        verbatim: Collection[str] = (),
        as_typed: Collection[str] = (),
        keep_empty_rows: bool = False,
        null: Sequence[str] = (),
        default_formats: Mapping[str, str] | None = None,
    ) -> Iterator[pa.RecordBatch]:
        """Yield `columns` (default: all) of the rows in order, in bounded batches with the types of `schema`.

        Columns in `verbatim` are unchanged. In the others, `--null` text becomes null, and local numbers and dates
        are converted to standard form unless the column is in `as_typed`. `keep_empty_rows` keeps the rows of a
        text file or sheet in which every cell is empty.

        `null` adds to the option. `default_formats` are the `column_formats` of the training data: "text" keeps a
        column as typed, and the others apply where its own values are ambiguous.
        """
