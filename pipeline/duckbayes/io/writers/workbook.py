"""Excel output."""

import datetime
import math
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import xlsxwriter

from duckbayes.common.errors import DuckbayesError
from duckbayes.io.cells import DOUBLE_DIGITS, flatten_batch, to_python_values
from duckbayes.io.columns import format_cell
from duckbayes.io.writers.sink import Sink

_MAX_RECORD_COUNT, _MAX_COLUMN_COUNT, _MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
_MIN_DATE = datetime.date(1900, 3, 1)  # Excel treats 1900 as a leap year, so its earlier dates are wrong.


class WorkbookSink(Sink):
    """An .xlsx file of one sheet. What Excel would truncate is an error, and what it would round is written as text."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        super().__init__(schema)
        if len(schema) > _MAX_COLUMN_COUNT:
            raise _make_limit_error(f"{_MAX_COLUMN_COUNT:,} columns")
        self._workbook = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True})
        self._sheet = self._workbook.add_worksheet()
        self._date_format = self._workbook.add_format({"num_format": "yyyy-mm-dd"})
        self._timestamp_format = self._workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write_header(self) -> None:
        self._sheet.freeze_panes(1, 0)
        self._sheet.set_row(0, None, self._workbook.add_format({"bold": True}))
        for index, field in enumerate(self.schema):
            min_width = 20 if pa.types.is_temporal(field.type) else 12
            self._sheet.set_column(index, index, min(max(len(field.name) + 2, min_width), 40))
            self._write_cell(0, index, field.name)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        if self.row_count + batch.num_rows > _MAX_RECORD_COUNT:
            raise _make_limit_error(f"{_MAX_RECORD_COUNT:,} records")
        rows = zip(*map(to_python_values, flatten_batch(batch).columns), strict=True)
        for row_index, cells in enumerate(rows, self.row_count + 1):
            for column_index, cell in enumerate(cells):
                self._write_cell(row_index, column_index, cell)

    def _write_cell(self, row_index: int, column_index: int, cell: object) -> None:
        if isinstance(cell, bool):
            self._sheet.write_boolean(row_index, column_index, cell)
        elif isinstance(cell, int | float | Decimal) and _is_exact_double(cell):
            self._sheet.write_number(row_index, column_index, float(cell))
        elif isinstance(cell, datetime.date) and _is_excel_date(cell):
            cell_format = self._timestamp_format if isinstance(cell, datetime.datetime) else self._date_format
            self._sheet.write_datetime(row_index, column_index, cell, cell_format)
        elif text := format_cell(cell):
            if len(text) > _MAX_CELL_LENGTH:
                raise _make_limit_error(f"{_MAX_CELL_LENGTH:,} characters in a cell")
            if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this as raw XML.
                self._sheet.write_rich_string(row_index, column_index, text[0], text[1], text[2:])
            else:
                self._sheet.write_string(row_index, column_index, text)

    def finish_output(self) -> None:
        try:
            self._workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None

    def close(self) -> None:
        self._sheet.row_data_fh.close()


def _is_exact_double(number: float | Decimal) -> bool:
    if isinstance(number, float):
        return math.isfinite(number)
    return len(Decimal(number).as_tuple().digits) <= DOUBLE_DIGITS


def _is_excel_date(date: datetime.date) -> bool:
    return getattr(date, "tzinfo", None) is None and date.toordinal() >= _MIN_DATE.toordinal()


def _make_limit_error(limit: str) -> DuckbayesError:
    return DuckbayesError(f"A sheet holds at most {limit}, and this result has more. Write .csv or .parquet instead.")
