"""Finds or starts a Spark session, and translates its errors."""

import os
import re
import shutil
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from duckbayes.common.errors import DuckbayesError, UsageError
from duckbayes.common.redaction import redact_passwords

Session = Any  # pyspark.sql.SparkSession
Frame = Any  # pyspark.sql.DataFrame

_QUIET = {"spark.log.level": "OFF"}  # Otherwise each error would print a Java stack trace.
_LOOPBACK = {"spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}


def is_url(text: str) -> bool:
    """Return whether Spark takes `text` for a URL, which may have a single slash, as dbfs:/events has."""
    return re.match(r"[A-Za-z][\w+.-]+:/", text) is not None


def find_missing_dependency() -> str | None:
    """Return a message that names what to install before Spark can run, or None."""
    if find_spec("pyspark") is None:
        return "The spark engine needs pyspark and Java 17 or later. Install Java, and: pip install pyspark"
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=Path(java_home, "bin") if java_home else None):
        location = f"JAVA_HOME ({java_home})" if java_home else "the PATH"
        return (
            f"The spark engine needs Java, and there is none in {location}. Install Java 17 or later, or set JAVA_HOME."
        )
    return None


@contextmanager
def open_session(master: str | None = None, active_session: Session = None) -> Iterator[Session]:
    """Yield `active_session`, the session of this process, or else a new one on `master` that lasts for the block."""
    if active_session is None and (problem := find_missing_dependency()):
        raise DuckbayesError(problem)
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    if active_session is None and SparkContext._active_spark_context:
        active_session = SparkSession.builder.getOrCreate()
    if (master or "").startswith("sc://") or "connect" in type(active_session).__module__:
        raise UsageError("Spark Connect is not supported. Use a classic session, with a master such as yarn.")
    if active_session is not None and master and master != active_session.sparkContext.master:
        raise UsageError(
            f"This process already runs Spark on {active_session.sparkContext.master}, not {master}. "
            "Leave --master out, or stop that session first."
        )
    with translate_spark_errors():
        spark = active_session or _start_session(master)
    try:
        yield spark
    finally:
        if active_session is None:
            spark.stop()


def _start_session(master: str | None) -> Session:
    from pyspark import SparkConf, SparkContext
    from pyspark.find_spark_home import _find_spark_home
    from pyspark.sql import SparkSession

    if master and master.startswith("local-cluster"):  # Its workers take these from the environment alone.
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("SPARK_HOME", _find_spark_home())
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    # Only a running JVM knows what spark-defaults.conf and spark-submit have set, and those come first.
    SparkContext._ensure_initialized(conf=SparkConf().setMaster(master) if master else None)
    settings = SparkConf().setAppName("duckbayes").set("spark.ui.showConsoleProgress", "false")
    settings.setMaster(master or settings.get("spark.master", "local[*]"))
    is_local = settings.get("spark.master").startswith("local")
    for name, value in (_QUIET | _LOOPBACK if is_local else _QUIET).items():
        settings.setIfMissing(name, value)
    spark = SparkSession.builder.config(conf=settings).getOrCreate()
    if is_local:  # Its workers can run the interpreter that has the package.
        spark.sparkContext.pythonExec = os.environ.get("PYSPARK_PYTHON", sys.executable)
    return spark


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise Spark's errors as DuckbayesError. One that a task raised keeps the message that it has on one machine."""
    from py4j.protocol import Py4JError  # type: ignore[import-untyped,import-not-found,unused-ignore]
    from pyspark.errors import PySparkException

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # No pandas is used here.
            yield
    except (PySparkException, Py4JError) as error:
        raise _parse_error(str(error)) from error


def _parse_error(trace: str) -> DuckbayesError:
    if task_errors := re.findall(r"^\s*duckbayes\.[\w.]+\.(\w+Error): (.*)", trace, re.MULTILINE):
        kind, message = task_errors[-1]
        return UsageError(message) if kind == "UsageError" else DuckbayesError(message)
    if absent := re.search(r"No module named '(\w+)", trace):
        return DuckbayesError(
            f"Spark's executors cannot import {absent[1]}. Install duckbayes on every worker, or ship an environment "
            "with spark.archives, and point PYSPARK_PYTHON at its Python."
        )
    if "JAVA_GATEWAY_EXITED" in trace:
        return DuckbayesError("Spark did not start. Check --master, and that Java is version 17 or later.")
    causes = re.findall(r"^(?:Caused by: |: |\s*)([\w.]+(?:Error|Exception): .+)", trace, re.MULTILINE)
    cause = causes[-1] if causes else trace.strip().partition("\n")[0]
    return DuckbayesError(
        f"Spark failed: {redact_passwords(cause).rstrip('.')}. Nothing was changed. Spark's logs say more."
    )
