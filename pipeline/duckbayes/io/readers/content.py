"""The bytes of a file: as stored, decompressed, or transcoded to UTF-8."""

import codecs
import io
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self
from weakref import WeakSet

import pyarrow as pa

from duckbayes.common.errors import DuckbayesError, UsageError, get_first_line

_COMPRESSION_SIGNATURE = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"  # pzstd starts with a skippable frame.
)


@dataclass
class Content:
    """A file that can be read any number of times, by several readers at once."""

    name: str
    byte_count: int
    opener: Callable[[], pa.NativeFile]
    encoding: str | None = None
    is_buffered: bool = False  # The bytes are in memory, so they can still be read after `close`.
    is_remote: bool = False  # Each read is a request, so reads should be few and large.
    _open_files: WeakSet[pa.NativeFile] = field(default_factory=WeakSet)

    @classmethod
    def from_bytes(cls, name: str, data: bytes, encoding: str | None = None) -> Self:
        """Return the content of a file that was read into `data`."""
        return cls(name, len(data), partial(pa.BufferReader, data), encoding, is_buffered=True)

    def close(self) -> None:
        """Close the files that unfinished iterators hold. Windows cannot replace or delete an open file."""
        for file in list(self._open_files):
            file.close()

    @contextmanager
    def open_stored(self) -> Iterator[pa.NativeFile]:
        """Yield the bytes as stored. An I/O error in the block becomes a DuckbayesError."""
        try:
            with self.opener() as file:
                if not self.is_buffered:
                    self._open_files.add(file)
                yield file
        except (OSError, EOFError, lzma.LZMAError) as error:
            raise build_read_error(self.name, error) from error

    @cached_property
    def compression(self) -> str | None:
        """The codec that the first bytes identify."""
        with self.open_stored() as file:
            match = _COMPRESSION_SIGNATURE.match(file.read(10))
        return match.lastgroup if match else None

    @contextmanager
    def open_decompressed(self) -> Iterator[io.BufferedReader]:
        """Yield the decompressed bytes."""
        with self.open_stored() as file:
            stream = io.BufferedReader(file, 1 << 22 if self.compression and not self.is_buffered else 1 << 14)
            if self.compression == "xz":
                stream = io.BufferedReader(lzma.LZMAFile(stream))  # noqa: SIM115 - `file` is closed.
            elif self.compression:
                stream = io.BufferedReader(pa.CompressedInputStream(stream, self.compression))
            yield stream

    @contextmanager
    def open_utf8(self) -> Iterator[io.BufferedReader]:
        """Yield the text as UTF-8. A file that is declared to be UTF-8 is not validated here: its parser does that."""
        codec = self._get_codec()
        with self.open_decompressed() as stream:
            try:
                if codec in ("utf-8", "utf-8-sig"):
                    yield stream
                else:
                    yield io.BufferedReader(_Utf8Encoder(io.TextIOWrapper(stream, codec, newline="")))
            except UnicodeError as error:
                raise self.build_encoding_error() from error

    def build_encoding_error(self) -> DuckbayesError:
        """Return the error for text that is not in `encoding`. It names the first invalid line."""
        line_number = 1
        with self.open_decompressed() as stream, suppress(UnicodeError):  # UTF-16 with no BOM fails before line 1.
            lines = enumerate(io.TextIOWrapper(stream, self._get_codec(), errors="replace"), 1)
            line_number = next((number for number, line in lines if "\ufffd" in line or "\0" in line), 1)
        return DuckbayesError(
            f"Line {line_number:,} of {self.name} is not {self.encoding or 'UTF-8'} text. Pass --encoding with the "
            "file's encoding, such as cp1252 (Western Windows), cp932 (Japanese Windows) or utf-16."
        )

    def find_line_number(self, offset: int) -> int:
        """Return the number of the line that contains byte `offset` of the UTF-8 text."""
        line_number, last_byte = 1, b""
        with self.open_utf8() as stream:
            while offset > 0 and (block := stream.read(min(offset, 1 << 20))):
                line_number += block.count(b"\n") + block.count(b"\r") - (last_byte + block).count(b"\r\n")
                offset, last_byte = offset - len(block), block[-1:]
        return line_number

    def _get_codec(self) -> str:
        try:
            "".encode(self.encoding or "utf-8")  # Also rejects codecs that are not text encodings.
            return codecs.lookup(self.encoding or "utf-8").name
        except LookupError:
            raise UsageError(
                f"--encoding {self.encoding!r} is not a text encoding. Give a Python codec, such as cp1252 or utf-16."
            ) from None


def build_read_error(name: str, error: Exception) -> DuckbayesError:
    """Return the error for the file `name`, which the operating system or a library failed to read with `error`."""
    if isinstance(error, OSError) and error.errno:
        return DuckbayesError(f"Cannot read {name}: {os.strerror(error.errno)}. Check the path and its permissions.")
    cause = get_first_line(error)
    if "too much memory for decoding" in cause:
        return DuckbayesError(f"Cannot read {name}: it was compressed with `zstd --long`. Decompress it first.")
    return DuckbayesError(f"Cannot read {name}: {cause}. It may be damaged or cut short: export or copy it again.")


class _Utf8Encoder(io.RawIOBase):
    """A text stream as a stream of UTF-8 bytes."""

    def __init__(self, text: io.TextIOBase) -> None:
        self._text, self._pending = text, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or self._text.read(len(buffer)).encode()
        block, self._pending = self._pending[: len(buffer)], self._pending[len(buffer) :]
        buffer[: len(block)] = block
        return len(block)
