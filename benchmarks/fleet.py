"""Thirty models on ten unlike topics, against one model on one topic."""

from datetime import UTC, datetime
from functools import partial

from benchmarks import traffic
from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized

EVENTS = sized(2_000_000)
MODELS = """
[models."t1-*"]
window = ["15m", "6h"]
[models."t2-*"]
ignore-case = true
[models."t3-*"]
aliases = { "class-9" = "class-8" }
[models."t4-*"]
segment = "region"
"""


def renamed(event, **names):
    return {names.get(key, key): value for key, value in event.items()}


def nested(event):
    truth, prediction = event.pop("y_true"), event.pop("y_pred")
    return event | {"review": {"label": truth}, "output": {"top": {"label": prediction}}}


def numbered(event):
    return event | {key: int(event[key][-1]) for key in ("y_true", "y_pred")}


#: For each topic: how its events differ, and its table.
TOPICS = [
    (dict, ""),
    (
        lambda e: renamed(e, y_true="gold", y_pred="out"),
        'truth-field = "gold"\nprediction-field = "out"',
    ),
    (nested, 'truth-field = "review.label"\nprediction-field = "output.top.label"'),
    (lambda e: e | {"timestamp": datetime.fromtimestamp(e["timestamp"], UTC)}, ""),
    (lambda e: e | {"region": f"region-{e['id'] % 20}"}, ""),
    (lambda e: e | {"env": "prod" if e["id"] % 10 else "test"}, 'where = "env=prod"'),
    (lambda e: e | {"model": "t6", "v": e["id"] % 3}, 'version-field = "v"'),
    (lambda e: e | {"p": e["id"] * 7919 % 1_000_003 / 1_000_003}, 'confidence-field = "p"'),
    (
        lambda e: renamed(e, model="service", timestamp="at"),
        'model-field = "service"\ntime-field = "at"',
    ),
    (numbered, ""),
]


def prepare(bench):
    """Fill the topics. This gives the first, and the config file."""
    tables, topics = [], []
    for number, (change, table) in enumerate(TOPICS):
        topics.append(bench.kafka.create(partitions=4))
        events = traffic.events(EVENTS // len(TOPICS), seed=number)
        named = (event | {"model": f"t{number}-{event['id'] % 3}"} for event in events)
        bench.fill(topics[-1], map(traffic.encode, map(change, named)))
        tables.append(f'[topics."{topics[-1]}"]\n{table}\n')
    (path := bench.directory / "fleet.toml").write_text("".join(tables) + MODELS)
    return topics[0], path


def run(bench):
    clean, (topic, path) = bench.topic("clean", EVENTS), prepare(bench)
    fleet = partial(bench.service_rate, topic, EVENTS, "--config", path)
    rates = in_turn(
        5,
        one=lambda: bench.service_rate(clean, EVENTS),
        fleet=fleet,
        floor=partial(fleet, "--no-drift", is_scraped=False),
    )
    ratio = median_ratio(rates["fleet"], rates["one"])
    bench.ratio("Thirty models on ten topics, against one on one", ratio, at_least=0.7)
    floor = median_ratio(rates["floor"], rates["one"])
    bench.ratio("... with the thirty neither scraped nor tested for drift", floor)
