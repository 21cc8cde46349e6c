"""Makes the alert targets from `--min-accuracy`, `--min-recall` and `--min-precision`.

The shared settings apply to every model. A `[models.KEY]` table of the config file overrides them
for the models that KEY matches, and may give a recall or precision for each class.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from streameval.config.config import Config
from streameval.config.counting import CountingConfig
from streameval.config.option import blame_keys
from streameval.counts.windows.span import ALL, SETTLED, window_name
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER, LabelSpec
from streameval.export.rules.promql import escaped
from streameval.export.rules.targets import ClassTargets, JudgedWindows, ModelFilter, Targets


def make_targets(config: Config) -> Targets:
    tables, shared = config.tables, config.counting
    every_model = ModelFilter()
    windows = {every_model: _windows(config, shared)}
    accuracy = {every_model: _share(shared.min_accuracy, "--min-accuracy")}
    recall = {every_model: ClassTargets({}, _share(shared.min_recall, "--min-recall"))}
    precision = {every_model: ClassTargets({}, _share(shared.min_precision, "--min-precision"))}

    def add_table(key: str, table: Mapping[str, Any]) -> None:
        pattern = tables.pattern(key, escaped)
        models = ModelFilter(key) if tables.is_literal(key) else ModelFilter(pattern=pattern)
        if "min_recall" in table:
            recall[models] = _class_targets(config, key, "min_recall", table["min_recall"])
        if "min_precision" in table:
            precision[models] = _class_targets(config, key, "min_precision", table["min_precision"])
        if "min_accuracy" in table:
            accuracy[models] = _share(table["min_accuracy"], f"min_accuracy of model {quote(key)}")
        judged_windows = _windows(config, tables.counting(tables.broader_than(key), table))
        if table.keys() & {"window", "alert_window"}:
            windows[models] = judged_windows

    for key in tables.order:
        blame_keys(tables.table_location(key), tables.tables[key], partial(add_table, key))
    return Targets(windows, accuracy, recall, precision)


def _class_targets(
    config: Config, key: str, setting: str, shares: float | dict[str, float] | None
) -> ClassTargets:
    """Read one table's least recall or precision. Classes that it doesn't name inherit theirs."""
    source = f"{setting} of model {quote(key)}"
    if not isinstance(shares, dict):
        return ClassTargets({}, _share(shares, source))
    inherited = getattr(config.counting, setting)
    for broader in config.tables.broader_than(key):
        if isinstance(share := config.tables.tables[broader].get(setting), float):
            inherited = share
    return ClassTargets(_by_class(config.engine_spec.of(key).labels, shares, source), inherited)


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


def _windows(config: Config, counting: CountingConfig) -> JudgedWindows:
    rolling = tuple(window.name for window in counting.windows())
    if counting.alert_window is None:
        # The window `all` keeps every event, so an alert on it would outlast its cause.
        return JudgedWindows(rolling or (ALL,), is_default=True)
    # Settings that name no topic, as those of `rules` may, don't tell whether there is a join.
    is_known = config.has_topics or config.service.tallies_topic
    may_join = not is_known or any(source.join is not None for source in config.inputs.values())
    names = (*rolling, ALL, SETTLED) if may_join else (*rolling, ALL)
    try:
        chosen = window_name(counting.alert_window)
    except UsageError:
        chosen = None
    if chosen == SETTLED and not may_join:
        raise UsageError(
            "--alert-window settled needs a join; add --labels-topic, or choose another window"
        )
    if chosen not in names:
        raise UsageError(f"--alert-window must be one of the windows: {', '.join(names)}")
    return JudgedWindows((chosen,), is_default=False)
