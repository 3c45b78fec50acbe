"""`explain`: one row, from its values or from a source."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from duckbayes import values
from duckbayes.analysis.explanation import Explanation, explain_cells, explain_row
from duckbayes.common.arrays import to_numpy
from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names, suggest_name
from duckbayes.common.names import find_column, normalize_name
from duckbayes.config.commands import ExplainConfig
from duckbayes.config.evaluation import ExplainOptions
from duckbayes.config.io import ReadOptions
from duckbayes.io import readers
from duckbayes.io.columns import format_cell
from duckbayes.io.readers.records import Records
from duckbayes.io.urls import is_url
from duckbayes.model.kernel import Model
from duckbayes.scoring.scorer import read_feature_tables
from duckbayes.storage.database import Database
from duckbayes.storage.inputs import open_input
from duckbayes.storage.models import open_version


def explain_prediction(
    database: Database, reference: str, arguments: Sequence[object], config: ExplainConfig
) -> Explanation:
    """Return the explanation of a row. `arguments` holds `feature=value` strings, one mapping, or one source."""
    options, read_options = config.explain, config.read
    with database.read() as connection:
        _, model, stored = open_version(connection, reference)
    columns = [model.label.feature, *stored["columns"]["name"].to_pylist()]
    if len(arguments) == 1 and _is_source(arguments[0]):
        with open_input(database, arguments, read_options) as (records, _):
            return explain_cells(model, stored, _select_row(model, records, options), options.against)
    if options.row or options.key:
        raise UsageError("--row and --key choose a row of a source. Give a source, or only values.")
    first = arguments[0] if len(arguments) == 1 else None
    pairs = (
        first.items()
        if isinstance(first, Mapping)
        else [_split_assignment(str(argument), columns) for argument in arguments]
    )
    with _open_row(build_full_row(list(pairs), model, columns), read_options) as records:
        return explain_row(model, stored, records, options.against)


def build_full_row(pairs: Sequence[tuple[Any, Any]], model: Model, columns: Sequence[str]) -> pa.Table:
    """Return one row of all features, missing unless `pairs` has a value. Each name must be one of `columns`."""
    cells: dict[str, str | None] = {}
    for name, cell in pairs:
        key = normalize_name(str(name))
        if key not in map(normalize_name, columns):
            features = [feature.name for feature in model.features]
            raise DuckbayesError(
                f"{model.name} has no feature {name!r}.{suggest_name(str(name), features)} "
                f"Its features are: {format_names(features, max_count=30)}."
            )
        if key in cells:
            raise UsageError(f"{name!r} is given twice. Give it one value.")
        cells[key] = format_cell(cell)
    return pa.table(
        {feature.name: pa.array([cells.get(normalize_name(feature.name))], pa.string()) for feature in model.features}
    )


@contextmanager
def _open_row(row: pa.Table, read_options: ReadOptions) -> Iterator[Records]:
    with readers.find_sources([row], read_options)[0].open() as records:
        records.name = "the row"
        yield records


def _is_source(argument: object) -> bool:
    if not isinstance(argument, str):
        return not isinstance(argument, Mapping)
    try:
        return "=" not in argument or is_url(argument.partition("=")[0]) or Path(argument).exists()
    except OSError:  # Too long for a file's name.
        return False


def _split_assignment(argument: str, columns: Sequence[str]) -> tuple[str, str]:
    """Split `argument` at the first `=` that ends one of `columns`: names and values may contain one too."""
    indices, keys = (
        [index for index, character in enumerate(argument) if character == "="],
        set(map(normalize_name, columns)),
    )
    if not indices:
        raise UsageError(f"{argument!r} is not of the form FEATURE=VALUE. Give only such values, or one source.")
    index = next((index for index in indices if normalize_name(argument[:index]) in keys), indices[0])
    return argument[:index], argument[index + 1 :]


def _select_row(model: Model, records: Records, options: ExplainOptions) -> pa.Table:
    """Return the features of the row that `--row` or `--key` names. Rows are numbered as in the output of `score`."""
    features = model.match_columns(records.schema.names, records.name)
    if options.key:
        return _find_keyed_row(model, records, features, options.key)
    row_count, row_number = 0, options.row or 1
    for table in read_feature_tables(model, records, features):
        if not options.row and table.num_rows > 1:
            raise UsageError(f"{records.name} has several rows. Choose one with --row N or --key COL=VALUE.")
        if row_number <= row_count + table.num_rows:
            return table.slice(row_number - row_count - 1, 1)
        row_count += table.num_rows
    raise DuckbayesError(
        f"{records.name} has {format_count(row_count, 'row')}, so there is no row {row_number:,}. Choose another."
    )


def _find_keyed_row(model: Model, records: Records, features: list[str], key: str) -> pa.Table:
    name, value = _split_assignment(key, records.schema.names)
    name, exact = find_column(name, records.schema.names, records.name, "--key"), model.settings.exact
    [value_key] = values.compute_key_list([value], exact)
    match_count, first = 0, None
    for table in read_feature_tables(model, records, list(dict.fromkeys([*features, name]))):
        indices = np.flatnonzero(to_numpy(values.compute_keys(values.to_text(table[name]), exact)) == value_key)
        match_count += len(indices)
        if first is None and len(indices):
            first = table.select(features).slice(indices[0], 1)
    if match_count != 1:
        raise DuckbayesError(
            f"{records.name} has {format_count(match_count, 'row')} whose {name} is {value!r}. "
            "Give --key a value that one row has, or pass --row."
        )
    return first
