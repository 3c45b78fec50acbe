"""Options that say where `train` and `score` do their work."""

import sys
from dataclasses import dataclass

from duckbayes.common.errors import UsageError
from duckbayes.config.declare import declare_option


@dataclass(frozen=True)
class EngineOptions:
    """The engine that reads the rows: DuckDB on this machine, or a Spark cluster."""

    engine: str | None = declare_option(
        None, "What reads and counts the rows. [default: duckdb]", choices=("duckdb", "spark")
    )
    master: str | None = declare_option(
        None, "The Spark master, such as spark://host:7077 or yarn. [default: Spark's own setting]", metavar="URL"
    )

    def __post_init__(self) -> None:
        if self.master and self.engine == "duckdb":
            raise UsageError("--master is a setting of Spark. Pass --engine spark with it, or leave it out.")


def is_spark_frame(source: object) -> bool:
    """Return whether `source` is a Spark DataFrame, without importing pyspark."""
    return "pyspark.sql" in sys.modules and isinstance(source, sys.modules["pyspark.sql"].DataFrame)


def is_spark_run(source: object, options: EngineOptions) -> bool:
    """Return whether Spark processes `source`, which may be a list of sources, under `options`."""
    if not any(map(is_spark_frame, source if isinstance(source, list | tuple) else [source])):
        return options.engine == "spark" or bool(options.master)
    if options.engine == "duckdb":
        raise UsageError("A Spark DataFrame needs the spark engine. Leave `engine` out, or pass frame.toArrow().")
    return True
