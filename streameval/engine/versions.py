"""The versions of one model: which judges a new one, and which are still serving."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from streameval.arrays import distinct
from streameval.counts.windows.span import Span
from streameval.drift.detector import Stage
from streameval.drift.spec import DriftSpec
from streameval.engine.model import Model
from streameval.engine.snapshot import Version
from streameval.events.events import Events
from streameval.events.models import name_and_version

#: A version has stopped once others have gone on without it for so long, and for so many of the
#: usual gaps between its events.
_SILENT_SECONDS, _SILENT_GAPS = 600, 20
Models = Mapping[str, Model]


def in_turns(
    events: Events, stages: Sequence[Stage], models: Models, admit: Callable[[str], Model | None]
) -> Iterator[slice]:
    """The rows up to each new version's first event. It inherits once those have been counted."""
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
    """For the new versions whose first slices are due by this time."""
    waiting = (
        (model.detector.first_waiting(stage), name, stage)
        for name, model in models.items()
        for stage in model.may_inherit
        if model.detector
    )
    for first, name, stage in sorted(own for own in waiting if own[0] <= min(time, 1e18)):
        for other in _others(name, models).values():
            other.advance(math.nextafter(first, -math.inf))
        _inherit(name, stage, models)


def versions_of(models: Models) -> dict[str, Version]:
    """By model, for those that have versions."""
    parts = {model: name_and_version(model) for model in models}
    newest = {name: -math.inf for name, version in parts.values() if version}
    for model, (name, _) in parts.items():
        if name in newest:
            newest[name] = max(newest[name], models[model].last_output)
    return {
        model: Version(name, version, _is_serving(models[model], newest[name]))
        for model, (name, version) in parts.items()
        if name in newest
    }


def _is_serving(model: Model, newest: float) -> bool:
    gap = max(0.0, model.last_output - model.times.start) / model.pairs if model.pairs else 0
    return newest <= model.last_output + max(_SILENT_SECONDS, _SILENT_GAPS * gap)


def _others(model: str, models: Models) -> dict[str, Model]:
    name = name_and_version(model)[0]
    return {
        other: own
        for other, own in models.items()
        if other != model and name_and_version(other)[0] == name
    }


def _inherit(name: str, stage: Stage, models: Models) -> None:
    """From the version with a baseline that has had the latest event, unless a new tag says no."""
    if stage not in (model := models[name]).may_inherit:
        return
    drift, candidates = model.spec.drift or DriftSpec(), []
    # Without times, one version's rows after another's are two test sets, and no release.
    others = _others(name, models) if drift.is_timed or (drift.stretch or Span()).events else {}
    for other, own in others.items():
        is_alike = own.spec.drift and drift.tag in ("", own.spec.drift.tag)
        if is_alike and own.detector:
            candidates.append((own.detector.rank_as_lender(stage), other))
    earlier = max(candidates)[1] if candidates else ""
    model.inherit(models.get(earlier), earlier, stage)
