"""The scikit-learn estimator."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from duckbayes.analysis.explanation import explain_row
from duckbayes.analysis.importance import compute_feature_importances
from duckbayes.api import pickles
from duckbayes.api.examples import validate_weights
from duckbayes.api.fitted import FittedState, fit_state, update_state
from duckbayes.api.frames import convert_row
from duckbayes.api.labels import Labels, factorize_labels
from duckbayes.common.arrays import Floats
from duckbayes.common.errors import DuckbayesError, format_count
from duckbayes.config.commands import TrainConfig, build_config
from duckbayes.model.kernel import find_best_index, normalize_row
from duckbayes.model.outcomes import match_labelled_rows
from duckbayes.services.explain import build_full_row
from duckbayes.services.predict import Predictions, predict_records

Columns = Sequence[str | int] | str


class NaiveBayes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Naive Bayes on raw tables: text, categories, booleans, numbers and missing values, with no encoder.

    X is a pandas, Polars or Arrow table, whose columns are matched by name, or an array. The parameters are the
    options of `duckbayes train`.

    >>> X = pd.DataFrame({"colour": ["red", "red", "blue", "blue", "blue"], "size": list("SLSLL")})
    >>> model = NaiveBayes().fit(X, ["A", "A", "A", "B", "B"])
    >>> round(model.predict_proba_one({"colour": "red", "size": "S"})["A"] * 241, 9)
    216.0

    Parameters
    ----------
    method : "naive" is the textbook model; "auto" also learns weights and combinations of features.
    alpha : The smoothing, from 0 up, or "auto".
    numeric, categorical, gaussian, text, tags, datetime, id, ignore : Columns whose role is not to be inferred.
    label, weight : Columns of X that replace y and sample_weight.
    where : A SQL condition that the training rows must meet.
    prior : "uniform", or a proportion for each class. By default, as in the data.
    bins : Quantile bins per numeric column.
    missing : "skip" if a missing value adds nothing, or "category".
    exact : Keep values apart that differ in case, outer spaces or composition.
    null : Text that means missing.
    max_order : With "auto", the most features in a term; 0 sets no limit.
    decimal, date_order, as_typed : How to read text such as 1,5 and 01/02/2024, where the values are ambiguous.

    Attributes
    ----------
    classes_ : The labels, sorted, in the type that they were given in.
    feature_names_in_, n_features_in_ : The columns of X.
    feature_importances_ : What each column of X tells about the label beyond chance. They sum to 1.
    roles_ : The role of each column.
    """

    __module__ = "duckbayes"  # The public name, which pickles record.

    def __init__(
        self,
        *,
        method: str = "naive",
        alpha: float | str = 1.0,
        numeric: Columns = (),
        categorical: Columns = (),
        gaussian: Columns = (),
        text: Columns = (),
        tags: Columns = (),
        datetime: Columns = (),
        id: Columns = (),
        ignore: Columns = (),
        label: str = "",
        weight: str = "",
        where: str = "",
        prior: str | Mapping[Any, float] = "",
        bins: int = 10,
        missing: str = "skip",
        exact: bool = False,
        null: Sequence[str] | str = (),
        max_order: int = 0,
        decimal: str | None = None,
        date_order: str | None = None,
        as_typed: Columns = (),
    ) -> None:
        self.method = method
        self.alpha = alpha
        self.numeric = numeric
        self.categorical = categorical
        self.gaussian = gaussian
        self.text = text
        self.tags = tags
        self.datetime = datetime
        self.id = id
        self.ignore = ignore
        self.label = label
        self.weight = weight
        self.where = where
        self.prior = prior
        self.bins = bins
        self.missing = missing
        self.exact = exact
        self.null = null
        self.max_order = max_order
        self.decimal = decimal
        self.date_order = date_order
        self.as_typed = as_typed

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model to these rows alone. X and y are paired by position, and a row with no label is left out."""
        return self._set_state(fit_state(self._build_config(), X, y, sample_weight))

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, which may bring new classes and values. `classes` may name some that have no rows yet."""
        previous = getattr(self, "_fitted", None)
        return self._set_state(update_state(previous, self._build_config(), X, y, sample_weight, classes))

    def predict(self, X: Any) -> Labels:
        """Return each row's most probable class; None where, with alpha=0, a row rules out every class."""
        return self._get_state().classes.get_labels(self._predict_rows(X).class_indices)

    def predict_proba(self, X: Any) -> Floats:
        """Return the posteriors, as rows by `classes_`. A row that rules out every class has zeros."""
        return self._order_classes(self._predict_rows(X).posteriors, 0.0)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithms of the posteriors, also where those are too small for a float."""
        return self._order_classes(self._predict_rows(X, log_space=True).posteriors, -np.inf)

    def predict_one(self, row: Mapping[Any, Any]) -> Any:
        """Return the most probable class of `row`, a dictionary with a key for each feature."""
        best = find_best_index(self._get_state().row_scorer.compute_scores(row))
        return None if best < 0 else self._labels[best]

    def predict_proba_one(self, row: Mapping[Any, Any]) -> dict[Any, float]:
        """Return the posterior of each class for `row`, a dictionary with a key for each feature."""
        posteriors = normalize_row(self._get_state().row_scorer.compute_scores(row))
        return self._zeros | dict(zip(self._labels, posteriors, strict=True))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label."""
        predicted = self._predict_rows(X).class_indices
        actual = self._get_state().model.encode_labels(factorize_labels(y)[1])
        if len(actual) != len(predicted):
            raise DuckbayesError(
                f"X has {format_count(len(predicted), 'row')} and y has {len(actual):,}. Pass one label per row."
            )
        weights = np.ones(len(actual)) if sample_weight is None else validate_weights(sample_weight, len(actual))
        weights = weights * match_labelled_rows(actual, weights)
        if not weights.any():
            raise DuckbayesError("No row has a label, so there is nothing to measure. Pass rows with their labels.")
        return float(np.average((predicted == actual) & (predicted >= 0), weights=weights))

    @property
    def feature_importances_(self) -> Floats:
        """The importance of each column of X, as in nb_importance, scaled to sum to 1."""
        state = self._get_state()
        return compute_feature_importances(state.stored, state.columns)

    def explain(self, row: Any, against: Any = None) -> pd.DataFrame:
        """Return the prior and each term's contribution to the prediction of `row`, against the class `against`.

        By default that is the runner-up.
        """
        state = self._get_state()
        if isinstance(cells := convert_row(row), Mapping):
            row = build_full_row(list(cells.items()), state.model, [state.model.label.feature, *state.columns])
        with state.open_records(row) as records:
            return explain_row(state.model, state.stored, records, against).to_table().to_pandas()

    @classmethod
    def _from_state(cls, state: FittedState) -> Self:
        """Return a fitted estimator with the settings of a stored model."""
        # `where` and `weight` refer to a table that the estimator does not have.
        names = set(cls._get_param_names()) - {"where", "weight"}
        return cls(**{name: value for name, value in asdict(state.model.settings).items() if name in names})._set_state(
            state
        )

    def _build_config(self) -> TrainConfig:
        names = NaiveBayes._get_param_names()  # A subclass may have further parameters.
        return build_config(TrainConfig, {name: getattr(self, name) for name in names})

    def _set_state(self, state: FittedState) -> Self:
        self._fitted = state
        labels = pd.Series(state.classes.labels).tolist()  # NumPy's tolist would turn a timestamp into an integer.
        self._labels, self._zeros = [labels[index] for index in state.classes.indices], dict.fromkeys(labels, 0.0)
        self.classes_ = state.classes.labels
        self.n_features_in_ = len(state.columns)
        self.roles_ = {name: decision.role for name, decision in state.decisions.items()}
        self.__dict__.pop("feature_names_in_", None)
        if state.has_names:
            self.feature_names_in_ = np.array(state.columns, dtype=object)
        return self

    def _get_state(self) -> FittedState:
        if not hasattr(self, "_fitted"):
            check_is_fitted(self)
        return self._fitted

    def _predict_rows(self, features: Any, *, log_space: bool = False) -> Predictions:
        state = self._get_state()
        with state.open_records(features) as records:
            return predict_records(state.model, records, log_space=log_space)

    def _order_classes(self, posteriors: Floats, fill_value: float) -> Floats:
        """Return `posteriors` as rows by `classes_`, with `fill_value` for a class that has had no rows."""
        if np.array_equal(self._fitted.classes.indices, np.arange(len(self.classes_))):
            return posteriors.T
        table = np.full((len(self.classes_), posteriors.shape[1]), fill_value)
        table[self._fitted.classes.indices] = posteriors
        return table.T

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name not in ("_labels", "_zeros")}
        if hasattr(self, "_fitted"):
            state[pickles.FITTED_KEY] = self._fitted.to_data()
        return state | {pickles.FORMAT_KEY: pickles.FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        defaults = {name: parameter.default for name, parameter in inspect.signature(NaiveBayes).parameters.items()}
        state = defaults | pickles.migrate_state(state)  # An older pickle lacks the newer parameters.
        state.pop(pickles.FORMAT_KEY, None)
        fitted_data = state.pop(pickles.FITTED_KEY, None)
        super().__setstate__(state)
        if fitted_data:
            self._set_state(FittedState.from_data(fitted_data))

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        """Return what a notebook shows: a summary once fitted, and scikit-learn's diagram before."""
        if not hasattr(self, "_fitted"):
            return str(estimator_html_repr(self))
        from duckbayes.presentation.notebook import render_summary

        return render_summary(self._fitted.model, self._fitted.stored)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


pickles.register_format_1_classes()
