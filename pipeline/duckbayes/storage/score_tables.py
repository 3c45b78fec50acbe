"""The tables of the file that hold scores, and the models that wrote them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from duckbayes.common.names import normalize_name, quote_literal
from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.storage import tables


class ScoreTable(NamedTuple):
    """A table that holds scores of the requested models."""

    name: str
    sql_name: str
    columns: list[str]
    condition: str | None  # Selects the rows of those models. None if they cannot be told from another model's.


def register_score_table(connection: Connection, name: str, model: str, *, is_replaced: bool) -> None:
    """Record that `model` wrote to the table `name`, in place of its earlier rows if `is_replaced`."""
    name = normalize_name(re.sub(r"(?i)^main\.", "", name))
    connection.execute(
        "delete from _nb_score_tables where table_name = ? and (model = ? or ?)", [name, model, is_replaced]
    )
    connection.execute("insert into _nb_score_tables (table_name, model) values (?, ?)", [name, model])


def find_score_tables(connection: Connection, models: Collection[str]) -> list[ScoreTable]:
    """Return the tables that hold scores of `models`.

    The column nb_model tells a job's rows. Other tables are registered, or else matched by their class columns.
    """
    relations, score_tables = tables.list_relations(connection), []
    query = "select model, list('p_' || class) from _nb_versions inner join _nb_classes using (id) group by model"
    class_columns = dict(connection.execute(query).fetchall())
    for name, columns in connection.execute(render_sql("storage/score_tables")).fetchall():
        query = "select model from _nb_score_tables where table_name = ?"
        writers = {model for (model,) in connection.execute(query, [normalize_name(name)]).fetchall()}
        if not writers:
            trailing_columns = {column for column in columns[columns.index("probability") :] if column.startswith("p_")}
            writers = {model for model, names in class_columns.items() if trailing_columns <= set(names)}
        is_exclusive = bool(writers) and writers <= set(models)
        if "nb_model" in columns and models:
            condition = f"coalesce(nb_model in ({', '.join(map(quote_literal, models))}), {is_exclusive})"
            score_tables.append(ScoreTable(name, relations[name], columns, condition))
        elif writers & set(models):
            score_tables.append(ScoreTable(name, relations[name], columns, "true" if is_exclusive else None))
    return score_tables
