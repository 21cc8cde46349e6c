"""The fleet table's word for a model: its state, unless its whole service is in trouble."""

from typing import NamedTuple

from deploy.grafana.queries import gauge, latest, series
from streameval.engine.model_state import STATES
from streameval.export.terms import TONES

#: The replicas of one service share these labels, as in the alert rules.
_SERVICE = "namespace, job"
_OWN = f"{_SERVICE}, model"
_UP = 'up{job=~".*streameval.*"}'
_COLORS = {"bad": "red", "warn": "orange", "plain": "gray", "info": "blue", "good": "green"}

#: Every model has this series. When a scrape fails it ends at once, so rows come from the past.
_PRESENT = gauge("evaluated_events_total", by=_OWN)
_KNOWN = latest("evaluated_events_total", by=_OWN)
EVERY_MODEL = f"group by (model) ({_KNOWN})"


class Status(NamedTuple):
    text: str
    color: str
    #: PromQL that has a series for each model to which it applies.
    models: str | None
    #: The same for services.
    services: str | None = None


def _is_zero_anywhere(name: str) -> str:
    """One replica is enough, since any of them may have supplied a number."""
    return f"min by ({_SERVICE}) ({series(name)}) == 0"


def _of_service(text: str, services: str) -> Status:
    return Status(text, "red", f"{_PRESENT} and on ({_SERVICE}) ({services})", services)


def _in_state(state: str, *matchers: str) -> str:
    return gauge("model_state", f'state="{state}"', *matchers) + " == 1"


_MISSING = f"{_KNOWN} unless on (model) {_PRESENT}"
_ALL_UP = f"min by ({_SERVICE}) ({_UP}) == 1"
_NO_SERVICE = f'label_replace(absent({_UP} or {gauge("ready", by="job")}), "job", "(none)", "", "")'
_NONE_UP = f"max by ({_SERVICE}) ({_UP}) == 0 or {_NO_SERVICE}"

_TOPIC_WARNINGS = gauge("warning_active", 'model=""', by=f"{_SERVICE}, code, topic")

_STOPPED = f"{gauge('version_serving')} == 0 unless {_in_state('degraded')}"
_REPLACED = Status("no_data", _COLORS[TONES["no_data"]], _STOPPED)
#: The first that applies is shown. The service comes first, since its trouble voids the rest.
#: No series ties a topic to its models, whose states tell of its trouble. So a topic's warning
#: shows only for a service without models.
STATUSES = [
    Status("Down", "red", f"({_MISSING}) unless on ({_SERVICE}) ({_ALL_UP})", _NONE_UP),
    _of_service("No Kafka", _is_zero_anywhere("kafka_up")),
    _of_service("Behind", _is_zero_anywhere("ready")),
    Status("Warning", "orange", None, _TOPIC_WARNINGS),
    _REPLACED,
    *(Status(state, _COLORS[TONES[state]], _in_state(state)) for state in STATES),
    Status("Gone", "transparent", _MISSING),
]


def state_of(model: str) -> str:
    """The rank of one model's state, which is the worst of its replicas'."""
    shown = [status for status in STATUSES if status.text in STATES and status is not _REPLACED]
    return " or ".join(f"{rank(status)} * ({_in_state(status.text, model)})" for status in shown)


def rank(status: Status) -> int:
    """The status as a number, highest for the worst. A replaced version is the least concern."""
    return 0 if status is _REPLACED else len(STATUSES) - STATUSES.index(status)


WORDS = {rank(status): (status.text, status.color) for status in STATUSES}


def status_ranks() -> str:
    """A series with `model` for each model, and one with `job` for trouble that no model shows."""
    models = [
        f"{rank(status)} * group by (model) ({status.models})"
        for status in STATUSES
        if status.models
    ]
    services = [
        f"{rank(status)} * group by ({_SERVICE}) ({status.services})"
        for status in STATUSES
        if status.services
    ]
    unseen = f"({' or '.join(services)}) unless on ({_SERVICE}) {_KNOWN}"
    return "\nor ".join([*models, f"max by (job) ({unseen})"])
