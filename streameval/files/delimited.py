"""CSV and its kin. Arrow reads the blocks in which each line is a plain row."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from streameval.decode.assembly import assemble
from streameval.decode.fields import REPEATING, Fields, follow
from streameval.errors import UsageError
from streameval.events.raw import Fault, RawColumns
from streameval.files.cells import from_text, teller_of
from streameval.files.dialect import Dialect
from streameval.files.header import MAX_LINES_ABOVE, Header, cleaned, find_header
from streameval.files.rows import TOTAL, Rows
from streameval.files.text import MAX_LINE, Text


def read_delimited(text: Text, fields: Fields, dialect: Dialect) -> Iterator[RawColumns]:
    block = text.lines()
    lines = block.split("\n", 2 * MAX_LINES_ABOVE + 2)[:-1]
    above, header = find_header(lines, fields, dialect)
    text.unread(block.split("\n", above)[-1])
    rest, open_quote, specimens = "", None, header.specimens
    while True:
        first, more = text.line - rest.count("\n"), text.lines()
        if not (block := rest + more):
            return
        if open_quote and '"' in (plain := block.replace('""', "")):
            _refuse_closing(plain, header.delimiter, open_quote)
            open_quote = None
        if not rest and (cells := _plain(block, text.line - first, header, fields)):
            raw = RawColumns({}, np.arange(first, text.line))
        else:
            rows = Rows(block, header, last=not more)
            cells, raw = _careful(rows, first, header)
            rest = rows.rest
            if rows.given_up is not None:
                open_quote = first + rows.given_up
        for name, place in header.places.items():
            if keys := header.inside.get(name):
                raw.columns[name] = [follow(text, keys) for text in cells[place].to_pylist()]
                raw.advice[name] = fields.advice(name, next(iter(header.specimens), {}), "columns")
            else:
                raw.columns[name] = from_text(name, cells[place], header.delimiter, dialect)
        assemble(raw)
        shown = {name: (cells[place], keys) for name, (place, keys) in header.shown.items()}
        raw.teller, raw.specimens = teller_of(raw.origins, shown), specimens
        specimens = []
        yield raw


def _refuse_closing(block: str, delimiter: str, opened: int) -> None:
    """If the next quote closes a cell, the lines that have passed for rows were inside that."""
    before, _, after = block.partition('"')
    ends_cell = after.startswith((delimiter, "\n"))
    starts_cell = not before or before.endswith((delimiter, "\n"))
    if ends_cell and (not starts_cell or after.partition("\n")[0].count('"') % 2 == 0):
        raise UsageError(
            f"the quoted cell that begins on line {opened} is over the limit of 1 MiB; "
            "shorten it or remove its column, or close the quote if that was left open by mistake"
        )


def _plain(block: str, lines: int, header: Header, fields: Fields) -> dict[int, Any] | None:
    """The used columns by place, unless the careful way might read the block differently."""
    last = block.rfind("\n", 0, -1)
    if len(block) - last > MAX_LINE or block.startswith("\ufeff") or TOTAL.match(block, last + 1):
        return None
    if '"' in block and (
        f'{header.delimiter} "' in block or '  "' in block or '\n "' in f"\n{block}"
    ):
        return None  # Arrow takes a quote after a space for text
    width, places = header.widths[0], header.places
    spare = [str(place) for place in range(len(header.names), width)]
    nested = {places[name] for name in header.inside}
    few = pa.dictionary(pa.int32(), pa.string())
    types = {str(at): pa.string() for at in header.used}
    types |= {str(at): few for name, at in places.items() if name in REPEATING and at not in nested}
    # With one more row, a quote that the last line leaves open changes the number of rows.
    data = (block + header.delimiter * (width - 1) + "\n").encode()
    names = [str(place) for place in range(width)]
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
    labels = [name for name in fields.needed if name in REPEATING and places[name] not in nested]
    # A row that is blank, or repeats the header, shows in each label's column. So does a set.
    blank = [""] if not fields.tagged or _has_blank_row(block, header.delimiter) else []
    odd = (
        _has_any(blank + header.repeated[places[name] :][:1], cells[places[name]])
        for name in labels
    )
    return None if all(odd) else cells


def _has_blank_row(block: str, delimiter: str) -> bool:
    return bool(re.search(f'\n[ \t\r"{re.escape(delimiter)}]*\n', "\n" + block))


def _has_any(texts: list[str], column: Any) -> bool:
    used = column.dictionary.to_pylist()[: column.indices.to_numpy().max() + 1]
    return not set(texts).isdisjoint(cleaned(used))


def _careful(rows: Rows, first: int, header: Header) -> tuple[dict[int, Any], RawColumns]:
    good, lines, faults = [], [], []
    for index, row in rows:
        if isinstance(row, Fault):
            faults.append((first + index, row))
        else:
            good.append(row)
            lines.append(first + index)
    cells = {at: pa.array([row[at] for row in good], pa.string()) for at in header.used}
    return cells, RawColumns({}, np.array(lines, np.int64), faults)
