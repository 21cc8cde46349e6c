"""Prometheus's text format.

prometheus_client takes 10 µs a series for this, all of it holding up the counting. A test checks
that the two give the same series.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from typing import Any, NamedTuple
from weakref import ref

import msgspec

from streameval.export.body import Block, Body, blocks
from streameval.export.catalogue import CATALOGUE, HISTOGRAM, PREFIX, Grid, Sample
from streameval.export.gauges.samples import Section, pipeline_samples, quality_series
from streameval.export.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
#: By the name of a sample: its metric, and the names of its labels.
_FORMS = {name: (name, metric.labels) for name, metric in CATALOGUE.items()} | {
    HISTOGRAM + ending: (HISTOGRAM, (*CATALOGUE[HISTOGRAM].labels, *more))
    for ending, more in (("_bucket", ("le",)), ("_sum", ()), ("_count", ()))
}
#: By metric.
_Lines = dict[str, list[bytes | Block]]
#: A shorter text compresses badly on its own.
_LONG = 4096


class _Kept(NamedTuple):
    #: Weak, so that counts which have been replaced can go.
    sources: Sequence[ref[object]]
    lines: _Lines


class Scraper:
    """It keeps the text of each section, so a scrape's cost follows what has changed."""

    def __init__(self) -> None:
        self._kept: dict[tuple[str, ...], _Kept] = {}

    def render(self, status: Status) -> Body:
        lines: _Lines = defaultdict(list)
        writer, before, self._kept = _Writer(), self._kept, {}
        quality = quality_series(status.snapshot, status.budget)
        for each in chain(quality, pipeline_samples(status.pipeline)):
            if not isinstance(each, Section):
                writer.write([each], lines)
                continue
            kept = before.pop(each.key, None)
            if not kept or any(
                a() is not b for a, b in zip(kept.sources, each.sources, strict=True)
            ):
                kept = _Kept(list(map(ref, each.sources)), writer.text_of(each.make()))
            self._kept[each.key] = kept
            for name, text in kept.lines.items():
                lines[name] += text
        return _body(lines)


def exposition(series: Iterable[Sample | Grid]) -> bytes:
    return b"".join(_body(_Writer().text_of(series)))


def _body(lines: _Lines) -> Body:
    body: list[bytes | Block] = []
    for name, metric in CATALOGUE.items():
        if lines.get(name):
            head = f"# HELP {PREFIX}{name} {metric.help}\n# TYPE {PREFIX}{name} {metric.kind}\n"
            body += [head.encode(), *lines[name]]
    return Body(body)


class _Writer:
    def __init__(self) -> None:
        #: By the names and the values of a grid's own labels: how each of its lines goes on.
        self._tails: dict[object, list[bytes]] = {}

    def text_of(self, series: Iterable[Sample | Grid]) -> _Lines:
        lines: dict[str, list[bytes]] = defaultdict(list)
        self.write(series, lines)
        texts = ((name, b"".join(pieces)) for name, pieces in lines.items())
        return {name: [*blocks([text])] if len(text) > _LONG else [text] for name, text in texts}

    def write(self, series: Iterable[Sample | Grid], lines: Mapping[str, list[Any]]) -> None:
        for each in series:
            metric, names = _FORMS[each[0]]
            shared = ",".join(map(_label, names, each[1]))
            if isinstance(each, Grid) and each.axes:
                if each.values:
                    start = f"{PREFIX}{each.name}{{{shared},".encode()
                    lines[metric].append(self._grid(start, names[len(each.labels) :], each))
                continue
            value = each.values[0] if isinstance(each, Grid) else each[2]
            labels = f"{{{shared}}}" if shared else ""
            line = f"{PREFIX}{each[0]}{labels} {value if value == value else 'NaN'}\n"
            lines[metric].append(line.encode())

    def _grid(self, start: bytes, names: tuple[str, ...], grid: Grid) -> bytes:
        parts = [b"\n" + start] * (3 * len(grid.values) + 1)
        parts[0], parts[-1] = start, b"\n"
        parts[1::3] = self._tails_of(names, grid.axes)
        # JSON's numbers are Prometheus's too, and msgspec writes them ten times as fast.
        parts[2::3] = msgspec.json.encode(grid.values)[1:-1].replace(b"null", b"NaN").split(b",")
        return b"".join(parts)

    def _tails_of(self, names: tuple[str, ...], axes: tuple[tuple[str, ...], ...]) -> list[bytes]:
        if (tails := self._tails.get((names, axes))) is None:
            if len(self._tails) > 64:
                self._tails.clear()
            labels = ([_label(name, v) for v in own] for name, own in zip(names, axes, strict=True))
            tails = [(",".join(own) + "} ").encode() for own in product(*labels)]
            self._tails[names, axes] = tails
        return tails


def _label(name: str, value: str) -> str:
    is_plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'{name}="{value if is_plain else value.translate(_ESCAPES)}"'
