"""The run log: nb_runs and nb_drift."""

from dataclasses import asdict, astuple, dataclass, field
from datetime import date, datetime
from typing import Any

from duckbayes.common.scratch import Connection
from duckbayes.common.templates import render_sql
from duckbayes.monitoring.drift import Drift
from duckbayes.monitoring.gates import ScoreResult
from duckbayes.services.status import format_dates
from duckbayes.storage import tables

_DETAILS = ("drift", "held_out", "performance", "repeating_batches")


@dataclass
class Run:
    """A row of nb_runs, and the fields in _DETAILS, which are not stored in it."""

    job: str
    night: date
    started_at: datetime
    run: int = 0
    finished_at: datetime | None = None
    status: str = "running"
    model: str | None = None
    version: int | None = None
    rows_loaded: int = 0
    rows_in: int = 0
    rows_out: int = 0
    unseen: int = 0
    missing: int = 0
    error: str | None = None
    name: str | None = None
    candidate: int | None = None
    promoted: bool | None = None
    quarantined: list[int] = field(default_factory=list)
    note: str | None = None
    drift: list[Drift] = field(default_factory=list)
    held_out: dict[str, float] | None = None
    performance: list[dict[str, Any]] = field(default_factory=list)
    repeating_batches: list[int] = field(default_factory=list)  # New batches that largely replace earlier rows.

    def record_statistics(self, result: ScoreResult) -> None:
        """Copy the row and cell counts and the drift of a scoring pass."""
        statistics = result.statistics
        self.rows_in, self.drift = statistics.row_count, result.drift
        self.unseen, self.missing = statistics.unseen_count, statistics.missing_count

    def add_note(self, text: str) -> None:
        self.note = f"{self.note}\n{text}" if self.note else text

    def to_json(self) -> dict[str, Any]:
        """Return the record with JSON's types. `run` is None if the run never reached the database."""
        record = asdict(self, dict_factory=format_dates) | {"performance": list(map(format_dates, self.performance))}
        del record["repeating_batches"]
        return record | {"run": self.run or None}


def start_run(connection: Connection, run: Run) -> None:
    """Number and record `run`. The file has one writer, so any other run that is still running has died."""
    connection.execute(
        "update _nb_runs set status = 'interrupted', error = 'The process ended before the run did.' "
        "where status = 'running'"
    )
    [(run.run,)] = connection.execute("select coalesce(max(run), 0) + 1 from _nb_runs").fetchall()
    save_run(connection, run)


def save_run(connection: Connection, run: Run) -> None:
    """Write or rewrite the rows of `run` in _nb_runs and _nb_drift."""
    row = {name: value for name, value in vars(run).items() if name not in _DETAILS}
    for table in ("_nb_runs", "_nb_drift"):
        connection.execute(f"delete from {table} where run = ?", [run.run])
    connection.execute(f"insert into _nb_runs ({', '.join(row)}) values ({', '.join('?' * len(row))})", [*row.values()])
    if run.drift:
        columns = [list(column) for column in zip(*map(astuple, run.drift), strict=True)]
        connection.execute(f"insert into _nb_drift select ?{', unnest(?)' * len(columns)}", [run.run, *columns])


def find_overlapping_run(connection: Connection, run: Run) -> int | None:
    """Return the run of the same job and night that succeeded while `run` waited for the file, if any."""
    query = "select max(run) from _nb_runs where job = ? and night = ? and status = 'succeeded' and finished_at >= ?"
    number: int | None = connection.execute(query, [run.job, run.night, run.started_at]).fetchall()[0][0]
    return number


def list_earlier_runs(connection: Connection, run: Run, model: str) -> list[Run]:
    """Return the earlier runs that had the job name of `run` and used `model`, oldest first."""
    query = "from _nb_runs where name = ? and model = ? and run < ? order by run"
    return [Run(**row) for row in tables.fetch_rows(connection, query, [run.name, model, run.run])]


def list_batches_loaded_before(connection: Connection, dataset: str, cutoff: date) -> list[int]:
    """Return the batches of `dataset` whose night is before `cutoff`. Without a run, that is the day of the load."""
    parameters = {"dataset": dataset, "cutoff": cutoff}
    return [batch for (batch,) in connection.execute(render_sql("jobs/expired_batches"), parameters).fetchall()]
