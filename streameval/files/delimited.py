"""Reading CSV and other delimited text, in blocks of about 1 MiB of whole lines.

Arrow parses a block in which each line is a plain row. Any other block goes through `RowParser`, so
that a bad row or a stray quote (one that opens no real quoted cell) costs no other row.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from streameval.decode.combine import combine_columns
from streameval.decode.fields import REPEATING, Fields, follow
from streameval.errors import UsageError
from streameval.events.raw import InvalidEvent, RawColumns, Unit
from streameval.files.cells import describer_of, from_text
from streameval.files.dialect import Dialect
from streameval.files.header import MAX_LINES_ABOVE, Header, cleaned, find_header, split
from streameval.files.opener import MAX_LINE, TOO_LARGE, Text

_UNCLOSED = InvalidEvent("malformed", Unit.ROW, "has a quote that is not closed")
_SUMS = InvalidEvent("malformed", Unit.ROW, "looks like a row of totals")
TOTAL = re.compile(r'"?(grand )?(total|sum)s?:?"?[,;\t|]', re.IGNORECASE)

csv.field_size_limit(8 * MAX_LINE)  # Larger than any block, so `MAX_LINE` is hit first.


def read_delimited(text: Text, fields: Fields, dialect: Dialect) -> Iterator[RawColumns]:
    block = text.lines()
    lines = block.split("\n", 2 * MAX_LINES_ABOVE + 2)[:-1]
    above, header = find_header(lines, fields, dialect)
    text.unread(block.split("\n", above)[-1])
    rest, open_quote, first_events = "", None, header.first_events
    while True:
        first, more = text.line - rest.count("\n"), text.lines()
        if not (block := rest + more):
            return
        if open_quote and '"' in (plain := block.replace('""', "")):
            _refuse_closing(plain, header.delimiter, open_quote)
            open_quote = None
        if not rest and (cells := _parse_with_arrow(block, text.line - first, header, fields)):
            raw = RawColumns({}, np.arange(first, text.line))
        else:
            rows = RowParser(block, header, last=not more)
            cells, raw = _parse_by_row(rows, first, header)
            rest = rows.rest
            if rows.stray_quote is not None:
                open_quote = first + rows.stray_quote
        for name, index in header.columns.items():
            if keys := header.inside.get(name):
                raw.columns[name] = [follow(text, keys) for text in cells[index].to_pylist()]
                raw.advice[name] = fields.advice(
                    name, next(iter(header.first_events), {}), "columns"
                )
            else:
                raw.columns[name] = from_text(name, cells[index], header.delimiter, dialect)
        combine_columns(raw)
        shown = {name: (cells[index], keys) for name, (index, keys) in header.shown.items()}
        raw.describer, raw.first_events = describer_of(raw.origins, shown), first_events
        first_events = []
        yield raw


def _refuse_closing(block: str, delimiter: str, opened: int) -> None:
    """Fail if the quote on line `opened`, taken for stray, is closed in this block after all."""
    before, _, after = block.partition('"')
    ends_cell = after.startswith((delimiter, "\n"))
    starts_cell = not before or before.endswith((delimiter, "\n"))
    if ends_cell and (not starts_cell or after.partition("\n")[0].count('"') % 2 == 0):
        raise UsageError(
            f"the quoted cell that begins on line {opened} is over the limit of 1 MiB; "
            "shorten it or remove its column, or close the quote if that was left open by mistake"
        )


def _parse_with_arrow(
    block: str, lines: int, header: Header, fields: Fields
) -> dict[int, Any] | None:
    """Return the used columns by index, or None if `RowParser` might read the block differently."""
    last = block.rfind("\n", 0, -1)
    if len(block) - last > MAX_LINE or block.startswith("\ufeff") or TOTAL.match(block, last + 1):
        return None
    if '"' in block and (
        f'{header.delimiter} "' in block or '  "' in block or '\n "' in f"\n{block}"
    ):
        return None  # Arrow takes a quote after a space for text
    width, columns = header.widths[0], header.columns
    spare = [str(index) for index in range(len(header.names), width)]
    nested = {columns[name] for name in header.inside}
    few = pa.dictionary(pa.int32(), pa.string())
    types = {str(at): pa.string() for at in header.used}
    types |= {
        str(at): few for name, at in columns.items() if name in REPEATING and at not in nested
    }
    # An empty row is appended, so that a quote left open on the last line changes the row count.
    data = (block + header.delimiter * (width - 1) + "\n").encode()
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=header.delimiter),
            arrow_csv.ConvertOptions(
                column_types=types | dict.fromkeys(spare, pa.null()),
                include_columns=[*types, *spare],
                null_values=[""],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != lines + 1:
        return None
    cells = {at: table[str(at)].combine_chunks()[:lines] for at in header.used}
    labels = [name for name in fields.needed if name in REPEATING and columns[name] not in nested]
    # Blank rows and repeated headers need `RowParser`, and show in every label's column. In
    # multi-label data an empty cell is also an empty set, so there the text is searched too.
    blank = [""] if not fields.multi_label or _has_blank_row(block, header.delimiter) else []
    odd = (
        _has_any(blank + header.repeated[columns[name] :][:1], cells[columns[name]])
        for name in labels
    )
    return None if all(odd) else cells


def _has_blank_row(block: str, delimiter: str) -> bool:
    return bool(re.search(f'\n[ \t\r"{re.escape(delimiter)}]*\n', "\n" + block))


def _has_any(texts: list[str], column: Any) -> bool:
    used = column.dictionary.to_pylist()[: column.indices.to_numpy().max() + 1]
    return not set(texts).isdisjoint(cleaned(used))


class RowParser:
    """Parses the rows of one block. A row whose quoted cell goes on is left in `rest`."""

    def __init__(self, block: str, header: Header, last: bool) -> None:
        self.rest = ""
        #: The index of a line whose quote was still open at the limit, and so was taken for stray.
        self.stray_quote: int | None = None
        self._lines = [line + "\n" for line in block[:-1].split("\n")]
        self._header, self._last = header, last

    def __iter__(self) -> Iterator[tuple[int, list[str] | InvalidEvent]]:
        """Yield each row's line index, and its cells or why it is invalid. Skip blank rows."""
        header = self._header
        column = min(header.columns.values())
        for index, row in self._split():
            if isinstance(row, InvalidEvent):
                yield index, row
            elif not "".join(row).strip() and not (header.has_blank_events and len(row) > 1):
                continue
            elif len(row) not in header.widths or any(map(str.strip, row[len(header.names) :])):
                detail = f"has {len(row)} fields, and the header has {len(header.names)}"
                yield index, InvalidEvent("malformed", Unit.ROW, detail)
            elif index == len(self._lines) - 1 and self._is_total(row):
                yield index, _SUMS
            # Files that were joined with `cat` repeat their header.
            elif header.names[column] not in row[column] or cleaned(row) != header.repeated:
                yield index, row

    def _split(self) -> Iterator[tuple[int, list[str] | InvalidEvent]]:
        lines, mark, at = self._lines, self._header.delimiter, 0
        while at < len(lines):
            start = at
            # The extra line is read only by a row that is still open at the end of the block.
            following = chain(map(lines.__getitem__, range(at, len(lines))), "\n")
            reader = csv.reader(
                following, delimiter=mark, skipinitialspace=mark != " ", strict=True
            )
            try:
                for row in reader:
                    if at == len(lines):
                        return
                    end = start + reader.line_num
                    if len(row) not in self._header.widths and '"' in lines[at]:
                        break
                    if end > at + 1 and self._are_rows(lines[at:end]):
                        yield from enumerate(map(self._unquoted, lines[at:end]), at)
                        at = end
                        continue
                    size = len(lines[at]) if end == at + 1 else sum(map(len, lines[at:end]))
                    yield at, row if size <= MAX_LINE + 1 else TOO_LARGE
                    at = end
            except csv.Error:
                end = start + reader.line_num
            if end > len(lines) and not self._last:
                if sum(map(len, lines[at:])) <= MAX_LINE:
                    self.rest = "".join(lines[at:])
                    return
                self.stray_quote = at
            # A stray quote has swallowed lines. The last of them may open a proper field.
            end = max(at + 1, min(end - 1, len(lines)))
            yield from enumerate(map(self._alone, lines[at:end]), at)
            at = end

    def _alone(self, line: str) -> list[str] | InvalidEvent:
        """Parse one line alone. Between tabs or spaces a quote may be text, as quoting is rare."""
        if len(line) > MAX_LINE + 1:
            return TOO_LARGE
        row = split(line, self._header.delimiter)
        is_open = bool(row) and row[-1].endswith("\n")
        is_whole = not is_open and len(row) in self._header.widths
        if not is_whole and self._header.delimiter in "\t " and self._labels(line):
            return self._unquoted(line)
        return _UNCLOSED if is_open else row

    def _are_rows(self, lines: Sequence[str]) -> bool:
        """Tell whether the lines of a quoted cell are rows of their own, between stray quotes.

        Prose may have as many commas or spaces as a row, so there the labels must be known ones.
        """
        labels = list(map(self._labels, filter(str.strip, lines)))
        if not (labels[0] and labels[-1]):
            return False
        is_tsv = self._header.delimiter == "\t"
        fitting = [
            cells for cells in labels if cells and (is_tsv or cells & self._known_labels.keys())
        ]
        return 2 * len(fitting) > len(labels)

    def _is_total(self, row: list[str]) -> bool:
        """Tell whether the last row begins with `Total`, and has a label that no other has."""
        counts = (self._known_labels[row[index]] for index in self._header.needed)
        return bool(TOTAL.match(self._lines[-1])) and 1 in counts

    def _unquoted(self, line: str) -> list[str]:
        return line[:-1].split(self._header.delimiter)

    def _labels(self, line: str) -> set[str]:
        """Return a line's required cells, with quotes read as text, if it is then a whole row."""
        if len(row := self._unquoted(line)) not in self._header.widths:
            return set()
        cells = {row[index] for index in self._header.needed}
        return cells if all(cell.strip() and '"' not in cell for cell in cells) else set()

    @cached_property
    def _known_labels(self) -> Counter[str]:
        header, rows = self._header, csv.reader(self._lines, delimiter=self._header.delimiter)
        whole = (row for row in rows if len(row) in header.widths)
        return Counter(chain.from_iterable({row[at] for at in header.needed} for row in whole))


def _parse_by_row(rows: RowParser, first: int, header: Header) -> tuple[dict[int, Any], RawColumns]:
    good, lines, invalid = [], [], []
    for index, row in rows:
        if isinstance(row, InvalidEvent):
            invalid.append((first + index, row))
        else:
            good.append(row)
            lines.append(first + index)
    cells = {at: pa.array([row[at] for row in good], pa.string()) for at in header.used}
    return cells, RawColumns({}, np.array(lines, np.int64), invalid)
