"""How the training data was read, which a version stores so that scoring reads new rows the same way."""

from collections.abc import Mapping

from duckbayes.common.names import normalize_name
from duckbayes.config.io import ReadOptions
from duckbayes.features import find_encoder_type
from duckbayes.training.trained import TrainedModel


def select_column_formats(trained: TrainedModel, inferred: Mapping[str, str], options: ReadOptions) -> dict[str, str]:
    """Return the format of each feature and of the label: that of `options` for its role, or the `inferred` one."""
    formats_by_key = {normalize_name(name): column_format for name, column_format in inferred.items()}
    formats_by_key |= dict.fromkeys(map(normalize_name, options.as_typed), "text")
    defaults = {
        report.name: encoder_type.get_default_format(options)
        for report in trained.columns
        if (encoder_type := find_encoder_type(report.decision.role))
    }
    return {
        name: column_format
        for name in [trained.settings.label, *trained.features]
        if (column_format := formats_by_key.get(normalize_name(name)) or defaults.get(name))
    }
