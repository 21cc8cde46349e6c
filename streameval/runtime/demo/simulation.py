"""Simulated classifiers. Nothing here is a real model or real data.

Time runs in cycles. The middle third of each is an *incident*, during which some models degrade.
"""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

import msgspec

TOPIC, LABELS_TOPIC = "predictions", "labels"
_NOISE_BY_REGION = {"europe": 0.95, "americas": 0.95, "asia": 1.1}
_TICK_SECONDS = 0.1
_TICKS_PER_BAD_MESSAGE = 50


@dataclass(frozen=True)
class SimulatedModel:
    """A single-label classifier with scores, which may degrade during an incident."""

    name: str
    events_per_second: float
    #: For each class: its share of the traffic, and how well the model tells it apart (d-prime).
    classes: Mapping[str, tuple[float, float]]
    #: During the incident, the first class is taken for the second with this probability.
    confusion: tuple[str, str, float] = ("", "", 0)
    is_always_confused: bool = False
    #: During the incident, the model's inputs are garbled in this region.
    broken_region: str | None = None
    #: A label takes up to `delay` seconds, and only the share `labelled` ever comes.
    delay: float = 0
    labelled: float = 1
    has_amounts: bool = False
    version: str | None = None

    def events(self, random: Random, seconds: float, incident: bool) -> Iterator[dict[str, Any]]:
        names = list(self.classes)
        victim, taken_for, probability = self.confusion
        is_confused = incident or self.is_always_confused
        model = {"model": self.name} | ({"model_version": self.version} if self.version else {})
        shares = [share for share, _ in self.classes.values()]
        for truth in random.choices(names, shares, k=round(self.events_per_second * seconds)):
            region = random.choice(list(_NOISE_BY_REGION))
            seen = truth  # The model's input looks like this class.
            if is_confused and truth == victim and random.random() < probability:
                seen = taken_for
            if incident and region == self.broken_region:
                seen = random.choice(names)
            scores = self._scores(random, seen, _NOISE_BY_REGION[region])
            labels = {"y_true": truth, "y_pred": max(scores, key=scores.__getitem__)}
            amount = {"amount": round(random.lognormvariate(4, 1), 2)} if self.has_amounts else {}
            yield {**model, **labels, "scores": scores, "region": region, **amount}

    def _scores(self, random: Random, seen: str, noise: float) -> dict[str, float]:
        """Draw Gaussian evidence for each class, and return the posterior probabilities.

        The mean is the class's separation for `seen`, and 0 for the others. The exponential is the
        likelihood ratio of those two means, so the scores are calibrated when `noise` is 1.
        """
        odds = {}
        for name, (share, separation) in self.classes.items():
            evidence = random.gauss(separation if name == seen else 0, noise)
            odds[name] = share * math.exp(separation * (evidence - separation / 2))
        total = sum(odds.values())
        return {name: round(value / total, 7) for name, value in odds.items()}


@dataclass(frozen=True)
class SimulatedTagger:
    """A multi-label model. It misses a tenth of each tag, and adds each to 1% of the rest."""

    name: str
    events_per_second: int
    #: Each tag is on this share of the events.
    tags: Mapping[str, float]
    delay: float = 0
    labelled: float = 1

    def events(self, random: Random, seconds: float, incident: bool) -> Iterator[dict[str, Any]]:
        for _ in range(round(self.events_per_second * seconds)):
            truth = [tag for tag, share in self.tags.items() if random.random() < share]
            said = [tag for tag in self.tags if random.random() < (0.9 if tag in truth else 0.01)]
            region = random.choice(list(_NOISE_BY_REGION))
            yield {"model": self.name, "y_true": truth, "y_pred": said, "region": region}


MODELS = (
    SimulatedModel(
        "pets",
        600,
        {"cat": (0.3, 2.5), "dog": (0.4, 2.7), "fox": (0.1, 2.4), "owl": (0.2, 3.0)},
        confusion=("cat", "fox", 0.42),
    ),
    SimulatedModel("fraud", 300, {"ok": (0.97, 2.3), "fraud": (0.03, 2.3)}, has_amounts=True),
    SimulatedModel(
        "sentiment",
        100,
        {"negative": (0.3, 1.8), "neutral": (0.3, 1.2), "positive": (0.4, 1.9)},
        broken_region="asia",
    ),
    # The second version is a canary. It is more accurate, and misses most of the rare class.
    SimulatedModel(
        "triage",
        100,
        {"question": (0.55, 1.2), "complaint": (0.4, 1.2), "urgent": (0.05, 3.5)},
        version="v1",
    ),
    SimulatedModel(
        "triage",
        100,
        {"question": (0.55, 2.8), "complaint": (0.4, 2.8), "urgent": (0.05, 2.8)},
        confusion=("urgent", "complaint", 0.85),
        is_always_confused=True,
        version="v2",
    ),
)
#: This model runs only where labels have a topic to themselves.
DELAYED = SimulatedModel(
    "churn", 100, {"stays": (0.8, 1.5), "leaves": (0.2, 1.5)}, delay=12, labelled=0.9
)
#: `simulate` leaves this model out, since a service must be told that it is multi-label.
TAGGER = SimulatedTagger(
    "moderation", 100, {"spam": 0.2, "abuse": 0.1, "adult": 0.05, "scam": 0.03}
)


def stream(
    send: Callable[[str, bytes], None],
    topics: tuple[str, str | None],
    cycle: float,
    stop: threading.Event,
    more: Sequence[SimulatedTagger] = (),
    on_tick: Callable[[float], None] | None = None,
) -> None:
    """Send the models' events at their own pace, until told to stop.

    With a second topic, the true labels go there. `on_tick` is given the time, ten times a second.
    """
    topic, labels_topic = topics
    random = Random(0)
    start = time.monotonic()
    models: list[SimulatedModel | SimulatedTagger]
    models = [*MODELS, *([DELAYED] if labels_topic else []), *more]
    ids = count(time.time_ns() // 1000)  # A restart thus repeats no id.
    labels_by_tick: defaultdict[int, list[dict[str, Any]]] = defaultdict(list)

    def write(to: str, event: dict[str, Any]) -> None:
        send(to, msgspec.json.encode({**event, "timestamp": round(time.time(), 3)}))

    for tick in count():
        if stop.wait(start + tick * _TICK_SECONDS - time.monotonic()):
            return
        if on_tick:
            on_tick(time.time())
        thirds = int(3 * (tick * _TICK_SECONDS) / cycle)
        for model in models:
            for event in model.events(random, _TICK_SECONDS, incident=thirds % 3 == 1):
                if labels_topic:
                    event["id"], truth = next(ids), event.pop("y_true")
                    due = tick + round(random.uniform(0.2, 1) * model.delay / _TICK_SECONDS)
                    if random.random() < model.labelled:
                        labels_by_tick[due].append({"id": event["id"], "y_true": truth})
                write(topic, event)
        for label in labels_by_tick.pop(tick, ()):
            write(labels_topic or topic, label)
        if tick % _TICKS_PER_BAD_MESSAGE == 0:  # Any real topic has a few bad messages too.
            send(topic, b'{"model": "pets", "y_true": "dog", "y_pred": null}')
