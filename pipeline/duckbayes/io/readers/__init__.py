"""The one reader: files, directories, standard input, databases and in-memory tables, as Arrow batches."""

from duckbayes.io.readers.find import NoInputError, find_sources
from duckbayes.io.readers.format_counts import has_local_format
from duckbayes.io.readers.records import Records
from duckbayes.io.readers.source import Source
from duckbayes.io.readers.stream import from_arrow

__all__ = ["NoInputError", "Records", "Source", "find_sources", "from_arrow", "has_local_format"]
