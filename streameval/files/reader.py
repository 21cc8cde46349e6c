"""Detecting a file's format, and handing the file to the reader for that format.

A reader is imported only for a file of its format, since their libraries are slow to load.
"""

import re
from collections.abc import Callable, Iterator

from streameval.decode.fields import Fields
from streameval.errors import UsageError
from streameval.events.raw import RawColumns
from streameval.files.dialect import Dialect
from streameval.files.opener import WORKBOOK_MARKS, OpenFile, Text

#: The first bytes of formats that are refused: xz, zstd and bzip2; then Avro and Arrow.
_UNREAD = {
    (b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9"): "compressed, but not by gzip; pipe it in unpacked",
    (b"Obj\x01", b"ARROW1"): "an Avro or Arrow file; convert it to Parquet",
}
_JSON_STARTS = ("{", "[", '"{\\"', "```json")
_ARFF = re.compile(r"(?:%.*+\s*+)*+@relation\s", re.IGNORECASE)


def read_file(
    source: OpenFile, fields: Fields, dialect: Dialect, advance: Callable[[int], None]
) -> Iterator[RawColumns]:
    """Return a file's rows in batches. Parquet reports its progress to `advance`, in bytes."""
    if source.head.startswith(b"PAR1\x15"):  # Parquet's magic bytes, and a Thrift header's first.
        from streameval.files.parquet import read_parquet

        return read_parquet(source, fields, advance, dialect.zone)
    if source.head.startswith(WORKBOOK_MARKS):
        from streameval.files.workbook import read_workbook

        return read_workbook(source, fields, dialect)
    for marks, what in _UNREAD.items():
        if source.head.startswith(marks):
            raise UsageError(f"it is {what}")
    text = Text(source, dialect.encoding)
    if not (head := text.peek().lstrip()):
        raise UsageError("it is empty")
    if _ARFF.match(head):
        raise UsageError("it is ARFF, which is not read; save it as CSV, as Weka's CSVSaver does")
    looks_like_json = source.suffix not in (".csv", ".tsv") and head.startswith(_JSON_STARTS)
    if looks_like_json or source.suffix in (".json", ".jsonl", ".ndjson"):
        from streameval.files.json_file import read_json

        return read_json(text, fields)
    from streameval.files.delimited import read_delimited

    return read_delimited(text, fields, dialect)
