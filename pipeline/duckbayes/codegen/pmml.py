"""A model as PMML 4.4.

Derived fields turn cells into codes and look up each term's scores, and a regression with softmax turns their sums
into posteriors. PMML's own NaiveBayesModel has no weights or combined features, and multiplies where this adds logs.
"""

import re
from collections.abc import Mapping
from functools import cache, reduce
from importlib.metadata import version
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from duckbayes import values
from duckbayes.common.errors import DuckbayesError, format_names
from duckbayes.common.tolerances import TIE
from duckbayes.features.builders import PmmlBuilder
from duckbayes.features.categorical import CategoricalEncoder
from duckbayes.features.encoder import MISSING, UNSEEN
from duckbayes.features.numeric import NumericEncoder
from duckbayes.model.kernel import Model
from duckbayes.model.terms import GaussianTerm, TableTerm, Term, compute_strides

_INVALID_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TIE_BREAK = 1e-13  # Gives a tie to the first class, whichever an engine would choose.


def render_pmml(model: Model) -> str:
    """Return the document. Its outputs are `prediction`, `probability` and `p_<class>`."""
    _reject_zero_probabilities(model)
    fields = _DerivedFields(model)
    regression = _build_regression(model, fields)
    root = Element("PMML", version="4.4", xmlns="http://www.dmg.org/PMML-4_4")
    header = SubElement(root, "Header", description=f"The Naive Bayes model {model.name}")
    SubElement(header, "Application", name="duckbayes", version=version("duckbayes"))
    root.extend([_build_dictionary(model, fields.numeric_inputs), regression])
    _reject_control_characters(root)
    indent(root, " ")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'.replace("\r", "&#13;")


class _DerivedFields(PmmlBuilder):
    """The document's `LocalTransformations`, in order of definition."""

    def __init__(self, model: Model) -> None:
        self.element = Element("LocalTransformations")
        first_encoders = (model.encoders[feature.encoder_id] for feature in model.features)
        self.numeric_inputs = {encoder.feature for encoder in first_encoders if encoder.is_ordered}
        self._model = model
        self._get_code = cache(lambda encoder_id: model.encoders[encoder_id].emit_pmml(self))

    def add_field(self, expression: Element, data_type: str = "double") -> str:
        """Add a field that holds `expression`, and return its name."""
        name, optype = f"_nb_field_{len(self.element)}", "continuous" if data_type == "double" else "categorical"
        SubElement(self.element, "DerivedField", name=name, optype=optype, dataType=data_type).append(expression)
        return name

    def add_category_lookup(self, encoder: CategoricalEncoder) -> str:
        if encoder.feature in self.numeric_inputs:  # The column has bins too, so the engine passes a number.
            keys, codes = encoder.key_table
            pairs = zip(values.parse_numbers(keys).tolist(), codes.tolist(), strict=True)
            table = {number: code for number, code in pairs if np.isfinite(number)}
            return self.add_field(_build_lookup(encoder.feature, table, default=UNSEEN))
        trimmed = _build_call("trimBlanks", encoder.feature)
        key = self.add_field(
            trimmed if encoder.rules.exact or encoder.keeps_case else _build_call("lowercase", trimmed), "string"
        )
        key_codes = dict.fromkeys(values.list_marks("null"), MISSING) | encoder.get_code_map(by_key=True)
        by_key = self.add_field(_build_lookup(key, key_codes, default=UNSEEN))
        by_value = self.add_field(_build_lookup(encoder.feature, encoder.get_code_map(by_key=False), default=-1))
        return self.add_field(_build_call("if", _build_call("lessThan", by_value, 0), by_key, by_value))

    def _add_number(self, encoder: NumericEncoder) -> str:
        number = encoder.feature
        if number not in self.numeric_inputs:  # The column is categorical too, so the engine passes text.
            number = self.add_field(Element("FieldRef", field=number))
        if not encoder.null_numbers:
            return number
        # An `if` with no `else` gives a missing value.
        return self.add_field(_build_call("if", _build_call("isNotIn", number, *encoder.null_numbers), number))

    def add_bin_lookup(self, encoder: NumericEncoder) -> str:
        defaults = {"dataType": "double", "mapMissingTo": str(MISSING), "defaultValue": str(UNSEEN)}
        bins = Element("Discretize", defaults, field=self._add_number(encoder))
        # The first bin that holds a number applies, so the spikes come before the ranges.
        for code, low, high in sorted(encoder.bins.list_levels(), key=lambda level: level[1] != level[2]):
            edges = {"leftMargin": low, "rightMargin": high}
            margins = {side: repr(edge) for side, edge in edges.items() if np.isfinite(edge)}
            SubElement(
                SubElement(bins, "DiscretizeBin", binValue=str(code)),
                "Interval",
                margins or {"leftMargin": repr(-np.finfo(float).max.item())},
                closure="closedClosed" if low == high else "openClosed",
            )
        return self.add_field(bins)

    def add_score_gaps(self) -> list[str]:
        """Add each class's log score minus the best, which keeps `exp` in range, and return those fields."""
        addends = [self._add_term(term) for term in self._model.terms]
        scores = [
            self.add_field(_build_call("sum", log_prior, *(fields[index] for fields in addends)))
            for index, log_prior in enumerate(self._model.log_prior.tolist())
        ]
        best = self.add_field(_build_call("max", *scores))
        gaps = (_build_call("-", score, best) for score in scores)
        return [self.add_field(_build_call("if", _build_call("lessThan", gap, -TIE), gap, 0.0)) for gap in gaps]

    def _add_term(self, term: Term) -> list[str]:
        """Add what `term` adds to each class, and return those fields."""
        if isinstance(term, GaussianTerm):
            return self._add_gaussian_term(term)
        codes = [self._get_code(encoder_id) for encoder_id in term.encoder_ids]
        products = [_build_call("*", *pair) for pair in zip(codes, compute_strides(term.radices), strict=True)]
        cell = self.add_field(reduce(lambda left, right: _build_call("+", left, right), products), "integer")
        assert isinstance(term, TableTerm)
        cells = range(term.table_length) if term.occupied_cells is None else [-1, *term.occupied_cells.tolist()]
        tables = (
            {index: score for index, score in zip(cells, scores, strict=True) if score}
            for scores in term.table.T.tolist()
        )
        return [self.add_field(_build_lookup(cell, table or {0: 0.0}, default=0)) for table in tables]

    def _add_gaussian_term(self, term: GaussianTerm) -> list[str]:
        encoder = self._model.encoders[term.encoder_ids[0]]
        assert isinstance(encoder, NumericEncoder)
        number, densities = self._add_number(encoder), []
        for mean, variance in term.table.T:
            deviation = _build_call("abs", _build_call("-", number, mean))
            distance = _build_call("min", _build_call("/", deviation, np.sqrt(variance)), 1e100)
            density = _build_call("*", -0.5, _build_call("+", np.log(variance), _build_call("*", distance, distance)))
            densities.append(self.add_field(_build_call("if", _build_call("isMissing", number), 0, density)))
        offset = self.add_field(_build_call("max", *densities))
        return [self.add_field(_build_call("*", term.weight, _build_call("-", field, offset))) for field in densities]


def _reject_zero_probabilities(model: Model) -> None:
    tables = [("the prior", model.log_prior), *((term.name, term.table) for term in model.terms)]
    if names := [name for name, table in tables if np.isinf(table).any()]:
        raise DuckbayesError(
            f"PMML cannot express a probability of zero, as in {format_names(names)}: it has no way to rule a class "
            "out. Train with --alpha and every --prior above 0, or pass --format sql."
        )


def _reject_control_characters(root: Element) -> None:
    texts = (text for element in root.iter() for text in (element.text or "", *element.attrib.values()))
    if invalid := sorted(set(filter(_INVALID_XML.search, texts))):
        raise DuckbayesError(
            f"PMML cannot express the control characters in {format_names(invalid)}. "
            "Clean the data, or pass --format sql."
        )


def _build_dictionary(model: Model, numeric_inputs: set[str]) -> Element:
    dictionary = Element("DataDictionary", numberOfFields=str(len(model.features) + 1))
    for name in model.feature_names:
        optype, data_type = ("continuous", "double") if name in numeric_inputs else ("categorical", "string")
        SubElement(dictionary, "DataField", name=name, optype=optype, dataType=data_type)
    label = SubElement(dictionary, "DataField", name=model.label.feature, optype="categorical", dataType="string")
    label.extend(Element("Value", value=name) for name in model.classes)
    return dictionary


def _build_regression(model: Model, fields: _DerivedFields) -> Element:
    regression = Element(
        "RegressionModel", modelName=model.name, functionName="classification", normalizationMethod="softmax"
    )
    schema = SubElement(regression, "MiningSchema")
    schema.extend(Element("MiningField", name=name, invalidValueTreatment="asMissing") for name in model.feature_names)
    SubElement(schema, "MiningField", name=model.label.feature, usageType="target")
    regression.extend([_build_outputs(model), fields.element])
    for index, (name, gap) in enumerate(zip(model.classes, fields.add_score_gaps(), strict=True)):
        table = SubElement(regression, "RegressionTable", intercept=repr(-index * _TIE_BREAK), targetCategory=name)
        SubElement(table, "NumericPredictor", name=gap, coefficient="1")
    return regression


def _build_outputs(model: Model) -> Element:
    names = ["prediction", "probability", *model.probability_columns]
    if conflicts := sorted({*names} & {*model.feature_names, model.label.feature}):
        raise DuckbayesError(
            f"PMML cannot have both a column and an output named {format_names(conflicts)}. Rename the column, "
            "or pass --format sql."
        )
    output = Element("Output")
    SubElement(output, "OutputField", name=names[0], feature="predictedValue", optype="categorical", dataType="string")
    for name, target in zip(names[1:], [{}, *({"value": value} for value in model.classes)], strict=True):
        SubElement(
            output, "OutputField", target, name=name, feature="probability", optype="continuous", dataType="double"
        )
    return output


def _build_call(function: str, *arguments: Element | str | float) -> Element:
    """Return an `Apply` of `function`. A string among `arguments` names a field."""
    call = Element("Apply", function=function)
    for argument in arguments:
        if isinstance(argument, Element):
            call.append(argument)
        elif isinstance(argument, str):
            SubElement(call, "FieldRef", field=argument)
        else:
            SubElement(call, "Constant", dataType="double").text = repr(float(argument))
    return call


def _build_lookup(field: str, table: Mapping[Any, float], default: float) -> Element:
    """Return a `MapValues` of `field` in `table`, in which a missing value gives 0."""
    mapping = Element("MapValues", outputColumn="to", dataType="double", defaultValue=str(default), mapMissingTo="0")
    SubElement(mapping, "FieldColumnPair", field=field, column="from")
    rows = SubElement(mapping, "InlineTable")
    for key, result in table.items():
        row = SubElement(rows, "row")
        SubElement(row, "from").text, SubElement(row, "to").text = str(key), repr(result)
    return mapping
