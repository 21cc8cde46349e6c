"""The versions of a model, named NAME@VERSION: which still serve, and what a new one inherits.

Drift alarms need a *baseline*, a model's normal rates. A new version has none yet, so it *inherits*
that of the version before it, once for each *stage*: "outputs" is the baseline of predictions, and
"pairs" that of labelled events.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from streameval.arrays import distinct
from streameval.counts.windows.span import Span
from streameval.drift.days.baseline import DayBaseline
from streameval.drift.detector import Detector, Stage
from streameval.drift.spec import DriftSpec
from streameval.engine.model import Arrival, Model
from streameval.engine.snapshot import ModelVersion
from streameval.events.events import Events, Kind
from streameval.events.models import name_and_version

#: A version stops serving once other versions have gone on without it for both `_SILENT_SECONDS`
#: and `_SILENT_GAPS` times the average gap between its events.
_SILENT_SECONDS, _SILENT_GAPS = 600, 20
Models = Mapping[str, Model]


def inherit_within(
    events: Events, arrival: Arrival, models: Models, admit: Callable[[str], Model | None]
) -> Iterator[slice]:
    """Yield slices of rows for the caller to count. Between two, a new version inherits."""
    stages: list[Stage] = ["outputs"] if arrival.are_outputs else []
    stages += ["pairs"] if events.kind is Kind.PAIRS else []
    first_rows = []
    for code in distinct(events.model).tolist():
        model = models.get(events.models[code])
        may_inherit = not model or model.may_inherit.intersection(stages)
        if may_inherit and name_and_version(events.models[code])[1]:
            first_rows.append(int(np.argmax(events.model == code)))
    start = 0
    for row in sorted(first_rows):
        if admit(name := events.models[events.model.item(row)]):
            yield slice(start, row)
            start = row
            for stage in stages:
                _inherit(name, stage, models)
    yield slice(start, len(events))


def inherit_before(time: float, models: Models) -> None:
    """Let each new version inherit if its first counts from workers are due by `time`."""
    waiting = [
        (model.detector.first_waiting(stage), name, stage)
        for name, model in models.items()
        for stage in model.may_inherit
        if model.detector
    ]
    for first, name, stage in sorted(waiting):
        if first > time or first == math.inf:  # infinite if no counts wait
            return
        for other in _other_versions(name, models):
            models[other].advance(math.nextafter(first, -math.inf))
        _inherit(name, stage, models)


def judge_days(models: Models, has_versions: bool) -> None:
    """Judge the days of the models in joins, each version after the one before it."""
    lenders: dict[str, list[tuple[str, DayBaseline, Detector]]] = {}
    for name, model in models.items():  # They are in the order of their first events.
        if not model.is_joined:
            continue
        family = lenders.setdefault(name_and_version(name)[0] if has_versions else name, [])
        tag, earlier = model.detector.tag if model.detector else "", None
        for other, baseline, theirs in family:  # An accepted level is only for later releases.
            if tag == theirs.tag or (not tag and theirs.accepted_at <= model.sightings()[1]):
                earlier = other, baseline
        if (own := model.judge_days(earlier)) and model.detector:
            family.append((name, own, model.detector))


def versions_of(models: Models) -> dict[str, ModelVersion]:
    """Describe each model whose name has versions."""
    parts = {model: name_and_version(model) for model in models}
    newest = {name: -math.inf for name, version in parts.values() if version}
    for model, (name, _) in parts.items():
        if name in newest:
            newest[name] = max(newest[name], models[model].last_output)
    return {
        model: ModelVersion(name, version, _is_serving(models[model], newest[name]))
        for model, (name, version) in parts.items()
        if name in newest
    }


def superseded(models: Models, sightings: dict[str, tuple[float, float, float]]) -> set[str]:
    """Find stopped versions with a successor. `sightings` has (events, first time, last time)."""
    versions, stopped = versions_of(models), set()
    successor_began: dict[str, float] = {}
    for model, (_, first, last) in reversed(sightings.items()):  # the newest model first
        if version := versions.get(model):
            began = successor_began.get(version.name)
            if began is not None and (last <= began or not version.is_serving):
                stopped.add(model)
            successor_began[version.name] = first if began is None else max(first, began)
    return stopped


def _is_serving(model: Model, newest: float) -> bool:
    gap = max(0.0, model.last_output - model.times.start) / model.pairs if model.pairs else 0
    return newest <= model.last_output + max(_SILENT_SECONDS, _SILENT_GAPS * gap)


def _other_versions(model: str, models: Models) -> list[str]:
    name = name_and_version(model)[0]
    return [other for other in models if other != model and name_and_version(other)[0] == name]


def _inherit(name: str, stage: Stage, models: Models) -> None:
    """Inherit from the most recent version with a baseline, unless the baseline tag has changed."""
    if stage not in (model := models[name]).may_inherit:
        return
    drift = model.spec.drift or DriftSpec()
    candidates = []
    # In a file without times, versions are separate test sets, not successive releases.
    is_release = drift.is_timed or (drift.baseline_span or Span()).events
    for other in _other_versions(name, models) if is_release else ():
        theirs, detector = models[other].spec.drift, models[other].detector
        if theirs and detector and drift.tag in ("", theirs.tag):
            candidates.append((detector.rank_for_inheritance(stage), other))
    earlier = max(candidates)[1] if candidates else ""
    model.inherit(models.get(earlier), earlier, stage)
