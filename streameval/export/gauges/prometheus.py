"""Writing series in Prometheus's text format.

prometheus_client takes 10 µs a series for this, which would hold up the counting of events. A test
checks that both give the same series. A `SampleGrid` is many series of one metric, written at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple
from weakref import ref

import msgspec

from streameval.export.body import Body, Deflated, blocks
from streameval.export.catalogue import CATALOGUE, HISTOGRAM, PREFIX, Sample, SampleGrid
from streameval.export.gauges.samples import Section, pipeline_samples, quality_series
from streameval.export.status import Status

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
#: By the name of a sample: the name of its metric, and the names of its labels.
_METRIC_AND_LABELS = {name: (name, metric.labels) for name, metric in CATALOGUE.items()} | {
    HISTOGRAM + ending: (HISTOGRAM, (*CATALOGUE[HISTOGRAM].labels, *more))
    for ending, more in (("_bucket", ("le",)), ("_sum", ()), ("_count", ()))
}
#: Lines of text, some of them compressed, by the name of their metric.
_Lines = dict[str, list[bytes | Deflated]]
#: A text of up to this many bytes compresses badly by itself.
_SHORT_BYTES = 4096


class _CachedText(NamedTuple):
    #: The references are weak, so that counts which have been replaced can be freed.
    sources: Sequence[ref[object]]
    lines: _Lines

    def is_current(self, section: Section) -> bool:
        return all(old() is new for old, new in zip(self.sources, section.sources, strict=True))


class Scraper:
    """Renders `/metrics`. The text of a `Section` of series is reused until its counts change."""

    def __init__(self) -> None:
        self._cache: dict[tuple[str, ...], _CachedText] = {}

    def render(self, status: Status) -> Body:
        lines: _Lines = defaultdict(list)
        previous, self._cache = self._cache, {}
        quality = quality_series(status.snapshot, status.budget)
        for series in chain(quality, pipeline_samples(status.pipeline)):
            if not isinstance(series, Section):
                metric, text = _text(series)
                lines[metric].append(text)
                continue
            cached = previous.pop(series.key, None)
            if not (cached and cached.is_current(series)):
                cached = _CachedText(list(map(ref, series.sources)), _lines(series.make()))
            self._cache[series.key] = cached
            for metric, texts in cached.lines.items():
                lines[metric] += texts
        _last_labels.cache_clear()  # to hold no memory between scrapes
        return _body(lines)


def exposition(series: Iterable[Sample | SampleGrid]) -> bytes:
    return b"".join(_body(_lines(series)))


def _body(lines: _Lines) -> Body:
    body: list[bytes | Deflated] = []
    for name, metric in CATALOGUE.items():
        if any(lines.get(name, ())):
            head = f"# HELP {PREFIX}{name} {metric.help}\n# TYPE {PREFIX}{name} {metric.kind}\n"
            body += [head.encode(), *lines[name]]
    return Body(body)


def _lines(series: Iterable[Sample | SampleGrid]) -> _Lines:
    pieces = defaultdict(list)
    for metric, text in map(_text, series):
        pieces[metric].append(text)
    texts = zip(pieces, map(b"".join, pieces.values()), strict=True)
    return {name: [*blocks([text])] if len(text) > _SHORT_BYTES else [text] for name, text in texts}


def _text(series: Sample | SampleGrid) -> tuple[str, bytes]:
    """Return the name of the series' metric, and its lines."""
    if isinstance(series, SampleGrid):
        if series.axes:
            return series.name, _grid_text(series) if series.values else b""
        series = series.name, series.labels, series.values[0]
    name, labels, value = series
    metric, label_names = _METRIC_AND_LABELS[name]
    braces = f"{{{_labels(label_names, labels)}}}" if labels else ""
    return metric, f"{PREFIX}{name}{braces} {value if value == value else 'NaN'}\n".encode()


def _grid_text(grid: SampleGrid) -> bytes:
    label_names = CATALOGUE[grid.name].labels
    start = f"{PREFIX}{grid.name}{{{_labels(label_names, grid.labels)},".encode()
    # Each line has three parts: the name with the shared labels, the last labels, and the number.
    parts = [b"\n" + start] * (3 * len(grid.values) + 1)
    parts[0], parts[-1] = start, b"\n"
    parts[1::3] = _last_labels(label_names[len(grid.labels) :], grid.axes)
    # A JSON array's numbers are Prometheus's too, and msgspec writes them ten times as fast.
    parts[2::3] = msgspec.json.encode(grid.values)[1:-1].replace(b"null", b"NaN").split(b",")
    return b"".join(parts)


@lru_cache(maxsize=64)  # since many metrics have the same classes or segment values
def _last_labels(names: tuple[str, ...], axes: tuple[tuple[str, ...], ...]) -> list[bytes]:
    by_axis = ([_label(name, v) for v in axis] for name, axis in zip(names, axes, strict=True))
    return [(",".join(labels) + "} ").encode() for labels in product(*by_axis)]


@lru_cache(maxsize=64)  # since the series of one window or class come together
def _labels(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    return ",".join(map(_label, names, values))


def _label(name: str, value: str) -> str:
    is_plain = value.isprintable() and '"' not in value and "\\" not in value
    return f'{name}="{value if is_plain else value.translate(_ESCAPES)}"'
