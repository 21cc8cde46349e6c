"""The careful way to read delimited text: row by row, so that a bad one costs no other."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from streameval.events.raw import Fault, Unit
from streameval.files.header import Header, cleaned, split
from streameval.files.text import MAX_LINE

TOO_LARGE = Fault("too_large", Unit.ROW, "is over the limit of 1 MiB")
_UNCLOSED = Fault("malformed", Unit.ROW, "has a quote that is not closed")
_SUMS = Fault("malformed", Unit.ROW, "looks like a row of totals")
TOTAL = re.compile(r'"?(grand )?(total|sum)s?:?"?[,;\t|]', re.IGNORECASE)

csv.field_size_limit(8 * MAX_LINE)  # above any block, so that our own limit is the one that tells


class Rows:
    """The rows of one block. One whose quoted field goes on in the next block is left in `rest`."""

    def __init__(self, block: str, header: Header, last: bool) -> None:
        self.rest = ""
        #: The index of a line whose quote was still open at the limit, and so was taken for stray.
        self.given_up: int | None = None
        self._lines = [line + "\n" for line in block[:-1].split("\n")]
        self._header, self._last = header, last

    def __iter__(self) -> Iterator[tuple[int, list[str] | Fault]]:
        """Each row or its fault, with the index of its first line. Blank rows are passed over."""
        header = self._header
        place = min(header.places.values())
        for index, row in self._split():
            if isinstance(row, Fault):
                yield index, row
            elif not "".join(row).strip() and not (header.has_blank_events and len(row) > 1):
                continue
            elif len(row) not in header.widths or any(map(str.strip, row[len(header.names) :])):
                detail = f"has {len(row)} fields, and the header has {len(header.names)}"
                yield index, Fault("malformed", Unit.ROW, detail)
            elif index == len(self._lines) - 1 and self._is_total(row):
                yield index, _SUMS
            # Files that were joined with `cat` repeat their header.
            elif header.names[place] not in row[place] or cleaned(row) != header.repeated:
                yield index, row

    def _split(self) -> Iterator[tuple[int, list[str] | Fault]]:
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
                self.given_up = at
            # A stray quote has swallowed lines. The last of them may open a proper field.
            end = max(at + 1, min(end - 1, len(lines)))
            yield from enumerate(map(self._alone, lines[at:end]), at)
            at = end

    def _alone(self, line: str) -> list[str] | Fault:
        """Where tabs or spaces separate the cells, many writers never quote, so a quote is text."""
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
        counts = (self._known_labels[row[place]] for place in self._header.needed)
        return bool(TOTAL.match(self._lines[-1])) and 1 in counts

    def _unquoted(self, line: str) -> list[str]:
        return line[:-1].split(self._header.delimiter)

    def _labels(self, line: str) -> set[str]:
        """The needed cells of a line whose quotes are text; none unless it is then a whole row."""
        if len(row := self._unquoted(line)) not in self._header.widths:
            return set()
        cells = {row[place] for place in self._header.needed}
        return cells if all(cell.strip() and '"' not in cell for cell in cells) else set()

    @cached_property
    def _known_labels(self) -> Counter[str]:
        header, rows = self._header, csv.reader(self._lines, delimiter=self._header.delimiter)
        whole = (row for row in rows if len(row) in header.widths)
        return Counter(chain.from_iterable({row[at] for at in header.needed} for row in whole))
