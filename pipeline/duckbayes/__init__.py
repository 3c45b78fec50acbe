"""Naive Bayes classification that lives in a DuckDB file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from duckbayes.common.errors import DuckbayesError, GateError, UsageError

if TYPE_CHECKING:
    from duckbayes.api.connection import Connection, connect, infer
    from duckbayes.api.engine import engine
    from duckbayes.api.estimator import NaiveBayes

__all__ = ["Connection", "DuckbayesError", "GateError", "NaiveBayes", "UsageError", "connect", "engine", "infer"]

_MODULES = {
    "Connection": "api.connection",
    "NaiveBayes": "api.estimator",
    "connect": "api.connection",
    "engine": "api.engine",
    "infer": "api.connection",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for pandas and scikit-learn."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
