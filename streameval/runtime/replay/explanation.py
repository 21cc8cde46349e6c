"""Explains an incident in an evaluation's events, for `streameval explain`.

It chooses the model and the times to compare, samples their events, and reads those whole.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.causes.evidence import RIGHT_DURING, WRONG_DURING, error_rates, evidence_of_rise
from streameval.causes.search import Sample, explain
from streameval.causes.table import MAX_FIELDS, Table
from streameval.drift.alarm import MISTAKE_KINDS, Alarm
from streameval.engine.snapshot import Snapshot
from streameval.errors import UsageError, quote
from streameval.events.models import name_and_version
from streameval.events.places import shuffled
from streameval.events.raw import Field
from streameval.events.times import Interval
from streameval.export.explanation import Finding
from streameval.runtime.replay.evaluation import Evaluation
from streameval.runtime.replay.event_log import EventLog, Logged

#: The sample has up to so many right events, and wrong ones, before the incident and in it.
GROUP_SIZE = 20_000
#: With fewer events before the incident, other versions and earlier alarms are taken in.
_ENOUGH = 500
#: Of the fields that counting reads, only these can be causes.
_SEARCHED = (Field.VERSION, Field.VALUE)
_NO_CAUSES = {f"{side}{name}" for name in Field if name not in _SEARCHED for side in ("", "label ")}
#: The first rows of an array of sampled events. The prediction and the model follow.
_PRIORITY, _WEIGHT, _TIME, _TRUTH = range(4)


class _Scope(NamedTuple):
    """Which events are compared."""

    times: Interval
    models: Collection[str]
    models_before: Collection[str]
    #: The times of alarms, which are left out of the time before.
    alarmed: Sequence[Interval] = ()

    def groups(self, logged: Logged) -> Ints:
        """Give each event's group, as `evidence` numbers them, or -1."""
        time = logged.events.time
        is_during = self.times.holds(time) & (logged.model in self.models)
        is_before = (time < self.times.start) & (logged.model in self.models_before)
        for times in self.alarmed:
            is_before &= ~times.holds(time)
        return np.where(is_before | is_during, RIGHT_DURING * is_during + ~logged.right(), -1)


def explain_incident(evaluation: Evaluation, times: Interval | None, model: str | None) -> Finding:
    """Explain `times`, or else the latest alarm, for `model` or else the one that was hit worst."""
    snapshot, log, alarm = evaluation.snapshot, evaluation.events, None
    assert log
    families, notes = defaultdict[str, list[str]](list), []
    for name, counted in snapshot.models.items():
        if not counted.is_withheld:
            families[counted.version.name if counted.version else name].append(name)
    choices = {model: _named(model, families)} if model else families
    if times is None:
        if not (latest := _latest_alarm(snapshot, choices)):
            return Finding(model, snapshot.timed)
        model, alarm = latest
        times = _times_of(alarm)
    elif len(choices) > 1:
        model = _worst_hit(log, choices, times)
        notes.append(f"of {len(choices):,} models, this one's errors rose most; --model picks one")
    model = model or next(iter(choices))
    family = next(names for names in families.values() if choices[model][0] in names)
    scope, drawn = _draw_enough(log, snapshot, _Scope(times, choices[model], family))
    if not drawn.counts[RIGHT_DURING:].any():
        raise UsageError(f"{quote(model)} has no labelled event in the incident; check --since")
    if not drawn.counts[:RIGHT_DURING].any():
        raise UsageError(
            f"{quote(model)} has no labelled event before the incident to compare with; "
            "give earlier events too, or a later --since"
        )
    if drawn.has_skipped:
        notes.append("the time before leaves out the times of alarms")
    if len(scope.models_before) > len(scope.models):
        notes.append("this version is new, and is compared with the versions before it")
    sample, places, models = drawn.sample()
    versions = [name_and_version(name)[1] for name in drawn.models]
    table, read = Table(len(models)), set[str]()
    is_suspect = (sample.groups == WRONG_DURING).tolist()
    for index, row in evaluation.replay.whole_rows(places):
        fields = row.fields
        if len(versions) > 1 and Field.VERSION not in row.paths:  # It was in a header or a key.
            fields = {"model_version": versions[models[index]], **fields}
        read.update(".".join(path) for name, path in row.paths.items() if name in _NO_CAUSES)
        table.add(index, fields, is_suspect[index])
    inside = tuple(f"{name}." for name in read)
    found = explain(sample, (c for c in table.columns() if not f"{c.name}.".startswith(inside)))
    if table.is_cut:
        notes.append(f"only {MAX_FIELDS} of the fields were searched")
    sampled = len(models) if len(models) < drawn.size else None
    return Finding(model, snapshot.timed, times, alarm, drawn.counts, sampled, found, notes)


def _named(model: str, families: dict[str, list[str]]) -> list[str]:
    """List the models that a name stands for: one version, or all."""
    every, name = (
        [name for names in families.values() for name in names],
        name_and_version(model)[0],
    )
    if model in families or model in every:
        return families.get(model, [model])
    if families.get(name) == [name]:  # Its events name no version.
        return [name]
    known = ", ".join(map(quote, every[:10]))
    raise UsageError(f"--model {quote(model)}: no such model has numbers; choose from {known}")


def _alarms(snapshot: Snapshot, models: Collection[str]) -> Iterator[Alarm]:
    for name in models:
        if drift := snapshot.models[name].drift:
            yield from drift.every_alarm


def _times_of(alarm: Alarm) -> Interval:
    return Interval(alarm.onset, alarm.until or alarm.cleared or math.inf)


def _latest_alarm(snapshot: Snapshot, choices: dict[str, list[str]]) -> tuple[str, Alarm] | None:
    """Find the latest alarm. Of those that overlap it, take the one with the most extra errors."""
    alarms = [(name, a) for name, models in choices.items() for a in _alarms(snapshot, models)]
    if not alarms:
        return None
    name, latest = max(alarms, key=lambda pair: (_times_of(pair[1]).end, pair[1].detected))
    overlapping = [
        alarm
        for alarm in _alarms(snapshot, choices[name])
        if alarm.signal in MISTAKE_KINDS and _times_of(alarm).end > latest.onset
    ]
    return name, max(
        overlapping, key=lambda a: (a.observed - a.expected) * (a.events or 0), default=latest
    )


def _weights(logged: Logged) -> Floats:
    weight = logged.events.extras.weight
    return np.ones(len(logged.events)) if weight is None else np.nan_to_num(weight, nan=1.0)


def _worst_hit(log: EventLog, families: dict[str, list[str]], times: Interval) -> str:
    """Name the model with the most evidence that its errors rose."""
    family_of = {model: name for name, models in families.items() for model in models}
    sums = {name: np.zeros((2, 4)) for name in families}
    for logged in log.pairs():
        if logged.model in family_of:
            groups, weights = _Scope(times, family_of, family_of).groups(logged), _weights(logged)
            for power, row in enumerate(sums[family_of[logged.model]], 1):
                row += np.bincount(groups + 1, weights**power, 5)[1:]

    def rank(name: str) -> tuple[bool, float]:
        has_both = bool(sums[name][0].reshape(2, 2).any(1).all())
        return has_both, float(evidence_of_rise(*error_rates(sums[name], sums[name])))

    return max(sums, key=rank)


def _draw_enough(log: EventLog, snapshot: Snapshot, widest: _Scope) -> tuple[_Scope, "_Draw"]:
    """Draw from the narrowest scope that has enough events before the incident."""
    alarms = _alarms(snapshot, widest.models_before)
    alarmed = [_times_of(alarm) for alarm in alarms if alarm.signal in MISTAKE_KINDS]
    healthy = widest._replace(alarmed=alarmed)
    for scope in (healthy._replace(models_before=widest.models), healthy, widest):
        if (drawn := _Draw(log, scope)).size_before >= _ENOUGH:
            break
    return scope, drawn


class _Draw:
    """A priority sample (Duffield, Lund and Thorup, 2007) of each group, and the groups' totals."""

    def __init__(self, log: EventLog, scope: _Scope) -> None:
        self.counts, self.size, self.size_before, self.has_skipped = np.zeros(4), 0, 0, False
        self.models: dict[str, int] = {}
        self._labels: dict[str, int] = {}
        self._kept = [[(np.zeros((6, 0)), np.zeros((2, 0), np.int64))] for _ in range(4)]
        self._thresholds = np.zeros(4)
        for logged in log.pairs():
            if logged.model in scope.models_before:
                groups = scope.groups(logged)
                self.has_skipped |= bool((logged.events.time[groups < 0] < scope.times.start).any())
                self._add(logged, groups)

    def _add(self, logged: Logged, groups: Ints) -> None:
        events, weights = logged.events, _weights(logged)
        model = self.models.setdefault(logged.model, len(self.models))
        # A seeded generator might be the very one that simulated data was made with.
        priorities = weights * 2.0**64 / (1.0 + shuffled(logged.places[0], np.uint64(model)))
        for group, kept in enumerate(self._kept):
            rows: Bools = (groups == group) & (weights > 0)
            self.counts[group] += weights[rows].sum()
            self.size += int(rows.sum())
            self.size_before += int(rows.sum()) * (group < RIGHT_DURING)
            rows &= priorities > self._thresholds[group]
            labels = [self._codes(logged, side[rows]) for side in (events.truth, events.prediction)]
            columns = priorities[rows], weights[rows], events.time[rows], *labels
            kept.append((np.array([*columns, np.full(rows.sum(), model)]), logged.places[:, rows]))
            if len(kept) > 100 or sum(places.shape[1] for _, places in kept) > 2 * GROUP_SIZE:
                self._trim(group)

    def _codes(self, logged: Logged, codes: Ints) -> Ints:
        used, at = np.unique(codes, return_inverse=True)
        names = (logged.events.labels[code] for code in used.tolist())
        return np.array([self._labels.setdefault(n, len(self._labels)) for n in names], int)[at]

    def _trim(self, group: int) -> tuple[Floats, Ints]:
        columns, places = map(np.hstack, zip(*self._kept[group], strict=True))
        order = np.argsort(-columns[_PRIORITY])
        if len(order) > GROUP_SIZE:
            self._thresholds[group] = columns[_PRIORITY, order[GROUP_SIZE]]
        self._kept[group][:] = [(columns[:, order[:GROUP_SIZE]], places[:, order[:GROUP_SIZE]])]
        return self._kept[group][0]

    def sample(self) -> tuple[Sample, Ints, Ints]:
        """Give the sample, with each event's places and its model's number."""
        parts = [self._trim(group) for group in range(4)]
        columns, places = map(np.hstack, zip(*parts, strict=True))
        groups = np.repeat(range(4), [part.shape[1] for part, _ in parts])
        weights = np.maximum(columns[_WEIGHT], self._thresholds[groups])
        weights *= self.counts[groups] / np.bincount(groups, weights)[groups]
        order = np.lexsort((places[0], columns[_TIME]))
        truth, prediction, models = columns[_TRUTH:, order].astype(np.int64)
        return Sample(groups[order], weights[order], truth, prediction), places[:, order], models
