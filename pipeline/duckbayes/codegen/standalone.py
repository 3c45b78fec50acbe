"""The base of exported queries, which hold the model's scores and values as constants."""

import csv
import re
from abc import abstractmethod

import numpy as np
from sqlglot import exp

from duckbayes.codegen.query import ClassIndex, ScoringQuery
from duckbayes.common.arrays import Floats
from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.templates import render_sql
from duckbayes.features.bags import BagEncoder
from duckbayes.model.kernel import Model
from duckbayes.model.terms import TableTerm, Term

_NEEDS_NO_ESCAPE = re.compile(r"[\w .,-]*")


class StandaloneQuery(ScoringQuery):
    """A query for `dialect`, whose template is sql/codegen/export/<dialect>.sql."""

    text_type = "text"

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.model = model
        self.probability_columns = [self.quote_name(column) for column in model.probability_columns]
        self._packed_tables: dict[int, Floats] = {}

    @abstractmethod
    def get_element(self, numbers: list[str], index: str) -> str:
        """Return the element at the zero-based `index` of a constant list of `numbers`."""

    @abstractmethod
    def look_up_code(self, codes: dict[str, int], text: str) -> str:
        """Return the value of the key `text` in the constant map `codes`, or null."""

    @abstractmethod
    def emit_probability(self, class_index: int) -> str:
        """Return the posterior of a class in the template's last step."""

    def get_template_parts(self) -> dict[str, str]:
        """Return the placeholders that only this dialect's template has."""
        return {}

    def look_up_token(self, encoder: BagEncoder, token: str) -> str:
        return self.look_up_code(encoder.get_code_map(), token)

    def look_up_sparse_cell(self, term: TableTerm, cell: str) -> str:
        assert term.occupied_cells is not None
        table_rows = {str(index): row for row, index in enumerate(term.occupied_cells.tolist(), 1)}
        return self.look_up_code(table_rows, f"cast({cell} as {self.text_type})")

    def emit_table_row(self, term: TableTerm, cell: str) -> str:
        """A dense table that is mostly zeros, as a combination's is, is written as its other rows and an index."""
        is_nonzero = term.table.any(axis=1)
        if term.occupied_cells is not None or 2 * is_nonzero.sum() >= len(term.table):
            return super().emit_table_row(term, cell)
        self._packed_tables[term.term_id] = np.vstack([np.zeros_like(term.table[0]), term.table[is_nonzero]])
        table_rows = _format_numbers(np.where(is_nonzero, np.cumsum(is_nonzero), 0))
        return f"cast({self.get_element(table_rows, cell)} as integer)"

    def look_up_score(self, term: Term | None, table_row: str | int, class_index: ClassIndex) -> str:
        table = self._packed_tables.get(term.term_id, term.table) if term else self.model.log_prior[None]
        if isinstance(table_row, int):
            if isinstance(class_index, int):
                return self.quote_number(float(table[table_row, class_index]))
            return self.get_element(_format_numbers(table[table_row]), class_index)
        if isinstance(class_index, int):
            return self.get_element(_format_numbers(table[:, class_index]), table_row)
        return self.get_element(_format_numbers(table.ravel()), f"{table_row} * {self.class_count} + {class_index}")

    def quote_text(self, value: str) -> str:
        if _NEEDS_NO_ESCAPE.fullmatch(value):  # Most values, and a model can have a million.
            return f"'{value}'"
        return exp.Literal.string(reject_nul(value)).sql(self.dialect)

    def quote_name(self, name: str) -> str:
        """Return a table or column name as an identifier."""
        return exp.to_identifier(reject_nul(name), quoted=True).sql(self.dialect)

    def render(self, table: str) -> str:
        """Return the query that scores `table`, whose name may be qualified with dots."""
        [path] = csv.reader([table], delimiter=".")
        if not all(path):
            raise UsageError(f'--table cannot be {table!r}. Give NAME or SCHEMA.NAME, with "quotes" around any dot.')
        outputs = (f"{self.emit_probability(index)} as {name}" for index, name in enumerate(self.probability_columns))
        text = render_sql(
            f"codegen/export/{self.dialect}",
            table=".".join(map(self.quote_name, path)),
            classes=self.class_count,
            names=", ".join(map(self.quote_text, self.model.classes)),
            probabilities=",\n    ".join(outputs),
            **self.render_parts(),
            **self.get_template_parts(),
        )
        return text[text.index("with ") :]  # Without the template's directive for the linter.


def reject_nul(value: str) -> str:
    """Return `value`, or raise if it has a NUL character."""
    if "\0" in value:
        raise DuckbayesError(
            f"The model has a value with a NUL character ({value[:40]!r}), which SQL text cannot hold. "
            "Clean the data and train again, or pass --format duckdb."
        )
    return value


def _format_numbers(numbers: Floats) -> list[str]:
    """Return the shortest text that parses to each of `numbers` exactly."""
    return [repr(number) if number else "0" for number in numbers.tolist()]
