"""The exported query for DuckDB. It inlines the file's macros, so it needs none, and agrees on every value."""

import re
from functools import cache

from duckbayes.codegen.duckdb_query import DuckDBQuery
from duckbayes.codegen.standalone import StandaloneQuery
from duckbayes.common.templates import render_sql
from duckbayes.features.categorical import CategoricalEncoder


class DuckDBExport(StandaloneQuery, DuckDBQuery):
    passthrough_columns = ("_nb_row",)

    def call_macro(self, name: str, *arguments: str) -> str:
        return expand_macro(name, *arguments)

    def look_up_category(self, encoder: CategoricalEncoder, text: str, *, by_key: bool) -> str:
        return self.look_up_code(encoder.get_code_map(by_key=by_key), text)

    def look_up_code(self, codes: dict[str, int], text: str) -> str:
        # A cast to an enum is a hash look-up that needs no join, and so keeps the rows in order.
        index = f"enum_code(try_cast({text} as enum ({', '.join(map(self.quote_text, codes))})))::bigint"
        return f"list_extract('{list(codes.values())}'::bigint[], {index} + 1)"

    def get_element(self, numbers: list[str], index: str) -> str:
        return f"list_extract('[{','.join(numbers)}]'::double[], {index} + 1)"

    def emit_probability(self, class_index: int) -> str:
        return f"_nb_odds[{class_index + 1}] / _nb_total"

    def get_template_parts(self) -> dict[str, str]:
        output_columns = ['"prediction"', '"probability"', *self.probability_columns]
        return {
            "renamed": ", ".join(f'{name} as "input_{name[1:]}' for name in output_columns),
            "odds": expand_macro("_nb_odds", "_nb_scores", "_nb_best"),
            "best_index": expand_macro("_nb_best_index", "_nb_odds"),
        }


@cache
def _parse_macros() -> dict[str, tuple[list[str], str]]:
    """Return the parameter names and the body of each macro, by name."""
    text = re.sub(r"(?m)^\s*--.*\n", "", f"{render_sql('values')};\n{render_sql('macros/classify')};\n")
    return {
        name: (re.findall(r"(?:^|, )(\w+)", parameters), re.sub(r"\n\s*", " ", body))
        for name, parameters, body in re.findall(r"(?s)create or replace macro (\w+)\((.*?)\) as\s(.*?);\n", text)
    }


def expand_macro(name: str, *arguments: str) -> str:
    """Return a macro's body with `arguments` substituted. Macros that it calls with plain names are expanded too."""
    parameters, body = _parse_macros()[name]
    body = re.sub(r"\b(_nb_\w+)\(([\w, ]*)\)", lambda call: expand_macro(call[1], *re.findall(r"\w+", call[2])), body)
    substitutions = dict(zip(parameters, arguments, strict=True))
    return "(" + re.sub(r"'[^']*'|\w+", lambda word: substitutions.get(word[0], word[0]), body) + ")"
