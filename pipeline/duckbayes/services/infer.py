"""`infer`: rank the classes of a prior matrix with the macro nb_infer."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa

from duckbayes.common import scratch
from duckbayes.common.errors import DuckbayesError
from duckbayes.common.templates import render_sql
from duckbayes.config.commands import InferConfig
from duckbayes.config.proportions import parse_proportions
from duckbayes.storage.inputs import read_text_table


def infer_classes(matrix: object, observed: Sequence[str] | str, config: InferConfig) -> pa.Table:
    """Return `class`, `posterior` and `rank` for each row of `matrix`, whose first column names the classes."""
    options = config.infer
    cells = read_text_table(matrix, config.read)
    if cells.num_columns < 2 or not cells.num_rows:
        raise DuckbayesError("The matrix is empty. Give it a row per class: its name, then a probability per feature.")
    if "class" in (name.strip().lower() for name in cells.column_names[1:]):
        raise DuckbayesError("The matrix's first column must hold the classes. Move the column 'class' to the front.")
    priors: dict[str, float] | None = None
    if options.prior == "uniform":
        priors = dict.fromkeys(filter(None, cells.column(0).to_pylist()), 1.0)
    elif options.prior:
        priors = dict(parse_proportions(options.prior, "--prior"))
    evidence = {
        "observed": [observed] if isinstance(observed, str) else list(map(str, observed)),
        "absent": list(options.absent),
        "classes": priors and list(priors),
        "priors": priors and list(priors.values()),
        "top": options.top,
    }
    with scratch.connect() as connection:
        connection.execute(render_sql("macros/infer").replace("create or replace", "create temp"))
        connection.register("matrix", cells.rename_columns(["class", *cells.column_names[1:]]))
        try:
            return connection.sql(render_sql("services/infer"), params=evidence).to_arrow_table()
        except duckdb.InvalidInputException as error:
            raise DuckbayesError(str(error).removeprefix("Invalid Input Error: ")) from None
