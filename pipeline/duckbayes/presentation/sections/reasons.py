"""The section on reasons: an example, top tokens, dependences and combined terms."""

from duckbayes.analysis.dependence import MAX_FEATURES, measure_dependences
from duckbayes.analysis.example import build_typical_row, find_top_tokens
from duckbayes.analysis.explanation import explain_cells
from duckbayes.analysis.term_counts import TermCountIndex
from duckbayes.common.errors import DuckbayesError
from duckbayes.model.terms import BagTerm
from duckbayes.presentation import charts
from duckbayes.presentation.sections.context import MAX_BARS, Record, ReportContext

_TOP_TOKEN_COUNT = 10


def build_reasons(context: ReportContext) -> Record:
    """Return `example`, `tokens`, `dependence` and `combinations`. Each is empty or None where it does not apply."""
    counts = TermCountIndex(context.stored)
    bag_terms = [term for term in context.model.terms if isinstance(term, BagTerm) and len(context.class_names) > 1]
    return {
        "example": _build_example(context, counts),
        "tokens": [_build_top_tokens(context, counts, term) for term in bag_terms],
        "dependence": _build_dependence(context),
        "combinations": [term for term in context.fetch_view("terms", "weight desc") if term["size"] > 1],
    }


def _build_example(context: ReportContext, counts: TermCountIndex) -> Record | None:
    """Explain a typical row of the second largest class, which is most often the class of interest."""
    selected = context.largest_classes[:2][-1]
    try:
        row = build_typical_row(context.model, counts, selected["class_id"])
        explanation = explain_cells(context.model, context.stored, row)
    except DuckbayesError:  # There is one class, or a prior of 0 rules this one out.
        return None
    return {"class": selected["class"], "explanation": explanation, "bars": charts.build_waterfall(explanation)}


def _build_top_tokens(context: ReportContext, counts: TermCountIndex, term: BagTerm) -> Record:
    classes = []
    for class_index, name in context.class_names.items():
        codes, margins = find_top_tokens(term, counts, class_index, _TOP_TOKEN_COUNT)
        tokens = term.encoder.format_codes(codes).to_pylist()
        classes.append((name, charts.build_bars(zip(tokens, margins.tolist(), strict=True), ".2f")))
    return {"name": term.encoder.name, "noun": term.encoder.level_noun, "classes": classes}


def _build_dependence(context: ReportContext) -> Record | None:
    multivalued = {encoder.feature for encoder in context.model.encoders if encoder.is_multivalued}
    features = [row["feature"] for row in context.ranking if row["feature"] not in multivalued]
    result = measure_dependences(context.database, context.connection, context.model, context.version.dataset, features)
    if result is None:
        return None
    pairs, row_count = result
    bars = charts.build_bars([(f"{pair['a']} × {pair['b']}", pair["excess"]) for pair in pairs[:MAX_BARS]], ".3f")
    return {
        "bars": bars,
        "row_count": row_count,
        "feature_limit": MAX_FEATURES if len(features) > MAX_FEATURES else None,
    }
