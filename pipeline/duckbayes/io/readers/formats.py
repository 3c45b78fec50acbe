"""Detection of a file's format by its signature, because exports are often misnamed and a pipe has no name."""

import re
from contextlib import ExitStack
from pathlib import PurePath

from duckbayes.common.errors import DuckbayesError
from duckbayes.config.io import ReadOptions
from duckbayes.io.readers.content import Content
from duckbayes.io.readers.stream import RawSource

_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:```\w*\s*)?(?:\[\s*)?\{\s*(?:"[^\n]*"\s*:|\})')
_CONVERT = "Convert it to Parquet or CSV"
_UNSUPPORTED_FORMATS = {  # Signature: (description, hint).
    rb"SQLite format 3\0": ("a SQLite database", "Give it as sqlite:///PATH, with --table or --query"),
    rb"(?s).{8}DUCK[^\w ]\0": ("a DuckDB database", "Give it as duckdb:///PATH, with --table or --query"),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": ("a Stata file", f"{_CONVERT}, for example with pandas.read_stata"),
    rb"\$FL[23]@\(#\)": ("an SPSS file", f"{_CONVERT}, for example with pandas.read_spss"),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB": ("a SAS file", f"{_CONVERT}, for example with pandas.read_sas"),
    rb"(?i)(?:\s|%[^\n]*\n)*+@relation\s": ("an ARFF file", f"{_CONVERT}, for example with scipy.io.arff.loadarff"),
    rb"RD[XAB][23]\n|X\n\0\0\0[\x02\x03]": ("an R data file", f"{_CONVERT}, for example with write.csv"),
    rb"ARROW1\0|\xff{4}|FEA1\0": ("an Arrow IPC or Feather file", f"{_CONVERT}, for example with pandas.read_feather"),
    rb"ORC[\x00-\x08\x0a-\x1f].{0,64}[\x00-\x08]": ("an ORC file", f"{_CONVERT}, for example with pandas.read_orc"),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"\x89HDF|MATLAB \d|\x93NUMPY": ("an HDF5, MATLAB or NumPy file", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb"\0\x01\0\0Standard (?:Jet|ACE) DB": ("an Access database", "Export its table as CSV"),
    rb"(?s)7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]": ("an archive", "Unpack it"),
    rb"version https://git-lfs": ("a Git LFS pointer", "Run `git lfs pull`"),
    rb"%PDF-|\x89PNG|\xff\xd8\xff": ("a PDF file or an image", "Export the table as CSV"),
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)\b": ("HTML or XML", "Save the table as CSV or .xlsx"),
    rb"\s*\xe2[\x94\x95].\xe2[\x94\x95]": ("a table drawn for a terminal", "Export it as CSV"),
}


def open_content(content: Content, options: ReadOptions, stack: ExitStack) -> RawSource:
    """Open `content` with the reader of its format. Temporary files last until `stack` is closed."""
    with content.open_decompressed() as stream:
        head = stream.read(1 << 14)
        is_parquet = head.startswith(b"PAR1") and not head[4:5].isalnum()
        is_workbook = head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        if content.compression and (is_parquet or is_workbook):  # Both need random access.
            content = Content.from_bytes(content.name, head + stream.read())
    if not head:
        raise DuckbayesError(f"{content.name} is empty. Check the step that wrote it.")
    if is_parquet:
        from duckbayes.io.readers.parquet import open_parquet

        return open_parquet(content)
    if is_workbook:
        from duckbayes.io.readers.workbook import open_workbook

        return open_workbook(content, options)
    for signature, (description, hint) in _UNSUPPORTED_FORMATS.items():
        if re.match(signature, head):
            raise DuckbayesError(f"{content.name} is {description}, which cannot be read as a source. {hint}.")
    suffixes = [suffix.lower() for suffix in PurePath(content.name).suffixes[-2:]]
    if suffixes[-1:] in ([".parquet"], [".xlsx"]):
        raise DuckbayesError(
            f"{content.name} is not a {suffixes[-1]} file inside. Export it again or, if it is text, rename it to .csv."
        )
    if _JSON_START.match(head) or ({".json", ".jsonl", ".ndjson"} & set(suffixes) and ".csv" not in suffixes):
        from duckbayes.io.readers.json_records import open_json

        return open_json(content, stack)
    from duckbayes.io.readers.delimited import open_delimited

    return open_delimited(content, options)
