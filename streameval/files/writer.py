"""Writes whole events as CSV, JSON or Parquet, in a form that `evaluate` can read again."""

import json
import pickle
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import msgspec

from streameval.errors import UsageError, encodable
from streameval.events.places import WholeRow
from streameval.export.csv_report import cell_text

_Rows = list[dict[str, Any]]
_BATCH_ROWS = 10_000
#: A table has a column for each key of any event, so JSON with more keys is written only as JSON.
MAX_COLUMNS = 2000
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?(e-?[0-9]+)?")


@dataclass
class _Column:
    """What a column's values have been so far."""

    #: Whether all are a table's cells that look like numbers, whether Python would write
    #: each just so, and how many decimals they have.
    has_only_numbers = are_shortest = True
    decimals: set[int] = field(default_factory=set)

    def note(self, value: Any, is_text: bool) -> None:
        if value is None or (is_text and value == ""):
            return
        if self.has_only_numbers:
            if number := is_text and isinstance(value, str) and _NUMBER.fullmatch(value):
                self.decimals.add(len(value) - number.start(1) if number[1] or number[2] else 0)
                self.are_shortest &= not number[1] or repr(float(value)) == value
            self.has_only_numbers = bool(number)

    def converter(self) -> Callable[[Any], Any]:
        """Make numbers of a text table's cells, unless that loses digits as in 007 or 4.10."""
        is_lossless = self.are_shortest or len(self.decimals) == 1
        if not (self.has_only_numbers and self.decimals and is_lossless):
            return lambda value: value
        kind = int if self.decimals == {0} else float
        return lambda value: None if value in (None, "") else kind(value)


#: A table without rows still needs a header.
_NO_ROWS = {"y_true": _Column(), "y_pred": _Column()}


def check_name(path: str, flag: str) -> None:
    """Refuse, before anything is read, a file that can't be written."""
    if Path(path).suffix.lower() not in _WRITERS:
        raise UsageError(f"{flag} {path}: end its name in one of {', '.join(_WRITERS)}")
    if not Path(path).parent.is_dir():
        raise UsageError(f"{flag} {path}: there is no such directory")


def write_rows(path: str, rows: Iterable[WholeRow]) -> int:
    """Write the rows' fields in the format that the name ends in, and return how many there are.

    The rows wait in a temporary file until all their columns are known.
    """
    columns = defaultdict[str, _Column](_Column)
    sizes, rows = [], iter(rows)
    try:
        with tempfile.TemporaryFile() as spool:
            while batch := list(islice(rows, _BATCH_ROWS)):
                for row in batch:
                    for name, value in row.fields.items():
                        columns[name].note(value, row.is_text)
                pickle.dump([row.fields for row in batch], spool)
                sizes.append(len(batch))
            writer = _WRITERS[Path(path).suffix.lower()]
            if len(columns) > MAX_COLUMNS and writer in (_write_csv, _write_parquet):
                raise UsageError(f"the events have over {MAX_COLUMNS:,} keys; write them as .jsonl")
            spool.seek(0)
            with Path(path).open("wb") as file:
                writer(file, columns or _NO_ROWS, (pickle.load(spool) for _ in sizes))
    except OSError as error:
        raise UsageError(f"can't write {path}: {error.strerror}") from None
    return sum(sizes)


def _write_csv(file: IO[bytes], columns: dict[str, _Column], batches: Iterator[_Rows]) -> None:
    file.write(_csv_line(columns))
    for batch in batches:
        file.writelines(_csv_line(map(row.get, columns)) for row in batch)


def _csv_line(values: Iterable[Any]) -> bytes:
    return (",".join(cell_text(_text(value) or "") for value in values) + "\r\n").encode()


def _json_texts(columns: dict[str, _Column], batches: Iterator[_Rows]) -> Iterator[bytes]:
    converters = {name: column.converter() for name, column in columns.items()}
    for batch in batches:
        yield from (_json({name: converters[name](row[name]) for name in row}) for row in batch)


def _write_lines(file: IO[bytes], columns: dict[str, _Column], batches: Iterator[_Rows]) -> None:
    file.writelines(text + b"\n" for text in _json_texts(columns, batches))


def _write_array(file: IO[bytes], columns: dict[str, _Column], batches: Iterator[_Rows]) -> None:
    texts = enumerate(_json_texts(columns, batches))
    file.write(b"[")
    file.writelines((b",\n" if index else b"\n") + text for index, text in texts)
    file.write(b"\n]\n")


def _write_parquet(file: IO[bytes], columns: dict[str, _Column], batches: Iterator[_Rows]) -> None:
    """Write each column in the type that its values have. One of mixed types is text, or JSON."""
    import pyarrow as pa
    from pyarrow import parquet

    # Arrow finds a column's type from all its values, so this holds all rows, in its compact form.
    chunks: dict[str, list[Any]] = {name: [] for name in columns}
    converters = {name: column.converter() for name, column in columns.items()}
    unfit = pa.ArrowException, OverflowError, UnicodeError, TypeError

    def as_text(values: Iterable[Any]) -> Any:
        return pa.array(list(map(_text, values)), pa.string())

    for batch in batches:
        for name, convert in converters.items():
            values = [convert(row.get(name)) for row in batch]
            try:
                chunks[name].append(pa.table([pa.array(values)], ["column"]))
            except unfit:
                chunks[name].append(pa.table([as_text(values)], ["column"]))
    arrays = []
    for parts in chunks.values():
        try:
            table = pa.concat_tables(parts, promote_options="permissive")
            parquet.write_table(table[:1], pa.BufferOutputStream())  # It takes no empty object.
            arrays.append(table["column"])
        except unfit:
            texts = [as_text(part["column"].to_pylist()) for part in parts]
            arrays.append(pa.chunked_array(texts, pa.string()))
    parquet.write_table(pa.table(arrays, list(map(encodable, columns))), file)


def _text(value: Any) -> str | None:
    """Write a value as a cell. A list or an object becomes JSON, which `evaluate` reads there."""
    if value is None or value != value:
        return None
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if isinstance(value, date | time):
        return value.isoformat()
    return encodable(str(value)) if isinstance(value, str | Decimal) else _json(value).decode()


def _json(value: Any) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=str)
    except UnicodeError:  # Only the standard library can write a lone surrogate.
        return json.dumps(value, default=str).encode()


_WRITERS = {
    ".csv": _write_csv,
    ".jsonl": _write_lines,
    ".ndjson": _write_lines,
    ".json": _write_array,
    ".parquet": _write_parquet,
}
