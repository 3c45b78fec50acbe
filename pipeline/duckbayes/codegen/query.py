"""A scoring query as a chain of projections: cells to codes, codes to rows of the terms' tables, and their sum.

No step joins or groups the input, so duplicate rows stay, and hundreds of terms need no join planning. A class is
named by its index: a number, or the variable `_nb_k`, with which one expression serves all classes.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, singledispatchmethod
from typing import Literal

from duckbayes.codegen.local_formats import emit_standard_text
from duckbayes.features.builders import SqlBuilder
from duckbayes.model.structure import ModelStructure
from duckbayes.model.terms import BagTerm, GaussianTerm, TableTerm, Term, compute_strides

ClassIndex = int | Literal["_nb_k"]
Addend = Callable[[ClassIndex], str]
"""Returns the expression for what one term adds to the score of a class."""

# Until the query is rendered, a defined column's name starts with NUL, which no literal or identifier can hold.
_MARKER = "\0"
_REFERENCE = re.compile(_MARKER + r"c\d+")
_MAX_OPERANDS = 30


class ScoringQuery(SqlBuilder):
    """The part of a scoring query that all dialects share."""

    first_from = ""  # The FROM clause of the first step.
    passthrough_columns: Sequence[str] = ()  # Every step selects these.
    optimizer_barrier = ""  # Keeps an optimizer from inlining a step's expressions into each of their uses.
    least, greatest = "least", "greatest"
    group_reference = r"\1"  # In the replacement of a regular expression.

    def __init__(self, structure: ModelStructure) -> None:
        self.structure, self.class_count = structure, structure.class_count
        self._expressions: dict[str, str] = {}
        self._columns_by_expression: dict[str, str] = {}

    @abstractmethod
    def look_up_score(self, term: Term | None, table_row: str | int, class_index: ClassIndex) -> str:
        """Return an element of the table of `term` or, for None, of the log priors."""

    @abstractmethod
    def look_up_sparse_cell(self, term: TableTerm, cell: str) -> str:
        """Return the table row of the cell index `cell` in a sparse term, or null if it is not occupied."""

    @abstractmethod
    def emit_class_maximum(self, expression: str) -> str:
        """Return the maximum over the classes of an expression of `_nb_k`."""

    @abstractmethod
    def sum_list(self, elements: str, transform: Callable[[str], str]) -> str:
        """Return the sum of `transform` over the list `elements`: 0 if it is empty."""

    @abstractmethod
    def count_elements(self, elements: str) -> str:
        """Return the length of the list `elements`."""

    def delete_characters(self, text: str, characters: str) -> str:
        return f"translate({text}, {self.quote_text(characters)}, '')"

    def concat_lists(self, lists: Sequence[str]) -> str:
        return f"({' || '.join(lists)})"

    def find_matches(self, text: str, pattern: str) -> str:
        """Return the list of the non-overlapping matches in `text` of the Python string `pattern`."""
        return f"regexp_extract_all({text}, {self.quote_text(pattern)}, 0)"

    def replace_matches(self, text: str, pattern: str, replacement: str) -> str:
        """Return `text` with every match of `pattern` replaced. `replacement` is the inside of a literal."""
        return f"regexp_replace({text}, {self.quote_text(pattern)}, '{replacement}', 'g')"

    def extract_tokens(self, text: str, word_class: str, min_length: int, single_class: str) -> str:
        return self.find_matches(text, f"[{word_class}]{{{min_length},}}|[{single_class}]")

    def extract_bigrams(self, text: str, character_class: str) -> str:
        # Matches cannot overlap, so the bigrams at odd offsets come from each run without its first character.
        character = f"[{character_class}]"
        shifted = self.replace_matches(text, f"{character}({character}*)", f" {self.group_reference}")
        return self.concat_lists([self.find_matches(runs, character * 2) for runs in (text, shifted)])

    def standardize_text(self, feature: str, text: str) -> str:
        """Return `text`, a cell of `feature`, converted from the local format that the training data had, if any."""
        column_format = self.structure.column_formats.get(feature, "text")
        if column_format == "text":
            return text
        encoder = next(encoder for encoder in self.structure.encoders if encoder.feature == feature)
        # Where no training number has three decimals, 1.234 cannot be a number in standard form.
        has_decimals = any(re.search(r"\.\d{3}", level) for level in encoder.levels.to_pylist())
        return emit_standard_text(self, self.define(text), column_format, has_thousands_points=not has_decimals)

    def define(self, expression: str) -> str:
        if expression in self._expressions:
            return expression
        if expression not in self._columns_by_expression:
            self._columns_by_expression[expression] = column = self.reserve_column()
            self.set_expression(column, expression)
        return self._columns_by_expression[expression]

    def reserve_column(self) -> str:
        """Return the name of a new column, whose expression `set_expression` gives later."""
        column = f"{_MARKER}c{len(self._expressions)}"
        self._expressions[column] = "null"
        return column

    def set_expression(self, column: str, expression: str) -> None:
        self._expressions[column] = expression

    def finish_reserved_columns(self) -> None:
        """Set the expressions of reserved columns. Called once every encoder has emitted its SQL."""

    def render_parts(self) -> dict[str, str]:
        """Return `steps`, common table expressions that end in `_nb_cells`, and `score`, an expression over that."""
        for feature in self.structure.feature_names:  # One that no term uses must be present too, as for `score`.
            self.get_cell(feature)
        self._get_code = cache(lambda encoder_id: self.define(self.structure.encoders[encoder_id].emit_sql(self)))
        addends = [self._emit_addend(term) for term in self.structure.terms]
        self.finish_reserved_columns()

        def emit_score(class_index: ClassIndex) -> str:
            operands = [self.look_up_score(None, 0, class_index), *(addend(class_index) for addend in addends)]
            return join_operands(operands, "\n        + ")

        score = self.emit_scores(emit_score)
        return {"steps": self._render_steps(score).replace(_MARKER, "_nb_"), "score": score.replace(_MARKER, "_nb_")}

    def emit_scores(self, emit_score: Addend) -> str:
        """Return what the dialect's template takes as `score`."""
        return emit_score("_nb_k")

    def emit_table_row(self, term: TableTerm, cell: str) -> str:
        """Return the row of the table of `term` for the cell index `cell`."""
        return (
            cell if term.occupied_cells is None else f"coalesce({self.look_up_sparse_cell(term, self.define(cell))}, 0)"
        )

    @singledispatchmethod
    def _emit_addend(self, term: Term) -> Addend:
        raise TypeError(f"There is no SQL for a {type(term).__name__}.")

    @_emit_addend.register
    def _emit_table_addend(self, term: TableTerm) -> Addend:
        codes = [self._get_code(encoder_id) for encoder_id in term.encoder_ids]
        if term.occupied_cells is not None:  # Its cell index can overflow 32 bits.
            codes = [f"cast({code} as bigint)" for code in codes]
        strides = compute_strides(term.radices)
        products = [f"{code} * {stride}" for code, stride in zip(codes[:-1], strides, strict=False)]
        table_row = self.define(self.emit_table_row(term, " + ".join([*products, codes[-1]])))
        return lambda class_index: self.look_up_score(term, table_row, class_index)

    @_emit_addend.register
    def _emit_bag_addend(self, term: BagTerm) -> Addend:
        codes = self._get_code(term.encoder_ids[0])
        divisor = f" / sqrt({self.greatest}({self.count_elements(codes)}, 1))" if term.encoder.is_normalized else ""
        return lambda index: self.sum_list(codes, lambda code: self.look_up_score(term, code, index)) + divisor

    @_emit_addend.register
    def _emit_gaussian_addend(self, term: GaussianTerm) -> Addend:
        encoder, quote = self.structure.encoders[term.encoder_ids[0]], self.quote_number
        number = self.read_number(encoder.feature, encoder.rules)

        def emit_density(class_index: ClassIndex) -> str:
            mean, variance = self.look_up_score(term, 0, class_index), self.look_up_score(term, 1, class_index)
            # Bounded both ways, as some databases raise an error on overflow and on underflow.
            distance = f"{self.least}(abs({number} - {mean}), {quote(1e100)} * sqrt({variance})) / sqrt({variance})"
            return f"(ln({variance}) + power({self.greatest}({distance}, {quote(1e-100)}), 2)) / -2"

        maximum = self.emit_class_maximum(emit_density("_nb_k"))
        offset = self.define(f"case when {number} < {quote(float('inf'))} then {maximum} end")
        return lambda index: (
            f"case when {offset} is null then 0 else {quote(term.weight)} * ({emit_density(index)} - {offset}) end"
        )

    def _render_steps(self, score: str) -> str:
        """Return the defined columns in as few steps as their references allow. Each lives until its last use."""
        references = {column: set(_REFERENCE.findall(text)) for column, text in self._expressions.items()}

        @cache
        def get_depth(column: str) -> int:
            return 1 + max(map(get_depth, references[column]), default=0)

        step_count = max(map(get_depth, references), default=1)
        last_uses = dict.fromkeys(_REFERENCE.findall(score), step_count + 1)
        for column, inputs in references.items():
            last_uses |= {name: max(last_uses.get(name, 0), get_depth(column)) for name in inputs}
        steps, source = [], self.first_from
        for depth in range(1, step_count + 1):
            columns = [
                f"{expression} as {column}" if get_depth(column) == depth else column
                for column, expression in self._expressions.items()
                if get_depth(column) == depth or get_depth(column) < depth < last_uses.get(column, 0)
            ]
            selected = ",\n        ".join([*self.passthrough_columns, *columns] or ["1 as _nb_one"])
            name = "_nb_cells" if depth == step_count else f"_nb_step_{depth}"
            clauses = f"{source} {self.optimizer_barrier}".strip()
            steps.append(f"{name} as (\n    select\n        {selected}\n    {clauses}\n)")
            source = f"from {name}"
        return ",\n\n".join(steps)


def join_operands(operands: list[str], operator: str) -> str:
    """Return `operands` joined by `operator`, bracketed in groups, because parsers limit an expression's depth."""
    while len(operands) > _MAX_OPERANDS:
        starts = range(0, len(operands), _MAX_OPERANDS)
        operands = [f"({operator.join(operands[start : start + _MAX_OPERANDS])})" for start in starts]
    return operator.join(operands)
