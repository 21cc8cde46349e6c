"""Turns (name, label values, number) samples into prometheus_client's metric families.

A program that embeds an `Evaluator` can thus register it in its `CollectorRegistry`.
"""

from collections.abc import Iterable, Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from streameval.export.catalogue import CATALOGUE, PREFIX, Sample

_FAMILIES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily}


def families(samples: Iterable[Sample]) -> Iterator[Metric]:
    """Group the samples by metric, in the order of the catalogue."""
    by_name = {
        name: _FAMILIES[metric.kind](PREFIX + name, metric.help, labels=metric.labels)
        for name, metric in CATALOGUE.items()
        if metric.kind in _FAMILIES
    }
    for name, labels, value in samples:
        by_name[name].add_metric(labels, value)
    return (family for family in by_name.values() if family.samples)
