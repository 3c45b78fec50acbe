"""The table of columns, and each feature's probability table."""

from collections import defaultdict

from duckbayes.analysis.explanation import format_density
from duckbayes.common.errors import format_count
from duckbayes.common.templates import render_sql
from duckbayes.features.encoder import MISSING
from duckbayes.model.terms import GaussianTerm
from duckbayes.presentation.sections.context import Record, ReportContext

MAX_LEVELS = 1_000  # Of one feature.
MAX_CELLS = 400_000  # Over all probability tables, which bounds the size of the file.


def build_features(context: ReportContext) -> Record:
    """Return `columns`, and the `tables` that assets/features.js draws. Both are by descending importance."""
    alpha = context.stored["versions"]["alpha"][0].as_py()
    tables = {"classes": list(context.class_names.values()), "alpha": alpha, "features": _list_tables(context)}
    return {"columns": _list_columns(context), "tables": tables}


def _list_columns(context: ReportContext) -> list[Record]:
    columns = {row["name"]: row for row in context.stored["columns"].to_pylist()}
    for feature in context.model.features:
        columns[feature.name] |= {
            "level_count": len(context.model.encoders[feature.encoder_id].levels),
            "missing_fraction": feature.counts[MISSING] / feature.counts.sum(),
        }
    ranked = [columns.pop(row["feature"]) | row for row in context.ranking]
    return [*ranked, *columns.values()]


def _list_tables(context: ReportContext) -> list[Record]:
    """Return a table for each primary encoder, of which a column may have several."""
    model, class_ids = context.model, list(context.class_names)
    sizes = [len(model.encoders[feature.encoder_id].levels) for feature in model.features]
    limit = MAX_LEVELS
    while limit > 10 and sum(min(size, limit) for size in sizes) * len(class_ids) > MAX_CELLS:
        limit //= 2
    parameters = {"id": context.version.id, "class_ids": class_ids, "max_levels": limit}
    rows = context.connection.execute(render_sql("presentation/likelihoods"), parameters).fetchall()
    tables: dict[int, Record] = defaultdict(lambda: {"levels": []})
    for term_id, level_count, class_totals, value, total, n, likelihoods in rows:
        tables[term_id] |= {"level_count": level_count, "class_totals": class_totals}
        rounded = [float(f"{likelihood:.4g}") for likelihood in likelihoods]
        tables[term_id]["levels"].append([value, _round_count(total), list(map(_round_count, n)), rounded])
    roles = {row["name"]: row["role"] for row in context.stored["columns"].to_pylist()}
    for term_id, table in tables.items():
        encoder = model.encoders[term_id]  # A primary encoder's term has the same id.
        table |= {"name": encoder.name, "column": encoder.feature, "role": roles[encoder.feature]}
        table |= {"is_ordered": encoder.is_ordered, "size": format_count(len(encoder.levels), encoder.level_noun)}
    for term in model.terms:
        if isinstance(term, GaussianTerm):
            tables[term.term_id]["curves"] = [format_density(term, class_id) for class_id in class_ids]
    ranks = {row["feature"]: row["rank"] for row in context.ranking}
    return sorted(tables.values(), key=lambda table: ranks[table["column"]])


def _round_count(n: float) -> float:
    return int(n) if n.is_integer() else float(f"{n:.6g}")
