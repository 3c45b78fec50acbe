"""Options of `evaluate`, `explain` and `report`."""

from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option
from duckbayes.config.training import require_non_negative


@dataclass(frozen=True)
class EvaluateOptions:
    """The folds, and the decision that the metrics are for."""

    folds: int = declare_option(5, "Number of folds. [default: 5]", metavar="K")
    seed: int = declare_option(0, "Seed of the split into folds. [default: 0]", metavar="N")
    compare: bool = declare_option(False, "Cross-validate every method, side by side.")
    positive: str | None = declare_option(None, "The class of interest. [default: the rarer of two]", metavar="CLASS")
    costs: str | None = declare_option(
        None,
        "Add expected costs, from a file with a row per true class and a column per prediction.",
        metavar="FILE",
        path=True,
    )

    def __post_init__(self) -> None:
        if not 2 <= self.folds <= 1000:
            raise UsageError(f"--folds cannot be {self.folds}. Give a number from 2 to 1000.")
        require_non_negative(self.seed, "--seed")


@dataclass(frozen=True)
class ExplainOptions:
    """Which row of a source, and which two classes."""

    row: int | None = declare_option(None, "The row of the source, from 1, not counting a header.", metavar="N")
    key: str | None = declare_option(None, "The row of the source that has this value.", metavar="COL=VALUE")
    against: str | None = declare_option(None, "The class to compare with. [default: the runner-up]", metavar="CLASS")

    def __post_init__(self) -> None:
        if self.row is not None and self.row < 1:
            raise UsageError(f"--row cannot be {self.row}. Give a number from 1 up.")
        if self.row and self.key:
            raise UsageError("--row and --key are two ways to choose a row. Give one of them.")


@dataclass(frozen=True)
class ReportOptions:
    """The output path of the report."""

    output: str | None = declare_option(
        None, "The file to write. [default: MODEL.html]", metavar="FILE", short="-o", path=True
    )
