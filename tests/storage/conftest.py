"""Fixtures of the storage tests."""

from pathlib import Path

import duckbayes
import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def database(sh):
    """The Python API of the database that `sh` uses."""
    return duckbayes.connect()


@pytest.fixture
def make_records():
    """A function that returns the rows `start` to `stop` of a fixed table of `id,colour,size,class`."""

    def build_frame(start, stop, seed=0):
        choices = np.random.default_rng(seed).integers(2, size=(stop, 3))
        columns = {
            "id": [f"customer-{index:04}" for index in range(stop)],
            "colour": np.take(["red", "blue"], choices[:, 0]),
            "size": np.take(["S", "L"], choices[:, 1]),
            "class": np.take(["yes", "no"], choices[:, 2]),
        }
        return pd.DataFrame(columns)[start:]

    return build_frame


@pytest.fixture
def write_file():
    """A function that writes a frame to a CSV or Parquet file, and returns the path."""

    def write_frame(path, frame):
        (frame.to_parquet if Path(path).suffix == ".parquet" else frame.to_csv)(path, index=False)
        return path

    return write_frame
