"""Write a workload of another shape: make_shape.py SHAPE OUT.parquet ROWS. The label is `class`."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from make_workload import make_workload

generator = np.random.default_rng(1)


def make_million_categories(column: pa.Array, index: int) -> pa.Array:
    if index:
        return column
    size = len(column) // 3  # Each value occurs three times.
    return pa.array([f"user_{value}" for value in range(size)]).take(generator.permutation(len(column)) % size)


def make_numeric(column: pa.Array, index: int) -> pa.Array:
    if index % 5 == 0:
        return column
    signal = pc.dictionary_encode(column).indices.to_numpy() % 7
    return pa.array(np.round(generator.lognormal(signal / 7 + 4, 1), 2))


def make_missing(column: pa.Array, index: int) -> pa.Array:
    return pc.if_else(generator.random(len(column)) < 0.9, None, column)


def make_long_values(column: pa.Array, index: int) -> pa.Array:
    return pc.binary_join_element_wise("東京都千代田区丸の内一丁目 Größe und Maße", column, " – ")


def make_variants(column: pa.Array, index: int) -> pa.Array:
    variant = generator.integers(0, 10, len(column))
    spaced = pc.binary_join_element_wise(column, "", " ")
    return pc.if_else(variant == 0, pc.utf8_upper(column), pc.if_else(variant == 1, spaced, column))


def make_texts(labels: pa.Array, vocabulary_size: int, max_words: int, separator: str) -> pa.Array:
    """Return a text per label, of words with Zipf frequencies whose ranks shift by class for a third of them."""
    letters = generator.integers(97, 123, (vocabulary_size, 9), np.uint8)
    vocabulary = pa.array([bytes(word[: 3 + index % 7]).decode() for index, word in enumerate(letters)])
    lengths = generator.integers(max_words // 4, max_words + 1, len(labels))
    class_ids = pc.dictionary_encode(labels).indices.to_numpy().repeat(lengths)
    ranks = generator.zipf(1.2, len(class_ids)) + class_ids * 7 * (generator.random(len(class_ids)) < 1 / 3)
    words = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()), vocabulary.take(ranks % vocabulary_size))
    return pc.binary_join(words, separator)


def make_mixed(table: pa.Table) -> pa.Table:
    """Return five categorical columns of `table`, a column of each other kind, and the label."""
    labels, row_count = table["class"].chunk(0), len(table)
    prices = make_numeric(table.column(1).chunk(0), 1).cast(pa.string())
    columns = {
        "id": np.arange(row_count),
        "created": np.datetime64("2025-01-01T00:00:00") + np.sort(generator.integers(0, 730 * 86_400, row_count)),
        "price": pc.binary_join_element_wise("$", prices, ""),
        "flags": make_texts(labels, 40, 4, ";"),
        "note": make_texts(labels, 50_000, 16, " "),
    }
    return pa.table(columns | {name: table[name] for name in [*table.column_names[:5], "class"]})


COLUMN_SHAPES = {
    function.__name__.removeprefix("make_"): function
    for function in (make_million_categories, make_numeric, make_missing, make_long_values, make_variants)
}


def write_shape(shape: str, path: Path, row_count: int) -> None:
    table = make_workload(row_count).combine_chunks()
    if shape == "small_files":
        path.mkdir()
        size = row_count // 1000
        for index in range(1000):
            pq.write_table(table.slice(index * size, size), path / f"part-{index:04}.parquet")
        return
    if shape == "texts":
        table = pa.table({"text": make_texts(table["class"].chunk(0), 50_000, 20, " "), "class": table["class"]})
    elif shape == "mixed":
        table = make_mixed(table)
    else:
        features = [COLUMN_SHAPES[shape](column.chunk(0), index) for index, column in enumerate(table.columns[:-1])]
        table = pa.table([*features, table["class"]], table.column_names)
    pq.write_table(table, path, row_group_size=122_880)


if __name__ == "__main__":
    write_shape(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
