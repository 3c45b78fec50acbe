"""LightGBM at its defaults, fed Arrow dictionary codes as native categories.

peer_lightgbm.py train INPUT MODEL.pkl
peer_lightgbm.py score INPUT MODEL.pkl OUT.parquet
"""

import pickle
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from peer_sklearn import read_source


def codes(table: pa.Table, levels: dict[str, pa.Array]) -> np.ndarray:
    """Single precision and by rows, which LightGBM takes without a copy. An unseen value is missing."""
    matrix = np.empty((len(table), len(levels)), np.float32)
    for i, (name, known) in enumerate(levels.items()):
        column = table[name].chunk(0)
        matrix[:, i] = pc.index_in(column.dictionary, known).to_numpy(zero_copy_only=False)[column.indices.to_numpy()]
    return matrix


def train(source: str, model_path: str) -> None:
    table = read_source(source)
    levels = {name: table[name].chunk(0).dictionary for name in table.column_names if name != "class"}
    label = table["class"].chunk(0)
    rows = lightgbm.Dataset(
        codes(table, levels), label.indices.to_numpy(), categorical_feature=list(range(len(levels)))
    )
    classes = len(label.dictionary)
    objective = {"objective": "multiclass", "num_class": classes} if classes > 2 else {"objective": "binary"}
    model = lightgbm.train(objective | {"verbose": -1}, rows)
    Path(model_path).write_bytes(pickle.dumps((model, levels, label.dictionary)))


def score(source: str, model_path: str, out: str) -> None:
    model, levels, classes = pickle.loads(Path(model_path).read_bytes())
    posterior = model.predict(codes(read_source(source), levels))
    if posterior.ndim == 1:
        posterior = np.column_stack([1 - posterior, posterior])
    columns = {"prediction": classes.take(posterior.argmax(1)), "probability": posterior.max(1)}
    columns |= {f"p_{name}": posterior[:, i] for i, name in enumerate(classes.to_pylist())}
    pq.write_table(pa.table(columns), out, use_dictionary=["prediction"])


if __name__ == "__main__":
    {"train": train, "score": score}[sys.argv[1]](*sys.argv[2:])
