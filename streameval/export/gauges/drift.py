"""The Prometheus series of a model's drift alarms, output shifts and baseline.

A *signal* is a rate that is tested against the baseline, keyed here by (kind, class). An *alarm* is
a rise of errors, or of a class's misses or false positives. A *shift* is a change in predictions or
scores. An alarm is *provisional*, and only warns, if an incomplete baseline may explain it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

from streameval.drift.alarm import MISTAKE_KINDS, Alarm
from streameval.drift.snapshot import DriftSnapshot
from streameval.drift.snapshot import active as active_among
from streameval.export.catalogue import Sample, SampleGrid


def drift_samples(model: str, drift: DriftSnapshot, classes: Collection[str]) -> Iterator[Sample]:
    """List the series of alarms and the baseline. `classes` get series even without an alarm."""
    active = {
        (alarm.signal, alarm.class_name or ""): alarm for alarm in _shown(drift.alarms, drift)
    }
    signals = [
        ("error", ""),
        *((kind, name) for name in drift.classes for kind in MISTAKE_KINDS[1:]),
    ]
    scores = dict(zip(signals, drift.scores.tolist(), strict=True))
    wanted = [
        signals[0],
        *((kind, name) for name in classes for kind in MISTAKE_KINDS[1:]),
        *active,
    ]
    for signal in dict.fromkeys(wanted):
        yield "drift_active", (model, *signal), int(signal in active)
        yield "drift_score", (model, *signal), scores.get(signal, 0.0)
    for signal, alarm in active.items():
        yield from _details("drift", (model, *signal), alarm)
    # Prefer the cause (true class, predicted class) of the `error` alarm, which sees all mistakes.
    ranked = sorted(drift.active, key=lambda alarm: MISTAKE_KINDS.index(alarm.signal))
    if cause := next((alarm.cause for alarm in ranked if alarm.cause), None):
        yield "drift_cause_info", (model, *cause), 1

    overall, by_class = drift.baseline
    yield "baseline_complete", (model,), int(drift.complete or drift.pages)
    if drift.inherited_from is not None:
        yield "baseline_inherited_info", (model, drift.inherited_from), 1
    yield "baseline_events", (model,), drift.events
    for name, value in overall.items():
        yield f"baseline_{name}", (model,), value
    for label in dict.fromkeys(label for _, label in wanted if label in by_class):
        for name, value in by_class[label].items():
            yield f"baseline_class_{name}", (model, label), value


def shift_samples(model: str, drift: DriftSnapshot, classes: Collection[str]) -> Iterator[Sample]:
    active = {(shift.signal, shift.class_name or ""): shift for shift in active_among(drift.shifts)}
    wanted = [("abstention", ""), ("score", ""), *(("prediction_share", name) for name in classes)]
    for signal in dict.fromkeys([*wanted, *active]):
        yield "shift_active", (model, *signal), int(signal in active)
    for signal, shift in active.items():
        yield from _details("shift", (model, *signal), shift)
    yield "shift_frozen", (model,), int(any(shift.frozen for shift in active.values()))


def segment_samples(
    model: str, drift: DriftSnapshot, segments: Mapping[str, Collection[str]]
) -> Iterator[Sample | SampleGrid]:
    for segment, values in segments.items():
        alarms = _shown(drift.segment_alarms.get(segment, ()), drift)
        active = {alarm.segment[1]: alarm for alarm in alarms if alarm.segment}
        flags: list[float] = [int(value in active) for value in values]
        yield SampleGrid("segment_drift_active", (model, segment), (tuple(values),), flags)
        for value, alarm in active.items():
            yield from _details("segment_drift", (model, segment, value), alarm)


def _shown(alarms: Sequence[Alarm], drift: DriftSnapshot) -> list[Alarm]:
    """Pick the alarms to export as active.

    While `baseline_complete` is 1, export none if all are provisional, since those must not page.
    """
    active = active_among(alarms)
    only_warn = all(alarm.provisional for alarm in active)
    return [] if only_warn and (drift.complete or drift.pages) else active


def _details(prefix: str, labels: tuple[str, ...], alarm: Alarm) -> Iterator[Sample]:
    yield f"{prefix}_onset_timestamp_seconds", labels, alarm.onset
    yield f"{prefix}_expected_ratio", labels, alarm.expected
    yield f"{prefix}_observed_ratio", labels, alarm.observed
