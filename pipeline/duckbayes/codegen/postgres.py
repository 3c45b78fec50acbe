"""The exported query for PostgreSQL."""

import json
from collections.abc import Callable

from duckbayes.codegen.portable import NUMBER_PATTERN, PortableQuery
from duckbayes.codegen.standalone import reject_nul
from duckbayes.features.bags import BagEncoder


class PostgresExport(PortableQuery):
    dialect = "postgres"
    find_function = "strpos"
    optimizer_barrier = "offset 0"

    def quote_number(self, number: float) -> str:
        return f"'{number!r}'::float8"

    def get_element(self, numbers: list[str], index: str) -> str:
        return f"('{{{','.join(numbers)}}}'::float8[])[{index} + 1]"

    def look_up_code(self, codes: dict[str, int], text: str) -> str:
        reject_nul("".join(codes))  # JSON would hide a NUL until the query runs.
        return f"({self.quote_text(json.dumps(codes, ensure_ascii=False))}::jsonb ->> {text})::integer"

    def cast_to_text(self, cell: str) -> str:
        # JSON has ISO 8601 under any DateStyle, and an inet without the netmask that a cast to text appends.
        json_text = f"(to_jsonb({cell}) #>> '{{}}')"
        utc_text = f"to_jsonb({json_text}::timestamptz at time zone 'UTC') #>> '{{}}'"
        return (
            f"case when pg_typeof({cell}) in ('text', 'varchar', 'bpchar', 'int4', 'int8') then {cell}::text "
            f"when pg_typeof({cell}) in ('float8', 'float4', 'numeric') then nullif({cell}::text, 'NaN') "
            f"when pg_typeof({cell}) = 'timestamptz'::regtype then replace({utc_text}, 'T', ' ') "
            f"when pg_typeof({cell}) = 'timestamp'::regtype then replace({json_text}, 'T', ' ') else {json_text} end"
        )

    def parse_number(self, cell: str, text: str) -> str:
        # A cast raises an error on text, and on a number out of range.
        magnitude = f"abs({text}::numeric)"
        return (
            f"case when {text} !~ '{NUMBER_PATTERN}' then null when {magnitude} < 1e-323 then 0 "
            f"when {magnitude} <= 1.7976931348623157e308 then {text}::float8 end"
        )

    def fold_case(self, text: str, encoder: BagEncoder) -> str:
        return super().fold_case(f"normalize({text})", encoder)

    def split_text(self, text: str, delimiter: str) -> str:
        return f"string_to_array({text}, {self.quote_text(delimiter)})"

    def find_matches(self, text: str, pattern: str) -> str:
        return f"array(select _nb_match[1] from regexp_matches({text}, {self.quote_text(pattern)}, 'g') as _nb_match)"

    def join_adjacent(self, tokens: str) -> str:
        indices = f"generate_series(2, cardinality({tokens})) as _nb_index"
        return f"array(select {tokens}[_nb_index - 1] || ' ' || {tokens}[_nb_index] from {indices})"

    def map_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"array(select {transform('_nb_element')} from unnest({elements}) as _nb_element)"

    def drop_nulls(self, elements: str, *, distinct: bool) -> str:
        return f"array(select {'distinct ' * distinct}unnest(array_remove({elements}, null)))"

    def sum_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"(select coalesce(sum({transform('_nb_element')}), 0) from unnest({elements}) as _nb_element)"

    def count_elements(self, elements: str) -> str:
        return f"cardinality({elements})::float8"

    def emit_probability(self, class_index: int) -> str:
        return f"_nb_result.odds[{class_index + 1}] / _nb_result.total"
