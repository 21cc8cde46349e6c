"""The rows of results, and the tables of docs/benchmarks.md in which they are recorded."""

import re
from collections import Counter
from dataclasses import dataclass
from math import inf

#: How many times worse than its record a ratio of two CPU times may be.
RATIO_MARGIN = 1.4
#: The same for a time or rate by itself, and for anything timed on another kind of processor.
WIDE_MARGIN = 2
#: A simulation gives the same result for the same seeds, but numpy may change its random numbers.
SEEDED_MARGIN = 1.1

#: Tables that name no machine were recorded on this one, as the page says at its top.
USUAL_MACHINE = "AMD EPYC, 2 cores"
#: How the page shortens units. It says that percentages are of runs, and delays in events.
_UNITS = {"x": "x", "%": "%", "% of runs": "%", "events": "", "a month": "/month"}

_MACHINE = re.compile(r"^Recorded on (.*)\.$", re.M)
_TABLES = re.compile(r"(?:(?:^.*\|.*\n)+\n?)+(?:Recorded on .*\n\n?)?", re.M)


def shown(value):
    if value == inf:
        return "never"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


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

    @property
    def cell(self):
        """The result, and its target in brackets: in bold, if that is a promise."""
        words = [shown(self.value) + _UNITS.get(self.unit, f" {self.unit}".rstrip())]
        if self.at_least is not None or self.at_most is not None:
            target = f"≥{self.at_least:,}" if self.at_most is None else f"≤{self.at_most:,}"
            words.append(f"({target})" if self.margin else f"**({target})**")
        return " ".join([*words, "MISSED"] if self.is_missed else words)

    def __str__(self):
        return " | ".join([self.measure, self.cell, *map(shown, self.beside)])


def header(columns):
    return " | ".join(["Measure", "Result", *columns])


def _cases(rows):
    """Each row with those that continue it."""
    cases = []
    for row in rows:
        if not row.measure.startswith("..."):
            cases.append([])
        cases[-1].append(row)
    return cases


def _measures(case):
    """What is measured of a case, if it has several rows and the first is named "CASE: MEASURE"."""
    _, colon, first = case[0].measure.rpartition(": ")
    return (first, *(row.measure for row in case[1:])) if colon and case[1:] else ()


def _table(head, *lines):
    rule = "|".join("---" for _ in head.split(" | "))
    return "\n".join([head, rule, *lines, "", ""])


def tables(rows, columns=()):
    """Markdown with a line for each row, except that cases with the same measures share a grid."""
    cases = _cases(rows)
    counts = Counter(map(_measures, cases))
    plain, grids = [header(columns)], {}
    for case in cases:
        if (measures := _measures(case)) and counts[measures] > 2 and not columns:
            grid = grids.setdefault(measures, [" | ".join(["Case", *measures])])
            name = case[0].measure.rpartition(": ")[0]
            grid.append(" | ".join([name, *(row.cell for row in case)]))
        else:
            plain += map(str, case)
    return "".join(_table(*lines) for lines in (plain, *grids.values()) if lines[1:])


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
    word = re.match(r"never|-?[\d,.]+(e[+-]\d+)?|-", cell)[0]
    if word == "-":
        return None
    return inf if word == "never" else float(word.replace(",", ""))


def _recorded(text):
    """The results in what `tables` wrote, by their full names."""
    measures, cells = [], []
    for table in _MACHINE.sub("", text).strip().split("\n\n"):
        head, _, *body = (line.split(" | ") for line in table.splitlines())
        for name, *results in body:
            named = [f"{name}: {head[1]}", *head[2:]] if head[0] == "Case" else [name]
            measures += named
            cells += results[: len(named)]
    return dict(zip(full_names(measures), map(_value, cells), strict=True))


class Record:
    """A Markdown page, in which each section has a heading with its name, and then its tables."""

    def __init__(self, path):
        self._path = path

    def _find(self, section):
        text = self._path.read_text("utf-8")
        part = re.search(rf"^## {section}\n(?:(?!## ).*\n)*", text, re.M | re.I)
        table = part and _TABLES.search(text, *part.span())
        if not table:
            raise LookupError(f"{self._path} has no table under the heading {section.title()}")
        return table

    def regressions(self, section, rows, machine):
        """By the name of each row that is worse than its margin allows, a sentence that says so."""
        if all(row.margin is None for row in rows):
            return {}
        text = self._find(section).group()
        recorded = _recorded(text)
        is_same_machine = (_MACHINE.findall(text) or [USUAL_MACHINE]) == [machine]
        found = {}
        for name, row in zip(full_names(row.measure for row in rows), rows, strict=True):
            if row.margin is not None and recorded.get(name) is None:
                print(f"Not recorded, and so not checked: {name}")
            if row.has_regressed(recorded.get(name), is_same_machine):
                found[name] = f"{name}: {shown(row.value)}, and {shown(recorded[name])} is recorded"
        return found

    def write(self, section, columns, rows, machine):
        old, new = self._find(section), tables(rows, columns)
        if machine != USUAL_MACHINE:
            new += f"Recorded on {machine}.\n\n"
        self._path.write_text(old.string[: old.start()] + new + old.string[old.end() :], "utf-8")
