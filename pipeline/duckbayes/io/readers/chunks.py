"""Splits CSV text into chunks of whole records, which threads parse independently, and validates its quoting."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from duckbayes.common import limits
from duckbayes.common.errors import DuckbayesError
from duckbayes.io.readers.content import Content

MAX_RECORD_BYTES = 32 << 20


@dataclass
class Chunk:
    """Whole records, with RFC 4180 quoting."""

    offset: int  # Of the first record, in the file's UTF-8 text.
    data: memoryview
    is_last: bool
    buffer: bytearray
    buffer_pool: list[bytearray]

    def release_buffer(self) -> None:
        """Let a later chunk overwrite `data`: allocating new pages costs more than reading into them."""
        self.buffer_pool.append(self.buffer)


class _UnclosedQuoteError(Exception):
    """Its argument is the offset of the quote in the buffer."""


def split_chunks(content: Content, offset: int, chunk_bytes: int, delimiter: str) -> Iterator[Chunk]:
    """Yield the text of `content` from byte `offset`, in chunks of about `chunk_bytes` bytes."""
    buffer_pool: list[bytearray] = []
    remainder, is_last = b"", False
    with content.open_utf8() as stream:
        stream.read(offset)
        while not is_last:
            if len(remainder) > MAX_RECORD_BYTES:
                raise build_long_record_error(content, offset)
            buffer = buffer_pool.pop() if buffer_pool else bytearray()
            if len(buffer) < max(chunk_bytes, 2 * len(remainder)):
                buffer = bytearray(max(chunk_bytes, 2 * len(remainder)))
            view = memoryview(buffer)
            view[: len(remainder)] = remainder
            length = len(remainder) + stream.readinto(view[len(remainder) :])
            is_last = not stream.peek(1)
            end = length if is_last else _find_line_start(buffer, length - 1)
            data = view[:end]
            if buffer.find(b'"', 0, end) >= 0:
                try:
                    end, data = _take_whole_records(buffer, end, delimiter, is_last)
                except _UnclosedQuoteError as error:
                    line_number = content.find_line_number(offset + error.args[0])
                    raise DuckbayesError(
                        f"A quote on line {line_number:,} of {content.name} is never closed. Close it, or write a "
                        'quote that is part of a value as "" inside a quoted cell.'
                    ) from None
            remainder = bytes(view[end:length])
            if end:
                yield Chunk(offset, data, is_last, buffer, buffer_pool)
            offset += end


def build_long_record_error(content: Content, offset: int) -> DuckbayesError:
    """Return the error for the record at byte `offset`, which exceeds MAX_RECORD_BYTES."""
    return DuckbayesError(
        f"The record on line {content.find_line_number(offset):,} of {content.name} is over {MAX_RECORD_BYTES >> 20} "
        f"MB long, and the limit for a cell is {limits.CELL_BYTES:,} bytes. Check it for a quote that is never closed."
    )


def _find_line_start(buffer: bytearray, offset: int) -> int:
    return buffer.rfind(b"\n", 0, offset + 1) + 1 or buffer.rfind(b"\r", 0, offset) + 1


def _take_whole_records(buffer: bytearray, end: int, delimiter: str, is_last: bool) -> tuple[int, memoryview]:
    """Return the end offset of the last whole record in `buffer[:end]`, and the records up to it."""
    data = np.frombuffer(buffer, np.uint8, end)
    quote_offsets = np.flatnonzero(data == ord('"'))
    # If the quotes alternately start and end a cell, an odd count before an offset means that it is inside a cell.
    is_boundary = np.zeros(256, bool)
    is_boundary[list(f'{delimiter}"\r\n'.encode())] = True
    adjacent_offsets = quote_offsets + 1
    adjacent_offsets[::2] -= 2
    quote_count = len(quote_offsets)
    if (quote_count % 2 and is_last) or not is_boundary.take(data.take(adjacent_offsets, mode="clip")).all():
        return _normalize_quoting(buffer, end, delimiter, is_last)
    while quote_count % 2:
        end = _find_line_start(buffer, int(quote_offsets[quote_count - 1]))
        quote_count = int(quote_offsets.searchsorted(end))
    return end, memoryview(buffer)[:end]


def _normalize_quoting(buffer: bytearray, end: int, delimiter: str, is_last: bool) -> tuple[int, memoryview]:
    """Like `_take_whole_records`, for spaces around quotes, backslash escapes, and literal quotes in a cell."""
    terminators = re.escape(delimiter) + r"\r\n"
    cell_end = ("" if delimiter == " " else " *+") + rf"(?![^{terminators}])"
    standard, escaped = r'(?:[^"]++|"")*+', r'(?:[^"\\]++|\\.)*+'
    cell_pattern = re.compile(
        rf'"(?:(?P<standard>{standard})"{cell_end}|(?P<incomplete>(?:{standard}|{escaped})\Z)'
        rf'|(?P<escaped>{escaped})"{cell_end}|(?P<literal>[^"{terminators}]*+"[^{terminators}]*+)|)'.encode(),
        re.DOTALL,
    )
    pieces: list[bytes | bytearray] = []
    position = record_start = record_piece_count = 0
    for start, match in _find_quoted_cells(buffer, end, delimiter, cell_pattern):
        if (line_start := max(buffer.rfind(b"\n", position, start), buffer.rfind(b"\r", position, start)) + 1) > 0:
            pieces.append(buffer[position:line_start])
            position, record_start, record_piece_count = line_start, line_start, len(pieces)
        if match.lastgroup == "incomplete" and not is_last:
            return record_start, memoryview(b"".join(pieces[:record_piece_count]))
        if match.lastgroup in ("incomplete", None):
            raise _UnclosedQuoteError(start)
        text = match[match.lastgroup]
        if match.lastgroup == "escaped":
            text = re.sub(rb'\\(["\\])', rb"\1", text).replace(b'"', b'""')
        elif match.lastgroup == "literal":
            text = b'""' + text.replace(b'"', b'""')
        pieces += [buffer[position:start], b'"', text, b'"']
        position = match.end()
    return end, memoryview(b"".join([*pieces, buffer[position:end]]))


def _find_quoted_cells(
    buffer: bytearray, end: int, delimiter: str, cell_pattern: re.Pattern[bytes]
) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield the start offset and the match of each cell whose first character other than a space is a quote."""
    boundaries, position = f"{delimiter}\r\n".encode(), 0
    while (quote_offset := buffer.find(b'"', position, end)) >= 0:
        start, position = quote_offset, quote_offset + 1
        while start and buffer[start - 1] == ord(" ") != boundaries[0]:
            start -= 1
        if (not start or buffer[start - 1] in boundaries) and (match := cell_pattern.match(buffer, quote_offset, end)):
            yield start, match
            position = match.end()
