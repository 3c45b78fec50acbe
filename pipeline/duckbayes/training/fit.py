"""Fitting a model from a count table."""

from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.features import find_encoder_type
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.training import roles
from duckbayes.training.count_table import CountTable, check_classes, list_counted_columns
from duckbayes.training.priors import parse_class_priors, select_alpha
from duckbayes.training.rows import Rows
from duckbayes.training.trained import ColumnReport, TrainedModel


def fit_model(rows: Rows, counts: CountTable, *, partial: bool = False) -> TrainedModel:
    """Return the model of `rows`, which are the active folds of `counts`. `partial` rows may lack a class."""
    settings = counts.plan.settings
    trained = _fit_classes(rows.name, counts)
    trained.priors = parse_class_priors(settings.prior, trained.label, partial)
    counted_names = set(list_counted_columns(counts.plan))
    for name in counts.plan.columns:
        previous = counts.plan.role_decisions.get(name)
        column = counts.get_column(name) if name in counted_names else None
        decision = roles.decide_role(column, previous, partial) if column else counts.plan.role_decisions[name]
        report = ColumnReport(name, decision, roles.is_stable(decision, previous, trained.row_count))
        trained.columns.append(report)
        if column:
            _add_feature(trained, report, column)
    if not trained.encoders and not partial:
        summary = format_names(f"{report.name}: {report.decision.role}" for report in trained.columns)
        raise DuckbayesError(
            f"{rows.name} has no feature to learn from ({summary or 'it has only the label'}). "
            "Add columns, or name one with --categorical, --numeric or --text."
        )
    trained.primary_count = len(trained.encoders)
    trained.alpha = select_alpha(trained) if settings.alpha == "auto" else float(settings.alpha)
    if settings.method == "auto":
        from duckbayes.training.auto import fit_auto  # Needs SciPy, which is slow to import.

        fit_auto(trained, rows, counts)
    return trained


def _fit_classes(source: str, counts: CountTable) -> TrainedModel:
    settings, labels = counts.plan.settings, counts.label_counts
    check_classes(len(labels.value_rows), settings.label)
    labelled = int(labels.value_rows.sum())
    if not labelled:
        weighted = " and a weight above 0" if settings.weight else ""
        raise DuckbayesError(f"No row of {source} has a value in {settings.label!r}{weighted}. Pass another --label.")
    unlabelled_count = int(labels.rows.sum()) - labelled
    trained = TrainedModel(settings, counts.plan.rules, counts.label, counts.class_weights, labelled, unlabelled_count)
    trained.merged_labels = counts.label.list_merged_variants()
    return trained


def _add_feature(trained: TrainedModel, report: ColumnReport, column: ColumnCounts) -> None:
    """Add the encoders and terms of `column`, unless its role leaves it out, and complete its `report`."""
    if encoder_type := find_encoder_type(report.decision.role, column):
        encoders = encoder_type.fit(column, trained.rules, trained.settings)
        report.novelty, report.merged = encoders[0].estimate_novelty(column), encoders[0].list_merged_variants()
        for encoder in encoders:
            trained.add_encoder(encoder, column)
