"""Replays a time-ordered table through the nightly job, and injects faults. bench/gates.py uses it too."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from duckbayes.common.errors import DuckbayesError
from duckbayes.jobs.run import run_job
from duckbayes.storage.database import Database

JOB = """
[load]
dataset = "records"
sources = "labelled/*.csv"

[train]
label = "class"

[score]
sources = "incoming/{date}.csv"
into = "scores"
"""


@dataclass(frozen=True)
class ReplayData:
    """A public data set, a column that predicts its label well, and two that do and are swapped."""

    path: str
    recoded_column: str
    swapped_columns: tuple[str, str]


REPLAYS = {
    "bank-marketing": ReplayData("clean/bank-marketing.csv", "duration", ("duration", "balance")),
    "flight-delay": ReplayData("raw/flight-delay.csv", "time_hour", ("time_hour", "carrier")),
    "bike-demand": ReplayData("raw/bike-demand.csv", "started_at", ("started_at", "temperature")),
    "hotel-room": ReplayData("raw/hotel-room.csv", "avg_price_per_room", ("avg_price_per_room", "adults")),
}
LABEL_FAULTS = ("shuffled", "flipped", "respelled", "truncated")
COLUMN_FAULTS = ("recoded", "swapped")


def inject_fault(rows, fault, data, generator):
    """Return `rows` with `fault`, and the text by which the job must name it."""
    labels = rows["class"]
    classes = labels.value_counts().index
    if fault == "shuffled":
        return rows.assign(**{"class": generator.permutation(labels)}), "shuffled"
    if fault == "flipped":
        return rows.assign(**{"class": labels.replace({classes[0]: classes[1], classes[1]: classes[0]})}), "flipped"
    if fault == "respelled":
        spelling = classes[1][0].upper() if len(classes[1]) > 1 else f"room {classes[1]}"
        is_respelled = (labels == classes[1]) & ((labels == classes[1]).cumsum() % 4 == 1)
        return rows.assign(**{"class": labels.mask(is_respelled, spelling)}), repr(spelling)
    if fault == "truncated":
        return rows[:15], "truncated"
    if fault == "recoded":
        codes = pd.Series(pd.factorize(rows[data.recoded_column])[0], rows.index)
        return rows.assign(**{data.recoded_column: "code_" + codes.astype(str)}), repr(data.recoded_column)
    first, second = data.swapped_columns
    return rows.assign(**{first: rows[second], second: rows[first]}), repr(first)


class Replay:
    """A job in `directory` whose night n loads slice n of the file `path`, and scores slice n + 1."""

    def __init__(self, directory, path, slice_count=20):
        rows = pd.read_csv(path, dtype=str, keep_default_na=False)
        rows.insert(0, "id", [f"r{index}" for index in range(len(rows))])
        self.directory = Path(directory)
        self.slices = [rows.iloc[indices] for indices in np.array_split(np.arange(len(rows)), slice_count)]
        for name in ("labelled", "incoming"):
            (self.directory / name).mkdir(parents=True)
        (self.directory / "job.toml").write_text(JOB, encoding="utf-8")

    def write_labelled(self, night, rows):
        rows.to_csv(self.directory / "labelled" / f"{night:03}.csv", index=False)

    def run_night(self, night, labelled=None, incoming=None):
        """Return the record of the run, with `labelled` and `incoming` in place of the night's slices if given."""
        run_date, records = date(2027, 1, 1) + timedelta(int(night)), []
        labelled = self.slices[night] if labelled is None else labelled
        incoming = self.slices[night + 1] if incoming is None else incoming
        self.write_labelled(night, labelled)
        incoming.drop(columns="class").to_csv(self.directory / "incoming" / f"{run_date}.csv", index=False)
        with suppress(DuckbayesError):  # The record has the error.
            database = Database(db=self.directory / "replay.duckdb")
            run_job(database, self.directory / "job.toml", date=run_date, on_finish=records.append)
        return records[0]

    def run_trial(self, night, labelled=None, incoming=None):
        """Return what `run_night` does, and then restore the database."""
        database, backup = self.directory / "replay.duckdb", self.directory / "backup.duckdb"
        shutil.copy(database, backup)
        record = self.run_night(night, labelled, incoming)
        backup.replace(database)
        return record
