"""The array helpers that replace a slower NumPy call give its result."""

import numpy as np
import pytest
from duckbayes.common.arrays import factorize_keys, search_cuts


@pytest.mark.parametrize("cut_count", [0, 1, 11, 47, 48, 95, 96, 203, 256, 5_000])
def test_search_cuts_equals_searchsorted(cut_count):
    generator = np.random.default_rng(cut_count)
    cuts = np.sort(generator.normal(size=cut_count))
    numbers = np.concatenate([generator.normal(size=2_000), cuts, [np.nan, np.inf, -np.inf]])
    for last_cuts in ([], [np.inf]):
        all_cuts = np.append(cuts, last_cuts)
        assert search_cuts(all_cuts, numbers).tolist() == np.searchsorted(all_cuts, numbers).tolist()


@pytest.mark.parametrize(("size", "limit"), [(0, 1), (100, 30), (100, 10**9)])
def test_factorize_keys_equals_unique(size, limit):
    codes = np.random.default_rng(0).integers(limit, size=size)
    for actual, expected in zip(factorize_keys(codes), np.unique(codes, return_inverse=True), strict=True):
        assert actual.tolist() == expected.tolist()
