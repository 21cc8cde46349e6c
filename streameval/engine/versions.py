"""The versions of a model, named NAME@VERSION: which still serve, and what a new one inherits.

A new version has no drift baseline yet, so it *inherits* that of the version before it. It does so
for each *stage*: "outputs" is the baseline of predictions, and "pairs" that of labelled events.
"""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from streameval.arrays import distinct
from streameval.counts.windows.span import Span
from streameval.drift.detector import Stage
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
    names = (events.models[code] for code in distinct(events.model).tolist())
    new = {
        name
        for name in names
        if name_and_version(name)[1]
        and (name not in models or not models[name].may_inherit.isdisjoint(stages))
    }
    start = 0
    if new:
        codes, firsts = np.unique(events.model, return_index=True)
        for row, code in sorted(zip(firsts.tolist(), codes.tolist(), strict=True)):
            if events.models[code] in new and admit(events.models[code]):
                yield slice(start, start := row)
                for stage in stages:
                    _inherit(events.models[code], stage, models)
    yield slice(start, len(events))


def inherit_before(time: float, models: Models) -> None:
    """Let each new version inherit if its first counts from workers are due by `time`."""
    waiting = (
        (model.detector.first_waiting(stage), name, stage)
        for name, model in models.items()
        for stage in model.may_inherit
        if model.detector
    )
    for first, name, stage in sorted(entry for entry in waiting if entry[0] <= min(time, 1e18)):
        for other in _other_versions(name, models):
            models[other].advance(math.nextafter(first, -math.inf))
        _inherit(name, stage, models)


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
    found, begun, versions = set(), dict[str, float](), versions_of(models)
    for model, (_, first, last) in reversed(sightings.items()):
        if version := versions.get(model):
            if version.name in begun and (last <= begun[version.name] or not version.is_serving):
                found.add(model)
            begun[version.name] = max(first, begun.get(version.name, -math.inf))
    return found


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
    drift, candidates = model.spec.drift or DriftSpec(), []
    # In a file without times, versions are separate test sets, not successive releases.
    is_release = drift.is_timed or (drift.baseline_span or Span()).events
    for other in _other_versions(name, models) if is_release else ():
        theirs, detector = models[other].spec.drift, models[other].detector
        if theirs and detector and drift.tag in ("", theirs.tag):
            candidates.append((detector.rank_for_inheritance(stage), other))
    earlier = max(candidates)[1] if candidates else ""
    model.inherit(models.get(earlier), earlier, stage)
