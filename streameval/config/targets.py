"""Makes the alert targets from `--min-accuracy`, `--min-recall` and `--min-precision`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from streameval.config.config import Config
from streameval.config.counting import CountingConfig
from streameval.config.option import blame_keys, flag
from streameval.counts.windows.span import ALL, window_name
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER, LabelSpec
from streameval.export.rules.promql import escaped
from streameval.export.rules.targets import ClassTargets, ModelFilter, Targets

_RATES = ("min_recall", "min_precision")


def make_targets(config: Config) -> Targets:
    tables, shared = config.tables, config.counting
    every_model = ModelFilter()
    windows = {every_model: _windows(shared)}
    accuracy = {every_model: _share(shared.min_accuracy, "--min-accuracy")}
    shares = {name: ClassTargets({}, _share(getattr(shared, name), flag(name))) for name in _RATES}
    rates = {name: {every_model: shares[name]} for name in _RATES}
    for key in tables.order:
        table, pattern = tables.tables[key], tables.pattern(key, escaped)
        models = ModelFilter(key) if tables.is_literal(key) else ModelFilter(pattern=pattern)
        read = partial(_table_targets, config, key)
        in_windows, least, by_rate = blame_keys(tables.table_location(key), table, read)
        if table.keys() & {"window", "alert_window"}:
            windows[models] = in_windows
        if "min_accuracy" in table:
            accuracy[models] = least
        for name in table.keys() & _RATES:
            rates[name][models] = by_rate[name]
    return Targets(windows, accuracy, rates["min_recall"], rates["min_precision"])


def _table_targets(
    config: Config, key: str, table: Mapping[str, Any]
) -> tuple[tuple[str, ...], float | None, dict[str, ClassTargets]]:
    """Return the windows, the least accuracy, and the class targets of one model's table."""
    tables, source = config.tables, f"of model {quote(key)}"
    covering = [each for each in tables.keys_of(key) if each != key]
    rates = {}
    for name in _RATES:
        if isinstance(shares := table.get(name), dict):
            others = (tables.tables[each].get(name) for each in covering)
            rest = [getattr(config.counting, name), *(n for n in others if isinstance(n, float))]
            labels = config.engine_spec.of(key).labels
            rates[name] = ClassTargets(_by_class(labels, shares, f"{name} {source}"), rest[-1])
        else:
            rates[name] = ClassTargets({}, _share(shares, f"{name} {source}"))
    accuracy = _share(table.get("min_accuracy"), f"min_accuracy {source}")
    return _windows(tables.counting(covering, table)), accuracy, rates


def _share(share: float | None, source: str) -> float | None:
    if share is not None and not 0 < share <= 1:
        raise UsageError(f"{source} is {share:g}; use a share above 0 and up to 1, such as 0.9")
    return share


def _by_class(labels: LabelSpec, shares: Mapping[str, float], source: str) -> dict[str, float]:
    targets: dict[str, float] = {}
    declared = labels.declared.values()
    for label, share in shares.items():
        shown = labels.shown(label)
        # An undeclared class has no Prometheus series, so its alert could never fire.
        if declared and shown not in (*declared, OTHER):
            raise UsageError(
                f"{source} names {quote(label)}, which is not one of its classes; "
                "correct it, or add it to the classes"
            )
        if shown in targets:
            raise UsageError(f"{source} names the class {quote(shown)} twice; remove one")
        _share(share, f"{source} for {quote(label)}")
        targets[shown] = share
    return targets


def _windows(counting: CountingConfig) -> tuple[str, ...]:
    rolling = tuple(window.name for window in counting.windows())
    if counting.alert_window is None:
        # The window `all` keeps every event, so an alert on it would outlast its cause.
        return rolling or (ALL,)
    names = (*rolling, ALL)
    try:
        chosen = window_name(counting.alert_window)
    except UsageError:
        chosen = None
    if chosen not in names:
        raise UsageError(f"--alert-window must be one of the windows: {', '.join(names)}")
    return (chosen,)
