"""Reading CSV and other delimited text, in blocks of about 1 MiB of whole lines.

Arrow parses a block in which each line is a plain row. Any other block goes through `RowParser`, so
that a bad row or a stray quote (one that opens no real quoted cell) costs no other row.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from streameval.decode.combine import combine_columns
from streameval.decode.fields import REPEATING, Fields, follow
from streameval.errors import UsageError
from streameval.events.raw import InvalidEvent, RawColumns, Unit
from streameval.files.cells import as_numpy, describer_of, from_text, whole_rows_of
from streameval.files.dialect import Dialect
from streameval.files.header import MAX_LINES_ABOVE, Header, cleaned, find_header, split
from streameval.files.opener import MAX_LINE, TOO_LARGE, Text

_UNCLOSED = InvalidEvent("malformed", Unit.ROW, "has a quote that is not closed")
_SUMS = InvalidEvent("malformed", Unit.ROW, "looks like a row of totals")
_UNITS = InvalidEvent("malformed", Unit.ROW, "looks like a row of units")
#: What a row of units has under a label or a score, such as `-`, `[-]` or `%`.
_NO_UNIT = re.compile(r"\s*[\[(]?[-\u2013\u2014%]+[\])]?\s*")
TOTAL = re.compile(r'"?(grand )?(total|sum)s?:?"?[,;\t|]', re.IGNORECASE)
_CODED = pa.dictionary(pa.int32(), pa.string())
#: A row's cells, or why it is invalid.
_Row = list[str] | InvalidEvent

csv.field_size_limit(8 * MAX_LINE)  # Larger than any block, so `MAX_LINE` is hit first.


def read_delimited(text: Text, fields: Fields, dialect: Dialect) -> Iterator[RawColumns]:
    """Find the header, and yield a batch for each block below it."""
    block = text.lines()
    first_lines = block.split("\n", 2 * MAX_LINES_ABOVE + 2)[:-1]
    above, header = find_header(first_lines, fields, dialect)
    body = block.split("\n", above)[-1]
    text.unread(body)
    units = []
    if above and _begins_with_units(body, header):
        units.append((text.line, _UNITS))
        text.unread(text.read().partition("\n")[2])
    first_events = header.first_events
    rest = ""  # the lines of a row that the last block ended in
    stray_line = None  # the line of the last quote that was taken for stray at the size limit
    while True:
        first_line = text.line - rest.count("\n")
        more = text.lines()
        if not (block := rest + more):
            return
        if stray_line and '"' in (unescaped := block.replace('""', "")):
            _refuse_closing(unescaped, header.delimiter, stray_line)
            stray_line = None
        arrays = None if rest else _parse_with_arrow(block, text.line - first_line, header, fields)
        if arrays:
            raw = RawColumns({}, np.arange(first_line, text.line))
        else:
            parser = RowParser(block, header, is_last=not more)
            arrays, raw = parser.parse(first_line)
            rest = parser.rest
            if parser.stray_quote is not None:
                stray_line = first_line + parser.stray_quote
        for name, (number, keys) in header.columns.items():
            if keys:  # the field is inside a cell of JSON
                raw.columns[name] = [follow(cell, keys) for cell in arrays[number].to_pylist()]
                first_event = next(iter(header.first_events), {})
                raw.advice[name] = fields.advice(name, first_event, "columns")
            else:
                raw.columns[name] = from_text(name, arrays[number], header.delimiter, dialect)
        combine_columns(raw)
        raw.describer = describer_of(raw.origins, arrays, header.shown)
        if fields.whole:
            every = {name: arrays[number] for number, name in header.whole.items()}
            raw.whole_rows, raw.is_text = partial(whole_rows_of, every), True
        raw.first_events, first_events = first_events, []
        raw.invalid, units = [*units, *raw.invalid], []
        yield raw


def _begins_with_units(block: str, header: Header) -> bool:
    """Tell whether the first row gives the columns' units, with only a dash for each label.

    A dash may be a class. It is taken for one if its row has a number, or if any other row of the
    block has a label without letters and digits, such as `+`.
    """
    rows = (split(line, header.delimiter) for line in block.split("\n"))
    first = next(rows)
    if len(first) not in header.widths or any(cell[:1].isdigit() for cell in first):
        return False
    if not all(_NO_UNIT.fullmatch(first[number]) for number in header.needed):
        return False
    labels = {row[at].strip() for row in rows if len(row) in header.widths for at in header.needed}
    labels.discard("")
    return bool(labels) and all(any(map(str.isalnum, label)) for label in labels)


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
    """Return the used columns by number, or None if `RowParser` might read them differently."""
    last_line = block.rfind("\n", 0, -1) + 1
    if (
        len(block) - last_line >= MAX_LINE
        or block.startswith("\ufeff")
        or TOTAL.match(block, last_line)
    ):
        return None
    spaced_quotes = (f'{header.delimiter} "', '  "', '\n "')
    if '"' in block and (block.startswith(' "') or any(text in block for text in spaced_quotes)):
        return None  # Arrow takes a quote after a space for text
    width = header.widths[0]
    surplus = [str(number) for number in range(len(header.names), width)]  # these must be empty
    nested = {column.number for column in header.columns.values() if column.keys}
    # The fields with few distinct values, such as labels, are dictionary-encoded.
    coded = {
        name: at
        for name, (at, _) in header.columns.items()
        if name in REPEATING and at not in nested
    }
    types = {str(at): _CODED if at in coded.values() else pa.string() for at in header.used}
    # An empty row is appended, so that a quote left open on the last line changes the row count.
    data = (block + header.delimiter * (width - 1) + "\n").encode()
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=header.delimiter),
            arrow_csv.ConvertOptions(
                column_types=types | dict.fromkeys(surplus, pa.null()),
                include_columns=[*types, *surplus],
                null_values=[""],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != lines + 1:
        return None
    arrays = {number: table[str(number)].combine_chunks()[:lines] for number in header.used}
    # Blank rows and repeated headers need `RowParser`, and would show in every label's column. In
    # multi-label data an empty cell is also an empty set, so there the text is searched too.
    blank_row = f'\n[ \t\r"{re.escape(header.delimiter)}]*\n'
    blank = {""} if not fields.multi_label or re.search(blank_row, "\n" + block) else set()
    for number in (coded[name] for name in fields.needed if name in coded):
        column = arrays[number]
        labels = column.dictionary.to_pylist()[: as_numpy(column.indices).max() + 1]
        if blank.union(header.repeated[number : number + 1]).isdisjoint(cleaned(labels)):
            return arrays
    return None


class RowParser:
    """Parses one block with Python's `csv`. A row whose quoted cell goes on is left in `rest`."""

    def __init__(self, block: str, header: Header, is_last: bool) -> None:
        self.rest = ""
        #: The index of a line whose quote was still open at the limit, and so was taken for stray.
        self.stray_quote: int | None = None
        self._lines = [line + "\n" for line in block[:-1].split("\n")]
        self._header, self._is_last = header, is_last

    def parse(self, first_line: int) -> tuple[dict[int, Any], RawColumns]:
        """Return the used columns by number, and a batch with only lines and invalid rows."""
        header = self._header
        column = min(number for number, _ in header.columns.values())
        rows, lines, invalid = [], [], []
        for index, row in self._split():
            if isinstance(row, InvalidEvent):
                invalid.append((first_line + index, row))
            elif not "".join(row).strip() and not (header.has_blank_events and len(row) > 1):
                continue
            elif len(row) not in header.widths or any(map(str.strip, row[len(header.names) :])):
                detail = f"has {len(row)} fields, and the header has {len(header.names)}"
                invalid.append((first_line + index, InvalidEvent("malformed", Unit.ROW, detail)))
            elif index == len(self._lines) - 1 and self._is_total(row):
                invalid.append((first_line + index, _SUMS))
            # Files that were joined with `cat` repeat their header. One cell is a quick first test.
            elif header.names[column] not in row[column] or cleaned(row) != header.repeated:
                rows.append(row)
                lines.append(first_line + index)
        arrays = {at: pa.array([row[at] for row in rows], pa.string()) for at in header.used}
        return arrays, RawColumns({}, np.array(lines, np.int64), invalid)

    def _split(self) -> Iterator[tuple[int, _Row]]:
        """Yield each row with the index of its first line. After a bad quote, `csv` starts anew."""
        lines, mark = self._lines, self._header.delimiter
        at = 0  # the next row is `lines[at:end]`
        while at < len(lines):
            start = at
            # The extra line is read only by a row that is still open at the end of the block.
            source = chain(map(lines.__getitem__, range(at, len(lines))), "\n")
            reader = csv.reader(source, delimiter=mark, skipinitialspace=mark != " ", strict=True)
            try:
                for row in reader:
                    if at == len(lines):
                        return
                    end = start + reader.line_num
                    if len(row) not in self._header.widths and '"' in lines[at]:
                        break
                    if end > at + 1 and self._are_rows(lines[at:end]):
                        yield from enumerate(map(self._unquoted, lines[at:end]), at)
                    else:
                        size = len(lines[at]) if end == at + 1 else sum(map(len, lines[at:end]))
                        yield at, row if size <= MAX_LINE + 1 else TOO_LARGE
                    at = end
            except csv.Error:
                end = start + reader.line_num
            if end > len(lines) and not self._is_last:
                if sum(map(len, lines[at:])) <= MAX_LINE:
                    self.rest = "".join(lines[at:])
                    return
                self.stray_quote = at
            # A stray quote has swallowed lines. The last of them may open a proper field.
            end = max(at + 1, min(end - 1, len(lines)))
            yield from enumerate(map(self._parse_alone, lines[at:end]), at)
            at = end

    def _parse_alone(self, line: str) -> _Row:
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
        rows = [row for row in labels if row and (is_tsv or row & self._label_counts.keys())]
        return 2 * len(rows) > len(labels)

    def _is_total(self, row: list[str]) -> bool:
        """Tell whether the last row begins with `Total`, and has a label that no other has."""
        counts = (self._label_counts[row[number]] for number in self._header.needed)
        return bool(TOTAL.match(self._lines[-1])) and 1 in counts

    def _unquoted(self, line: str) -> list[str]:
        return line[:-1].split(self._header.delimiter)

    def _labels(self, line: str) -> set[str]:
        """Return a line's required cells, with quotes read as text, if it is then a whole row."""
        if len(row := self._unquoted(line)) not in self._header.widths:
            return set()
        cells = {row[number] for number in self._header.needed}
        return cells if all(cell.strip() and '"' not in cell for cell in cells) else set()

    @cached_property
    def _label_counts(self) -> Counter[str]:
        """For each label, the number of the block's rows that have it."""
        header, rows = self._header, csv.reader(self._lines, delimiter=self._header.delimiter)
        whole = (row for row in rows if len(row) in header.widths)
        return Counter(chain.from_iterable({row[at] for at in header.needed} for row in whole))
