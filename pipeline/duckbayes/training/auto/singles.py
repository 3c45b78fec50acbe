"""The terms of one feature each, which are counted over all rows."""

from dataclasses import dataclass, field

import numpy as np

from duckbayes.features.binned import BinnedEncoder, Bins
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.column_counts import ColumnCounts
from duckbayes.features.encoder import FeatureEncoder, encode_rows
from duckbayes.features.numeric import NumericEncoder
from duckbayes.model.terms import GaussianTerm
from duckbayes.storage.models import build_model
from duckbayes.training.auto.cuts import FITTED_BINS, compute_fine_edges, generate_edges, has_ordered_values
from duckbayes.training.auto.lift import LiftTable, estimate_smoothing
from duckbayes.training.auto.regression import Predictor
from duckbayes.training.auto.sample import Float32s, TrainingSample
from duckbayes.training.count_table import CountTable
from duckbayes.training.trained import TermCounts, TrainedModel

MAX_WEIGHTED_FEATURES = 120  # Any further features share one weight.
MAX_REBINNED_FEATURES = 24
_MIN_FINE_LEVELS = 65
_MAX_FINE_CELLS = 2_000_000  # Levels times classes.
_MAX_CODE_NOVELTY = 0.7
_MIN_LOG_DENSITY = -50.0


@dataclass(eq=False)
class CountPredictor(Predictor):
    """The sum of the lifts of `terms`, which have one encoder each."""

    terms: list[TermCounts]

    def compute_margins(self, sample: TrainingSample) -> Float32s:
        margins = np.zeros(sample.other_classes.shape, np.float32)
        for term in self.terms:
            radices, n = sample.get_radices(term.encoder_ids), term.n / sample.weight_unit
            table = LiftTable(radices, term.cells, term.class_ids, n, sample.class_count)
            indices = table.locate_cells(sample.codes[term.encoder_ids[0]])
            smoothing = term.smoothing / sample.weight_unit
            margins += table.compute_margins(indices, sample.class_ids, sample.weights, [smoothing])[0]
        return margins

    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        for term in self.terms:
            term.weight = weight


@dataclass(eq=False)
class GaussianPredictor(Predictor):
    """A Gaussian `term`, whose log densities of the sample are `scores`."""

    term: TermCounts
    scores: Float32s

    def compute_margins(self, sample: TrainingSample) -> Float32s:
        return sample.to_margins(self.scores)

    def store_weight(self, trained: TrainedModel, weight: float) -> None:
        self.term.weight = weight


@dataclass
class SingleTerms:
    """Predictors and encoders of single features. The dictionaries are keyed by encoder id."""

    predictors: list[Predictor] = field(default_factory=list)  # Those that every model has.
    fine_predictors: list[CountPredictor] = field(default_factory=list)  # Those that must be selected.
    combinable: dict[int, str] = field(default_factory=dict)  # The feature name of each primary or fine encoder.
    ordered: dict[int, BinnedEncoder] = field(default_factory=dict)  # For primary encoders: one that bins its numbers.


def add_single_terms(
    trained: TrainedModel, counts: CountTable, sample: TrainingSample, smoothing_scale: float
) -> SingleTerms:
    """Add further encoders and their terms to `trained`, smooth every term, and encode `sample`."""

    def smooth_term(term: TermCounts) -> float:
        smoothing, evidence = estimate_smoothing(term.cells, term.class_ids, term.n / sample.weight_unit)
        term.smoothing = smoothing * smoothing_scale * sample.weight_unit
        return evidence

    def add_encoder(encoder: FeatureEncoder, column: ColumnCounts, description: str) -> TermCounts:
        trained.add_encoder(encoder, column, f"{encoder.name} ({description})")
        smooth_term(trained.terms[-1])
        return trained.terms[-1]

    evidences = {
        encoder_id: smooth_term(term)
        for encoder_id, term in enumerate(trained.terms)
        if not trained.encoders[encoder_id].is_multivalued
    }
    ranked_ids = sorted(
        (index for index in evidences if _is_varying(trained.terms[index])), key=lambda i: -evidences[i]
    )
    singles, rebinned_count = SingleTerms(predictors=_build_gaussian_predictors(trained, sample)), 0
    ranked_ids = [encoder_id for encoder_id in ranked_ids if not trained.terms[encoder_id].moments]
    for encoder_id in ranked_ids[:MAX_WEIGHTED_FEATURES]:
        primary, terms = trained.encoders[encoder_id], [trained.terms[encoder_id]]
        column = counts.get_column(primary.feature)
        singles.combinable[encoder_id] = primary.name
        if binned := _find_binned_encoder(trained, primary, column):
            singles.ordered[encoder_id] = binned
        if binned and (rebinned_count := rebinned_count + 1) <= MAX_REBINNED_FEATURES:
            numbers = binned.parse_counts(column)
            binnings = generate_edges(numbers, trained.settings.bins, sample.class_count, sample.weight_unit)
            terms += [add_encoder(binned.with_edges(edges), column, description) for description, edges in binnings]
            if primary is binned and (fine := _build_fine_encoder(trained, binned, column, numbers)):
                term = add_encoder(fine, column, f"{len(fine.levels)} fine {fine.level_noun}s")
                singles.combinable[term.encoder_ids[0]] = primary.name
                singles.fine_predictors.append(CountPredictor([term]))
        singles.predictors += [
            CountPredictor([term], feature_name=primary.name, is_selected=term.name.endswith(f"{FITTED_BINS})"))
            for term in terms
        ]
    if remaining_terms := [trained.terms[encoder_id] for encoder_id in ranked_ids[MAX_WEIGHTED_FEATURES:]]:
        singles.predictors.append(CountPredictor(remaining_terms, feature_name=""))
    sample.codes = encode_rows(trained.encoders, sample.table, compact=True).codes
    sample.radices = [encoder.radix for encoder in trained.encoders]
    return singles


def _is_varying(term: TermCounts) -> bool:
    return bool(term.cells[0] != term.cells[-1])


def _has_inferred_role(trained: TrainedModel, feature: str) -> bool:
    return any(report.name == feature and report.decision.is_inferred for report in trained.columns)


def _find_binned_encoder(trained: TrainedModel, primary: FeatureEncoder, column: ColumnCounts) -> BinnedEncoder | None:
    """Return an encoder that bins the numbers behind `primary`, or None if its values have no order."""
    if isinstance(primary, BinnedEncoder):
        return primary
    if _has_inferred_role(trained, primary.feature) and has_ordered_values(column):
        return NumericEncoder(primary.feature, trained.rules, Bins.from_edges(np.empty(0)))
    return None


def _build_fine_encoder(
    trained: TrainedModel, binned: BinnedEncoder, column: ColumnCounts, numbers: ColumnCounts
) -> FeatureEncoder | None:
    """Return an encoder that tells nearly all `numbers` of `column` apart, or None if the other binnings do."""
    distinct = numbers.distribution[0]
    if len(distinct) < _MIN_FINE_LEVELS:
        return None
    encoder: FeatureEncoder = binned.with_edges(compute_fine_edges(numbers, trained.settings.bins))
    is_exact = type(binned) is NumericEncoder and not column.offsets.any()  # Otherwise the raw values are rounded.
    may_be_codes = is_exact and not (distinct % 1).any() and column.singleton_fraction < _MAX_CODE_NOVELTY
    if may_be_codes and len(distinct) > encoder.radix and _has_inferred_role(trained, column.name):
        encoder = CategoricalEncoder.from_counts(column, trained.rules)
    return encoder if encoder.radix * len(trained.class_weights) <= _MAX_FINE_CELLS else None


def _build_gaussian_predictors(trained: TrainedModel, sample: TrainingSample) -> list[Predictor]:
    if not any(term.moments for term in trained.terms):
        return []
    encoded = encode_rows(trained.encoders, sample.table)
    return [
        GaussianPredictor(
            trained.terms[term.term_id],
            np.maximum(term.compute_scores(encoded).T, _MIN_LOG_DENSITY).astype(np.float32),
            feature_name=term.name,
        )
        for term in build_model(trained.to_stored_model()).terms
        if isinstance(term, GaussianTerm)
    ]
