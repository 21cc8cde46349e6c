"""Describes drift alarms in words. An alarm's `signal` names the rate that left its baseline."""

import json
import logging
from collections.abc import Iterable
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any

from streameval.drift.alarm import MISTAKE_KINDS, Alarm
from streameval.drift.incident import Incident, twins_of
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.engine import Engine
from streameval.errors import escaped
from streameval.metrics.percent import from_to

log = logging.getLogger(__name__)
log.addHandler(logging.NullHandler())  # a program that embeds this sees alarms only if it logs
_warnings = logging.getLogger("streameval.api.evaluator")
_ENDINGS = {
    "recovered": "is back to normal",
    "stopped": "can't be watched any more, since its events have stopped coming",
    "merged": "is part of another alarm now, since classes were merged",
    "relearned": "is judged by a new baseline now",
    "corrected": "is normal now that its labels are corrected",
}


def log_news(engine: Engine, zone: tzinfo = UTC) -> None:
    """Log the engine's new warnings, and the alarms that have started or cleared."""
    for warning in engine.take_warnings():
        _warnings.warning("%s", warning)
    for model, alarm in engine.take_alarms():
        if (detector := engine.models[model].detector) and _is_echo(alarm, detector.snapshot()):
            continue
        level = logging.WARNING if alarm.cleared is None else logging.INFO
        log.log(level, "%s: %s", _quoted(model)[1:-1], describe(alarm, zone=zone))


def _is_echo(alarm: Alarm, drift: DriftSnapshot) -> bool:
    """Tell whether a binary model's other class has told of the same events first."""

    def rank(each: Alarm) -> tuple[bool, float, bool, bool]:
        return not each.pages, each.detected, each.signal != "miss", each.observed < each.expected

    twins = twins_of(alarm, drift.every_alarm) if drift.is_binary else ()
    return any(rank(twin) < rank(alarm) for twin in twins)


def describe(alarm: Alarm, timed: bool = True, with_counts: bool = True, zone: tzinfo = UTC) -> str:
    """Describe an alarm in a sentence. `timed` is false where event numbers stand for times."""
    subject, counted = _words(alarm)
    at = partial(moment_text, timed=timed, zone=zone)
    before, after = alarm.expected, alarm.observed
    verb = "rose" if after >= before else "fell"
    if alarm.signal in ("error", "miss"):  # These are told as the accuracy and the recall.
        before, after, verb = 1 - before, 1 - after, "fell"
    change = f"{verb} {from_to(before, after)}"
    onset = at(alarm.onset, alarm.end or alarm.detected)
    if alarm.until is not None:  # Its labels came later, so it tells which predictions were bad.
        onset, end = at(alarm.onset, None), at(alarm.until, None)
        ending = f" {_ENDINGS[alarm.ending]}; it" if alarm.ending else ""
        text = f"{subject}{ending} {change} in the predictions from {onset} to {end}"
    elif alarm.end is None:
        text = f"{subject} {change} since {onset}"
    else:
        end = at(alarm.end, alarm.onset)
        ending = _ENDINGS[alarm.ending or "recovered"]
        text = f"{subject} {ending}; it {change} between {onset} and {end}"
    if with_counts and alarm.events:
        text += f"; {alarm.count:,.0f}{counted} of {alarm.events:,.0f}"
    text += _notable_mistake(alarm)
    if alarm.frozen:
        text += f"; the output {'is' if alarm.cleared is None else 'was'} frozen"
    if alarm.escalated is not None:
        escalated = at(alarm.escalated, alarm.onset)
        text += f"; no weekend could explain it as of {escalated}"
        if alarm.cleared is None and alarm.signal in MISTAKE_KINDS:
            text += ", so it pages"
    return text + (" (provisional: the baseline is incomplete)" if alarm.provisional else "")


def _words(alarm: Alarm) -> tuple[str, str]:
    """Return two phrases: the rate that changed, and a word for its count."""
    name = _quoted(alarm.class_name or "")
    where = f" for {alarm.segment[0]} {_quoted(alarm.segment[1])}" if alarm.segment else ""
    return {
        "error": (f"accuracy{where}", " wrong"),
        "miss": (f"recall of {name}", " missed"),
        "false_positive": (f"false positive rate of {name}", ""),
        "prediction_share": (f"the share of predictions of {name}", ""),
        "score": (f"the share of scores below {_score(alarm.below or 0)}", ""),
        "abstention": ("the share of events without a prediction", ""),
    }[alarm.signal]


def _notable_mistake(alarm: Alarm) -> str:
    """Name the mistake that stood out. It may be a small part of all, so this isn't "mostly"."""
    return ", notably {} predicted as {}".format(*map(_quoted, alarm.cause)) if alarm.cause else ""


def with_messages(alarms: Iterable[Alarm], timed: bool) -> list[dict[str, Any]]:
    """Give alarms as the JSON report has them. Counts have keys there, so messages omit them."""
    return [
        alarm.to_dict() | {"message": describe(alarm, timed, with_counts=False)} for alarm in alarms
    ]


def incident_record(incident: Incident, timed: bool) -> dict[str, Any]:
    """Give an incident as the JSON report has it. Its findings' examples are with the alarms."""
    findings = with_messages(incident.findings, timed)
    for alarm, finding in zip(incident.findings, findings, strict=True):
        del finding["examples"]
        finding["segment"], finding["segment_value"] = alarm.segment or (None, None)
        finding["end"] = alarm.end
    return {
        "start": incident.start,
        "end": incident.end,
        "pauses": [{"end": end, "returned": returned} for end, returned in incident.pauses],
        "pages": incident.pages,
        "count": findings[0]["count"],
        "events": findings[0]["events"],
        "message": describe(incident.findings[0], timed),
        "findings": findings,
    }


def counted_events(alarm: Alarm) -> str:
    """Name the events that an alarm counts, in words that stay the same while it lasts."""
    name = _quoted(alarm.class_name or "")
    where = f" for {alarm.segment[0]} {_quoted(alarm.segment[1])}" if alarm.segment else ""
    text = {
        "error": f"Errors{where}",
        "miss": f"Misses of {name}",
        "false_positive": f"False positives of {name}",
        "prediction_share": f"Predictions of {name}",
        "score": f"Scores below {_score(alarm.below or 0)}",
        "abstention": "Events without a prediction",
    }[alarm.signal]
    text += _notable_mistake(alarm)
    return f"The output is frozen. {text}" if alarm.frozen else text


def _score(score: float) -> str:
    """Format a score with enough digits to tell it from 0 and from 1."""
    return f"{score:.3g}" if score < 0.99 else repr(1 - float(f"{1 - score:.2g}"))[:12]


def moment_text(time: float, beside: float | None, timed: bool, zone: tzinfo = UTC) -> str:
    """Format a time, without its date if the time `beside` it has the same."""
    if not timed:
        return f"event {time:,.0f}"
    moment = datetime.fromtimestamp(time, zone)
    if beside is not None and datetime.fromtimestamp(beside, zone).date() == moment.date():
        return f"{moment:%H:%M %Z}"
    return f"{moment:%Y-%m-%d %H:%M %Z}"


def _quoted(text: str) -> str:
    return escaped(json.dumps(text, ensure_ascii=False))
