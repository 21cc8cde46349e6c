"""Finding a CSV file's header and delimiter, by looking for the line that names the fields."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mode

from streameval.decode.fields import Fields, Path
from streameval.decode.suggest import FIRST_EVENTS, MisreadError, Sample, look_like_data
from streameval.errors import UsageError, quote
from streameval.events.raw import MAY_BE_SETS, Column, Field
from streameval.files.dialect import Dialect

MAX_LINES_ABOVE = 100
MAX_COLUMNS = 100_000
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Header:
    """The layout of a delimited file: its delimiter, and which column holds which field."""

    delimiter: str
    names: list[str]
    #: The index of each field's column.
    columns: dict[Column, int]
    #: The numbers of fields that a row may have, the usual one first.
    widths: tuple[int, ...]
    #: The fields that only an alarm's examples show, each with its column and any JSON path in it.
    shown: dict[Column, tuple[int, Path]]
    #: For each field that is inside a cell of JSON, its path there.
    inside: dict[Column, Path]
    first_events: list[dict[str, str]]
    #: True if every column is a set of tags, so that a blank row is an event with empty sets.
    has_blank_events: bool
    #: The columns of the fields without which a row is no event.
    needed: list[int]
    #: A row with these cells is the header again. It is empty if such a row could be data.
    repeated: list[str]

    @property
    def used(self) -> set[int]:
        return {*self.columns.values(), *(index for index, _ in self.shown.values())}


def split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])


def cleaned(names: Sequence[str]) -> list[str]:
    return [name.strip().lstrip("\ufeff#").strip().strip('"') for name in names]


def find_header(lines: Sequence[str], fields: Fields, dialect: Dialect) -> tuple[int, Header]:
    """Return the number of lines above the first row, and the header, from a file's first lines."""
    if dialect.header == "no":
        mark, names, rows = _by_position(lines, dialect.delimiter)
        return 0, replace(_header(names, rows, mark, fields), repeated=[])
    delimiter = dialect.delimiter
    best: tuple[tuple[int, int], int, str] = (0, 0), 0, delimiter or ","
    # Spaces come last, since any title has them.
    for marks in (delimiter,) if delimiter else (_DELIMITERS, " "):
        for above, line in enumerate(lines[: MAX_LINES_ABOVE + 1]):
            for mark in marks:
                names = _names(line, mark)
                if marks == " " and not delimiter and not _is_table(lines[above:], best[0][0]):
                    continue
                plan = fields.plan(names)
                found = sum(bool(plan.get(name)) for name in fields.needed)
                if found == len(fields.needed):
                    return above + 1, _checked_header(lines, above, mark, fields, dialect)
                # A row of data may hold a word such as `true`, but is seldom wider than its header.
                if (rank := (len(names), found * (len(names) == 1))) > best[0]:
                    best = rank, above, mark
    names, rows = _table(lines[best[1] :], best[2]) if best[0][0] else ([], [])
    raise MisreadError(_missing(names, fields), _samples(names, rows, lines, dialect))


def _checked_header(
    lines: Sequence[str], above: int, mark: str, fields: Fields, dialect: Dialect
) -> Header:
    """Refuse to take a row of data for the header, since it and all like it would be lost."""
    names, rows = _table(lines[above:], mark)
    header = _header(names, rows, mark, fields)
    others = [row for row in map(cleaned, rows) if len(row) >= len(names) and row != names]
    values = {row[index] for row in others for index in header.needed}
    if not look_like_data([names[index] for index in header.needed], values):
        return header
    if dialect.header == "yes":
        return replace(header, repeated=[])
    raise MisreadError(
        f"line {above + 1} has the fields' names, but looks like data; add --header yes if it is "
        "the header, or else --header no, and name the fields by position: 0, 1, ...",
        _samples(names, rows, lines, dialect),
    )


def _by_position(
    lines: Sequence[str], delimiter: str | None
) -> tuple[str, list[str], list[list[str]]]:
    """Return the delimiter, the column numbers and the first rows of a table without a header."""
    filled = list(filter(str.strip, lines))[:FIRST_EVENTS] or [""]
    marks = delimiter or f"{_DELIMITERS} "
    widths = {mark: mode(len(_names(line, mark)) for line in filled) for mark in marks}
    mark = max(marks, key=lambda mark: (widths[mark] > 1, mark != " ", widths[mark]))
    return mark, list(map(str, range(widths[mark]))), [split(line, mark) for line in filled]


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


def _names(line: str, mark: str) -> list[str]:
    names = cleaned(split(line.removeprefix("# ").rstrip(" \r\n"), mark))
    if len(names) > MAX_COLUMNS:
        raise UsageError(f"it has over {MAX_COLUMNS:,} columns; keep those that are needed")
    return names


def _is_table(lines: Sequence[str], widest: int) -> bool:
    """Tell whether spaces cut the first lines into more columns than any other delimiter does."""
    if (width := len(_names(lines[0], " "))) <= max(1, widest) and '"' not in lines[0]:
        return False
    return width > 1 and all(
        len(_names(line, " ")) - width in (0, 1) for line in lines[1:4] if line
    )


def _table(lines: Sequence[str], mark: str) -> tuple[list[str], list[list[str]]]:
    """Return the column names and the first rows. R's unnamed column of row names gets a blank."""
    names = _names(lines[0], mark)
    rows = [row for line in lines[1:101] if any(map(str.strip, row := split(line, mark)))]
    filled = [_names(line, mark) for line in lines[1:101]] if mark == " " else rows
    longer = [row for row in filled if len(row) == len(names) + 1]
    last = max((index for index, name in enumerate(names) if name), default=0)
    is_named = 2 * len(longer) > len(rows) and len({row[0] for row in longer}) == len(longer)
    has_row_names = (
        is_named
        and any(row[last + 1].strip() for row in longer)
        and (lines[1].startswith('"') or all(row[0].isdecimal() for row in longer))
    )
    return [""] * has_row_names + names, rows


def _first_events(names: Sequence[str], rows: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    return [{k: v for k, v in zip(names, row, strict=False) if k} for row in rows[:FIRST_EVENTS]]


def _header(names: list[str], rows: list[list[str]], mark: str, fields: Fields) -> Header:
    first_events = _first_events(names, rows)
    paths, extra = choose_columns(names, fields, first_events), shown_columns(names, fields)
    columns = {name: names.index(path[0]) for name, path in paths.items()}
    shown = {name: (names.index(path[0]), path[1:]) for name, path in extra.items()}
    inside = {name: path[1:] for name, path in paths.items() if path[1:]}
    of_sets = {
        index for name, index in columns.items() if name in MAY_BE_SETS and fields.multi_label
    }
    has_only_sets = all(index in of_sets for index, name in enumerate(names) if name)
    widths = _widths(names, rows)
    needed = [columns[name] for name in fields.needed]
    return Header(
        mark, names, columns, widths, shown, inside, first_events, has_only_sets, needed, names
    )


def choose_columns(
    names: Sequence[str], fields: Fields, first_events: Sequence[dict[str, str]] = ()
) -> dict[Column, Path]:
    """Return for each field the name of its column, followed by any keys inside that column."""
    chosen = {}
    for name, paths in fields.plan(names).items():
        if path := next(iter(paths), None):
            if names.count(path[0]) > 1:
                raise UsageError(f"it has two columns named {quote(path[0])}; rename one")
            chosen[name] = path
    if missing := [name for name in (*fields.needed, *fields.given) if name not in chosen]:
        raise MisreadError(_missing(names, fields, missing[0]), [Sample(first_events)])
    return chosen


def shown_columns(names: Sequence[str], fields: Fields) -> dict[Column, Path]:
    """Choose the columns that examples show. The id is left out if two columns could be it."""
    if fields.shown is None:
        return {}
    is_clear = names.count(next(iter(fields.shown.plan(names).get(Field.ID) or [("",)]))[0]) < 2
    return choose_columns(names, fields.shown if is_clear else replace(fields.shown, guessed=()))


def _missing(names: Sequence[str], fields: Fields, name: Column | None = None) -> str:
    plan = fields.plan(names)
    name = name or next(each for each in fields.needed if not plan.get(each))
    advice = fields.advice(name, dict.fromkeys(names, ""), "columns")
    hint = ", or the separator with --delimiter" if len(names) == 1 else ""
    if names and look_like_data(names, ()):
        hint += ". If the file has no header, add --header no"
    return f"no column has the {name}: {advice}{hint}"


def _widths(names: list[str], rows: list[list[str]]) -> tuple[int, ...]:
    """Return the allowed row lengths. Some programs end the header or each row with a delimiter."""
    named = max(index for index, name in enumerate(names, 1) if name)
    rows = [row for row in rows if any(map(str.strip, row))]
    commonest = Counter(map(len, rows)).most_common(1)[0][0] if rows else len(names)
    spare = any(cell.strip() for row in rows if len(row) == commonest for cell in row[len(names) :])
    return (
        (commonest, len(names), named) if commonest >= named and not spare else (len(names), named)
    )
