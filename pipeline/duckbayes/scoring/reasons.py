"""The columns of `score --explain`: for every row, the cells that contribute most to its prediction."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckbayes.common.arrays import Codes, Floats, group_indices, to_numpy
from duckbayes.features.encoder import EncodedRows
from duckbayes.model.kernel import Model
from duckbayes.model.terms import BagTerm, ClassPairs, Term, split_cells
from duckbayes.scoring.contributions import compute_contributions, find_runners_up, group_terms

_BLOCK_ROWS = 16_384  # Few enough for the passes over one term to stay in the processor's cache.
_ROUNDING_ERROR = 1e-12


def get_reason_fields(model: Model, max_reasons: int) -> dict[str, pa.DataType]:
    """Return the name and type of the columns `reason_<k>` and `push_<k>`."""
    fields: dict[str, pa.DataType] = {}
    for rank in range(1, min(max_reasons, len(_list_candidates(group_terms(model), max_reasons))) + 1):
        fields |= {f"reason_{rank}": pa.dictionary(pa.int32(), pa.string()), f"push_{rank}": pa.float64()}
    return fields


def compute_reason_columns(
    model: Model, encoded: EncodedRows, scores: Floats, predicted: Codes, max_reasons: int
) -> list[pa.Array]:
    """Return the arrays of `get_reason_fields`: null where fewer cells favour the prediction, or there is none."""
    groups = group_terms(model)
    candidates = _list_candidates(groups, max_reasons)
    runners_up, reason_count = find_runners_up(scores, predicted), min(max_reasons, len(candidates))
    selected = np.empty((reason_count, encoded.row_count), np.intp)
    cells, contributions = np.empty_like(selected), np.empty(selected.shape)
    block_size = max(256, min(_BLOCK_ROWS, 2_000_000 // max(len(candidates), 1)))
    for start in range(0, encoded.row_count if reason_count else 0, block_size):
        rows = slice(start, start + block_size)
        pairs = ClassPairs(predicted[rows], runners_up[rows], model.class_count)
        parts = [_rank_group(terms, encoded, pairs, rows, max_reasons) for terms in groups]
        block_contributions, block_cells = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        selected[:, rows] = _select_largest(block_contributions, reason_count)
        indices = selected[:, rows] * block_cells.shape[1] + np.arange(block_cells.shape[1])
        contributions[:, rows], cells[:, rows] = block_contributions.take(indices), block_cells.take(indices)
    is_null = (contributions <= _ROUNDING_ERROR) | (predicted < 0) | (runners_up < 0)
    reasons = pc.dictionary_encode(pa.array((cells * len(candidates) + selected).ravel()))
    texts, text_indices = _format_reasons(model, candidates, to_numpy(reasons.dictionary))
    text_indices = text_indices.take(to_numpy(reasons.indices)).reshape(selected.shape)
    columns = []
    for rank in range(reason_count):
        mask = is_null[rank] if is_null[rank].any() else None
        columns += [
            pa.DictionaryArray.from_arrays(pa.array(text_indices[rank], mask=mask), texts, safe=False),
            pa.array(contributions[rank], mask=mask),
        ]
    return columns


def _list_candidates(groups: list[list[Term]], max_reasons: int) -> list[Term]:
    return [terms[0] for terms in groups for _ in range(terms[0].count_reasons(max_reasons))]


def _rank_group(
    terms: list[Term], encoded: EncodedRows, pairs: ClassPairs, rows: slice, max_reasons: int
) -> tuple[Floats, Codes]:
    """Return the contributions and the cells of a group's candidates, each as candidates by rows."""
    if not isinstance(term := terms[0], BagTerm):
        return compute_contributions(terms, encoded, pairs, rows)[None], term.get_cells(encoded, rows, compact=True)[
            None
        ]
    row_indices, codes, amounts = term.compute_token_contributions(encoded, pairs, rows)
    order = np.lexsort([-amounts, row_indices])
    ranks = np.arange(len(order)) - np.searchsorted(row_indices, row_indices)
    shape = term.count_reasons(max_reasons), len(pairs.codes)
    is_selected = (ranks < shape[0]) & ~np.isnan(amounts[order])
    contributions, cells = np.zeros(shape), np.zeros(shape, np.intp)
    targets, sources = (ranks[is_selected], row_indices[is_selected]), order[is_selected]
    contributions[targets], cells[targets] = amounts[sources], codes[sources]
    return contributions, cells


def _select_largest(contributions: Floats, count: int) -> Codes:
    """Return the indices of each column's `count` largest `contributions`, as ranks by rows; of equal ones, the first.

    Positive doubles sort as their bits do. With the index in the lowest bits, a running top needs only maximum and
    minimum, which is several times as fast as sorting each row.
    """
    low_bits = (1 << len(contributions).bit_length()) - 1
    top = np.full((count, contributions.shape[1]), np.iinfo(np.int64).min + low_bits)
    keys, displaced = np.empty_like(top[0]), np.empty_like(top[0])
    for index, amounts in enumerate(contributions):
        np.bitwise_or(amounts.view(np.int64), low_bits, out=keys)
        keys -= index
        for rank, ranked in enumerate(top[: index + 1], 1):
            if rank < count:
                np.minimum(ranked, keys, out=displaced)
            np.maximum(ranked, keys, out=ranked)
            keys, displaced = displaced, keys
    indices: Codes = low_bits - (top & low_bits)
    return indices


def _format_reasons(model: Model, candidates: list[Term], reasons: Codes) -> tuple[pa.Array, Codes]:
    """Return distinct texts such as `colour=red & size=S`, and the index among them of each of `reasons`."""
    cells, candidate_indices = np.divmod(reasons, max(len(candidates), 1))
    texts, text_indices = [pa.array([], pa.string())], np.empty(len(reasons), np.intp)
    for candidate_index, indices in group_indices(candidate_indices).items():
        term = candidates[candidate_index]
        encoders = [model.encoders[encoder_id] for encoder_id in term.encoder_ids]
        parts = [
            pc.binary_join_element_wise(encoder.name, encoder.format_codes(codes), "=")
            for encoder, codes in zip(encoders, split_cells(cells[indices], term.radices), strict=True)
        ]
        text_indices[indices] = sum(map(len, texts)) + np.arange(len(indices))
        texts.append(pc.binary_join_element_wise(*parts, " & "))
    distinct = pc.dictionary_encode(pa.concat_arrays(texts))  # Two candidates may share a bin or a token.
    return distinct.dictionary, to_numpy(distinct.indices).take(text_indices)
