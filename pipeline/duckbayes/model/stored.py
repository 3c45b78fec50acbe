"""A model version as plain, versioned data, for the database and for pickles."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from duckbayes.common.serialization import deserialize_table, serialize_table

PARTS = ("versions", "classes", "columns", "codings", "levels", "spellings", "terms", "counts", "moments")
LABEL_CODING = -1


class StoredModel(dict[str, pa.Table]):
    """For each of PARTS, the version's rows of the table `_nb_<part>`, without their id.

    Formats only add nullable columns, so the parts of an older format are valid as they are.
    """

    @classmethod
    def from_data(cls, data: Mapping[str, bytes]) -> "StoredModel":
        """Return the model that `to_data` returned `data` for."""
        return cls({part: deserialize_table(stream) for part, stream in data.items()})

    def to_data(self) -> dict[str, bytes]:
        """Return each part as an Arrow IPC stream."""
        return {part: serialize_table(table) for part, table in self.items()}

    @property
    def header(self) -> dict[str, Any]:
        """The version's row of `_nb_versions`."""
        return dict(self["versions"].to_pylist()[0])

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(self.header["settings"]))

    @property
    def columns(self) -> list[dict[str, Any]]:
        """The version's rows of `_nb_columns`, in the order of the training data."""
        return list(self["columns"].sort_by("position").to_pylist())

    def with_settings(self, changes: Mapping[str, Any]) -> "StoredModel":
        """Return a copy whose settings are updated with `changes`."""
        header = self.header | {"settings": json.dumps(self.settings | dict(changes), ensure_ascii=False)}
        return StoredModel(self | {"versions": pa.Table.from_pylist([header])})
