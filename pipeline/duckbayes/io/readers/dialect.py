"""Infers the layout of a CSV file from its first lines: the delimiter, the header and the offset of the records."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.config.io import ReadOptions
from duckbayes.io.readers.chunks import MAX_RECORD_BYTES, build_long_record_error
from duckbayes.io.readers.content import Content
from duckbayes.io.readers.header import Header, Row, find_header, get_sample_size, is_rule

_DELIMITERS = "\t,;|"
_DELIMITER_NAMES = {"\\t": "\t", "tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_EXCEL_DIRECTIVE = re.compile(r'"?sep=(.)"?\s*')
_QUOTED_NAMES = r'"[^"]*"(?:{}"[^"]*")*\s*'  # The header as R's write.table writes it, given the delimiter.


@dataclass(frozen=True)
class Dialect:
    """The layout of one CSV file."""

    delimiter: str
    header: Header
    width: int  # The number of cells in a typical row, which may end in empty cells that the header lacks.
    data_offset: int  # The first byte of the first record.
    is_padded: bool  # Spaces surround the delimiters.
    row_bytes: float


def split_rows(lines: Iterable[str], delimiter: str, is_padded: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first index in `lines`, and its cells. If `is_padded`, spaces may precede a quote."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    reader, line_index = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded and delimiter != " "), 0
    for cells in reader:
        yield line_index, cells
        line_index = reader.line_num


def find_dialect(content: Content, options: ReadOptions) -> Dialect:
    """Return the layout of `content`."""
    raw_lines = _read_first_lines(content, get_sample_size(options))
    try:
        lines = [line.decode() for line in raw_lines] or [""]
    except UnicodeDecodeError:
        raise content.build_encoding_error() from None
    if "\0" in lines[0]:
        raise content.build_encoding_error()
    delimiter = _parse_delimiter(options.delimiter)
    lines[0] = lines[0].removeprefix("\ufeff")
    if directive := _EXCEL_DIRECTIVE.fullmatch(lines[0]):
        delimiter, lines[0] = delimiter or _parse_delimiter(directive[1]), "\n"
    delimiter = delimiter or _infer_delimiter(lines[max((options.header_row or 1) - 1, 0) :], content.name)
    rows = [Row(index + 1, list(map(str.strip, cells))) for index, cells in split_rows(lines, delimiter)]
    if not options.columns and _has_r_row_names(lines, rows, delimiter):
        rows[0] = replace(rows[0], cells=["", *rows[0].cells])
    header = find_header(rows, content.name, options)
    preamble_length = header.sample[0].number - 1 if header.sample else len(lines)
    widths = Counter(len(row.cells) for row in header.sample if row.filled_count and len(row.cells) > max(header.names))
    body = "".join(lines[preamble_length:])
    bom_length = len(codecs.BOM_UTF8) * raw_lines[0].startswith(codecs.BOM_UTF8)
    return Dialect(
        delimiter,
        header,
        width=widths.most_common(1)[0][0] if widths else header.width,
        data_offset=sum(map(len, raw_lines[:preamble_length])) or bom_length,
        is_padded=any(is_rule(row.cells) for row in header.preamble)
        or 2 * (body.count(delimiter + " ") + body.count(" " + delimiter)) > body.count(delimiter),
        row_bytes=sum(map(len, raw_lines[preamble_length:])) / len(header.sample) if header.sample else 1,
    )


def _read_first_lines(content: Content, line_count: int) -> list[bytes]:
    with content.open_utf8() as stream:
        head = stream.read(1 << 14)
        while len(lines := head.splitlines(keepends=True)) <= line_count and (block := stream.read(len(head))):
            if len(head) > MAX_RECORD_BYTES:
                if len(lines) < 3:
                    raise build_long_record_error(content, len(head) - 1)
                return lines[:-1]
            head += block
    return lines[:line_count]


def _parse_delimiter(option: str | None) -> str | None:
    delimiter = option and _DELIMITER_NAMES.get(option.lower(), option)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise UsageError(f"--delimiter cannot be {option!r}. Give one ASCII character, such as ';', or 'tab'.")
    return delimiter


def _infer_delimiter(lines: list[str], source_name: str) -> str:
    """Return the delimiter that gives the most rows the same width."""
    if lines and '" "' in lines[0] and re.fullmatch(_QUOTED_NAMES.format(" "), lines[0]):
        return " "
    text = "".join(lines)
    candidates = [delimiter for delimiter in _DELIMITERS if delimiter in text]
    if candidates == [","] and "," in lines[0]:
        return ","
    table_lines = [line for line in lines if not is_rule([line.strip()])]
    scores = {}
    for delimiter in candidates:
        widths = Counter(len(cells) for _, cells in split_rows(table_lines, delimiter) if cells)
        row_count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
        # In a file of one column, some cells may contain a delimiter, but the header does not.
        if 2 * row_count > widths.total() or (row_count and delimiter in table_lines[0]) or min(row_count, width) > 2:
            scores[delimiter] = row_count, width
    if not scores:
        _reject_space_separated(lines, source_name)
        return ","
    best = {delimiter: width for delimiter, (count, width) in scores.items() if count == max(scores.values())[0]}
    if len(best) > 1 and len(lines) > 1 and not re.search(r"\D,|,\D", "".join(lines[1:])):
        best.pop(",", None)  # Every comma is inside a number.
    widest = ["\t"] if "\t" in best else [delimiter for delimiter in best if best[delimiter] == max(best.values())]
    if len(widest) > 1:
        raise DuckbayesError(
            f"The columns of {source_name} may be separated by {widest[0]!r} or by {widest[1]!r}. "
            "Pass --delimiter with one."
        )
    return widest[0]


def _reject_space_separated(lines: list[str], source_name: str) -> None:
    """Raise if `lines`, which have no delimiter, are several columns separated by spaces and not one column."""
    widths = [len(line.split()) for line in lines if line.strip()]
    if len(widths) < 2:
        return
    is_regular = widths[0] > 2 and len(widths) > 3 and set(widths[1:]) in ({widths[0]}, {widths[0] + 1})
    if is_regular and "  " not in "".join(lines):
        hint = "Pass --delimiter space"
    elif is_regular or re.fullmatch(r"\s*-+(?: +-+)+\s*", lines[1]):
        hint = 'Export it with a delimiter (for sqlcmd, -W -s ",")'
    else:
        return
    raise DuckbayesError(
        f"The columns of {source_name} seem to be separated by spaces. {hint}, or pass --delimiter comma if the file "
        "has one column."
    )


def _has_r_row_names(lines: list[str], rows: list[Row], delimiter: str) -> bool:
    """Return whether each record starts with a row name that has no header cell, as R's write.table writes it."""
    if len(rows) < 2 or any(len(row.cells) != len(rows[0].cells) + 1 for row in rows[1:-1] or rows[1:]):
        return False
    if delimiter == " ":
        return True
    is_quoted = re.fullmatch(_QUOTED_NAMES.format(re.escape(delimiter)), lines[0]) and lines[1].startswith('"')
    return bool(is_quoted and any(row.cells[-1] for row in rows[1:] if row.cells))
