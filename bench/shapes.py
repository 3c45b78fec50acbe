"""The whole job on shapes of data other than the headline's."""

from collections.abc import Iterator

from harness import Measurement, get_shape, get_workload
from job import compare_steps, measure_steps


def run_section() -> Iterator[Measurement]:
    both = ("sklearn", "polars")
    shapes = {  # The Polars script has no bins and no tokenizer.
        "2,000 features, 50,000 rows": (lambda: get_workload(50_000, features=2_000), both),
        "200 classes, 300,000 rows": (lambda: get_workload(300_000, classes=200), both),
        "A million categories, 3M rows": (lambda: get_shape("million_categories", 3_000_000), both),
        "16 of 20 features numeric, 2M rows": (lambda: get_shape("numeric", 2_000_000), ("sklearn",)),
        "90% of cells missing, 3M rows": (lambda: get_shape("missing", 3_000_000), both),
        "Long non-ASCII values, 2M rows": (lambda: get_shape("long_values", 2_000_000), both),
        "Mixed case and spaces, 3M rows": (lambda: get_shape("variants", 3_000_000), both),
        "1,000 files of 1,000 rows": (lambda: get_shape("small_files", 1_000_000), both),
        "CSV output, 3M rows": (lambda: get_workload(3_000_000), both),
        "1M short texts": (lambda: get_shape("texts", 1_000_000), ("text",)),
    }
    for name, (get_source, peers) in shapes.items():
        output = "out.csv" if name.startswith("CSV") else "out.parquet"
        yield from compare_steps(name, measure_steps(get_source(), peers, output, has_insert=True), peers)
