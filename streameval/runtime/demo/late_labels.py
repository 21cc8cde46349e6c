"""A simulated classifier whose labels come days late, in nightly batches. It has had a bad day."""

import heapq
import math
from collections.abc import Callable
from random import Random

import msgspec

from streameval.runtime.demo.simulation import SimulatedModel

TOPIC, LABELS_TOPIC = "orders", "returns"
_DAY = 86_400
#: A label takes from one day to `delay` seconds, and then waits for the batch at two in the night.
MODEL = SimulatedModel(
    "returns",
    400 / _DAY,
    {"kept": (0.75, 1.9), "returned": (0.25, 1.9)},
    confusion=("kept", "returned", 0.35),
    delay=8 * _DAY,
    labelled=0.95,
)
_BATCH_TIME = 2 * 3600
#: A join needs at least this horizon, in seconds, to pair all the labels.
HORIZON = MODEL.delay + _DAY
_DAYS_OF_HISTORY, _DAYS_SINCE_BAD_DAY = 35, 12


class LateLabels:
    """Writes weeks of the model's history at the first call, and from then on what has become due.

    Each day has its own seed, so what a restart writes again is dropped by the join as duplicates.
    """

    def __init__(self, send: Callable[[str, bytes], None], topics: tuple[str, str], now: float):
        self._send, self._topics = send, topics
        today = int(now // _DAY)
        self._next_day, self._bad_day = today - _DAYS_OF_HISTORY, today - _DAYS_SINCE_BAD_DAY
        #: This heap has the time, the topic and the value of each message that is yet to be sent.
        self._waiting: list[tuple[float, str, bytes]] = []

    def write_until(self, now: float) -> None:
        while self._next_day * _DAY <= now:
            self._simulate(self._next_day)
            self._next_day += 1
        while self._waiting and self._waiting[0][0] <= now:
            self._send(*heapq.heappop(self._waiting)[1:])

    def _simulate(self, day: int) -> None:
        timing = Random(f"times of {day}")
        for number, event in enumerate(MODEL.events(Random(day), _DAY, day == self._bad_day)):
            event["id"] = f"{day}-{number}"
            label = {"id": event["id"], "y_true": event.pop("y_true")}
            predicted_at = round((day + timing.random()) * _DAY, 3)
            known_at = predicted_at + timing.uniform(_DAY, MODEL.delay)
            labelled_at = math.ceil((known_at - _BATCH_TIME) / _DAY) * _DAY + _BATCH_TIME
            self._schedule(predicted_at, self._topics[0], event)
            if timing.random() < MODEL.labelled:
                self._schedule(labelled_at, self._topics[1], label)

    def _schedule(self, time: float, topic: str, event: dict[str, object]) -> None:
        value = msgspec.json.encode({**event, "timestamp": time})
        heapq.heappush(self._waiting, (time, topic, value))
