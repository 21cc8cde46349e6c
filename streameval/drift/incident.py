"""Groups a model's alarms into incidents: alarms that overlap in time are one.

An incident is a pure function of the alarms, shifts and segment alarms, and stores nothing. Its
alarms are its *findings*. A *shift* is an alarm about the model's outputs, which needs no labels.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from streameval.drift.alarm import MISTAKE_KINDS, Alarm

#: Findings are listed in this order of their signals, after a frozen output and the segments.
_BY_SPECIFICITY = "miss", "false_positive", "error", "abstention", "prediction_share", "score"
_Span = tuple[float, float]


@dataclass(frozen=True)
class Incident:
    """One time of trouble for a model, however many alarms it raised. Times are epoch seconds."""

    start: float
    #: When its last rate recovered, which is before that was certain. None while it is active.
    end: float | None
    #: For each time that it ended and soon returned: that earlier end, and when it returned.
    pauses: tuple[_Span, ...]
    #: Whether it is, or was, reason to wake someone.
    pages: bool
    #: Its alarms: the active ones first, and among those the most specific.
    findings: tuple[Alarm, ...]

    @property
    def count(self) -> float | None:
        """How many of the first finding's `events` were wrong, or had the output that shifted."""
        return self.findings[0].count

    @property
    def events(self) -> float | None:
        return self.findings[0].events

    def time_to_explain(self) -> _Span:
        """Return when the mistakes rose and fell again, which is infinity if they haven't.

        A shift that has lasted for weeks must not make the present mistakes look as old.
        """
        mistakes = [alarm for alarm in self.findings if alarm.signal in MISTAKE_KINDS]
        active = [alarm for alarm in mistakes if alarm.cleared is None]
        starts, ends = zip(*map(_span, active or mistakes or self.findings), strict=True)
        return min(starts), max(ends)


def incidents_of(alarms: Iterable[Alarm]) -> list[Incident]:
    """Group alarms that overlap, directly or through others. The oldest incident comes first."""
    groups: list[list[Alarm]] = []
    end = -math.inf
    for alarm in sorted(alarms, key=_span):
        if alarm.onset > end:
            groups.append([])
        groups[-1].append(alarm)
        end = max(end, _span(alarm)[1])
    return list(map(_incident, groups))


def without_twins(alarms: Sequence[Alarm]) -> list[Alarm]:
    """Keep one of each pair of a binary model's twins: the active or paging one, else the miss."""

    def rank(alarm: Alarm) -> tuple[bool, bool, bool]:
        is_second = alarm.signal == "false_positive" or alarm.observed < alarm.expected
        return alarm.cleared is not None, not alarm.pages, is_second

    return [a for a in alarms if not any(rank(b) < rank(a) for b in twins_of(a, alarms))]


def twins_of(alarm: Alarm, alarms: Iterable[Alarm]) -> Iterator[Alarm]:
    """Yield the alarms that tell of the same events, given that the model has two classes.

    One class's misses are the other's false positives, and one's share rises as the other's falls.
    """
    start, end = _span(alarm)
    for other in alarms if alarm.class_name is not None else ():
        is_mirrored = {alarm.signal, other.signal} in (
            {"miss", "false_positive"},
            {"prediction_share"},
        )
        overlaps = other.onset <= end and start <= _span(other)[1]
        if is_mirrored and overlaps and other.class_name != alarm.class_name:
            yield other


def _incident(alarms: list[Alarm]) -> Incident:
    spans = sorted(span for alarm in alarms for span in _bad_spans(alarm))
    pauses, end = [], -math.inf
    for (_, earlier_end), (start, _) in pairwise(spans):
        if (end := max(end, earlier_end)) < start:
            pauses.append((end, start))
    is_active = any(alarm.cleared is None for alarm in alarms)
    return Incident(
        start=alarms[0].onset,
        end=None if is_active else max(end for _, end in spans),
        pauses=tuple(pauses),
        pages=any(alarm.pages and alarm.ending != "corrected" for alarm in alarms),
        findings=tuple(sorted(alarms, key=_specificity)),
    )


def _span(alarm: Alarm) -> _Span:
    return alarm.onset, math.inf if alarm.end is None else alarm.end


def _bad_spans(alarm: Alarm) -> Iterator[_Span]:
    """Yield the parts of an alarm's time that lie between its pauses."""
    start, end = _span(alarm)
    for paused, returned in alarm.pauses:
        yield start, paused
        start = returned
    yield start, end


def _specificity(alarm: Alarm) -> tuple[bool, bool, bool, int, float]:
    excess = abs(alarm.observed - alarm.expected) * (alarm.events or 0)
    kind = _BY_SPECIFICITY.index(alarm.signal)
    return alarm.cleared is not None, not alarm.frozen, not alarm.segment, kind, -excess
