"""A file for each family of metrics. Each is found by being here: see docs/adding-a-metric.md."""

import importlib
import pkgutil
from typing import get_args

from streameval.metrics.family import Family, Group, Metric

_FILES = sorted(module.name for module in pkgutil.iter_modules(__path__))
FAMILIES: list[Family] = [importlib.import_module(f"{__name__}.{name}").FAMILY for name in _FILES]


def metrics_of(*groups: Group) -> list[Metric]:
    """List the declared metrics of these groups, one group after the other."""
    by_name = {name: metric for family in FAMILIES for name, metric in family.metrics.items()}
    chosen = (metric for metric in by_name.values() if metric.group in groups)
    return sorted(chosen, key=lambda metric: (groups.index(metric.group), metric.position))


#: Every declared metric by its name, in the order of reports.
METRICS = {metric.name: metric for metric in metrics_of(*get_args(Group))}
