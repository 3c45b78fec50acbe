"""A path in object storage, with the few methods of `pathlib.Path` that file discovery needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any, Self

from pyarrow import fs

from duckbayes.io.filesystem import get_canonical_url, resolve_url


@dataclass(frozen=True, order=True)
class ObjectPath:
    """The object or prefix at `key` in `filesystem`, which the canonical `url` names."""

    url: str
    key: str
    filesystem: Any = field(compare=False)
    listed_info: Any = field(default=None, compare=False)  # From the listing of its parent, which saves a request.

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Return the path of `url`."""
        filesystem, key = resolve_url(url)
        return cls(get_canonical_url(url), key, filesystem)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Self:
        return replace(self, url=f"{self.url}/{name}", key=f"{self.key}/{name}", listed_info=None)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def parents(self) -> list[Self]:
        """The enclosing prefixes, from the nearest to the bucket."""
        depths = range(1, self.url.count("/") - 1)
        return [type(self)(self.url.rsplit("/", n)[0], self.key.rsplit("/", n)[0], self.filesystem) for n in depths]

    def get_info(self) -> Any:
        """Return the `pyarrow.fs.FileInfo`."""
        return self.listed_info or self.filesystem.get_file_info(self.key)

    def is_dir(self) -> bool:
        return bool(self.get_info().type == fs.FileType.Directory)

    def is_file(self) -> bool:
        return bool(self.get_info().is_file)

    def iterdir(self) -> list[Self]:
        infos = self.filesystem.get_file_info(fs.FileSelector(self.key, allow_not_found=True))
        return [replace(self / info.base_name, listed_info=info) for info in infos]

    def match_pattern(self, parts: Sequence[str]) -> Iterator[Self]:
        """Yield the paths below this one that match `parts`, the components of a glob pattern."""
        if not parts:
            yield self
            return
        if parts[0] == "**":
            yield from self.match_pattern(parts[1:] or ["*"])
        for child in self.iterdir() if self.is_dir() else ():
            if child.name.startswith(".") and not parts[0].startswith("."):
                continue
            if parts[0] == "**" and child.is_dir():
                yield from child.match_pattern(parts)
            elif parts[0] != "**" and fnmatchcase(child.name, parts[0]):
                yield from child.match_pattern(parts[1:])
