"""Keys that only a job file has. Its other keys are the options of the commands."""

from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option


@dataclass(frozen=True)
class JobOptions:
    """The identity of a job."""

    name: str | None = declare_option(None, "The job's name, as in nb_job. [default: the job file's, without .toml]")

    def __post_init__(self) -> None:
        if self.name is not None and not self.name.strip():
            raise UsageError("name cannot be empty. Give the job a name, such as 'east'.")


@dataclass(frozen=True)
class InputOptions:
    """The sources of a job's [load] or [score], and their minimum size."""

    sources: tuple[str, ...] = declare_option((), "Files, globs, directories or URLs.", path=True)
    allow_no_input: bool = declare_option(False, "Skip the step when no file matches, or a query has no rows.")
    min_rows: int = declare_option(1, "Refuse an input with fewer rows.")


@dataclass(frozen=True)
class DatasetOption:
    """The dataset of a job's [load] or [train]."""

    dataset: str = declare_option("", "The dataset. [train] takes that of [load] by default.")


@dataclass(frozen=True)
class ModelOption:
    """The model of a job's [score], [export] or [report]."""

    model: str = declare_option("", "The model. By default, that of [train].")


@dataclass(frozen=True)
class DateRetention:
    """How long the records of [load], or the scores of [score], are kept."""

    keep_days: int | None = declare_option(None, "Delete what is more than this many days older than the night.")

    def __post_init__(self) -> None:
        _require_positive(self.keep_days, "keep_days")


@dataclass(frozen=True)
class RecordTime:
    """How [load] dates a record for `keep_days`."""

    time: str | None = declare_option(None, "The column that dates a record. [default: the night it was loaded]")


@dataclass(frozen=True)
class VersionRetention:
    """How many versions [train] keeps."""

    keep_versions: int | None = declare_option(None, "Keep only this many versions, and the current one.")

    def __post_init__(self) -> None:
        _require_positive(self.keep_versions, "keep_versions")


def _require_positive(value: int | None, key: str) -> None:
    if value is not None and not 1 <= value <= 100_000:
        raise UsageError(
            f"{key} cannot be {value}. Give a number from 1 to 100,000, or remove the key to keep everything."
        )
