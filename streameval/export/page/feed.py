"""The JSON that the live page polls: one model or all (the *fleet*), and the service's health."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from streameval.counts.windows.span import SETTLED
from streameval.engine.snapshot import Snapshot
from streameval.export.body import Body
from streameval.export.page.fleet import encodable, fleet, overview, prefers_settled, windows_of
from streameval.export.page.history import History
from streameval.export.page.view import view
from streameval.export.status import PipelineHealth, Status

_MOST_PARTITIONS = 10
#: The fields of `PipelineHealth` that the page gets as they are.
_PLAIN_FIELDS = (
    *("client", "kafka_up", "is_behind", "not_alive"),
    *("is_saving_failed", "last_checkpoint", "checkpoint_failures"),
)


class Choice(NamedTuple):
    """The model, window and class that a page shows. Without a model, it shows the fleet."""

    model: str | None = None
    window: str | None = None
    class_name: str | None = None


def choose(snapshot: Snapshot, asked: Mapping[str, str]) -> Choice:
    """Pick what a query asks for. An unknown name is no error, since a link may be old."""
    names = list(snapshot.counted)  # `snapshot.models` is too slow for the server's event loop
    if not names:
        return Choice()
    model = asked.get("model")
    if model not in names:
        model = names[0] if len(names) == 1 else None
    windows = windows_of(snapshot) if model is None else list(snapshot.counted[model].windows)
    first = (
        SETTLED if model is not None and prefers_settled(snapshot.counted[model]) else windows[0]
    )
    window = asked["window"] if asked.get("window") in windows else first
    classes = () if model is None else snapshot.counted[model].windows[window].view.classes
    return Choice(model, window, asked["class"] if asked.get("class") in classes else None)


def render(status: Status, choice: Choice) -> Body:
    snapshot, pipeline = status.snapshot, status.pipeline
    model, window, class_name = choice
    data = overview(snapshot, list(pipeline.consumed), pipeline.latest_rejects)
    data |= {"pipeline": _health(pipeline), "view": None, "fleet": None}
    if model is not None and window:
        shown = snapshot.models[model].windows[window].view.classes  # none if they are withheld
        history, classes = History(snapshot, model), [name for name in shown if name == class_name]
        data["view"] = view(snapshot, model, window, history, classes)
        data["histories"] = [history.data()]
    elif window:
        data["fleet"] = fleet(snapshot, window)
    return Body([msgspec.json.encode(data)])


def _health(pipeline: PipelineHealth) -> dict[str, Any]:
    lags = {partition: lag for partition, lag in pipeline.lag.items() if lag is not None}
    behind = Counter(lags).most_common(_MOST_PARTITIONS)
    return {
        **{name: getattr(pipeline, name) for name in _PLAIN_FIELDS},
        "not_ready": encodable(pipeline.not_ready),
        "consumed": sum(pipeline.consumed.values()),
        "ignored": sum(pipeline.ignored.values()),
        "skipped": sum(pipeline.skipped.values()),
        # If any partition's lag is unknown, give no total: a partial sum would look complete.
        "lag": sum(lags.values()) if lags and len(lags) == len(pipeline.lag) else None,
        "behind": [
            {"topic": topic, "partition": number, "lag": lag}
            for (topic, number), lag in behind
            if lag
        ],
    }
