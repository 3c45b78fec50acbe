"""One row in microseconds: the model's own tables, and a cache of how the reader parsed each cell."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from duckbayes.config.io import ReadOptions
from duckbayes.features.encoder import CellParser, EncodedRows, FeatureEncoder
from duckbayes.io import readers
from duckbayes.model.kernel import Model
from duckbayes.model.terms import GaussianTerm, compute_log_densities, compute_strides
from duckbayes.scoring.scorer import read_feature_tables

_CACHED_CELLS = 20_000  # For each feature, in addition to the raw values of training.


class RowScorer:
    """Scores dictionaries. A NumPy call per term would dominate the time, so terms of one type are stacked."""

    def __init__(self, model: Model, options: ReadOptions) -> None:
        self._model, self._options = model, options
        encoders_by_key = {encoder.parse_key: encoder for encoder in model.encoders}
        parser_indices = {key: index for index, key in enumerate(encoders_by_key)}
        self._parsers = [(encoder.feature, self._make_parser(encoder)) for encoder in encoders_by_key.values()]
        self._encoders = [(parser_indices[each.parse_key], each.make_scalar_encoder()) for each in model.encoders]

        dense = model.dense_terms
        self._table = np.concatenate([model.log_prior[None], *(term.table for term in dense)])
        # The product of this matrix and the codes, with a 1 appended, is the row of `_table` for each term.
        self._strides = np.zeros((len(dense) + 1, len(model.encoders) + 1))
        self._strides[:, -1] = np.cumsum([0, 1, *(term.table_length for term in dense)])[:-1]
        for index, term in enumerate(dense, 1):
            self._strides[index, term.encoder_ids] = compute_strides(term.radices)

        gaussians = [term for term in model.terms if isinstance(term, GaussianTerm)]
        self._gaussian_inputs = [self._encoders[term.encoder_ids[0]][0] for term in gaussians]
        self._weights = np.array([term.weight for term in gaussians])
        self._moments = np.array([term.mean for term in gaussians]), np.array([term.variance for term in gaussians])
        stacked_ids = {term.term_id for term in [*dense, *gaussians]}
        self._other_terms = [term for term in model.terms if term.term_id not in stacked_ids]

    def compute_scores(self, row: Mapping[Any, Any]) -> list[float]:
        """Return each class's log score for `row`, which maps column names to cells."""
        try:
            parsed = [parse(row[name]) for name, parse in self._parsers]
        except KeyError:
            cells = {str(name): cell for name, cell in row.items()}
            columns = dict(
                zip(self._model.feature_names, self._model.match_columns(list(cells), "The row"), strict=True)
            )
            parsed = [parse(cells[columns[name]]) for name, parse in self._parsers]
        codes = [parsed[index] if encode is None else encode(parsed[index]) for index, encode in self._encoders]
        codes.append(1)
        total = self._table.take(self._strides.dot(codes).astype(np.intp), axis=0).sum(axis=0)
        if self._gaussian_inputs:
            numbers = np.array([parsed[index] for index in self._gaussian_inputs])
            total += self._weights @ compute_log_densities(numbers, *self._moments)
        if self._other_terms:
            encoded = EncodedRows(1, list(np.array(codes)[:, None]), [parsed[index] for index, _ in self._encoders])
            for term in self._other_terms:
                total += term.compute_scores(encoded)[0]
        scores: list[float] = total.tolist()
        return scores

    def _make_parser(self, encoder: FeatureEncoder) -> CellParser:
        read_cached = lru_cache(_CACHED_CELLS, typed=True)(partial(self._read_cell, encoder))

        def read_any(cell: Any) -> Any:
            if isinstance(cell, float | np.floating) and cell != cell:  # A NaN never equals a cache key.
                cell = None
            return read_cached(cell) if cell.__hash__ else self._read_cell(encoder, cell)

        has_decimal_comma = not self._options.decimal and self._model.column_formats.get(encoder.feature) == ","
        return encoder.make_cell_parser(
            read_any, replace(self._options, decimal=",") if has_decimal_comma else self._options
        )

    def _read_cell(self, encoder: FeatureEncoder, cell: Any) -> Any:
        """Return `cell` parsed as it would be in a DataFrame."""
        import pandas as pd  # Slow to import.

        [source] = readers.find_sources([pd.Series([cell], dtype=object).to_frame(encoder.feature)], self._options)
        with source.open() as records:
            [table] = read_feature_tables(self._model, records, [encoder.feature])
        return encoder.parse_scalar(table.column(0))
