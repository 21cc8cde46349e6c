"""Writes what `streameval explain` has found, as sentences or as JSON."""

import math
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.causes.search import Cause, Explanation
from streameval.causes.slices import Condition
from streameval.drift.alarm import Alarm
from streameval.events.times import ALWAYS, Interval
from streameval.export.alarm_text import describe
from streameval.export.terminal.table import moment, plain

_VERDICTS = {
    "worse_everywhere": "The model is worse everywhere: no field sets the extra errors apart.",
    "class_mix": "No field is the cause: harder classes have become more common, and the model is "
    "as good at each class as before.",
    "no_change": "Nothing changed: errors rose no more than by chance, overall or in any slice.",
}


class Finding(NamedTuple):
    """An incident and its explanation. There is none if no alarm or flag marks an incident."""

    model: str | None
    timed: bool
    times: Interval = ALWAYS
    alarm: Alarm | None = None
    #: The weight of all right and wrong events before the incident, and of those in it.
    counts: Floats = np.zeros(4)
    #: The size of the sample, unless all events were searched.
    sampled: int | None = None
    explanation: Explanation | None = None
    notes: Sequence[str] = ()


def as_dict(finding: Finding) -> dict[str, Any]:
    if not (found := finding.explanation):
        how = "--since 2h, or a time" if finding.timed else "--since N, its first event's number"
        message = f"There is no alarm to explain. Mark the incident with {how}."
        return {"model": finding.model, "verdict": "no_alarm", "message": message, "causes": []}
    whole, (since, until) = _periods(finding.counts), finding.times
    extra = whole["during"]["events"] * (_rate(finding.counts[2:]) - _rate(finding.counts[:2]))
    # Where other events have improved, the causes have more extra errors than there are in all.
    total = max(extra, sum(cause.extra for cause in found.causes))
    return {
        "model": finding.model,
        "verdict": found.verdict,
        "message": _VERDICTS.get(found.verdict),
        "since": since,
        "until": None if until == math.inf else until,
        "alarm": finding.alarm and describe(finding.alarm, finding.timed),
        **whole,
        "extra_errors": _count(extra),
        "causes": [_cause(cause, finding.counts, total) for cause in found.causes],
        "sampled_events": finding.sampled,
        "searched_fields": found.searched,
        "skipped_fields": found.skipped,
        "notes": list(finding.notes),
    }


def as_text(finding: Finding, zone: tzinfo) -> str:
    return "".join(f"{plain(line).plain}\n" for line in _lines(finding, zone))


def _lines(finding: Finding, zone: tzinfo) -> Iterator[str]:
    report = as_dict(finding)
    if not (found := finding.explanation):
        yield report["message"]
        return
    since, until = (
        time is not None and ("" if finding.timed else "event ") + moment(time, finding.timed, zone)
        for time in (report["since"], report["until"])
    )
    yield f"{finding.model}, " + (f"from {since} to {until}" if until else f"since {since}")
    if report["alarm"]:
        yield f"alarm: {report['alarm']}"
    rates = _percents(report["before"]["error_rate"], report["during"]["error_rate"])
    events = [f"{report[period]['events']:,.0f} events" for period in ("before", "during")]
    yield f"errors: {rates[0]} of {events[0]} before, and {rates[1]} of {events[1]} in the incident"
    yield ""
    yield from [cause["message"] for cause in report["causes"]] or [report["message"]]
    yield ""
    if found.searched:
        yield f"fields searched: {len(found.searched)}"
    else:
        yield "no field of these events could be a cause; log some, such as a region or version"
    if found.skipped:
        yield "skipped: " + ", ".join(f"{name} ({why})" for name, why in found.skipped.items())
    if finding.sampled and found.causes:
        yield f"the causes' numbers are estimated from a sample of {finding.sampled:,} events"
    yield from finding.notes


def _cause(cause: Cause, whole: Floats, extra: float) -> dict[str, Any]:
    counts, rest = cause.counts, whole - cause.counts
    shares = counts.reshape(2, 2).sum(1) / whole.reshape(2, 2).sum(1)
    before = _rate((rest if cause.kind == "new" else counts)[:2])
    change = "errors rose from {} to {}".format(*_percents(before, _rate(counts[2:])))
    change += f"; {_percents(shares[1])[0]} of events,"
    if cause.kind == "grew":
        change = "grew from {} to {} of events".format(*_percents(*shares))
        rates = _percents(_rate(counts[2:]), _rate(rest[2:]))
        change += ", with {} errors against {} elsewhere;".format(*rates)
    message = f"{' and '.join(map(_words, cause.conditions))}: {change}"
    message += f" {cause.extra / extra:.0%} of the extra errors"
    return {
        "conditions": [condition._asdict() for condition in cause.conditions],
        "kind": cause.kind,
        **_periods(counts),
        "share_of_events": float(shares[1]),
        "extra_errors": _count(cause.extra),
        "share_of_extra_errors": cause.extra / extra,
        "message": message + " (new, so compared with the other events)" * (cause.kind == "new"),
    }


def _words(condition: Condition) -> str:
    field, op, value = condition
    value = str(value).lower() if isinstance(value, bool) else value
    return f"{field} is missing" if op == "missing" else f"{field} {op} {value}"


def _periods(counts: Floats) -> dict[str, dict[str, Any]]:
    return {
        period: {
            "events": _count(pair.sum()),
            "errors": _count(pair[1]),
            "error_rate": _rate(pair) if pair.any() else None,
        }
        for period, pair in zip(("before", "during"), counts.reshape(2, 2), strict=True)
    }


def _rate(pair: Floats) -> float:
    return float(pair[1] / (pair.sum() or 1))


def _count(weight: float) -> float:
    rounded = float(f"{weight:.12g}")
    return int(rounded) if rounded % 1 == 0 else rounded


def _percents(*shares: float) -> list[str]:
    """Write shares with the fewest decimals that tell them from each other, and from zero."""
    least = min([*(share for share in shares if share), *np.abs(np.diff(shares)) / 3], default=1)
    decimals = next((n for n in range(2) if 100 * least >= 10**-n), 2)
    return [f"{share:.{decimals}%}" for share in shares]
