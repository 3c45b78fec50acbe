"""Expansion of paths that users give."""

import os
from pathlib import Path


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with the home directory for `~` or `~user`. A name such as `~old.csv` is unchanged."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser fails on such a name.
