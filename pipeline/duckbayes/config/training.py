"""Options of `train`."""

import math
from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option
from duckbayes.config.io import declare_null

ROLE_OPTIONS = ("numeric", "categorical", "gaussian", "text", "tags", "datetime", "id", "ignore")


@dataclass(frozen=True)
class Settings:
    """The settings of a model. A new version inherits those that are not given."""

    label: str = declare_option("", "The column to predict.", metavar="COL")
    method: str = declare_option(
        "naive", "naive is the textbook model; auto also learns weights and combinations.", choices=("naive", "auto")
    )
    alpha: float | str = declare_option(1.0, "Smoothing: a number from 0 up, or auto. [default: 1]", metavar="ALPHA")
    numeric: tuple[str, ...] = declare_option((), "Cut this column into bins. Repeatable.", metavar="COL")
    categorical: tuple[str, ...] = declare_option((), "Take each value of this column as a category.", metavar="COL")
    gaussian: tuple[str, ...] = declare_option((), "Fit a normal curve per class to this column.", metavar="COL")
    text: tuple[str, ...] = declare_option((), "Split this column into words, and count each.", metavar="COL")
    tags: tuple[str, ...] = declare_option((), "Take this column as a set of tags, such as a;b;c.", metavar="COL")
    datetime: tuple[str, ...] = declare_option(
        (), "Learn from this column's hour, weekday, month and trend.", metavar="COL"
    )
    id: tuple[str, ...] = declare_option((), "This column is an identifier, not a feature.", metavar="COL")
    ignore: tuple[str, ...] = declare_option((), "Leave this column out.", metavar="COL")
    weight: str = declare_option("", "The column that holds each row's weight or count.", metavar="COL")
    time: str = declare_option("", "Measure on later rows than the training rows, by this column.", metavar="COL")
    group: str = declare_option("", "Hold out all rows that share a value of this column together.", metavar="COL")
    where: str = declare_option("", "Use only the rows that meet this condition.", metavar="SQL")
    last: int = declare_option(0, "Use only the newest N batches; 0 means all.", metavar="N")
    prior: str = declare_option(
        "", "uniform, or proportions such as A=0.9,B=0.1. [default: as in the data]", metavar="PRIOR"
    )
    bins: int = declare_option(10, "Quantile bins per numeric column. [default: 10]", metavar="N")
    missing: str = declare_option(
        "skip", "Whether a missing value adds nothing or is a category.", choices=("skip", "category")
    )
    exact: bool = declare_option(False, "Keep values apart that differ in case, outer spaces or composition.")
    null: tuple[str, ...] = declare_null()
    max_order: int = declare_option(
        0, "With auto, combine at most N features in a term; 0 leaves it open.", metavar="N"
    )

    def __post_init__(self) -> None:
        if self.alpha != "auto":
            object.__setattr__(
                self, "alpha", require_non_negative(self.alpha, "--alpha", "a number from 0 up, or auto")
            )
        if not 1 <= self.bins <= 1000:
            raise UsageError(f"--bins cannot be {self.bins}. Give a number from 1 to 1000.")
        require_non_negative(self.last, "--last")
        require_non_negative(self.max_order, "--max-order")


@dataclass(frozen=True)
class TrainOptions:
    """The model that `train` adds a version to."""

    name: str | None = declare_option(None, "The model's name. [default: the dataset's]", metavar="NAME")
    reset: bool = declare_option(False, "Forget the last version's settings and column roles.")


def require_non_negative(value: float | str, flag: str, expected: str = "a number from 0 up") -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number < 1e100:
        raise UsageError(f"{flag} cannot be {value!r}. Give {expected}.")
    return number
