"""Writing series in Prometheus's text format.

prometheus_client takes 10 µs a series for this, which would hold up the counting of events. A test
checks that both give the same series. A *grid* is many series of one metric, written in one go.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from typing import Any, NamedTuple
from weakref import ref

import msgspec

from streameval.export.body import Body, Deflated, blocks
from streameval.export.catalogue import CATALOGUE, HISTOGRAM, PREFIX, Sample, SampleGrid
from streameval.export.gauges.samples import Section, pipeline_samples, quality_series
from streameval.export.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
#: By the name of a sample: its metric, and the names of its labels.
_FORMS = {name: (name, metric.labels) for name, metric in CATALOGUE.items()} | {
    HISTOGRAM + ending: (HISTOGRAM, (*CATALOGUE[HISTOGRAM].labels, *more))
    for ending, more in (("_bucket", ("le",)), ("_sum", ()), ("_count", ()))
}
#: The lines of text, by the name of their metric.
_Lines = dict[str, list[bytes | Deflated]]
#: A text of fewer bytes compresses badly by itself.
_LONG = 4096


class _CachedText(NamedTuple):
    #: The references are weak, so that counts which have been replaced can go.
    sources: Sequence[ref[object]]
    lines: _Lines


class Scraper:
    """Renders `/metrics`. The text of a `Section` of series is reused until its counts change."""

    def __init__(self) -> None:
        self._cache: dict[tuple[str, ...], _CachedText] = {}

    def render(self, status: Status) -> Body:
        lines: _Lines = defaultdict(list)
        writer, before, self._cache = _SeriesWriter(), self._cache, {}
        quality = quality_series(status.snapshot, status.budget)
        for each in chain(quality, pipeline_samples(status.pipeline)):
            if not isinstance(each, Section):
                writer.write([each], lines)
                continue
            cached = before.pop(each.key, None)
            if not cached or any(
                a() is not b for a, b in zip(cached.sources, each.sources, strict=True)
            ):
                cached = _CachedText(list(map(ref, each.sources)), writer.text_of(each.make()))
            self._cache[each.key] = cached
            for name, text in cached.lines.items():
                lines[name] += text
        return _body(lines)


def exposition(series: Iterable[Sample | SampleGrid]) -> bytes:
    return b"".join(_body(_SeriesWriter().text_of(series)))


def _body(lines: _Lines) -> Body:
    body: list[bytes | Deflated] = []
    for name, metric in CATALOGUE.items():
        if lines.get(name):
            head = f"# HELP {PREFIX}{name} {metric.help}\n# TYPE {PREFIX}{name} {metric.kind}\n"
            body += [head.encode(), *lines[name]]
    return Body(body)


class _SeriesWriter:
    def __init__(self) -> None:
        #: The text of a grid's varying labels for each line, cached by their names and values.
        self._tails: dict[object, list[bytes]] = {}

    def text_of(self, series: Iterable[Sample | SampleGrid]) -> _Lines:
        lines: dict[str, list[bytes]] = defaultdict(list)
        self.write(series, lines)
        texts = ((name, b"".join(pieces)) for name, pieces in lines.items())
        return {name: [*blocks([text])] if len(text) > _LONG else [text] for name, text in texts}

    def write(self, series: Iterable[Sample | SampleGrid], lines: Mapping[str, list[Any]]) -> None:
        for each in series:
            metric, names = _FORMS[each[0]]
            shared = ",".join(map(_label, names, each[1]))
            if isinstance(each, SampleGrid) and each.axes:
                if each.values:
                    start = f"{PREFIX}{each.name}{{{shared},".encode()
                    lines[metric].append(self._grid(start, names[len(each.labels) :], each))
                continue
            value = each.values[0] if isinstance(each, SampleGrid) else each[2]
            labels = f"{{{shared}}}" if shared else ""
            line = f"{PREFIX}{each[0]}{labels} {value if value == value else 'NaN'}\n"
            lines[metric].append(line.encode())

    def _grid(self, start: bytes, names: tuple[str, ...], grid: SampleGrid) -> bytes:
        # Each line has three parts: the name with the shared labels, the other labels, the number.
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
            labels = (
                [_label(name, v) for v in axis] for name, axis in zip(names, axes, strict=True)
            )
            tails = [(",".join(line) + "} ").encode() for line in product(*labels)]
            self._tails[names, axes] = tails
        return tails


def _label(name: str, value: str) -> str:
    is_plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'{name}="{value if is_plain else value.translate(_ESCAPES)}"'
