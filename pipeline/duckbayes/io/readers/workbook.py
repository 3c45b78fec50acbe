"""One sheet of an Excel or OpenDocument workbook, read into memory."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from duckbayes.common.errors import DuckbayesError, format_names, suggest_name
from duckbayes.common.names import normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.io.columns import format_cell, from_objects
from duckbayes.io.readers import non_records
from duckbayes.io.readers.content import Content
from duckbayes.io.readers.header import Row, find_header, get_sample_size
from duckbayes.io.readers.stream import RawSource, from_table

_has_ambiguous_point = re.compile(r"-?[1-9]\d{0,2}\.\d{3}").fullmatch
_has_decimal_comma = re.compile(r"\d,\d").search
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
CellRange = tuple[tuple[int, int], tuple[int, int]]  # The first and the last (row, column), from 0.


def open_workbook(content: Content, options: ReadOptions) -> RawSource:
    """Open the sheet that --sheet names, or the only visible one with cells. An error cell is null."""
    sheet, merged_ranges = _load_sheet(content, options.sheet)
    source_name, grid, origin = f"sheet {sheet.name!r} of {content.name}", sheet.to_python(), sheet.start or (0, 0)
    for (top, left), (bottom, _) in merged_ranges:
        if top >= origin[0] and 0 <= (column := left - origin[1]) < sheet.width:
            for cells in grid[top - origin[0] + 1 : bottom - origin[0] + 1]:
                cells[column] = grid[top - origin[0]][column]
    rows = [
        Row(number, _format_row(cells)) for number, cells in enumerate(grid[: get_sample_size(options)], origin[0] + 1)
    ]
    header = find_header(rows, source_name, options)
    first_row = origin[0] + len(header.preamble)
    del grid[: len(header.preamble)]
    if header.width > sheet.width:
        raise DuckbayesError(f"--columns has {header.width} names, but {source_name} has {sheet.width} columns.")

    def build_table() -> pa.Table:
        columns = [_build_column(cells) for cells in zip(*grid, strict=True)] or [pa.nulls(0)] * sheet.width
        for index, column in list(enumerate(columns))[header.has_row_numbers :]:
            if index not in header.names and column.null_count < len(column):
                raise DuckbayesError(
                    f"Column {index + 1} of {source_name} has values but no name. Name it, or clear its cells."
                )
        return pa.table({name: columns[index] for index, name in header.names.items()})

    table = build_table()
    if not grid:
        return from_table(table)
    text_table = pa.table([column.cast(pa.string()) for column in table.columns], table.column_names)
    is_empty, reasons = non_records.RowClassifier(header, options).find_non_records(text_table, tuple)
    skipped_rows = [
        non_records.SkippedRow(reason, ",".join(_format_row(grid[index])), partial(int, first_row + index + 1))
        for index, reason in reasons.items()
    ]
    for row in skipped_rows:
        if row.reason == non_records.FOREIGN_HEADER:
            raise non_records.build_foreign_header_error(source_name, row)
    # Only now, because a title or note that is merged across the table would look like a record.
    wide_ranges = [
        (start, end) for start, end in merged_ranges if start[0] >= first_row and origin[1] <= start[1] < end[1]
    ]
    for (top, left), (bottom, right) in wide_ranges:
        for cells in grid[top - first_row : bottom - first_row + 1]:
            span = cells[left - origin[1] : right - origin[1] + 1]
            cells[left - origin[1] : right - origin[1] + 1] = span[:1] * len(span)
    if skipped_rows:
        non_records.log_skipped_rows(source_name, skipped_rows, len(skipped_rows))
    if skipped_rows or wide_ranges:
        is_kept = [index not in reasons for index in range(len(grid))]
        grid, is_empty = [cells for index, cells in enumerate(grid) if is_kept[index]], is_empty[is_kept]
        table = build_table()
    grid.clear()

    def read_batches(columns: list[str], keep_empty_rows: bool) -> Iterable[pa.RecordBatch]:
        return from_table(table if keep_empty_rows else table.filter(~is_empty)).read(columns, keep_empty_rows)

    return RawSource(table.schema, read_batches, table.num_rows, is_buffered=content.is_buffered)


def _load_sheet(content: Content, sheet_name: str | None) -> tuple[CalamineSheet, list[CellRange]]:
    """Return the selected sheet and its merged ranges."""
    with content.open_stored() as file:
        data = file.read()
    try:
        with ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else nullcontext() as archive:
            members = archive.namelist() if archive else []
            is_ods = "content.xml" in members
            if archive and not is_ods and not any(member.lower().startswith("xl") for member in members):
                raise DuckbayesError(f"{content.name} is a zip archive of {format_names(members, 3)}. Unpack it.")
            with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
                sheet = _select_sheet(workbook, content.name, sheet_name, load_merged_cells=not is_ods)
            if archive and "xl/workbook.xml" in members:
                _check_formulas(archive, sheet.name, content.name)
            return sheet, list(
                _find_ods_merges(archive, sheet.name) if archive and is_ods else sheet.merged_cell_ranges
            )
    except (CalamineError, BadZipFile, ElementTree.ParseError) as error:
        raise DuckbayesError(
            f"Cannot read {content.name} as a workbook: {error}. It may be damaged, cut short or protected by a "
            "password: save it again."
        ) from error


def _select_sheet(
    workbook: CalamineWorkbook, file_name: str, sheet_name: str | None, load_merged_cells: bool
) -> CalamineSheet:
    get_sheet = partial(workbook.get_sheet_by_name, load_merged_cells=load_merged_cells)
    if sheet_name is not None:
        for name in workbook.sheet_names:
            if normalize_name(name) == normalize_name(sheet_name):
                return get_sheet(name)
        raise DuckbayesError(
            f"{file_name} has no sheet {sheet_name!r}.{suggest_name(sheet_name, workbook.sheet_names)} "
            f"Pass --sheet with one of: {format_names(workbook.sheet_names)}."
        )
    visible_sheets = (
        get_sheet(sheet.name)
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    )
    sheets = [sheet for sheet in visible_sheets if sheet.height]
    if len(sheets) > 1:
        names = format_names(sheet.name for sheet in sheets)
        raise DuckbayesError(f"{file_name} has several sheets. Pass --sheet with one of: {names}.")
    if not sheets:
        raise DuckbayesError(f"{file_name} is empty. Check the step that wrote it.")
    return sheets[0]


def _check_formulas(archive: ZipFile, sheet_name: str, file_name: str) -> None:
    """Raise if a formula in an .xlsx sheet has no saved value, which calamine would read as an empty cell or 0."""
    workbook, relations = (
        ElementTree.fromstring(archive.read(f"xl/{name}")) for name in ("workbook.xml", "_rels/workbook.xml.rels")
    )
    sheet = next(sheet for sheet in workbook.iterfind(".//{*}sheet") if sheet.get("name") == sheet_name)
    relation_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(relation.attrib["Target"] for relation in relations if relation.get("Id") == relation_id)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"[<:]f[ >]", xml):
        return
    results = {}
    for _, cell in ElementTree.iterparse(io.BytesIO(xml)):
        if cell.tag.endswith("}c"):
            if cell.find("{*}f") is not None:
                results[cell.get("r")] = cell.findtext("{*}v") or cell.get("t") in ("str", "inlineStr")
            cell.clear()
    # XlsxWriter saves 0 as the value of every formula, and asks the spreadsheet to calculate when it opens the file.
    has_placeholders = set(results.values()) == {"0"} and workbook.find("{*}calcPr[@fullCalcOnLoad]") is not None
    if addresses := [address for address, result in results.items() if has_placeholders or not result]:
        raise DuckbayesError(
            f"Sheet {sheet_name!r} of {file_name} has formulas with no saved value, in {format_names(addresses, 3)}. "
            "Open it in a spreadsheet application and save it, so that they are calculated."
        )


def _find_ods_merges(archive: ZipFile, sheet_name: str) -> Iterator[CellRange]:
    """Yield the merged ranges of an .ods sheet, which calamine does not report."""
    xml = archive.read("content.xml")
    for table in ElementTree.fromstring(xml).iter(f"{_ODS_TABLE}table") if b"-spanned=" in xml else ():
        top = 0
        for row in table.iter(f"{_ODS_TABLE}table-row") if table.get(f"{_ODS_TABLE}name") == sheet_name else ():
            left = 0
            for cell in row:
                height, width = (int(cell.get(f"{_ODS_TABLE}number-{axis}-spanned", 1)) for axis in ("rows", "columns"))
                if height * width > 1:
                    yield (top, left), (top + height - 1, left + width - 1)
                left += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
            top += int(row.get(f"{_ODS_TABLE}number-rows-repeated", 1))


def _format_row(cells: Sequence[object]) -> list[str]:
    return [(format_cell(cell) or "").strip() for cell in cells]


def _build_column(cells: Sequence[Any]) -> pa.Array:
    values = list(map(_convert_cell, cells))
    if any(isinstance(cell, str) and _has_decimal_comma(cell) for cell in values):
        # Next to the text 2,5 the number 1.234 would be read as 1234. 1.2340 is unambiguous.
        values = [
            f"{cell}0" if isinstance(cell, float) and _has_ambiguous_point(str(cell)) else cell for cell in values
        ]
    return from_objects(values)


def _convert_cell(cell: object) -> object:
    """Return an int for a whole number and None for an empty cell, which a sheet stores as a float and as text."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if isinstance(cell, str) and not cell.strip() else cell
