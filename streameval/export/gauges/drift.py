"""The Prometheus series of a model's drift alarms, output shifts and baseline.

A *signal* is a rate that is tested against the baseline, such as ("miss", "cat"): the misses of one
class. An *alarm* is a rise of errors, misses or false positives, and a *shift* is a change in the
predictions or scores. A *segment* is an attribute of events, such as their region.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

from streameval.drift.alarm import MISTAKE_KINDS, Alarm
from streameval.drift.snapshot import DriftSnapshot, active
from streameval.engine.snapshot import Snapshot
from streameval.export.alarm_text import counted_events
from streameval.export.catalogue import Sample, SampleGrid
from streameval.export.next_steps import explain_command


def drift_series(
    model: str, drift: DriftSnapshot, classes: list[str], segments: Mapping[str, Collection[str]]
) -> Iterator[Sample | SampleGrid]:
    """List all these series. `classes` get theirs even while they have no alarm."""
    alarms = _by_signal(_exported(drift.alarms, drift))
    signals = dict.fromkeys([*_mistake_signals(classes), *alarms])
    scores = dict(zip(_mistake_signals(drift.classes), drift.scores.tolist(), strict=True))
    for signal in signals:
        yield "drift_active", (model, *signal), int(signal in alarms)
        yield "drift_score", (model, *signal), scores.get(signal, 0.0)
    yield from _details("drift", model, alarms)
    # Prefer the cause (true class, predicted class) of the `error` alarm, which sees all mistakes.
    ranked = sorted(drift.active, key=lambda alarm: MISTAKE_KINDS.index(alarm.signal))
    if cause := next((alarm.cause for alarm in ranked if alarm.cause), None):
        yield "drift_cause_info", (model, *cause), 1
    yield from _baseline(model, drift, dict.fromkeys(name for _, name in signals))

    shifts = _by_signal(active(drift.shifts))
    always = [("abstention", ""), ("score", ""), *product(["prediction_share"], classes)]
    for signal in dict.fromkeys([*always, *shifts]):
        yield "shift_active", (model, *signal), int(signal in shifts)
    yield from _details("shift", model, shifts)
    yield "shift_frozen", (model,), int(any(shift.frozen for shift in shifts.values()))

    for segment, values in segments.items():
        exported = _exported(drift.segment_alarms.get(segment, ()), drift)
        alarms = {(segment, alarm.segment[1]): alarm for alarm in exported if alarm.segment}
        flags: list[float] = [int((segment, value) in alarms) for value in values]
        yield SampleGrid("segment_drift_active", (model, segment), (tuple(values),), flags)
        yield from _details("segment_drift", model, alarms)


def incident_series(model: str, snapshot: Snapshot) -> Iterator[Sample]:
    """Describe a model's active incident. Of several, take the newest of those that page."""
    drift = snapshot.models[model].drift
    ongoing = [each for each in (drift.incidents if drift else ()) if each.end is None]
    if not ongoing:
        return
    incident = max(ongoing, key=lambda each: (each.pages, each.start))
    first, command = incident.findings[0], explain_command(snapshot, model, incident)
    yield "incident_info", (model, counted_events(first), command or ""), 1
    yield "incident_start_timestamp_seconds", (model,), incident.start
    yield "incident_events", (model,), first.events or 0
    yield "incident_observed_events", (model,), first.count or 0
    yield "incident_expected_events", (model,), round(first.expected * (first.events or 0), 3)


def _baseline(model: str, drift: DriftSnapshot, classes: Collection[str]) -> Iterator[Sample]:
    overall, by_class = drift.baseline
    yield "baseline_complete", (model,), int(drift.complete or drift.pages)
    if drift.inherited_from is not None:
        yield "baseline_inherited_info", (model, drift.inherited_from), 1
    for name, value in {"events": drift.events, **overall}.items():
        yield f"baseline_{name}", (model,), value
    for class_name in classes:
        for name, value in by_class.get(class_name, {}).items():
            yield f"baseline_class_{name}", (model, class_name), value


def _mistake_signals(classes: Sequence[str]) -> list[tuple[str, str]]:
    return [("error", ""), *((kind, name) for name in classes for kind in MISTAKE_KINDS[1:])]


def _by_signal(alarms: Sequence[Alarm]) -> dict[tuple[str, str], Alarm]:
    return {(alarm.signal, alarm.class_name or ""): alarm for alarm in alarms}


def _exported(alarms: Sequence[Alarm], drift: DriftSnapshot) -> list[Alarm]:
    """Pick the alarms to export as active.

    A *provisional* alarm may be due to an incomplete baseline, and must not page anyone. So while
    `baseline_complete` is 1, none is exported if all are provisional.
    """
    are_provisional = all(alarm.provisional for alarm in active(alarms))
    return [] if are_provisional and (drift.complete or drift.pages) else active(alarms)


def _details(prefix: str, model: str, alarms: Mapping[tuple[str, str], Alarm]) -> Iterator[Sample]:
    for labels, alarm in alarms.items():
        yield f"{prefix}_onset_timestamp_seconds", (model, *labels), alarm.onset
        yield f"{prefix}_expected_ratio", (model, *labels), alarm.expected
        yield f"{prefix}_observed_ratio", (model, *labels), alarm.observed
        if alarm.until:
            yield f"{prefix}_until_timestamp_seconds", (model, *labels), alarm.until
