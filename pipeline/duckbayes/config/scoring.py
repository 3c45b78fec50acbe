"""Options of `score` and `infer`."""

from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option


@dataclass(frozen=True)
class ScoreOptions:
    """The output columns, the decision rule and the gates of `score`."""

    keep: tuple[str, ...] = declare_option((), "Pass this feature column through. Repeatable.", metavar="COL")
    top: int | None = declare_option(None, "Give the K most probable classes instead of every p_<class>.", metavar="K")
    explain: int = declare_option(0, "Add the N terms that contribute most to each prediction.", metavar="N")
    min_probability: float | None = declare_option(
        None, "Leave the prediction empty below this probability.", metavar="P"
    )
    threshold: tuple[str, ...] = declare_option(
        (), "Predict CLASS from probability P up, and not below.", metavar="CLASS=P"
    )
    costs: str | None = declare_option(
        None,
        "Predict the least expected cost: a row per true class, a column per prediction.",
        metavar="FILE",
        path=True,
    )
    allow_unseen: bool = declare_option(False, "Continue when a feature is nearly all unseen or missing.")
    max_drift: float | None = declare_option(
        None, "Refuse the scores when a stability index passes this.", metavar="PSI"
    )
    min_rows: int = declare_option(0, "Refuse an input with fewer rows.", metavar="N")

    def __post_init__(self) -> None:
        _check_top(self.top)
        if self.explain < 0:
            raise UsageError(f"--explain cannot be {self.explain}. Give a number of reasons, such as 3.")
        if self.min_probability is not None and not 0 <= self.min_probability <= 1:
            raise UsageError(f"--min-probability cannot be {self.min_probability}. Give a number from 0 to 1.")
        if self.max_drift is not None and not self.max_drift >= 0:
            raise UsageError(f"--max-drift cannot be {self.max_drift}. Give a number from 0 up, such as 0.25.")
        if self.threshold and self.costs:
            raise UsageError("--threshold and --costs are two ways to choose a class. Give one of them.")


@dataclass(frozen=True)
class InferOptions:
    """The absent features, the priors and the number of classes to show."""

    absent: tuple[str, ...] = declare_option((), "A feature known to be absent. Repeatable.", metavar="FEATURE")
    prior: str = declare_option(
        "", "uniform, or proportions such as cat=0.7,dog=0.3. [default: the prior column]", metavar="PRIOR"
    )
    top: int | None = declare_option(None, "Show only the N most probable classes.", metavar="N")

    def __post_init__(self) -> None:
        _check_top(self.top)


def _check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise UsageError(f"--top cannot be {top}. Give a number from 1 up.")
