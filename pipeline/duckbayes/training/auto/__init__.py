"""The auto method: weighted counts, combinations, token weights and boosted tables. See docs/accuracy.md."""

import numpy as np
from threadpoolctl import threadpool_limits

from duckbayes.training.auto.boosting import boost_trees
from duckbayes.training.auto.combinations import CombinationPredictor, select_combinations, select_fine_terms
from duckbayes.training.auto.regression import OffsetPredictor, Regression, build_offsets, compute_scores, fit_blend
from duckbayes.training.auto.sample import TrainingSample, draw_sample
from duckbayes.training.auto.singles import SingleTerms, add_single_terms
from duckbayes.training.auto.tokens import fit_token_predictors
from duckbayes.training.auto.variables import build_variables, store_trees
from duckbayes.training.count_table import CountTable
from duckbayes.training.rows import Rows
from duckbayes.training.trained import TrainedModel

MAX_ORDER = 8
_MIN_ALPHA, _MAX_ALPHA = 0.01, 1e6  # Without smoothing, one row could rule out a class.
_MIN_WEIGHT = 1e-6
_REPLACED_FRACTION = 0.5


def fit_auto(trained: TrainedModel, rows: Rows, counts: CountTable) -> None:
    """Add the auto method's terms, weights and class offsets to `trained`, the textbook model of `rows`."""
    if not trained.terms:
        return
    smoothing_scale = 1.0 if trained.settings.alpha == "auto" else min(max(trained.alpha, _MIN_ALPHA), _MAX_ALPHA)
    sample = draw_sample(trained, rows)
    # On one thread, sums do not depend on the number of cores, and so neither does the model.
    with threadpool_limits(1, user_api="blas"):
        singles = add_single_terms(trained, counts, sample, smoothing_scale)
        if sample.class_count > 1 and len(sample):
            _fit_terms(trained, sample, singles, smoothing_scale)
    _drop_unused_terms(trained)


def _fit_terms(trained: TrainedModel, sample: TrainingSample, singles: SingleTerms, smoothing_scale: float) -> None:
    """Fit the weights of `singles`, then combinations, then trees on the residual, and store their blend."""
    max_order = min(trained.settings.max_order or MAX_ORDER, MAX_ORDER)
    token_predictors = fit_token_predictors(trained, sample)
    regression = Regression(sample, [*build_offsets(sample), *singles.predictors, *token_predictors])
    select_fine_terms(regression, singles)
    additive_weights = regression.weights
    select_combinations(regression, singles, max_order, smoothing_scale)
    predictors = regression.predictors
    additive_weights = np.pad(additive_weights, (0, len(predictors) - len(additive_weights)))
    # Counts and trees overfit in different ways. The third set of weights removes a part of the combinations and of
    # the binned numbers from the mean of the other two, and the trees replace that part.
    is_combination = np.array([isinstance(predictor, CombinationPredictor) for predictor in predictors])
    ordered_names = {encoder.name for encoder in singles.ordered.values()}
    is_replaced = is_combination | [predictor.feature_name in ordered_names for predictor in predictors]
    removal_weights = -_REPLACED_FRACTION * is_replaced * (additive_weights + regression.weights) / 2
    weight_sets = np.array([additive_weights, regression.weights, removal_weights])
    optimisms = regression.estimate_optimisms()
    additive_optimisms = optimisms * ~is_combination
    removal_optimism = -_REPLACED_FRACTION * is_replaced @ (additive_optimisms + optimisms) / 2
    set_optimisms = np.array([additive_optimisms.sum(), optimisms.sum(), removal_optimism])
    del regression

    score_sets = compute_scores(sample, predictors, weight_sets)
    base_scores = sample.compute_log_priors() + score_sets[:2].mean(axis=0) + score_sets[2]
    variables = build_variables(trained, sample, singles) if max_order > 1 else []
    ensemble = boost_trees(sample, variables, base_scores, max_order)
    score_sets[2] += ensemble.held_out_scores
    set_count = 3 if ensemble.trees else 2
    blend = fit_blend(sample, score_sets[:set_count], set_optimisms, ensemble.is_held_out)

    trained.biases = np.zeros(sample.class_count)
    for term in trained.terms:
        term.weight = 0.0
    for predictor, weight in zip(predictors, (blend @ weight_sets).tolist(), strict=True):
        if weight > _MIN_WEIGHT or isinstance(predictor, OffsetPredictor):
            predictor.store_weight(trained, weight)
    for table in dict.fromkeys(predictor.table for predictor in token_predictors):
        table.store_term(trained)
    if blend[2]:
        store_trees(trained, sample, ensemble.trees, float(blend[2]))


def _drop_unused_terms(trained: TrainedModel) -> None:
    """Drop terms of weight 0 and their encoders, except the primary ones, which the views show."""
    trained.terms[trained.primary_count :] = [term for term in trained.terms[trained.primary_count :] if term.weight]
    used_ids = sorted({encoder_id for term in trained.terms for encoder_id in term.encoder_ids})
    new_ids = {encoder_id: new_id for new_id, encoder_id in enumerate(used_ids)}
    trained.encoders = [trained.encoders[encoder_id] for encoder_id in used_ids]
    for term in trained.terms:
        term.encoder_ids = [new_ids[encoder_id] for encoder_id in term.encoder_ids]
