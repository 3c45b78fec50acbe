"""The base of exported queries for databases that cannot run the rules of sql/values.sql.

They look a cell up among the raw values of training. Failing that, they trim it, lower its case as that database does,
drop a whole number's `.0` and a date's midnight, and look the result up among the keys.
A number is then tried in its shortest form.
"""

import math
import re
from abc import abstractmethod
from functools import cache

from duckbayes import values
from duckbayes.codegen.portable_dates import emit_hours
from duckbayes.codegen.standalone import StandaloneQuery
from duckbayes.features.bags import BagEncoder, fold_string
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import MISSING, UNSEEN
from duckbayes.values import SPACES, ValueRules

NUMBER_PATTERN = "^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]{1,3})?$"
_WHOLE_NUMBER_PATTERN = "^(-?(0|[1-9][0-9]*))[.]0+$"


class PortableQuery(StandaloneQuery):
    """Reads the features with the few operations that differ between databases."""

    trim_function = "btrim"

    @abstractmethod
    def cast_to_text(self, cell: str) -> str:
        """Return a cell of any type as text, whatever the session's settings: a NaN as null, an instant in UTC."""

    @abstractmethod
    def parse_number(self, cell: str, text: str) -> str:
        """Return the finite number in `cell`, whose trimmed text in lower case is `text`; otherwise null."""

    def drop_zero_fraction(self, text: str) -> str:
        """Return `text` without the `.0` of a whole number."""
        return self.replace_matches(text, _WHOLE_NUMBER_PATTERN, self.group_reference)

    def translate_characters(self, text: str, replacements: dict[str, str]) -> str:
        """Return `text` with each character that is a key of `replacements` replaced."""
        sources, targets = self.quote_text("".join(replacements)), self.quote_text("".join(replacements.values()))
        return f"translate({text}, {sources}, {targets})"

    def trim_characters(self, text: str, characters: str) -> str:
        return f"{self.trim_function}({text}, {self.quote_text(characters)})"

    def trim_end(self, function: str, text: str, character: str) -> str:
        """Return the call of `function`, ltrim or rtrim, that removes `character` from that end of `text`."""
        return f"{function}({text}, '{character}')"

    def get_cell(self, feature: str) -> str:
        return self.define(f"_nb_input.{self.quote_name(feature)}")

    def _get_text(self, feature: str) -> str:
        return self.standardize_text(feature, self.define(self.cast_to_text(self.get_cell(feature))))

    def _emit_key(self, text: str, exact: bool) -> str:
        return self.drop_zero_fraction(text if exact else f"lower({self.trim_characters(text, SPACES)})")

    def _emit_is_listed(self, text: str, texts: list[str]) -> str:
        return f"{text} in ({', '.join(map(self.quote_text, texts))})"

    def read_text(self, feature: str, rules: ValueRules) -> str:
        text = self._get_text(feature)
        if not rules.null_keys:
            return text
        is_null_key = self._emit_is_listed(self._emit_key(text, rules.exact), list(rules.null_keys))
        return f"case when not {is_null_key} then {text} end"

    def read_number(self, feature: str, rules: ValueRules) -> str:
        cell = self.get_cell(feature)
        raw_text = self.standardize_text(feature, f"cast({cell} as {self.text_type})")
        text = f"lower({self.trim_characters(raw_text, SPACES)})"
        is_missing = self._emit_is_listed(text, ["", *values.list_marks("missing")])
        if rules.null_keys:
            is_null_key = self._emit_is_listed(self._emit_key(raw_text, rules.exact), list(rules.null_keys))
            is_missing = f"({is_missing} or {is_null_key})"
        number = f"coalesce({self.parse_number(cell, text)}, {self.quote_number(math.inf)})"
        return self.define(f"case when {cell} is not null and not {is_missing} then {number} end")

    def read_hours(self, feature: str, rules: ValueRules) -> str:
        text = self.define(f"lower({self.trim_characters(self.read_text(feature, rules), SPACES)})")
        is_missing = self._emit_is_listed(text, ["", *values.list_marks("missing")])
        hours = f"coalesce({emit_hours(self, text)}, {self.quote_number(math.inf)})"
        return self.define(f"case when not {is_missing} then {hours} end")

    def cast_number(self, text: str) -> str:
        return self.parse_number(text, text)

    def read_category(self, encoder: CategoricalEncoder) -> str:
        text, key_codes = self._get_text(encoder.feature), encoder.get_code_map(by_key=True)
        trimmed = self.trim_characters(text, SPACES)
        key = f"replace(replace({self._emit_key(text, encoder.rules.exact)}, ':00.000000', ':00'), ' 00:00:00', '')"
        attempts = [self.look_up_code(encoder.get_code_map(by_key=False), text)]
        attempts += [self.look_up_code(key_codes, trimmed)] if encoder.keeps_case else []
        attempts.append(self.look_up_code(key_codes, key))
        if number_codes := {key: code for key, code in key_codes.items() if re.fullmatch(NUMBER_PATTERN, key)}:
            attempts.append(self.look_up_code(number_codes, self._emit_shortest_number(trimmed)))
        if time_codes := {key: code for key, code in key_codes.items() if re.search(r"\d:\d\d:\d\d$", key)}:
            attempts.append(self.look_up_code(time_codes, f"replace(replace({trimmed}, 'T', ' '), '.000000', '')"))
        is_missing = self._emit_is_listed(f"lower({trimmed})", ["", *values.list_marks("null")])
        return (
            f"case when {text} is null then {MISSING} "
            f"else coalesce({', '.join(attempts)}, case when {is_missing} then {MISSING} else {UNSEEN} end) end"
        )

    def _emit_shortest_number(self, text: str) -> str:
        """Return `text` without the zeros that pad a number at either end."""
        text = self.define(text)
        unpadded = self.trim_end("rtrim", self.trim_end("rtrim", text, "0"), ".")
        text = self.define(f"case when {text} like '%.%' then {unpadded} else {text} end")
        digits = self.define(self.trim_end("ltrim", text, "0"))
        return f"case when {digits} = '' or {digits} like '.%' then '0' || {digits} else {digits} end"

    def fold_case(self, text: str, encoder: BagEncoder) -> str:
        """A database's own `lower` depends on its locale, so the vocabulary's letters are mapped one by one."""
        alphabet = set() if encoder.rules.exact else set("".join(encoder.levels.to_pylist()))
        replacements = {upper: lower for upper, lower in _get_case_pairs() if lower in alphabet}
        text = f"coalesce({text}, '')"
        return self.translate_characters(text, replacements) if replacements else text

    def emit_class_maximum(self, expression: str) -> str:
        return f"(select max({expression}) from _nb_class_indices)"


@cache
def _get_case_pairs() -> list[tuple[str, str]]:
    """Return each character that case folding changes, and the one character that it becomes."""
    pairs = ((character, fold_string(character, exact=False)) for character in map(chr, range(0x20000)))
    return [(character, folded) for character, folded in pairs if character != folded and len(folded) == 1]
