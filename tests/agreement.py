"""Awkward data and models, on which every way to score outside Python must agree with `score`."""

import random
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from duckbayes.config.commands import ExportConfig, ScoreConfig, TrainConfig, build_config
from duckbayes.services.export import export_model
from duckbayes.services.score import score_to_memory
from duckbayes.services.train import train_model
from duckbayes.storage.database import Database

MODELS = {
    "naive": {},
    "auto": {"method": "auto"},
    "gaussian": {"gaussian": ["amount"], "prior": "uniform"},
    "gaps": {"missing": "category", "null": ["n.a.", "-999"]},
    "exact": {"exact": True, "missing": "category", "bins": 50},
    "unsmoothed": {"alpha": 0},
}
QUOTED = ["O'Brien", 'say "hi"', "back\\slash", "end\\", "'); drop table t; --", "${env:HOME}", "100%:s?", "<a>&"]
COLOURS = ["red", "Red", " red ", "grün", "青", "blue", "n.a.", None]
CLASSES = ["it's", "a\\b", 'No "3"']


def rows(count, seed):
    """The label follows `colour` and `who` together, so that auto combines them, and `rare` rules classes out."""
    draw = random.Random(seed)
    records = []
    for number in range(count):
        who, colour = draw.randrange(len(QUOTED)), draw.randrange(len(COLOURS))
        label = (who + (colour > 2)) % 3 if draw.random() < 0.9 else draw.randrange(3)
        amount = draw.choice([0, -999, None, *(round(draw.gauss(20 * label, 15), 2) for _ in range(5))])
        records.append(
            {
                "key": number,
                'who "said"': QUOTED[who],
                "Colour": COLOURS[colour],
                "amount": None if amount is None else str(amount),
                "rare": draw.choice([f"only {label}", "1", "2"]),
                "flag": ["true", "false", "true"][label],
                "label": CLASSES[label],
            }
        )
    return records


def new_rows():
    """Rows like those of training, then odd cells one at a time, then a duplicate."""
    records = rows(80, seed=2)
    odd = {
        "Colour": ["never seen", "", "  ", "BLUE", "N.A.", "nan"],
        "amount": ["NA", "", " 12.5 ", "1e6", "-1e200", "1e-200", "-999.0", "lots", "1e999", "1_0", "12 apples"],
        "rare": ["1.0", "3", "only 0", "only 1", "only 2"],
    }
    records += [records[0] | {column: cell} for column, cells in odd.items() for cell in cells]
    records.append(dict.fromkeys(records[0]))
    records = [record | {"key": number} for number, record in enumerate(records)]
    return pa.Table.from_pylist([*records, records[-2]])


@dataclass
class Models:
    """A file that holds MODELS and the table `fresh`."""

    path: Path

    @property
    def database(self):
        return Database(db=self.path)

    def expected(self, model, table=None):
        """The rows that `score` gives."""
        source = new_rows() if table is None else table
        return score_to_memory(
            self.database, model, [source], build_config(ScoreConfig, {"allow_unseen": True})
        ).to_pylist()

    def export(self, model, **options):
        return export_model(self.database, model, build_config(ExportConfig, options))


_built = []


def build(tmp_path_factory):
    """The models, trained once for all test files."""
    if not _built:
        built = Models(tmp_path_factory.mktemp("models") / "models.duckdb")
        training = pa.Table.from_pylist(rows(600, seed=1))
        for name, options in MODELS.items():
            train_model(
                built.database,
                training,
                build_config(TrainConfig, {"name": name, "label": "label", "id": ["key"], **options}),
            )
        with duckdb.connect(built.path) as connection:
            connection.from_arrow(new_rows()).create("fresh")
        _built.append(built)
    return _built[0]


def assert_agree(actual, expected, columns=None):
    """The same rows in the same order, in these columns or in all that `score` gave."""
    assert len(actual) == len(expected) > 0
    for actual_row, expected_row in zip(actual, expected, strict=True):
        names = columns or expected_row
        expected_cells = pytest.approx({name: expected_row[name] for name in names}, abs=1e-9)
        assert {name: actual_row[name] for name in names} == expected_cells, actual_row


def records(cursor):
    """A DB-API cursor's rows, as dictionaries."""
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]
