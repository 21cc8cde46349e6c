"""The services whose states are kept: their settings, and what they read before and after."""

import json
from dataclasses import dataclass
from random import Random

from tests.tags.streams import tagged

#: The wall clock stands still at this time, so that time windows can be compared. It is midnight.
NOW = 1_767_225_600
HOUR, DAY = 3600, 86_400
CLASSES = ("cat", "dog", "\u00fc", 7)
_DRIFT = ("--drift-step", 50, "--baseline-events", 4000)
_EXTRAS = ("--score-field", "p", "--weight-field", "w", "--segment", "shop")
ALL_FIELDS = (*_EXTRAS, "--classes", ",".join(map(str, CLASSES)))
_VERSIONS = ("--version-field", "version", "--champion", "pets@1")
_FLEET = """
challenger-field = "shadow"
value-field = "amount"
segment = ["shop"]
[models.fraud]
positive = "fraud"
at-fpr = [0.1]
costs = { fraud = { ok = 120 }, ok = { fraud = 4 } }
[models.moderation]
multi_label = true
"""


@dataclass(frozen=True)
class Case:
    name: str
    flags: tuple
    #: By the flag that names their topic: the messages that the state has counted, and later ones.
    before: dict
    after: dict
    #: The text of a config file.
    config: str = ""
    #: When the state was saved. The later messages are read at `NOW`.
    saved_at: int = NOW

    @property
    def is_reader(self):
        """A reader counts the tallies that the release's own worker made of its messages."""
        return "--tallies-topic" in self.before

    def topic(self, flag):
        return f"released-{self.name}{flag[1:]}"

    def arguments(self):
        windows = "5m,1h" if self.is_reader else "5m,1h,300"
        return ["--model", "pets", "--start", "earliest", "--window", windows, *self.flags]


def simulated(numbers, error_rate):
    """Five events a second, with event 8,000 at `NOW`."""
    random = Random(numbers.start)
    for number in numbers:
        truth = random.choice(CLASSES)
        prediction = random.choice(CLASSES) if random.random() < error_rate else truth
        scores = [random.randint(1, 4) + 9 * (name == prediction) for name in CLASSES]
        yield {
            "id": number,
            "y_true": truth,
            "y_pred": prediction,
            "ts": NOW - 1600 + number / 5,
            "p": [round(score / sum(scores), 4) for score in scores],
            "w": random.choice([0, 0.5, 1, 2]),
            "shop": random.choice(["north", "south", None]),
        }


def without(name, events):
    return [{key: value for key, value in event.items() if key != name} for event in events]


def labels(events):
    return [{"id": e["id"], "y_true": e["y_true"], "ts": e["ts"] + 2} for e in events]


def _plain(name, flags, before, after, **more):
    return Case(name, flags, {"--topic": [*before, b"oops"]}, {"--topic": [*after, None]}, **more)


def _reader(name, flags, before, after, **more):
    topic = "--tallies-topic"
    return Case(name, flags, {topic: [*before, b"oops"]}, {topic: list(after)}, **more)


def _join():
    """Events 0 to 599 are paired, 600 to 799 lack a label, and 800 to 899 lack a prediction."""
    events = list(simulated(range(7000, 7900), 0.2))
    corrections = [each | {"y_true": "dog", "ts": NOW - 5} for each in labels(events[500:550])]
    predictions = without("y_true", events)
    return Case(
        "join",
        (*ALL_FIELDS, "--no-drift"),
        {"--topic": predictions[:800], "--labels-topic": labels(events[:600] + events[800:])},
        {"--topic": predictions[800:], "--labels-topic": labels(events[600:800]) + corrections},
    )


def _canary(numbers, error_rate):
    """Every other event goes to version 2, which has this error rate."""
    versions = zip(simulated(numbers, 0.1), simulated(numbers, error_rate), strict=True)
    return [both[n % 2] | {"version": 1 + n % 2} for n, both in enumerate(versions)]


def _versions():
    """Version 2 inherits the baseline, is worse, and has an open alarm. Later it is mended."""
    first = [event | {"version": 1} for event in simulated(range(5000), 0.1)]
    before, after = first + _canary(range(5000, 6500), 0.5), _canary(range(6500, 8000), 0.1)
    return _plain("versions", (*_DRIFT, *_VERSIONS), before, after)


def _shadow():
    """Two versions predict each id in a join. The newest 200 ids wait for their labels."""
    events = list(simulated(range(7000, 7900), 0.3))
    predictions = []
    for event in without("y_true", events):
        better = events[event["id"] - 7000]["y_true"] if event["id"] % 3 else "cat"
        predictions += [event | {"version": 1}, event | {"version": 2, "y_pred": better}]
    corrections = [each | {"y_true": "dog", "ts": NOW - 5} for each in labels(events[500:550])]
    return Case(
        "shadow",
        (*_VERSIONS, "--segment", "shop", "--join-time", "prediction"),
        {"--topic": predictions, "--labels-topic": labels(events[:700])},
        {"--topic": [], "--labels-topic": labels(events[700:]) + corrections},
    )


def _tagged(numbers, missed=None):
    events = tagged(len(numbers), numbers.start, missed)
    return [event | {"ts": NOW - 1600 + n / 5} for n, event in zip(numbers, events, strict=True)]


def _tags():
    """The tag `spam` has an open alarm, which later clears."""
    before = _tagged(range(5400)) + _tagged(range(5400, 6000), {"spam": 0.8})
    return _plain("tags", (*_DRIFT, "--multi-label"), before, _tagged(range(6000, 8000)))


def _hours(start, end, bad_hours=()):
    """Six events a minute, between these hours from `NOW`. The nights are always bad."""
    for hour in range(start, end):
        is_bad = hour % 24 < 6 or hour in bad_hours
        events = simulated(range(360 * (hour + 999), 360 * (hour + 1000)), 0.5 if is_bad else 0.05)
        for number, event in enumerate(events):
            yield event | {"ts": NOW + hour * HOUR + 10 * number}


def _hourly():
    """It is saved during a bad afternoon. The alarm then clears, and the night raises none."""
    flags = ("--baseline-period", "3d", "--drift-step", "10m", "--segment", "shop")
    before, after = _hours(-120, -32, range(-34, -32)), _hours(-32, 0)
    return _plain("hourly", flags, before, after, saved_at=NOW - 32 * HOUR)


def _fleet(numbers):
    """A model with costs, values and a second prediction, and a model with tags."""
    random = Random(numbers.start)
    for event in _tagged(numbers):
        is_fraud = random.random() < 0.2
        score, second = (round(0.3 * is_fraud + 0.7 * random.random(), 3) for _ in range(2))
        shared = {"ts": event["ts"], "shop": random.choice(["north", "south"])}
        yield event | shared | {"model": "moderation"}
        yield shared | {
            "model": "fraud",
            "y_true": "fraud" if is_fraud else "ok",
            "y_pred": "fraud" if score >= 0.6 else "ok",
            "shadow": "fraud" if second >= 0.7 else "ok",
            "p": score,
            "amount": random.randrange(500),
        }


def cases(release):
    healthy = list(simulated(range(6000), 0.1))
    of_every_release = [
        _plain("baseline", _DRIFT, healthy, simulated(range(6000, 7000), 0.5)),
        _plain(
            "alarm",
            _DRIFT,
            [*healthy[:5400], *simulated(range(5400, 6000), 0.5)],
            simulated(range(6000, 8000), 0.1),
        ),
        _plain(
            "scores",
            ALL_FIELDS,
            simulated(range(6000, 7600), 0.2),
            simulated(range(7600, 8000), 0.3),
        ),
        _join(),
        _reader(
            "reader",
            ALL_FIELDS,
            simulated(range(7700, 7900), 0.2),
            simulated(range(7900, 8000), 0.2),
        ),
    ]
    if release.name == "8af9eac":
        return of_every_release
    scored, before, after = ("--score-field", "p"), range(7700, 7900), range(7900, 8000)
    return [
        *of_every_release,
        _versions(),
        _shadow(),
        _tags(),
        _hourly(),
        _plain("fleet", scored, _fleet(before), _fleet(after), config=_FLEET),
        _reader("fleet-reader", scored, _fleet(before), _fleet(after), config=_FLEET),
        _reader("versions-reader", _VERSIONS, _canary(before, 0.6), _canary(after, 0.6)),
    ]


def log_lines():
    """A log that goes bad after 600 events, for `evaluate` to judge against the baseline file."""
    events = [*simulated(range(6000, 6600), 0.1), *simulated(range(6600, 7200), 0.5)]
    return "".join(json.dumps(event) + "\n" for event in events)


def held_out_lines():
    return "".join(json.dumps(event) + "\n" for event in simulated(range(3000), 0.1))
