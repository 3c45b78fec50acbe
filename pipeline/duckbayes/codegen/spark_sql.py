"""The exported query for Spark SQL."""

import math
from collections.abc import Callable, Sequence

from duckbayes.codegen.portable import NUMBER_PATTERN, PortableQuery
from duckbayes.common.errors import DuckbayesError


class SparkExport(PortableQuery):
    dialect = "spark"
    text_type = "string"
    group_reference = "$1"
    first_from = "from _nb_input"
    passthrough_columns = ("_nb_row",)

    def quote_text(self, value: str) -> str:
        return super().quote_text(value).replace("$", "\\u0024")  # Spark substitutes ${name} even inside a literal.

    def quote_name(self, name: str) -> str:
        if "${" in name:
            raise DuckbayesError(f"Spark would take part of the name {name!r} for a variable. Rename it.")
        return super().quote_name(name)

    def quote_number(self, number: float) -> str:
        return f"double('{number!r}')"

    def get_element(self, numbers: list[str], index: str) -> str:
        return f"cast(split('{','.join(numbers)}', ',') as array<double>)[{index}]"

    def look_up_code(self, codes: dict[str, int], text: str) -> str:
        pairs = ", ".join(f"{self.quote_text(key)}, {code}" for key, code in codes.items())
        return f"try_element_at(map({pairs}), {text})"

    def cast_to_text(self, cell: str) -> str:
        text = f"cast({cell} as string)"
        # `to_json` accepts a cell of any type, and formats an instant without the session's time zone.
        options = "map('timeZone', 'UTC', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')"
        utc_text = f"get_json_object(to_json(named_struct('v', {cell}), {options}), '$.v')"
        return (
            f"case when typeof({cell}) in ('double', 'float') then nullif({text}, 'NaN') "
            f"when typeof({cell}) = 'timestamp' then regexp_replace({utc_text}, '[.]0+$|(?<=[1-9])0+$', '') "
            f"else {text} end"
        )

    def parse_number(self, cell: str, text: str) -> str:
        number, infinity = f"try_cast({text} as double)", self.quote_number(math.inf)
        return f"case when {text} rlike '{NUMBER_PATTERN}' and abs({number}) < {infinity} then {number} end"

    def trim_end(self, function: str, text: str, character: str) -> str:
        return f"trim({'leading' if function == 'ltrim' else 'trailing'} '{character}' from {text})"

    def replace_matches(self, text: str, pattern: str, replacement: str) -> str:
        return f"regexp_replace({text}, {self.quote_text(pattern)}, '{replacement}')"

    def split_text(self, text: str, delimiter: str) -> str:
        return f"split({text}, {self.quote_text(f'[{delimiter}]')})"

    def join_adjacent(self, tokens: str) -> str:
        successors = f"slice({tokens}, 2, size({tokens}))"
        return f"array_compact(zip_with({tokens}, {successors}, (_nb_left, _nb_right) -> _nb_left || ' ' || _nb_right))"

    def concat_lists(self, lists: Sequence[str]) -> str:
        return f"concat({', '.join(lists)})"

    def map_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"transform({elements}, _nb_element -> {transform('_nb_element')})"

    def drop_nulls(self, elements: str, *, distinct: bool) -> str:
        return f"array_distinct(array_compact({elements}))" if distinct else f"array_compact({elements})"

    def sum_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"aggregate({elements}, double(0), (_nb_sum, _nb_element) -> _nb_sum + {transform('_nb_element')})"

    def count_elements(self, elements: str) -> str:
        return f"size({elements})"

    def emit_class_maximum(self, expression: str) -> str:
        return f"array_max(transform(sequence(0, {self.class_count - 1}), _nb_k -> {expression}))"

    def emit_probability(self, class_index: int) -> str:
        return f"_nb_odds[{class_index}] / _nb_total"
