"""A user's --where condition as a SQL expression in which numbers stored as text compare as numbers."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import duckdb

from duckbayes.common.errors import DuckbayesError, get_first_line
from duckbayes.common.scratch import Connection
from duckbayes.storage.column_types import ColumnType, get_cast_sql, infer_column_types

log = logging.getLogger(__name__)

Node = dict[str, Any]  # An expression as DuckDB's json_serialize_sql gives it.

_SAMPLE_ROWS = 5_000
_ORDERINGS = ("LESSTHAN", "GREATERTHAN", "LESSTHANOREQUALTO", "GREATERTHANOREQUALTO", "BETWEEN")
_EQUALITIES = ("EQUAL", "NOTEQUAL", "IN", "NOT_IN")
_NUMBER_TYPES = ("tinyint", "smallint", "integer", "bigint", "hugeint", "decimal", "float", "double")


@dataclass(frozen=True)
class _Operand:
    node: Node
    sql: str
    is_text: bool
    content: ColumnType | None  # What the text stands for. None if it is not text, or has no values.

    @property
    def is_number(self) -> bool:
        return self.content is None or self.content.is_number


def compile_condition(connection: Connection, relation: str, where: str) -> str:
    """Return `where` as one SQL expression over `relation`. It is parsed alone, so it cannot escape its brackets."""
    with translate_condition_errors(where):
        condition = f"({duckdb.SQLExpression(where)})"
        root = _parse_expression(connection, condition)
        rewrites = [_rewrite_comparison(connection, relation, node) for node in _find_comparisons(root)]
        if any(rewrites):
            condition = f"({_render_expression(connection, root)})"
        connection.sql(f"from {relation} where {condition}")
    return condition


@contextmanager
def translate_condition_errors(where: str) -> Iterator[None]:
    """Raise DuckDB's errors in the block as a DuckbayesError that names the condition `where`, if there is one."""
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError) as error:
        if not where:
            raise
        cause = get_first_line(error).partition("Error: ")[2]
        raise DuckbayesError(
            f"--where {where!r} failed: {cause}. Loaded columns are text: quote values with '...', "
            "and cast a column before arithmetic, as in try_cast(age as double) + 1."
        ) from None


def _serialize_select(connection: Connection, expression: str) -> Any:
    return json.loads(connection.execute("select json_serialize_sql(?)", [f"select {expression}"]).fetchall()[0][0])


def _parse_expression(connection: Connection, expression: str) -> Node:
    result = _serialize_select(connection, expression)
    if result["error"]:
        raise duckdb.ParserException(f"Parser Error: {result['error_message']}")
    return dict(result["statements"][0]["node"]["select_list"][0])


def _render_expression(connection: Connection, node: Node) -> str:
    statement = _serialize_select(connection, "1")
    statement["statements"][0]["node"]["select_list"] = [node]
    [(text,)] = connection.execute("select json_deserialize_sql(?)", [json.dumps(statement)]).fetchall()
    return str(text).removeprefix("SELECT ")


def _find_comparisons(value: object) -> Iterator[Node]:
    """Yield the comparisons in a syntax tree, the innermost first."""
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _find_comparisons(child)
    if isinstance(value, dict) and str(value.get("type")).removeprefix("COMPARE_") in (*_ORDERINGS, *_EQUALITIES):
        yield value


def _rewrite_comparison(connection: Connection, relation: str, node: Node) -> bool:
    """Cast the text operands of the comparison `node` in place, if all are numbers. Return whether it did."""
    children = node.get("children") or [
        node[side] for side in ("left", "right", "input", "lower", "upper") if side in node
    ]
    is_ordering = node["type"].removeprefix("COMPARE_") in _ORDERINGS
    constant = next((child for child in children if child["class"] == "CONSTANT"), None)
    if not is_ordering and (constant is None or _render_expression(connection, constant).startswith("'")):
        return False  # Equality with quoted text is exact: '007' is not '7'.
    operands = [_describe_operand(connection, relation, child) for child in children[:3]]
    texts = [operand for operand in operands if operand and operand.is_text]
    if None in operands or not texts:
        return False
    if not all(operand.is_number for operand in texts):
        contents = [operand.content for operand in texts if operand.content]
        if any(each.is_number for each in contents) and all(
            each.sql_type in ("double", "varchar") for each in contents
        ):
            log.warning(
                "--where compares %s as text, in which '10' sorts before '9': most of its values are not numbers.",
                next(operand.sql for operand in texts if not operand.is_number),
            )
        return False
    is_long = any(operand.content and operand.content.is_long_integer for operand in texts)
    for operand in texts:
        cast = _parse_expression(connection, get_cast_sql(f"({operand.sql})", "hugeint" if is_long else "double"))
        operand.node.clear()
        operand.node.update(cast)
    return True


def _describe_operand(connection: Connection, relation: str, node: Node) -> _Operand | None:
    """Return the type and content of the expression `node`, or None if it is neither text nor a number."""
    sql = _render_expression(connection, node)
    try:
        cells = connection.sql(f"from (select {sql} as _nb_cell from {relation}) where _nb_cell is not null")
    except duckdb.BinderException:  # It names a column of a subquery, or a lambda's parameter.
        return None
    if (type_name := cells.types[0].id) != "varchar":
        return _Operand(node, sql, False, None) if type_name.removeprefix("u") in _NUMBER_TYPES else None
    if node["class"] == "CONSTANT":
        cells = connection.sql(f"select {sql}")
    column = cells.limit(_SAMPLE_ROWS).to_arrow_table().column(0)
    [content] = infer_column_types([column])
    if content is None and len(column):  # Only marks such as 'NA'.
        content = ColumnType("varchar", is_padded=False, is_long_integer=False)
    return _Operand(node, sql, True, content)
