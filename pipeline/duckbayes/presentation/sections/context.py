"""What every section of the report reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from duckbayes.common.scratch import Connection
from duckbayes.model.kernel import Model
from duckbayes.model.stored import StoredModel
from duckbayes.storage.database import Database
from duckbayes.storage.tables import fetch_rows
from duckbayes.storage.versions import Version

Record = dict[str, Any]

MAX_CLASSES = 30
MAX_BARS = 12


@dataclass
class ReportContext:
    """One version of a model, and an open connection to its database."""

    database: Database
    connection: Connection
    version: Version
    model: Model
    stored: StoredModel

    def fetch_view(self, name: str, order: str) -> list[Record]:
        """Return this version's rows of the view nb_all_`name`, sorted by the SQL expression `order`."""
        query = f"from nb_all_{name} where model = ? and version = ? order by {order}"
        return fetch_rows(self.connection, query, [self.version.model, self.version.version])

    @cached_property
    def largest_classes(self) -> list[Record]:
        """The rows of `_nb_classes` that the report shows, largest first."""
        classes = self.stored["classes"].sort_by([("n", "descending"), ("class_id", "ascending")])
        return list(classes[:MAX_CLASSES].to_pylist())

    @cached_property
    def class_names(self) -> dict[int, str]:
        """The names of the same classes, by ascending id."""
        return dict(sorted((row["class_id"], row["class"]) for row in self.largest_classes))

    @cached_property
    def ranking(self) -> list[Record]:
        """The rows of nb_importance, by rank."""
        return self.fetch_view("importance", "rank")
