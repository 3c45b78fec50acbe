"""Object storage URLs, such as s3://bucket/key, as Arrow file systems. Shared by the readers and the writers."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from duckbayes.common.errors import DuckbayesError, UsageError, get_first_line
from duckbayes.io.urls import is_url

_OBJECT_URL = re.compile(r"(s3a?|gs|gcs|abfss?|hdfs)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_CANONICAL_SCHEMES = {"s3a": "s3", "gcs": "gs"}


def is_object_url(text: object) -> bool:
    """Return whether `text` is the URL of a file or directory in object storage or HDFS."""
    return isinstance(text, str) and _OBJECT_URL.match(text) is not None


def get_canonical_url(url: str) -> str:
    """Return `url` with the standard name of its scheme and no trailing slash."""
    scheme, authority, key = _split_url(url)
    return f"{scheme}://{authority}{key}"


def resolve_url(url: str) -> tuple[Any, str]:
    """Return the `pyarrow.fs.FileSystem` of `url` and the path within it.

    The key is literal, as in the providers' command-line tools: it has no percent-encoding and no query string.
    Credentials and the endpoint come from the provider's environment variables and configuration files.
    """
    from pyarrow import fs

    scheme, authority, key = _split_url(url)
    with translate_storage_errors(url, "open"):
        if scheme != "s3":
            filesystem, root = fs.FileSystem.from_uri(f"{scheme}://{authority}/")
            return filesystem, root.rstrip("/") + key
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        # FileSystem.from_uri would ask AWS for the bucket's region even when the environment names another endpoint.
        region = region or ("us-east-1" if endpoint else fs.resolve_s3_region(authority))
        return fs.S3FileSystem(region=region, endpoint_override=endpoint), authority + key


@contextmanager
def translate_storage_errors(url: str, action: str) -> Iterator[None]:
    """Raise a failure of the file system as a DuckbayesError. `action` is a verb, such as "read"."""
    import pyarrow as pa

    try:
        yield
    except (OSError, pa.ArrowException) as error:
        cause = get_first_line(error)
        raise DuckbayesError(
            f"Cannot {action} {url}: {cause}. Check the URL, and the credentials and endpoint in the environment."
        ) from error


def _split_url(url: str) -> tuple[str, str, str]:
    """Return the canonical scheme, the bucket or host, and the key with its leading slash."""
    match = _OBJECT_URL.match(url)
    if not match or not (match[2] or match[1] == "hdfs"):
        raise UsageError("The storage URL names no bucket. Write it as s3://bucket/path.")
    scheme = _CANONICAL_SCHEMES.get(match[1].lower(), match[1].lower())
    if re.match(r"[^/]*:(?!\d+(?:/|$)).*@", match[2] + match[3]):
        raise UsageError(
            f"The {scheme}:// URL contains credentials, which would be stored and logged. Remove them from the URL, "
            "and set them in the environment, for example as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    if re.search(r"\?[\w-]+=", match[3]):
        raise UsageError(
            f"The {scheme}:// URL has a query string. Remove it, and set its parameters in the environment, "
            "for example as AWS_ENDPOINT_URL and AWS_REGION."
        )
    return scheme, match[2], match[3].rstrip("/")


def is_database_url(text: object) -> bool:
    """Return whether `text` is a URL or a connection string that does not refer to an object store."""
    return is_url(text) and not is_object_url(str(text))
