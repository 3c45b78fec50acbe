"""Output as a drawn table."""

import re
from typing import IO

import pyarrow as pa

from duckbayes.io.cells import is_number, to_python_values
from duckbayes.io.columns import format_cell
from duckbayes.io.writers.sink import TextSink

MAX_TERMINAL_ROW_COUNT = 100
_MIN_WRAPPED_WIDTH = 20
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class DrawnTableSink(TextSink):
    """A table with borders. If `is_terminal`, it is limited to the first rows and to the columns that fit."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, is_terminal: bool) -> None:
        super().__init__(file, schema)
        self._is_terminal = is_terminal
        self._rows: list[tuple[str, ...]] = []

    def write_batch(self, batch: pa.RecordBatch) -> None:
        if self._is_terminal:
            batch = batch.slice(0, MAX_TERMINAL_ROW_COUNT - len(self._rows))
        columns = (map(escape_control_characters, to_python_values(column)) for column in batch.columns)
        self._rows.extend(zip(*columns, strict=True))

    def finish_output(self) -> None:
        column_count = self._draw_table()
        limits = []
        if len(self._rows) < self.row_count:
            limits.append(f"the first {len(self._rows):,} of {self.row_count:,} rows")
        if column_count < len(self.schema):
            limits.append(f"{column_count:,} of {len(self.schema):,} columns")
        if limits:
            self.file.write(f"Showing {' and '.join(limits)}. Pipe or redirect the output to get it all.\n".encode())

    def _draw_table(self) -> int:
        """Write the table, and return how many columns it shows."""
        from rich import box
        from rich.cells import cell_len
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        console = Console(highlight=False) if self._is_terminal else Console(width=1 << 20, color_system=None)
        names = list(map(escape_control_characters, self.schema.names))
        widths = [max(map(cell_len, cells)) for cells in zip(names, *self._rows, strict=True)]
        is_numeric = list(map(is_number, self.schema.types))
        min_widths = [
            width if is_numeric[index] else min(width, _MIN_WRAPPED_WIDTH) for index, width in enumerate(widths)
        ]
        indices = _select_columns(names, min_widths, console.width)
        table = Table(box=box.ROUNDED)
        for index in indices:
            table.add_column(
                Text(names[index]),
                justify="right" if is_numeric[index] else "left",
                no_wrap=widths[index] == min_widths[index],
                overflow="fold",
            )
        for row in self._rows:
            table.add_row(*(Text(row[index]) for index in indices))
        with console.capture() as capture:
            console.print(table)
        self.file.write(capture.get().encode(console.encoding if self._is_terminal else "utf-8", errors="replace"))
        return len(indices)


def _select_columns(names: list[str], widths: list[int], max_width: int) -> list[int]:
    """Return the indices of the columns that fit in `max_width`, omitting those between the keys and the results."""
    indices = list(range(len(names)))
    while len(indices) > 1 and sum(widths[index] + 3 for index in indices) + 1 > max_width:
        optional = [index for index in indices if names[index] not in ("prediction", "probability")] or indices
        indices.remove(optional[len(optional) // 2])
    return indices


def escape_control_characters(cell: object) -> str:
    """Return `cell` as display text that cannot send escape sequences to a terminal."""
    text = f"{cell:.8g}" if isinstance(cell, float) and not cell.is_integer() else format_cell(cell) or ""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
