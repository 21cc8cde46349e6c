"""The name, labels and help text of each Prometheus metric. The docs' list is made from this.

Metrics that are one number per window, such as accuracy, are declared in `metrics/families`, those
of fairness in `metrics/fairness.py`, and all others in catalogue.toml. A *segment* is an attribute
of events, such as their region.
"""

import tomllib
from collections.abc import Iterator
from importlib.resources import files
from itertools import product
from typing import Literal, NamedTuple

from streameval.metrics.fairness import FAIRNESS_METRICS
from streameval.metrics.families import METRICS

PREFIX = "streameval_"
#: The metrics of a window also exist for each value of a segment, with this before their names.
SEGMENT_PREFIX = "segment_"
#: The samples of this one histogram have `_bucket`, `_sum` or `_count` after the name.
HISTOGRAM = "join_label_delay_seconds"
_BOUNDS = ("_lower_bound", "_upper_bound")
#: The declared metrics by their gauges' names. Sizes get the prefix that `window_events` has.
DECLARED = {f"window_{name}" if m.group == "weights" else name: m for name, m in METRICS.items()}
#: A name in the catalogue, the values of its labels, and a number.
Sample = tuple[str, tuple[str, ...], float]


class SampleGrid(NamedTuple):
    """Many samples of one metric, which differ in their last labels."""

    name: str
    #: The values of the labels that they share, and then all values of each further label.
    labels: tuple[str, ...]
    axes: tuple[tuple[str, ...], ...]
    #: There is one for each combination, with the last axis changing fastest.
    values: list[float]

    def samples(self) -> Iterator[Sample]:
        for last_labels, value in zip(product(*self.axes), self.values, strict=True):
            yield self.name, (*self.labels, *last_labels), value


class Exported(NamedTuple):
    """A metric as Prometheus sees it. Its name lacks the `PREFIX`."""

    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def kind(self) -> Literal["counter", "gauge", "histogram"]:
        if self.name == HISTOGRAM:
            return "histogram"
        return "counter" if self.name.endswith("_total") else "gauge"


def _all_metrics() -> Iterator[Exported]:
    subjects = tomllib.loads(files(__package__).joinpath("catalogue.toml").read_text("utf-8"))
    subjects["window"]["model window"] |= {name: metric.help for name, metric in DECLARED.items()}
    subjects["fairness"]["model window segment"] = {n: m.help for n, m in FAIRNESS_METRICS.items()}
    for subject in subjects.values():
        for labels, helps in subject.items():
            yield from (Exported(name, tuple(labels.split()), text) for name, text in helps.items())
    for labels, helps in subjects["window"].items():
        by_segment = tuple(labels.replace("window", "window segment segment_value").split())
        for name, text in helps.items():
            yield Exported(SEGMENT_PREFIX + name, by_segment, f"In one segment: {text}")


CATALOGUE = {metric.name: metric for metric in _all_metrics()}


def reference() -> str:
    """List the catalogue in Markdown, by labels, without the copies for segments."""
    by_labels: dict[tuple[str, ...], list[str]] = {}
    for name, labels, text in CATALOGUE.values():
        if {"window", "segment_value"} <= set(labels) or name.endswith(_BOUNDS):
            continue
        names = [name + end for end in ("", *_BOUNDS) if name + end in CATALOGUE]
        listed = ", ".join(f"`{PREFIX}{each}`" for each in names)
        by_labels.setdefault(labels, []).append(f"- {listed}: {text}")
    return "\n\n".join(
        "\n".join([f"`{{{','.join(labels)}}}`", *items]) for labels, items in by_labels.items()
    )
