"""Finding a CSV file's header and delimiter, and choosing the column that holds each field.

The header is the first line that names all the fields that are needed, so titles may stand above
it. If there is none, a `MisreadError` carries the first rows, from which flags are suggested.
"""

import csv
from collections.abc import Sequence
from dataclasses import replace
from statistics import mode
from typing import NamedTuple

from streameval.decode.fields import SAMPLED_ID, Fields, Path
from streameval.decode.suggest import FIRST_EVENTS, MisreadError, Sample, look_like_data
from streameval.errors import UsageError, quote
from streameval.events.raw import MAY_BE_SETS, Column, Field
from streameval.files.dialect import Dialect

MAX_LINES_ABOVE = 100
MAX_COLUMNS = 100_000
_DELIMITERS = ",;\t|"


class FieldColumn(NamedTuple):
    """The column that holds a field. If its cells are nested, `keys` lead to the field in them."""

    number: int
    keys: Path


class Header:
    """The layout of a delimited file, from the names of its columns and its first rows."""

    def __init__(
        self, delimiter: str, names: list[str], rows: list[list[str]], fields: Fields
    ) -> None:
        self.delimiter = delimiter
        self.names = names
        self.first_events = _first_events(names, rows)
        self.columns = choose_columns(names, fields, self.first_events)
        #: The fields that are read only for the misclassified events that an alarm shows.
        self.shown = shown_columns(names, fields)
        #: The numbers of all columns that are read, and of those without which a row is no event.
        self.used = {column.number for column in (*self.columns.values(), *self.shown.values())}
        #: With `Fields.whole`, a unique name for every column by its number.
        self.whole = unique_names(names) if fields.whole else {}
        self.used |= self.whole.keys()
        self.needed = [self.columns[field].number for field in fields.needed]
        #: The numbers of cells that a row may have, the usual one first.
        self.widths = _widths(names, rows)
        #: A row with these cells is the header again. It is empty if such a row could be data.
        self.repeated = names
        labels = {column.number for field, column in self.columns.items() if field in MAY_BE_SETS}
        named = {number for number, name in enumerate(names) if name}
        #: True if every column is a set of tags, so that a blank row is an event with empty sets.
        self.has_blank_events = bool(fields.multi_label) and named <= labels


def unique_names(names: Sequence[str]) -> dict[int, str]:
    """Name each column up to the last that has a name. A blank or repeated one goes by number."""
    last = max(number for number, name in enumerate(names) if name)
    return {
        number: name if name and names.index(name) == number else f"column_{number + 1}"
        for number, name in enumerate(names[: last + 1])
    }


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])


def cleaned(names: Sequence[str]) -> list[str]:
    return [name.strip().lstrip("\ufeff#").strip().strip('"') for name in names]


def find_header(lines: Sequence[str], fields: Fields, dialect: Dialect) -> tuple[int, Header]:
    """Return the number of lines above the first row, and the header, from a file's first lines."""
    given = dialect.delimiter
    if dialect.header == "no":
        header = Header(*_by_position(lines, given), fields)
        header.repeated = []
        return 0, header
    # For the error, the widest line is taken for the header: a row of data is seldom wider. Of
    # lines with a single cell, one that names a field is preferred.
    widest, names_a_field, best_line, best_delimiter = 0, 0, 0, ","
    for delimiters in (given,) if given else (_DELIMITERS, " "):  # spaces last: any title has them
        for above, line in enumerate(lines[: MAX_LINES_ABOVE + 1]):
            for delimiter in delimiters:
                names = _names(line, delimiter)
                if delimiter == " " and not given and not _is_spaced_table(lines[above:], widest):
                    continue
                paths = fields.plan(names)
                named = sum(bool(paths.get(field)) for field in fields.needed)
                if named == len(fields.needed):
                    return above + 1, _checked_header(lines, above, delimiter, fields, dialect)
                rank = len(names), named if len(names) == 1 else 0
                if rank > (widest, names_a_field):
                    widest, names_a_field = rank
                    best_line, best_delimiter = above, delimiter
    names, rows = _table(lines[best_line:], best_delimiter) if widest else ([], [])
    raise MisreadError(_missing(names, fields), _samples(names, rows, lines, dialect))


def _checked_header(
    lines: Sequence[str], above: int, delimiter: str, fields: Fields, dialect: Dialect
) -> Header:
    """Refuse to take a row of data for the header, since it and all like it would be lost."""
    names, rows = _table(lines[above:], delimiter)
    header = Header(delimiter, names, rows, fields)
    others = [row for row in map(cleaned, rows) if len(row) >= len(names) and row != names]
    values = {row[number] for row in others for number in header.needed}
    if look_like_data([names[number] for number in header.needed], values):
        if dialect.header != "yes":
            raise MisreadError(
                f"line {above + 1} has the fields' names, but looks like data; add --header yes if "
                "it is the header, or else --header no, and name the fields by position: 0, 1, ...",
                _samples(names, rows, lines, dialect),
            )
        header.repeated = []
    return header


def _by_position(lines: Sequence[str], given: str | None) -> tuple[str, list[str], list[list[str]]]:
    """Return the delimiter, the column numbers and the first rows of a table without a header."""
    filled = list(filter(str.strip, lines))[:FIRST_EVENTS] or [""]
    delimiters = given or f"{_DELIMITERS} "
    widths = {mark: mode(len(_names(line, mark)) for line in filled) for mark in delimiters}
    best = max(delimiters, key=lambda mark: (widths[mark] > 1, mark != " ", widths[mark]))
    return best, list(map(str, range(widths[best]))), [split(line, best) for line in filled]


def _samples(
    names: Sequence[str], rows: Sequence[Sequence[str]], lines: Sequence[str], dialect: Dialect
) -> list[Sample]:
    """Return the first rows, read with a header and without, from which flags are suggested.

    A header of 0, 1, ... may be real, since pandas names columns so by default.
    """
    _, positions, every_row = _by_position(lines, dialect.delimiter)
    is_numbered = list(names) in (positions, ["", *positions[:-1]])
    named = Sample(_first_events(names, rows), {"header": "yes"} if is_numbered else {})
    unnamed = Sample(_first_events(positions, every_row), {"header": "no"})
    return [named] if dialect.header == "yes" else [named, unnamed]


def _names(line: str, delimiter: str) -> list[str]:
    names = cleaned(split(line.removeprefix("# ").rstrip(" \r\n"), delimiter))
    if len(names) > MAX_COLUMNS:
        raise UsageError(f"it has over {MAX_COLUMNS:,} columns; keep those that are needed")
    return names


def _is_spaced_table(lines: Sequence[str], widest: int) -> bool:
    """Tell whether spaces cut the first lines into more columns than any other delimiter does."""
    width = len(_names(lines[0], " "))
    if width <= 1 or (width <= widest and '"' not in lines[0]):
        return False
    return all(len(_names(line, " ")) in (width, width + 1) for line in lines[1:4] if line)


def _table(lines: Sequence[str], delimiter: str) -> tuple[list[str], list[list[str]]]:
    """Return the column names and the first 100 rows.

    R begins each row with a unique name or number, for which its header has no cell. That column
    gets a blank name.
    """
    names, body = _names(lines[0], delimiter), lines[1:101]
    rows = [row for line in body if any(map(str.strip, row := split(line, delimiter)))]
    trimmed = [_names(line, delimiter) for line in body] if delimiter == " " else rows
    longer = [row for row in trimmed if len(row) == len(names) + 1]
    last_named = max((number for number, name in enumerate(names) if name), default=0)
    has_row_names = (
        2 * len(longer) > len(rows)
        and len({row[0] for row in longer}) == len(longer)
        and any(row[last_named + 1].strip() for row in longer)
        and (body[0].startswith('"') or all(row[0].isdecimal() for row in longer))
    )
    return ["", *names] if has_row_names else names, rows


def _first_events(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    return [{k: v for k, v in zip(names, row, strict=False) if k} for row in rows[:FIRST_EVENTS]]


def choose_columns(
    names: Sequence[str], fields: Fields, first_events: Sequence[dict[str, str]] = ()
) -> dict[Column, FieldColumn]:
    """Find the column of each field, among columns of these names."""
    chosen = {}
    for field, paths in fields.plan(names).items():
        if path := next(iter(paths), None):
            if names.count(path[0]) < 2:
                chosen[field] = FieldColumn(names.index(path[0]), path[1:])
            elif field != SAMPLED_ID:
                raise UsageError(f"it has two columns named {quote(path[0])}; rename one")
    if missing := [field for field in (*fields.needed, *fields.given) if field not in chosen]:
        raise MisreadError(_missing(names, fields, missing[0]), [Sample(first_events)])
    return chosen


def shown_columns(names: Sequence[str], fields: Fields) -> dict[Column, FieldColumn]:
    """Choose the columns that examples show. The id is left out if two columns could be it."""
    if fields.shown is None:
        return {}
    id_paths = fields.shown.plan(names).get(Field.ID)
    is_clear = names.count(id_paths[0][0] if id_paths else "") < 2
    return choose_columns(names, fields.shown if is_clear else replace(fields.shown, guessed=()))


def _missing(names: Sequence[str], fields: Fields, field: Column | None = None) -> str:
    """Say that a field has no column: this field, or else the first needed one that has none."""
    paths = fields.plan(names)
    field = field or next(needed for needed in fields.needed if not paths.get(needed))
    advice = fields.advice(field, dict.fromkeys(names, ""), "columns")
    hint = ", or the separator with --delimiter" if len(names) == 1 else ""
    if names and look_like_data(names, ()):
        hint += ". If the file has no header, add --header no"
    return f"no column has the {field}: {advice}{hint}"


def _widths(names: list[str], rows: list[list[str]]) -> tuple[int, ...]:
    """Return the allowed row lengths. Some programs end the header or each row with a delimiter."""
    named = max(count for count, name in enumerate(names, 1) if name)
    rows = [row for row in rows if any(map(str.strip, row))]
    usual = mode(map(len, rows)) if rows else len(names)
    surplus = (cell for row in rows if len(row) == usual for cell in row[len(names) :])
    is_allowed = usual >= named and not any(map(str.strip, surplus))
    return (usual, len(names), named) if is_allowed else (len(names), named)
