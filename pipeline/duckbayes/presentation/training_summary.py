"""The summary that `train` and `fit` log."""

from dataclasses import fields

from duckbayes.common.errors import format_count, format_names
from duckbayes.config.declare import format_flag
from duckbayes.config.training import ROLE_OPTIONS, Settings
from duckbayes.features.encoder import FeatureEncoder
from duckbayes.training.trained import ColumnReport, TrainedModel

_MAX_LISTED_COLUMNS = 100


def format_summary(version: object, trained: TrainedModel) -> str:
    """Return the row count, the classes and each column's role in `trained`, which is stored as `version`."""
    classes = sorted(
        zip(trained.class_weights.tolist(), trained.label.levels.to_pylist(), strict=True), key=lambda pair: -pair[0]
    )
    proportions = ", ".join(f"{name} {weight / trained.class_weights.sum():.1%}" for weight, name in classes[:8])
    proportions += ", ..." if len(classes) > 8 else ""
    lines = [
        f"Trained {version} on {format_count(trained.row_count, 'row')}, with "
        f"{format_count(len(trained.features), 'feature')}.",
        f"Label {trained.settings.label}: {format_count(len(classes), 'class', 'classes')} ({proportions})"
        + _format_merges(trained.merged_labels),
    ]
    if trained.unlabelled_count:
        lines.append(f"Left out {format_count(trained.unlabelled_count, 'row')} with no label.")
    if len(classes) == 1:
        lines.append("There is only one class, so every prediction will be that one.")
    if settings := _format_settings(trained):
        lines.append(f"Settings: {settings}")
    lines += _format_columns(trained)
    if metrics := trained.held_out:
        lines.append(
            f"On {format_count(metrics['rows'], 'row')}, {metrics['split_description']}: "
            f"accuracy {metrics['accuracy']:.1%} "
            f"(always the most frequent class: {metrics['baseline_accuracy']:.1%}), log loss {metrics['log_loss']:.3f}."
        )
    return "\n".join(lines)


def _format_settings(trained: TrainedModel) -> str:
    changed = [
        f"{format_flag(declared.name)} {each!r}".removesuffix(" True")
        for declared in fields(Settings)
        if (value := getattr(trained.settings, declared.name)) != declared.default
        and declared.name not in ("label", *ROLE_OPTIONS)
        for each in (value if isinstance(value, tuple) else [value])
    ]
    return ", ".join(changed) + (f" (alpha is {trained.alpha:g})" if trained.settings.alpha == "auto" else "")


def _format_columns(trained: TrainedModel) -> list[str]:
    """Return a line per column or, for a wide table, per column that is left out or has a note."""
    encoders: dict[str, list[FeatureEncoder]] = {}
    for encoder in trained.encoders[: trained.primary_count]:
        encoders.setdefault(encoder.feature, []).append(encoder)
    listed = trained.columns
    if len(listed) > _MAX_LISTED_COLUMNS:
        listed = [column for column in listed if column.name not in encoders or column.merged or _has_note(column)]
    width = min(30, max((len(column.name) for column in listed), default=0))
    lines = [
        f"  {column.name:{width}}  {column.decision.role:11}  {_format_details(column, encoders.get(column.name, []))}"
        for column in listed
    ]
    if unlisted_count := len(trained.columns) - len(listed):
        lines.append(f"  and {format_count(unlisted_count, 'plain feature')}: see the view nb_columns")
    return lines


def _has_note(column: ColumnReport) -> bool:
    return column.decision.is_inferred and column.decision.reason not in ("", "as in the last version")


def _format_details(column: ColumnReport, encoders: list[FeatureEncoder]) -> str:
    if not encoders:
        size = "left out"
    elif encoders[0].name == column.name:
        size = format_count(len(encoders[0].levels), encoders[0].level_noun)
    else:
        size = ", ".join(encoder.name.removeprefix(column.name).strip(" ()") for encoder in encoders)
    return "; ".join(filter(None, [size, column.decision.reason])) + _format_merges(column.merged)


def _format_merges(merged: list[list[str]], max_count: int = 5) -> str:
    if not merged:
        return ""
    pairs = (
        f"{format_names(variants, max_count=3)} into {label!r}" for label, *variants in merged[:max_count] if variants
    )
    return f"; merged {'; '.join(pairs)}{'; and more' * (len(merged) > max_count)}"
