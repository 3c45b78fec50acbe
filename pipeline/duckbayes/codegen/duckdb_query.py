"""Scoring queries for DuckDB, which apply the rules of sql/values.sql in full."""

from abc import abstractmethod
from collections.abc import Callable
from itertools import accumulate

from duckbayes.codegen.query import Addend, ClassIndex, ScoringQuery, join_operands
from duckbayes.common.names import quote_identifier, quote_literal
from duckbayes.common.templates import render_sql
from duckbayes.features.bags import BagEncoder, emit_case_folding
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.datetimes import ISO_PATTERN
from duckbayes.features.encoder import MISSING, UNSEEN
from duckbayes.model.structure import ModelStructure
from duckbayes.model.terms import TableTerm, Term
from duckbayes.values import ValueRules

_MAX_UNROLLED = 8_000  # Terms times classes. More take longer to plan than a lambda takes to run.


class DuckDBQuery(ScoringQuery):
    """Reads `_nb_input`. A cell takes a fast path first; the slow rules see only the cells for which that gave null."""

    dialect = "duckdb"
    first_from = "from _nb_input"

    def __init__(self, structure: ModelStructure) -> None:
        super().__init__(structure)
        # For each slow rule, the column of its results, and the position in that list of each fast result and cell.
        self._slow_rules: dict[str, tuple[str, dict[tuple[str, str], int]]] = {}

    @abstractmethod
    def call_macro(self, name: str, *arguments: str) -> str:
        """Return the value of one of the database file's macros for `arguments`."""

    @abstractmethod
    def look_up_category(self, encoder: CategoricalEncoder, text: str, *, by_key: bool) -> str:
        """Return the code of a raw value of training or, with `by_key`, of a key; otherwise null."""

    def quote_number(self, number: float) -> str:
        return f"'{number!r}'::double"

    def get_cell(self, feature: str) -> str:
        cell = self._get_input_column(feature)
        if self.structure.column_formats.get(feature) in (None, "text", "."):  # `read_number` handles thousands commas.
            return cell
        return self.standardize_text(feature, self.call_macro("_nb_text", cell))

    def _get_input_column(self, feature: str) -> str:
        name = feature.strip().replace("\0", "\ufffd")
        if not name.isascii():  # `_nb_input` has trimmed its names, and DuckDB ignores only ASCII case.
            return self.define(f"columns({self.call_macro('_nb_column', '*', quote_literal(name))})")
        # Only a bare name gets suggestions if it is absent, but it could mean a function, as `user` does.
        self.define(quote_identifier(name))
        return self.define(f"_nb_input.{quote_identifier(name)}")

    def read_text(self, feature: str, rules: ValueRules) -> str:
        text = self.define(self.call_macro("_nb_text", self.get_cell(feature)))
        return self._emit_unless_null(text, text, rules)

    def _emit_plain_number(self, cell: str, rules: ValueRules) -> str:
        number = self.cast_number(cell)
        for key in rules.null_keys:
            number = f"nullif({number}, try_cast({self.quote_text(key)} as double))"
        return number

    def read_number(self, feature: str, rules: ValueRules) -> str:
        cell = self.get_cell(feature)
        number = self.define(self._emit_plain_number(cell, rules))
        if self.structure.column_formats.get(feature) == ".":
            text = self.standardize_text(feature, f"if({number} is null, {cell}::varchar, null)")
            number = self.define(f"coalesce({number}, {self._emit_plain_number(text, rules)})")
        rule = self._emit_unless_null(self.call_macro("_nb_number", "_nb_raw"), "_nb_raw", rules)
        return self.define(f"coalesce({number}, {self._apply_slow_rule(rule, number, cell)})")

    def read_category(self, encoder: CategoricalEncoder) -> str:
        cell = self.get_cell(encoder.feature)
        match = self.look_up_category(encoder, self.call_macro("_nb_text", cell), by_key=False)
        code = self.define(f"if({cell} is null, {MISSING}, {match})")
        keys = self._apply_slow_rule(self._emit_keys(encoder), code, cell)
        match = self.look_up_category(encoder, "_nb_element", by_key=True)
        matches = self.map_list(keys, lambda key: f"if({key} is null, {MISSING}, {match})")
        return f"coalesce({code}, list_filter({matches}, lambda _nb_code: _nb_code is not null)[1], {UNSEEN})"

    def _emit_keys(self, encoder: CategoricalEncoder) -> str:
        """Return the list of the keys to try in turn for `_nb_raw`. A null key means missing."""
        key = "_nb_value_key"
        for null_key in encoder.rules.null_keys:
            key = f"nullif({key}, {self.quote_text(null_key)})"
        fallback = self.call_macro("_nb_fallback_key", "_nb_value_key")
        cased = [self._emit_key(self.call_macro("_nb_trim", "_nb_raw"), True)] if encoder.keeps_case else []
        keys = ", ".join([*cased, key, fallback])
        return f"list_transform([{self._emit_key('_nb_raw', encoder.rules.exact)}], lambda _nb_value_key: [{keys}])[1]"

    def read_hours(self, feature: str, rules: ValueRules) -> str:
        cell = self.get_cell(feature)
        is_iso = f"regexp_full_match({cell}::varchar, {self.quote_text(ISO_PATTERN)})"
        hours = f"if({is_iso}, floor(epoch(try_cast({cell}::varchar as timestamp)) / 3600), null)"
        hours = self.define("null::double" if rules.null_keys else hours)
        rule = self._emit_unless_null(self.call_macro("_nb_hours", "_nb_raw"), "_nb_raw", rules)
        return self.define(f"coalesce({hours}, {self._apply_slow_rule(rule, hours, cell)})")

    def cast_number(self, text: str) -> str:
        return self.call_macro("_nb_plain_number", text)

    def _emit_key(self, text: str, exact: bool) -> str:
        return self.call_macro("_nb_key", text, str(exact).lower())

    def _emit_unless_null(self, expression: str, text: str, rules: ValueRules) -> str:
        """Return `expression`, or null if the key of `text` is a null key of `rules`."""
        if not rules.null_keys:
            return expression
        null_keys = ", ".join(map(self.quote_text, rules.null_keys))
        return f"if({self._emit_key(text, rules.exact)} in ({null_keys}), null, {expression})"

    def _apply_slow_rule(self, rule: str, fast_result: str, cell: str) -> str:
        """Return `rule`, an expression of `_nb_raw`, for the text of `cell` in the rows where `fast_result` is null.

        The rules are slow to plan, so all features share one copy of each, which maps a list of their cells.
        """
        if rule not in self._slow_rules:
            self._slow_rules[rule] = self.reserve_column(), {}
        column, positions = self._slow_rules[rule]
        return f"{column}[{positions.setdefault((fast_result, cell), len(positions) + 1)}]"

    def finish_reserved_columns(self) -> None:
        for rule, (column, inputs) in self._slow_rules.items():
            is_needed = join_operands([f"({fast} is null and {cell} is not null)" for fast, cell in inputs], " or ")
            texts = ", ".join(f"if({fast} is null, {self.call_macro('_nb_text', cell)}, null)" for fast, cell in inputs)
            results = f"list_transform([{texts}], lambda _nb_raw: if(_nb_raw is null, null, {rule}))"
            self.set_expression(column, f"if({is_needed}, {results}, null)")

    def emit_scores(self, emit_score: Addend) -> str:
        """Return a list of the classes' scores. An expression per class runs several times as fast as a lambda."""
        if self.class_count * len(self.structure.terms) > _MAX_UNROLLED:
            return f"list_transform(range({self.class_count}), lambda _nb_k: {emit_score('_nb_k')})"
        return "[" + ",\n        ".join(map(emit_score, range(self.class_count))) + "]"

    def emit_class_maximum(self, expression: str) -> str:
        return f"list_max(list_transform(range({self.class_count}), lambda _nb_k: {expression}))"

    def fold_case(self, text: str, encoder: BagEncoder) -> str:
        return emit_case_folding(text, encoder.rules.exact)

    def trim_characters(self, text: str, characters: str) -> str:
        return f"trim({text}, {self.quote_text(characters)})"

    def split_text(self, text: str, delimiter: str) -> str:
        return f"string_split({text}, {self.quote_text(delimiter)})"

    def join_adjacent(self, tokens: str) -> str:
        return self.map_list(f"list_zip({tokens}, {tokens}[2:], true)", lambda pair: f"{pair}[1] || ' ' || {pair}[2]")

    def map_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"list_transform({elements}, lambda _nb_element: {transform('_nb_element')})"

    def drop_nulls(self, elements: str, *, distinct: bool) -> str:
        if distinct:
            return f"list_distinct({elements})"
        return f"list_filter({elements}, lambda _nb_element: _nb_element is not null)"

    def sum_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"coalesce(list_sum({self.map_list(elements, transform)}), 0)"

    def count_elements(self, elements: str) -> str:
        return f"len({elements})"


class StoredQuery(DuckDBQuery):
    """The query of a version in the file. It holds no scores or values, but reads them through `_nb_lookups`."""

    first_from = "from _nb_input, _nb_model"
    passthrough_columns = ("_nb_order", "_nb_row", "_nb_names", "_nb_weights", "_nb_buckets")

    def __init__(self, structure: ModelStructure, raw_value_count: int) -> None:
        """`raw_value_count` is the version's number of rows in `_nb_spellings`."""
        super().__init__(structure)
        sizes = (term.table_length * self.class_count for term in structure.terms)
        *starts, self._weight_count = accumulate(sizes, initial=self.class_count)
        self._starts = {term.term_id: start for term, start in zip(structure.terms, starts, strict=True)}
        self._encoder_ids = {encoder: encoder_id for encoder_id, encoder in enumerate(structure.encoders)}
        self._sparse_terms = [
            term for term in structure.terms if isinstance(term, TableTerm) and term.occupied_cells is not None
        ]
        self._slot_count = 2 * (raw_value_count + sum(term.table_length for term in self._sparse_terms)) + 1

    def quote_text(self, value: str) -> str:
        return quote_literal(value.replace("\0", "\ufffd"))

    def call_macro(self, name: str, *arguments: str) -> str:
        return f"{name}({', '.join(arguments)})"

    def _look_up_text(self, namespace: int, text: str) -> str:
        return f"_nb_buckets[_nb_slot({text}, {namespace}, {self._slot_count})][{text}]"

    def look_up_category(self, encoder: CategoricalEncoder, text: str, *, by_key: bool) -> str:
        return self._look_up_text(self._encoder_ids[encoder], text)

    def look_up_token(self, encoder: BagEncoder, token: str) -> str:
        return self._look_up_text(self._encoder_ids[encoder], token)

    def look_up_sparse_cell(self, term: TableTerm, cell: str) -> str:
        return self._look_up_text(len(self._encoder_ids) + term.term_id, f"{cell}::varchar")

    def look_up_score(self, term: Term | None, table_row: str | int, class_index: ClassIndex) -> str:
        row_start = table_row * self.class_count if isinstance(table_row, int) else f"{table_row} * {self.class_count}"
        addends = [row_start, class_index, self._starts[term.term_id] if term else 0]
        constant = 1 + sum(addend for addend in addends if isinstance(addend, int))
        return f"_nb_weights[{' + '.join([*(addend for addend in addends if isinstance(addend, str)), str(constant)])}]"

    def render(self, version_id: int) -> str:
        """Return the query for the version whose id is `version_id`."""
        starts = [self._starts.get(term_id, 0) for term_id in range(max(self._starts, default=0) + 1)]
        return render_sql(
            "codegen/stored",
            id=version_id,
            class_count=self.class_count,
            starts=quote_literal(str(starts)),
            weight_count=self._weight_count,
            slot_count=self._slot_count,
            encoder_count=len(self._encoder_ids),
            sparse_term_ids=quote_literal(str([term.term_id for term in self._sparse_terms])),
            **self.render_parts(),
        )
