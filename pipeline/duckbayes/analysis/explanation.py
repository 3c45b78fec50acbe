"""The explanation of one row's prediction."""

import math
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import pyarrow as pa

from duckbayes import values
from duckbayes.analysis.term_counts import TermCountIndex
from duckbayes.common.arrays import Codes, to_numpy
from duckbayes.common.errors import DuckbayesError, UsageError, format_count, format_names
from duckbayes.features.encoder import FIRST_LEVEL, MISSING, UNSEEN, EncodedRows
from duckbayes.io.columns import format_cell
from duckbayes.io.readers.records import Records
from duckbayes.model.kernel import Model, map_class_numbers
from duckbayes.model.stored import StoredModel
from duckbayes.model.terms import BagTerm, ClassPairs, GaussianTerm, Term
from duckbayes.scoring.contributions import compute_contributions, find_runners_up, group_terms
from duckbayes.scoring.scorer import read_feature_tables

PRIOR = "(prior)"
_VERSUS = " against "
_COUNT_COLUMNS = ("n", "class_n", "against_n", "against_class_n")
_TEXT_COLUMNS = ("term", "value", "note", "prediction", "against")
_COLUMNS = (
    *("term", "value", "push", "log_odds", "note", "prediction", "probability", "n", "class_n"),
    *("against", "against_probability", "against_n", "against_class_n"),
)


@dataclass
class Step:
    """The contribution of the prior, a term or a token. `counts` holds the training counts of _COUNT_COLUMNS."""

    term: str
    value: str | None
    contribution: float
    note: str | None = None
    counts: list[float] = field(default_factory=list)

    @property
    def evidence(self) -> tuple[str, str]:
        """Text for the predicted class and for the other: counts, normal curves, or else the note."""
        if self.counts:
            n, class_n, against_n, against_class_n = (f"{n:,.2f}".rstrip("0").rstrip(".") for n in self.counts)
            return f"{n}/{class_n}", f"{against_n}/{against_class_n}"
        predicted_text, _, against_text = (self.note or "").partition(_VERSUS)
        return predicted_text, against_text


@dataclass
class Explanation:
    """The prior, then the terms by descending size. They add up to ln(probability / against_probability)."""

    model: str
    predicted_class: str
    probability: float
    against_class: str
    against_probability: float
    steps: list[Step]

    @property
    def cumulative_log_odds(self) -> list[float]:
        """The log odds after each step."""
        return list(accumulate(step.contribution for step in self.steps))

    def to_table(self) -> pa.Table:
        """Return a row per step, with the columns that docs/explain.md lists."""
        rows = [
            {"term": step.term, "value": step.value, "push": step.contribution, "log_odds": log_odds, "note": step.note}
            | {"prediction": self.predicted_class, "probability": self.probability}
            | {"against": self.against_class, "against_probability": self.against_probability}
            | dict(zip(_COUNT_COLUMNS, step.counts, strict=False))
            for step, log_odds in zip(self.steps, self.cumulative_log_odds, strict=True)
        ]
        schema = pa.schema((name, pa.string() if name in _TEXT_COLUMNS else pa.float64()) for name in _COLUMNS)
        return pa.Table.from_pylist(rows, schema)


def explain_row(model: Model, stored: StoredModel, records: Records, against: object = None) -> Explanation:
    """Return the explanation of the only row of `records`, against the class `against` or else the runner-up."""
    tables = list(read_feature_tables(model, records, model.match_columns(records.schema.names, records.name)))
    if (row_count := sum(map(len, tables))) != 1:
        raise DuckbayesError(
            f"An explanation is of one row, and {records.name} has {format_count(row_count, 'row')}. Pass a single row."
        )
    return explain_cells(model, stored, tables[0], against)


def explain_cells(model: Model, stored: StoredModel, row: pa.Table, against: object = None) -> Explanation:
    """Return the explanation of `row`, which has been through the reader and has just the features, in order."""
    if len(model.classes) < 2:
        raise DuckbayesError(f"{model.name} has one class, so there is no other to compare with. Train on more.")
    encoded = model.encode(row)
    predicted, posteriors = model.predict(encoded)
    if predicted[0] < 0:
        raise DuckbayesError(_describe_ruled_out(model, encoded))
    if against is None:
        other = find_runners_up(model.compute_log_scores(encoded), predicted)
    else:
        other = np.flatnonzero(map_class_numbers(model.label, [(format_cell(against) or "", 1)], "--against") == 1)
    if other[0] == predicted[0]:
        raise UsageError(f"{model.classes[other[0]]!r} is the prediction itself. Pass another class to --against.")
    pair = np.concatenate([predicted, other])
    texts = {feature.name: values.to_text(row.column(index))[0].as_py() for index, feature in enumerate(model.features)}
    steps = _StepBuilder(model, TermCountIndex(stored), encoded, texts, pair).list_steps()
    class_weights = to_numpy(stored["classes"].sort_by("class_id")["n"])
    prior = Step(PRIOR, "set by --prior" if model.settings.prior else None, float(np.subtract(*model.log_prior[pair])))
    prior.counts = [float(n) for index in pair for n in (class_weights[index], class_weights.sum())]
    names, probabilities = [model.classes[index] for index in pair], posteriors[pair, 0].tolist()
    return Explanation(model.name, names[0], probabilities[0], names[1], probabilities[1], [prior, *steps])


def _describe_ruled_out(model: Model, encoded: EncodedRows) -> str:
    causes = [
        f"{term.name} rules out {format_names(np.array(model.classes)[is_ruled_out])}"
        for term in model.terms
        if (is_ruled_out := np.isinf(term.compute_scores(encoded)[0])).any()
    ]
    return f"This row has no prediction: {'; '.join(causes)}. Train with --alpha above 0."


@dataclass
class _StepBuilder:
    """Builds the steps of one encoded row, whose cells are `texts`, for the two classes in `pair`."""

    model: Model
    counts: TermCountIndex
    encoded: EncodedRows
    texts: dict[str, str | None]
    pair: Codes

    def list_steps(self) -> list[Step]:
        pairs, steps = ClassPairs(self.pair[:1], self.pair[1:], self.model.class_count), []
        for terms in group_terms(self.model):
            if isinstance(term := terms[0], BagTerm) and self.encoded.codes[term.encoder_ids[0]][0] >= FIRST_LEVEL:
                steps += self._list_token_steps(term, pairs)
            else:
                steps.append(self._build_step(term, float(compute_contributions(terms, self.encoded, pairs)[0])))
        return sorted(steps, key=lambda step: -abs(step.contribution))

    def _list_token_steps(self, term: BagTerm, pairs: ClassPairs) -> list[Step]:
        _, codes, contributions = term.compute_token_contributions(self.encoded, pairs)
        return [
            Step(
                term.encoder.name,
                term.encoder.describe_cell("", code),
                contribution,
                None,
                self._count_cell(term, code),
            )
            for code, contribution in zip(codes.tolist(), contributions.tolist(), strict=True)
        ]

    def _build_step(self, term: Term, contribution: float) -> Step:
        encoders = [self.model.encoders[encoder_id] for encoder_id in term.encoder_ids]
        codes = [int(self.encoded.codes[encoder_id][0]) for encoder_id in term.encoder_ids]
        texts = [(self.texts[encoder.feature] or "").strip() for encoder in encoders]
        labels = [encoder.describe_cell(text, code) for encoder, text, code in zip(encoders, texts, codes, strict=True)]
        note = ", ".join(word for word, code in (("missing", MISSING), ("unseen", UNSEEN)) if code in codes)
        step = Step(" × ".join(encoder.name for encoder in encoders), " & ".join(labels), contribution, note or None)
        if isinstance(term, GaussianTerm):
            if not note:
                step.value, step.note = texts[0], _VERSUS.join(format_density(term, index) for index in self.pair)
        elif contribution or not note:
            step.counts = self._count_cell(term, int(term.get_cells(self.encoded)[0]))
        return step

    def _count_cell(self, term: Term, cell: int) -> list[float]:
        """Return, for each class of the pair, its training count in `cell` and in all cells that `term` scores."""
        cells, class_ids, n = self.counts.get_counts(term.term_id)
        scores_missing = term.table[term.locate_cells(np.array([MISSING]))].any()
        is_scored = (cells >= FIRST_LEVEL) | (len(term.encoder_ids) > 1) | (scores_missing & (cells == MISSING))
        return [
            float(n[(class_ids == index) & mask].sum()) for index in self.pair for mask in (cells == cell, is_scored)
        ]


def format_density(term: GaussianTerm, class_index: int) -> str:
    """Return the mean and standard deviation of one class."""
    return f"{term.mean[class_index]:.4g} ± {math.sqrt(term.variance[class_index]):.3g}"


def format_percent(probability: float) -> str:
    """Return `probability` as a percentage that never rounds to 0 or 100."""
    if probability >= 0.9995:
        return ">99.9%"
    return "<0.1%" if 0 < probability < 0.0005 else f"{probability:.1%}"
