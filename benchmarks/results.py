"""The rows of results, and the tables of docs/benchmarks.md in which they are recorded."""

import re
from dataclasses import dataclass
from math import inf

#: How many times worse than its record a ratio of two CPU times may be.
RATIO_MARGIN = 1.4
#: The same for a time or rate by itself, and for anything timed on another kind of processor.
WIDE_MARGIN = 2
#: A simulation gives the same result for the same seeds, but numpy may change its random numbers.
SEEDED_MARGIN = 1.1

_MACHINE = re.compile(r"^Recorded on (.*)\.$", re.M)
_TABLE = re.compile(r"^\| Measure \|.*\n(?:\|.*\n)+(?:\nRecorded on .*\n)?", re.M)


def shown(value):
    if value == inf:
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _line(cells):
    return f"| {' | '.join(cells)} |"


def header(columns):
    names = ["Measure", "Result", "Target", "", "Fails if", *columns]
    return f"{_line(names)}\n{'|---' * len(names)}|"


@dataclass(frozen=True)
class Row:
    """One result. With a margin, its target is a goal; without one, its target is a promise."""

    measure: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    margin: float | None = None
    is_timed: bool = False
    #: The values of the section's further columns.
    beside: tuple = ()

    @property
    def is_missed(self):
        if self.at_most is not None:
            return not self.value <= self.at_most
        return self.at_least is not None and not self.value >= self.at_least

    @property
    def breaks_promise(self):
        return self.margin is None and self.is_missed

    def has_regressed(self, recorded, is_same_machine):
        """More is taken to be better, unless the target is an upper bound."""
        if self.margin is None or recorded is None:
            return False
        margin = WIDE_MARGIN if self.is_timed and not is_same_machine else self.margin
        if self.at_most is not None:
            return not self.value <= recorded * margin
        return not self.value >= recorded / margin

    def __str__(self):
        target = verdict = fails = ""
        if self.at_least is not None or self.at_most is not None:
            target = f"≥ {self.at_least:,}" if self.at_most is None else f"≤ {self.at_most:,}"
            verdict, fails = "MISSED" if self.is_missed else "met", "missed"
        if self.margin is not None:
            fails = f"{self.margin} x worse"
        result = f"{shown(self.value)} {self.unit}".strip()
        return _line([self.measure, result, target, verdict, fails, *map(shown, self.beside)])


def full_names(measures):
    """A measure that starts with dots continues the last one that doesn't, and is named with it."""
    names, start = [], ""
    for measure in measures:
        if measure.startswith("..."):
            names.append(f"{start} {measure}")
        else:
            names.append(start := measure)
    assert len(set(names)) == len(names), f"two rows have the same name: {names}"
    return names


def _value(cell):
    """The number that starts a cell. A dash stands for a result that is not recorded yet."""
    word = cell.split()[0]
    if word == "-":
        return None
    return inf if word == "never" else float(word.replace(",", ""))


class Record:
    """A Markdown page, in which each section has a heading with its name, and then one table."""

    def __init__(self, path):
        self._path = path

    def _table(self, section):
        text = self._path.read_text("utf-8")
        part = re.search(rf"^## {section}\n(?:(?!## ).*\n)*", text, re.M | re.I)
        table = part and _TABLE.search(text, *part.span())
        if not table:
            raise LookupError(f"{self._path} has no table under the heading {section.title()}")
        return table

    def regressions(self, section, rows, machine):
        """By the name of each row that is worse than its margin allows, a sentence that says so."""
        if all(row.margin is None for row in rows):
            return {}
        table = self._table(section).group()
        lines = [line.split("|") for line in table.splitlines()[2:] if line.startswith("|")]
        names = full_names(cells[1].strip() for cells in lines)
        recorded = dict(zip(names, (_value(cells[2]) for cells in lines), strict=True))
        is_same_machine = _MACHINE.findall(table) == [machine]
        found = {}
        for name, row in zip(full_names(row.measure for row in rows), rows, strict=True):
            if row.margin is not None and recorded.get(name) is None:
                print(f"Not recorded, and so not checked: {name}")
            if row.has_regressed(recorded.get(name), is_same_machine):
                found[name] = f"{name}: {shown(row.value)}, and {shown(recorded[name])} is recorded"
        return found

    def write(self, section, columns, rows, machine):
        table = self._table(section)
        lines = [header(columns), *map(str, rows), "", f"Recorded on {machine}.", ""]
        before, after = table.string[: table.start()], table.string[table.end() :]
        self._path.write_text(before + "\n".join(lines) + after, "utf-8")
