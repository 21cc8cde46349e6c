"""The one word that the fleet's table has for a model, or for a service that has no models."""

from typing import NamedTuple

from deploy.grafana.queries import WINDOW, gauge, latest, series
from streameval.doubts.rejects import MOST

#: The replicas of one service share these labels, as in the alert rules.
_SERVICE = "namespace, job"
_OWN = f"{_SERVICE}, model"
_UP = 'up{job=~".*streameval.*"}'
_SILENT_SECONDS = 900

#: Every model has this series. When a scrape fails it ends at once, so rows come from the past.
_PRESENT = gauge("evaluated_events_total", by=_OWN)
_KNOWN = latest("evaluated_events_total", by=_OWN)
EVERY_MODEL = f"group by (model) ({_KNOWN})"


class Status(NamedTuple):
    text: str
    color: str
    #: PromQL that has a series for each model to which it applies.
    models: str
    #: The same for services.
    services: str | None = None


def _growth(name: str, span: str, *matchers: str, by: str) -> str:
    return f"max by ({by}) (increase({series(name, *matchers)}[{span}]))"


def _is_zero_anywhere(name: str) -> str:
    """One replica is enough, since any of them may have supplied a number."""
    return f"min by ({_SERVICE}) ({series(name)}) == 0"


def _models_of(services: str) -> str:
    return f"{_PRESENT} and on ({_SERVICE}) ({services})"


def _of_service(text: str, services: str) -> Status:
    return Status(text, "red", _models_of(services), services)


def _rejecting() -> str:
    """By topic, so that a busy one can't hide another. No series ties a model to its topic."""
    topic = f"{_SERVICE}, topic"
    reasons = _growth("rejected_events_total", "5m", 'reason!="tombstone"', by=f"{topic}, reason")
    read = _growth("consumed_messages_total", "5m", by=topic)
    ignored = _growth("ignored_messages_total", "5m", by=topic)
    return f"sum by ({topic}) ({reasons}) / ({read} - {ignored}) >= {MOST}"


def _silent() -> str:
    span = f"{_SILENT_SECONDS}s"
    predictions = series("predictions_total")
    signs_of_life = [
        f"{_growth('evaluated_events_total', span, by='model')} > 0",
        f"{_growth('predictions_total', span, by='model')} > 0",
        # What a process counts before its first scrape is no increase.
        f"time() - {gauge('last_event_timestamp_seconds')} < {_SILENT_SECONDS}",
        f"max by (model) ({predictions} unless {predictions} offset {span}) > 0",
    ]
    return f"{_PRESENT} unless on (model) ({' or '.join(signs_of_life)})"


def _without(query: str) -> str:
    return f"{_PRESENT} unless on (model) ({query})"


def _count(*queries: str) -> str:
    """For each model that is reported now, how many series of these queries it has."""
    return f"count by (model) ({' or '.join(queries)}) or 0 * {gauge('evaluated_events_total')}"


_MISSING = f"{_KNOWN} unless on (model) {_PRESENT}"
_ALL_UP = f"min by ({_SERVICE}) ({_UP}) == 1"
_NO_SERVICE = f'label_replace(absent({_UP} or {gauge("ready", by="job")}), "job", "(none)", "", "")'
_NONE_UP = f"max by ({_SERVICE}) ({_UP}) == 0 or {_NO_SERVICE}"

_DRIFT = f"{gauge('drift_active', by='model, signal, class')} == 1"
_SEGMENT_DRIFT = f"{gauge('segment_drift_active', by='model, segment, segment_value')} == 1"
_SHIFTS = f"{gauge('shift_active', by='model, signal, class')} == 1"
_MODEL_WARNINGS = gauge("warning_active", 'model!=""', by="model, code, topic")
_TOPIC_WARNINGS = gauge("warning_active", 'model=""', by=f"{_SERVICE}, code, topic")
_MODELS_WITHHELD = gauge("numbers_withheld", 'model!=""', by="model")
_TOPICS_WITHHELD = gauge("numbers_withheld", 'model=""', by=_SERVICE)
_SHARED_WARNINGS = (
    f"group by ({_SERVICE}, model) ({_PRESENT}) * on ({_SERVICE}) group_left () "
    f"count by ({_SERVICE}) ({_TOPIC_WARNINGS})"
)

ALARM_COUNT = _count(_DRIFT, _SEGMENT_DRIFT)
SHIFT_COUNT = _count(_SHIFTS)
#: A model's own, and those of any topic of its service.
WARNING_COUNT = (
    f"sum by (model) ({_SHARED_WARNINGS} or count by (model) ({_MODEL_WARNINGS})) "
    f"or 0 * {gauge('evaluated_events_total')}"
)

_REPLACED = Status("Replaced", "transparent", f"{gauge('version_serving')} == 0")
#: The first that applies is shown. The service comes first, since its trouble voids the rest.
STATUSES = [
    Status("Down", "red", f"({_MISSING}) unless on ({_SERVICE}) ({_ALL_UP})", _NONE_UP),
    _of_service("No Kafka", _is_zero_anywhere("kafka_up")),
    _of_service("Behind", _is_zero_anywhere("ready")),
    _of_service("Rejecting", _rejecting()),
    _REPLACED,
    Status("Alarm", "red", f"{_DRIFT} or {_SEGMENT_DRIFT}"),
    Status(
        "Withheld", "red", f"{_MODELS_WITHHELD} or {_models_of(_TOPICS_WITHHELD)}", _TOPICS_WITHHELD
    ),
    Status("Shift", "orange", _SHIFTS),
    Status(
        "Warning", "orange", f"{_MODEL_WARNINGS} or {_models_of(_TOPIC_WARNINGS)}", _TOPIC_WARNINGS
    ),
    Status("Silent", "orange", _silent()),
    Status("Gone", "orange", _MISSING),
    Status("Not measured", "blue", _without(f"{gauge('window_events', WINDOW)} > 0")),
    Status("No baseline", "blue", _without(f"{gauge('baseline_complete')} == 1")),
    Status("OK", "green", _PRESENT),
]


def rank(status: Status) -> int:
    """The status as a number, highest for the worst. A replaced version is the least concern."""
    return 0 if status is _REPLACED else len(STATUSES) - STATUSES.index(status)


def status_ranks() -> str:
    """A series with `model` for each model, and one with `job` for trouble that no model shows."""
    models = [f"{rank(status)} * group by (model) ({status.models})" for status in STATUSES]
    services = [
        f"{rank(status)} * group by ({_SERVICE}) ({status.services})"
        for status in STATUSES
        if status.services
    ]
    unseen = f"({' or '.join(services)}) unless on ({_SERVICE}) {_KNOWN}"
    return "\nor ".join([*models, f"max by (job) ({unseen})"])
