"""The HTML report."""

from duckbayes.presentation.pages import get_environment
from duckbayes.presentation.sections.context import ReportContext
from duckbayes.presentation.sections.features import build_features
from duckbayes.presentation.sections.history import build_history
from duckbayes.presentation.sections.quality import build_overview, build_quality
from duckbayes.presentation.sections.reasons import build_reasons


def render_report(context: ReportContext) -> str:
    """Return the report as one page, with its styles, scripts and data inside it."""
    return (
        get_environment()
        .get_template("report.html")
        .render(
            version=context.version,
            model=context.model,
            overview=build_overview(context),
            quality=build_quality(context.model.held_out),
            reasons=build_reasons(context),
            history=build_history(context),
            features=build_features(context),
        )
    )
