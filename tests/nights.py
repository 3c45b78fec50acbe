"""A small job and its data, for the tests of jobs/ and monitoring/."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd


def make_records(row_count, first_id=0):
    """Return rows whose `colour` predicts `class` strongly and whose `size` does weakly. `first_id` is the seed."""
    generator = np.random.default_rng(first_id)
    is_positive = generator.random(row_count) < 0.4
    return pd.DataFrame(
        {
            "id": [f"r{first_id + index}" for index in range(row_count)],
            "colour": np.where(generator.random(row_count) < np.where(is_positive, 0.9, 0.1), "red", "blue"),
            "size": np.where(generator.random(row_count) < np.where(is_positive, 0.6, 0.4), "L", "S"),
            "class": np.where(is_positive, "yes", "no"),
        }
    )


def flip_labels(rows):
    return rows.assign(**{"class": rows["class"].map({"yes": "no", "no": "yes"})})


def shuffle_labels(rows):
    return rows.assign(**{"class": np.random.default_rng(0).permutation(rows["class"])})


def get_run_date(night):
    return date(2026, 12, 31) + timedelta(night)


class NightlyJob:
    """A job file in `directory` that loads labelled/*.csv, trains, and scores incoming/{date}.csv into `scores`."""

    def __init__(self, sh, directory=".", **sections):
        self.sh, self.directory = sh, Path(directory)
        self.path = self.directory / "job.toml"
        for name in ("labelled", "incoming"):
            (self.directory / name).mkdir(parents=True, exist_ok=True)
        self.write_file(**sections)

    def write_file(self, top="", load="", train="", score="into = 'scores'"):
        """Write the job file, with further keys for each section."""
        self.path.write_text(
            f"{top}\n[load]\ndataset = 't'\nsources = 'labelled/*.csv'\n{load}\n[train]\nlabel = 'class'\n{train}\n"
            f"[score]\nsources = 'incoming/{{date}}.csv'\n{score}\n",
            encoding="utf-8",
        )

    def write_labelled(self, name, rows):
        rows.to_csv(self.directory / "labelled" / f"{name}.csv", index=False)

    def write_incoming(self, night, rows):
        path = self.directory / "incoming" / f"{get_run_date(night)}.csv"
        rows.drop(columns="class", errors="ignore").to_csv(path, index=False)

    def run_night(self, night, labelled=None, incoming=None, code=0):
        """Write the night's files, run it, and return its record with its `stderr`. By default it scores 120 rows."""
        if labelled is not None:
            self.write_labelled(get_run_date(night), labelled)
        self.write_incoming(night, make_records(120, 1_000_000 + 1000 * night) if incoming is None else incoming)
        result = self.sh(["run", self.path, "--date", get_run_date(night), "--json"], code=code)
        return json.loads(result.stdout) | {"stderr": result.stderr}
