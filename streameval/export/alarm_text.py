"""Describes drift alarms in words. An alarm's `signal` names the rate that left its baseline."""

import json
import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from streameval.drift.alarm import MISTAKE_KINDS, Alarm
from streameval.drift.incident import Incident, twins_of
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.engine import Engine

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


def log_news(engine: Engine) -> None:
    """Log the engine's new warnings, and the alarms that have started or cleared."""
    for warning in engine.take_warnings():
        _warnings.warning("%s", warning)
    for model, alarm in engine.take_alarms():
        if (detector := engine.models[model].detector) and _is_echo(alarm, detector.snapshot()):
            continue
        level = logging.WARNING if alarm.cleared is None else logging.INFO
        log.log(level, "%s: %s", _quoted(model)[1:-1], describe(alarm))


def _is_echo(alarm: Alarm, drift: DriftSnapshot) -> bool:
    """Tell whether a binary model's other class has told of the same events first."""

    def rank(each: Alarm) -> tuple[bool, float, bool, bool]:
        return not each.pages, each.detected, each.signal != "miss", each.observed < each.expected

    twins = twins_of(alarm, drift.every_alarm) if drift.is_binary else ()
    return any(rank(twin) < rank(alarm) for twin in twins)


def describe(alarm: Alarm, timed: bool = True, with_counts: bool = True) -> str:
    """Describe an alarm in a sentence. `timed` is false where event numbers stand for times."""
    subject, counted, cause = _words(alarm)
    before, after = alarm.expected, alarm.observed
    verb = "rose" if after >= before else "fell"
    if alarm.signal in ("error", "miss"):  # These are told as the accuracy and the recall.
        before, after, verb = 1 - before, 1 - after, "fell"
    # Use the fewest decimals, from 2 to 6, at which the shares differ by 3 in the last digit.
    decimals = next((n for n in range(2, 6) if abs(before - after) >= 3 * 10**-n), 6)
    change = f"{verb} from {before:.{decimals}f} to {after:.{decimals}f}"
    onset = moment_text(alarm.onset, alarm.end or alarm.detected, timed)
    if alarm.until is not None:  # Its labels came later, so it tells which predictions were bad.
        onset, end = moment_text(alarm.onset, 0, timed), moment_text(alarm.until, 0, timed)
        ending = f" {_ENDINGS[alarm.ending]}; it" if alarm.ending else ""
        text = f"{subject}{ending} {change} in the predictions from {onset} to {end}"
    elif alarm.end is None:
        text = f"{subject} {change} since {onset}"
    else:
        end = moment_text(alarm.end, alarm.onset, timed)
        ending = _ENDINGS[alarm.ending or "recovered"]
        text = f"{subject} {ending}; it {change} between {onset} and {end}"
    text += f"; mostly {cause}" if alarm.cause else ""
    if with_counts and alarm.events:
        text += f"; {alarm.count:,.0f}{counted} of {alarm.events:,.0f}"
    if alarm.frozen:
        text += f"; the output {'is' if alarm.cleared is None else 'was'} frozen"
    if alarm.escalated is not None:
        escalated = moment_text(alarm.escalated, alarm.onset, timed)
        text += f"; no weekend could explain it as of {escalated}"
        if alarm.cleared is None and alarm.signal in MISTAKE_KINDS:
            text += ", so it pages"
    return text + (" (provisional: the baseline is incomplete)" if alarm.provisional else "")


def _words(alarm: Alarm) -> tuple[str, str, str]:
    """Return three phrases: the rate that changed, a word for its count, and the main mistake."""
    name = _quoted(alarm.class_name or "")
    truth, prediction = map(_quoted, alarm.cause or ("", ""))
    where = f" for {alarm.segment[0]} {_quoted(alarm.segment[1])}" if alarm.segment else ""
    return {
        "error": (f"accuracy{where}", " wrong", f"{truth} predicted as {prediction}"),
        "miss": (f"recall of {name}", " missed", f"predicted as {prediction}"),
        "false_positive": (f"false positive rate of {name}", "", f"on {truth}"),
        "prediction_share": (f"the share of predictions of {name}", "", ""),
        "score": (f"the share of scores below {_score(alarm.below or 0)}", "", ""),
        "abstention": ("the share of events without a prediction", "", ""),
    }[alarm.signal]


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
    text += f", mostly {_words(alarm)[2]}" if alarm.cause else ""
    return f"The output is frozen. {text}" if alarm.frozen else text


def _score(score: float) -> str:
    """Format a score with enough digits to tell it from 0 and from 1."""
    return f"{score:.3g}" if score < 0.99 else repr(1 - float(f"{1 - score:.2g}"))[:12]


def moment_text(time: float, beside: float, timed: bool) -> str:
    """Format a time, without its date if the time `beside` it has the same."""
    if not timed:
        return f"event {time:,.0f}"
    same_day = time // 86400 == beside // 86400
    return datetime.fromtimestamp(time, UTC).strftime(f"{'' if same_day else '%Y-%m-%d '}%H:%M UTC")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
