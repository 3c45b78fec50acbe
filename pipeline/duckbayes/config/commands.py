"""The typed config of each command, which the CLI, the job file and Python all build from keywords."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar, get_args

from duckbayes.config.declare import OptionValue, Overrides, build_options, reject_unknown_options, select_options
from duckbayes.config.engine import EngineOptions
from duckbayes.config.evaluation import EvaluateOptions, ExplainOptions, ReportOptions
from duckbayes.config.exporting import ExportOptions, QueryOptions
from duckbayes.config.io import ReadOptions, WriteOptions
from duckbayes.config.scoring import InferOptions, ScoreOptions
from duckbayes.config.storage import LoadOptions
from duckbayes.config.training import Settings, TrainOptions

Config = TypeVar("Config")


class LoadConfig(NamedTuple):
    load: LoadOptions = LoadOptions()
    read: ReadOptions = ReadOptions()


class TrainConfig(NamedTuple):
    settings: Overrides[Settings] = Overrides()
    train: TrainOptions = TrainOptions()
    read: ReadOptions = ReadOptions()
    engine: EngineOptions = EngineOptions()


class EvaluateConfig(NamedTuple):
    evaluate: EvaluateOptions = EvaluateOptions()
    settings: Overrides[Settings] = Overrides()
    read: ReadOptions = ReadOptions()


class ScoreConfig(NamedTuple):
    write: WriteOptions = WriteOptions()
    score: ScoreOptions = ScoreOptions()
    read: ReadOptions = ReadOptions()
    engine: EngineOptions = EngineOptions()


class ExplainConfig(NamedTuple):
    explain: ExplainOptions = ExplainOptions()
    read: ReadOptions = ReadOptions()


class ReportConfig(NamedTuple):
    report: ReportOptions = ReportOptions()


class ExportConfig(NamedTuple):
    export: ExportOptions


class QueryConfig(NamedTuple):
    query: QueryOptions = QueryOptions()


class InferConfig(NamedTuple):
    infer: InferOptions = InferOptions()
    read: ReadOptions = ReadOptions()


CONFIGS: dict[str, type[Any]] = {
    "load": LoadConfig,
    "train": TrainConfig,
    "evaluate": EvaluateConfig,
    "score": ScoreConfig,
    "explain": ExplainConfig,
    "report": ReportConfig,
    "export": ExportConfig,
    "sql": QueryConfig,
    "infer": InferConfig,
}

GROUPS: dict[str, tuple[type[Any], ...]] = {
    command: tuple((get_args(hint) or (hint,))[0] for hint in config_type.__annotations__.values())
    for command, config_type in CONFIGS.items()
}
"""The option groups of each command."""


def build_config(config_type: type[Config], options: Mapping[str, OptionValue]) -> Config:
    """Return a `config_type` built from `options`. An unknown name or an invalid value raises UsageError."""
    [command] = (name for name, known_type in CONFIGS.items() if known_type is config_type)
    reject_unknown_options(options, GROUPS[command], command)
    members: dict[str, object] = {
        name: Overrides(select_options(group, options)) if get_args(hint) else build_options(group, options)
        for (name, hint), group in zip(config_type.__annotations__.items(), GROUPS[command], strict=True)
    }
    return config_type(**members)
