"""Reading Excel and OpenDocument files. A sheet is written out as TSV, and then read as that."""

import codecs
import csv
import datetime
import io
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook

from streameval.decode.fields import Fields
from streameval.errors import UsageError, quote
from streameval.events.raw import RawColumns
from streameval.files.delimited import read_delimited
from streameval.files.dialect import Dialect
from streameval.files.header import MAX_LINES_ABOVE, find_header
from streameval.files.opener import WORKBOOK_MARKS, OpenFile, Text

#: The size is limited because a sheet is held in memory whole.
MAX_MIB, MAX_UNPACKED_MIB, MAX_CELLS = 100, 1024, 30_000_000
#: In .xlsx, a sheet begins with its range of cells. This captures the last column and row.
_DIMENSION = re.compile(rb'<dimension ref="[A-Z]+[0-9]+:([A-Z]{1,3})([0-9]{1,9})"')
_SAVE = "save the table as CSV"


def read_workbook(source: OpenFile, fields: Fields, dialect: Dialect) -> Iterator[RawColumns]:
    if len(data := source.stream.read((MAX_MIB << 20) + 1)) > MAX_MIB << 20:
        raise UsageError(f"it is a spreadsheet of over {MAX_MIB} MiB; {_SAVE}")
    with tempfile.TemporaryFile() as file:
        dialect = replace(dialect, delimiter="\t")
        try:
            _check_size(data)
            workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
            sheet = _choose_sheet(workbook, fields, dialect)
            _write_rows(sheet.iter_rows(), codecs.getwriter("utf-8")(file))
        except (UsageError, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # a panic of the library's Rust code is no Exception
            cause = " ".join(str(error).split())[:200]
            raise UsageError(
                f"it is no spreadsheet, is damaged, or has a password ({cause}); {_SAVE}"
            ) from None
        file.seek(0)
        text = Text(source._replace(stream=file), "utf-8")
        yield from read_delimited(text, fields, dialect)


def _check_size(data: bytes) -> None:
    if not data.startswith(WORKBOOK_MARKS[0]):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_MIB << 20:
            raise UsageError(f"it unpacks to over {MAX_UNPACKED_MIB} MiB; {_SAVE}")
        for name in (path for path in archive.namelist() if path.startswith("xl/worksheets/")):
            with archive.open(name) as part:
                dimension = _DIMENSION.search(part.read(4096))
            if dimension:
                letters = enumerate(reversed(dimension[1]))  # base 26, with A (byte 65) as 1
                columns = sum((letter - 64) * 26**power for power, letter in letters)
                if columns * int(dimension[2]) > MAX_CELLS:
                    raise UsageError(f"a sheet spans over {MAX_CELLS:,} cells; {_SAVE}")


def _choose_sheet(workbook: CalamineWorkbook, fields: Fields, dialect: Dialect) -> CalamineSheet:
    """Return the one sheet that has the fields, or else the first with any cells."""
    names, name = workbook.sheet_names, dialect.sheet
    if name is not None and name not in names:
        raise UsageError(f"it has no sheet {quote(name)}; its sheets are {_listed(names)}")
    first = None
    usable = {}
    for title in names if name is None else [name]:
        if (sheet := workbook.get_sheet_by_name(title, load_merged_cells=False)).end is None:
            continue
        first = first or sheet
        head = io.StringIO()
        _write_rows(islice(sheet.iter_rows(), 2 * MAX_LINES_ABOVE), head)
        with suppress(UsageError):
            find_header(head.getvalue().split("\n")[:-1], fields, dialect)
            usable[title] = sheet
    if len(usable) > 1:
        raise UsageError(f"the sheets {_listed(usable)} all have the fields; name one with --sheet")
    if first is None:
        raise UsageError("it is empty")
    return next(iter(usable.values()), first)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(quote(name) for name in islice(names, 20))


def _write_rows(rows: Iterable[list[Any]], file: Any) -> None:
    csv.writer(file, delimiter="\t", lineterminator="\n").writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    """Convert a cell for TSV. Line breaks become spaces, so that each row stays one line."""
    if isinstance(value, float) and value % 1 == 0 and abs(value) < 2**53:
        return int(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return re.sub("[\r\n]+", " ", value) if isinstance(value, str) else value
