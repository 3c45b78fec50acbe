"""The exported query for SQLite, which has no arrays and no regular expressions. A list is a JSON array."""

from collections.abc import Callable, Sequence
from itertools import groupby

from duckbayes.codegen.portable import PortableQuery
from duckbayes.common.templates import render_sql

_MAX_LINEAR_CASES = 64
_MAX_NESTED_CALLS = 8  # The parser's stack is shallow.


class SQLiteExport(PortableQuery):
    dialect = "sqlite"
    optimizer_barrier = "limit -1 offset 0"
    least, greatest, trim_function = "min", "max", "trim"

    def quote_number(self, number: float) -> str:
        return repr(number).replace("inf", "9e999")

    def get_element(self, numbers: list[str], index: str) -> str:
        # A slice of a blob takes constant time. A character has two bytes in a UTF-16 file.
        numbers = [number.replace("inf", "9e999") for number in numbers]
        max_length = max(map(len, numbers))
        packed = "".join(number.ljust(max_length) for number in numbers)
        width = f"({max_length} * length(cast(' ' as blob)))"
        return f"cast(substr(cast('{packed}' as blob), ({index}) * {width} + 1, {width}) as real)"

    def look_up_code(self, codes: dict[str, int], text: str) -> str:
        def emit_cases(keys: list[str]) -> str:
            branches = " ".join(f"when {self.quote_text(key)} then {codes[key]}" for key in keys)
            return f"case {text} collate binary {branches} end"

        if len(codes) <= _MAX_LINEAR_CASES:
            return emit_cases(list(codes))

        # CASE compares one by one, so a first CASE selects a bucket by a hash of the length and two characters.
        def hash_key(key: str) -> int:
            return (len(key) * 31 + ord(key[0]) * 7 + ord(key[-1])) % 251 if key else 0

        hashed = f"coalesce((length({text}) * 31 + unicode({text}) * 7 + unicode(substr({text}, -1))) % 251, 0)"
        buckets = groupby(sorted(codes, key=hash_key), hash_key)
        return f"case {hashed} {' '.join(f'when {slot} then {emit_cases(list(keys))}' for slot, keys in buckets)} end"

    def cast_to_text(self, cell: str) -> str:
        return f"cast({cell} as text)"

    def drop_zero_fraction(self, text: str) -> str:
        is_whole = f"rtrim({text}, '0') = cast(cast({text} as integer) as text) || '.' and {text} not like '%.'"
        return f"case when {is_whole} then rtrim(rtrim({text}, '0'), '.') else {text} end"

    def parse_number(self, cell: str, text: str) -> str:
        # In a comparison with a real, text is converted only if all of it is a number.
        return (
            f"case when abs(cast({text} as real)) = 9e999 or {text} like '%inf' then null "
            f"when typeof({cell}) = 'real' then {cell} when cast({text} as real) = {text} then cast({text} as real) end"
        )

    def translate_characters(self, text: str, replacements: dict[str, str]) -> str:
        non_ascii = {source: target for source, target in replacements.items() if not source.isascii()}
        return self._replace_each(f"lower({text})", non_ascii)

    def delete_characters(self, text: str, characters: str) -> str:
        return self._replace_each(text, dict.fromkeys(characters, ""))

    def _replace_each(self, text: str, replacements: dict[str, str]) -> str:
        for index, (source, target) in enumerate(replacements.items()):
            text = self.define(text) if index % _MAX_NESTED_CALLS == 0 else text
            text = f"replace({text}, {self.quote_text(source)}, {self.quote_text(target)})"
        return text

    def _render_list(self, template: str, **parts: object) -> str:
        query = render_sql(f"codegen/export/sqlite_{template}", **parts)
        return self.define(f"({query[query.index('with recursive') :]})")

    def _quote_glob(self, character_class: str) -> str:
        return self.quote_text(f"[{character_class}]")

    def split_text(self, text: str, delimiter: str) -> str:
        return self._render_list("split", text=text, delimiter=self.quote_text(delimiter))

    def extract_tokens(self, text: str, word_class: str, min_length: int, single_class: str) -> str:
        globs = {"word_glob": self._quote_glob(word_class), "single_glob": self._quote_glob(single_class)}
        return self._render_list("tokens", text=text, min_length=min_length, **globs)

    def extract_bigrams(self, text: str, character_class: str) -> str:
        return self._render_list("bigrams", text=text, character_glob=self._quote_glob(character_class))

    def join_adjacent(self, tokens: str) -> str:
        previous = f"json_extract({tokens}, '$[' || (key - 1) || ']')"
        return self.define(
            f"(select json_group_array({previous} || ' ' || value) from json_each({tokens}) where key > 0)"
        )

    def concat_lists(self, lists: Sequence[str]) -> str:
        elements = " union all ".join(f"select value from json_each({elements})" for elements in lists)
        return self.define(f"(select json_group_array(value) from ({elements}))")

    def map_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return self.define(f"(select json_group_array({transform('value')}) from json_each({elements}))")

    def drop_nulls(self, elements: str, *, distinct: bool) -> str:
        return (
            f"(select json_group_array({'distinct ' * distinct}value) from json_each({elements}) where value not null)"
        )

    def sum_list(self, elements: str, transform: Callable[[str], str]) -> str:
        return f"(select total({transform('value')}) from json_each({elements}))"

    def count_elements(self, elements: str) -> str:
        return f"json_array_length({elements})"

    def emit_probability(self, class_index: int) -> str:
        return f"json_extract(_nb_result.value, '$.odds.{class_index}') / json_extract(_nb_result.value, '$.total')"

    def get_template_parts(self) -> dict[str, str]:
        rows = (f"({index}, {self.quote_text(name)})" for index, name in enumerate(self.model.classes))
        return {"class_rows": ", ".join(rows)}
