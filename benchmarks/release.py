"""This checkout against a release, side by side. `RELEASE=COMMIT` chooses which.

`ONLY=PATTERN` takes just the rows whose names match.
"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks import files, join, memory, speed, tallies, traffic
from benchmarks.bench import in_turn, median_ratio, peak_megabytes
from benchmarks.sizes import sized
from tests.golden import ROOT
from tests.released import RELEASES
from tests.services.registry import MockRegistry, record

EVENTS, SLOW_EVENTS = sized(2_000_000), sized(300_000)
NESTED = ["--truth-field", "review.label", "--prediction-field", "output.top.label"]
VARIANTS = {
    "1% bad messages": ("one_percent_bad", []),
    "RFC 3339 times": ("rfc3339", []),
    "nested fields": ("nested", NESTED),
    "20 models interleaved": ("twenty_models", []),
    "scores and a segment of 20 values": ("scored", speed.SCORED),
}
#: It runs in either environment, and so needs nothing but streameval and numpy.
LIBRARY = """
import sys, time, timeit, numpy, streameval
classes, count = map(int, sys.argv[2:])
truth, prediction = numpy.random.default_rng(0).integers(0, classes, (2, count))
prediction[count // 10 :] = truth[count // 10 :]
pairs = numpy.column_stack([truth, prediction]).tolist()
def update_many():
    streameval.Evaluator().update_many(truth, prediction)
def update():
    evaluator = streameval.Evaluator()
    for pair in pairs:
        evaluator.update(*pair)
    evaluator.report()
print(count / min(timeit.repeat(globals()[sys.argv[1]], timer=time.process_time, number=1)))
"""


def install(home, source):
    """Each side has a bare environment: with pandas beside it, say, Arrow would load that too."""
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    pip = [home / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, source, "fastavro"], check=True, stderr=subprocess.DEVNULL)
    return [home / "bin" / "streameval"]


@contextmanager
def running(bench, program):
    usual, bench.program = bench.program, program
    try:
        yield
    finally:
        bench.program = usual


def run(bench):
    commit = os.environ.get("RELEASE", RELEASES[-1].name)
    released = install(bench.directory / "release", f"git+{ROOT.as_uri()}@{commit}")
    current = install(bench.directory / "current", ROOT)

    def compare(name, prepare, **target):
        if not re.search(os.environ.get("ONLY", ""), name):
            return
        with running(bench, released):  # so that both can read the states and tallies
            measure = prepare(bench)
        old, new = running(bench, released)(measure), running(bench, current)(measure)
        found = in_turn(3, old=old, new=new)
        bench.row(name, median_ratio(found["new"], found["old"]), "x", **target)

    for name, prepare in RATES.items():
        compare(name, prepare, at_least=0.95)
    compare("A backlog of two hours on 12 partitions, in order", ordered, at_least=0.9)
    for name, prepare in SIZES.items():
        compare(f"Peak size: {name}", prepare, at_most=1.05)


# Each of these prepares something, and gives what measures it.


def service(kind, flags, bench, events=EVENTS):
    return partial(bench.service_rate, bench.topic(kind, events), events, *flags)


def ordered(bench):
    """Each event goes to another partition, as with keys."""
    topic, start = bench.kafka.create(partitions=12), time.time() - 7200
    events = (
        json.loads(event) | {"ts": round(start + number * 7200 / EVENTS, 3)}
        for number, event in enumerate(traffic.clean(EVENTS))
    )
    settings = {"linger.ms": 50, "sticky.partitioning.linger.ms": 0}
    bench.kafka.send(topic, events, settings)
    return partial(bench.service_rate, topic, EVENTS)


def _avro(bench):
    """Fill a topic, and give what measures the rate on it."""
    registry = bench.enter_context(MockRegistry())
    schema = record(y_true="string", y_pred="string", model="string", timestamp="double", id="long")
    topic = bench.kafka.create(partitions=4)
    bench.fill(topic, map(registry.writer(schema), traffic.events(SLOW_EVENTS)))
    return lambda: bench.service_rate(topic, SLOW_EVENTS, "--schema-registry", registry.url)


def saving(bench):
    return partial(speed.saving, bench, bench.topic("many_classes", EVENTS), EVENTS)


def joining(bench):
    _, rates = join.prepare(bench)
    return lambda: rates()[0]


def worker(kind, bench):
    topic, flags = bench.kafka.create(partitions=4), tallies.FLAGS.get(kind, [])
    bench.fill(topic, tallies.dense(kind, EVENTS, EVENTS / tallies.BUSY))
    return lambda: tallies.work(bench, topic, EVENTS, *flags)[0]


def reader(kind, bench):
    second, flags = tallies.one_second(bench, kind, tallies.BUSY), tallies.FLAGS.get(kind, [])
    return partial(tallies.replay, bench, second, tallies.REPLAYED[kind], tallies.BUSY, *flags)


def library(method, classes, count, bench):
    def rate():
        python = Path(bench.program[0]).with_name("python")
        command = [python, "-c", LIBRARY, method, str(classes), str(count)]
        return float(subprocess.check_output(command, cwd=bench.directory))

    return rate


def file_rate(bench):
    path = files.write(bench.directory / "events.csv", 10)
    return lambda: 1 / files.ours(bench, path, 10)[0]


def file_size(bench):
    path = files.write(bench.directory / "events.csv", 10)
    return lambda: files.ours(bench, path, 10)[1]


def service_size(kind, bench):
    topic = bench.topic(kind, EVENTS)
    return lambda: memory.backlog(bench, topic)[0]


def join_size(bench):
    topic, other = (bench.kafka.create(partitions=4) for _ in range(2))
    bench.fill(topic, join.predictions(range(join.WAITING)))

    def size():
        with bench.service(topic, "--labels-topic", other) as program:
            bench.cpu_until(program)
            return peak_megabytes(program)

    return size


RATES = {
    "`run` on librdkafka": partial(service, "clean", []),
    **{f"... with {name}": partial(service, *how) for name, how in VARIANTS.items()},
    "... with 1,000 classes": partial(service, "many_classes", []),
    "... with 1,000 classes, saving every second": saving,
    "`run` on Avro": _avro,
    "`run` on kafka-python": partial(
        service, "clean", ["--client", "kafka-python"], events=SLOW_EVENTS
    ),
    "The join": joining,
    **{f"A worker, {name}": partial(worker, kind) for kind, name in tallies.NAMES.items()},
    **{f"Its reader, {name}": partial(reader, kind) for kind, name in tallies.NAMES.items()},
    "`evaluate`": file_rate,
    "`update_many`, 10 classes": partial(library, "update_many", 10, 1_000_000),
    "`update_many`, 1,000 classes": partial(library, "update_many", 1000, 1_000_000),
    "`update`": partial(library, "update", 10, 200_000),
}
SIZES = {
    "10 classes": partial(service_size, "clean"),
    "1,000 classes": partial(service_size, "many_classes"),
    "the join": join_size,
    "`evaluate`": file_size,
}
