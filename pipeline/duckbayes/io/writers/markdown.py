"""Markdown output."""

import re
from collections.abc import Iterable

import pyarrow as pa

from duckbayes.io.cells import is_number, to_python_values
from duckbayes.io.columns import format_cell
from duckbayes.io.writers.sink import TextSink

_MARKUP = re.compile(r"[\\|*`<\[&~]|(?<!\w)_|_(?!\w)")


class MarkdownSink(TextSink):
    """A pipe table in which markup characters are escaped."""

    def write_header(self) -> None:
        alignments = "|".join(" ---: " if is_number(field.type) else " --- " for field in self.schema)
        self.file.write(_encode_row(self.schema.names) + f"|{alignments}|\n".encode())

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self.file.write(b"".join(map(_encode_row, zip(*map(to_python_values, batch.columns), strict=True))))


def _encode_row(cells: Iterable[object]) -> bytes:
    texts = (_MARKUP.sub(r"\\\g<0>", format_cell(cell) or "") for cell in cells)
    return f"| {' | '.join('<br>'.join(text.splitlines()) for text in texts)} |\n".encode()
