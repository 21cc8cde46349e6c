"""Scaling out: a worker against `run`, and the reader on replayed tallies."""

import time

import confluent_kafka
import msgspec

from benchmarks import traffic
from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized
from benchmarks.speed import SCORED

EVENTS = sized(1_500_000)
#: A busy worker reads about this many events in a second, and writes a tally of them.
BUSY, IDLE = sized(300_000), sized(3000)
REPLAYED = {"clean": sized(4000), "scored": sized(200), "many_classes": sized(200)}
NAMES = {"clean": "10 classes", "scored": "scores and a segment", "many_classes": "1,000 classes"}
FLAGS = {"scored": SCORED}


def run(bench):
    # Workers are for heavy traffic, so these events are as close in time as a busy one's.
    topics = {kind: bench.kafka.create(partitions=4) for kind in NAMES}
    for kind, topic in topics.items():
        bench.fill(topic, dense(kind, EVENTS, EVENTS / BUSY))
    rates = in_turn(
        3,
        run=lambda: bench.service_rate(topics["clean"], EVENTS),
        worker=lambda: work(bench, topics["clean"], EVENTS)[0],
    )
    ratio = median_ratio(rates["worker"], rates["run"])
    bench.ratio("A worker, against `run`", ratio, at_least=0.8)
    seconds = {kind: one_second(bench, kind, BUSY) for kind in NAMES}
    for kind, name in NAMES.items():
        flags = FLAGS.get(kind, [])
        rate, _ = work(bench, topics[kind], EVENTS, *flags)
        bench.row(f"{name}: a worker", rate, "events/CPU-s")
        bench.row("... the tallies of a busy second", sum(map(len, seconds[kind])) / 1000, "KB")
        served = replay(bench, seconds[kind], REPLAYED[kind], BUSY, *flags)
        bench.row("... busy workers for one reader", served)
    idle = one_second(bench, "clean", IDLE)
    rates = in_turn(
        3,
        busy=lambda: replay(bench, seconds["clean"], REPLAYED["clean"], BUSY),
        idle=lambda: replay(bench, idle, REPLAYED["clean"], IDLE),
    )
    ratio = median_ratio(rates["idle"], rates["busy"])
    bench.ratio("The reader's cost, with 100 times the events", ratio, at_most=1.25)


def dense(kind, count, seconds):
    start = int(time.time() - seconds) - 1
    for n, event in enumerate(map(msgspec.json.decode, getattr(traffic, kind)(count))):
        yield traffic.encode(event | {"timestamp": start + int(1000 * seconds * n / count) / 1000})


def work(bench, topic, events, *flags):
    """A worker's events per CPU-second, and the topic that it wrote."""
    output = bench.kafka.create()
    where = ["--tallies-topic", output, "--group", output]
    with bench.service(topic, *where, *flags, command="tally") as program:
        return events / bench.cpu_until(program, lambda: committed(bench, output) >= events), output


def committed(bench, group):
    time.sleep(0.2)
    return sum(bench.kafka.committed(group).values())


def one_second(bench, kind, events):
    """What a real worker writes for one second's events."""
    bench.fill(topic := bench.kafka.create(), dense(kind, events, 1))
    _, output = work(bench, topic, events, *FLAGS.get(kind, []))
    settings = {"group.id": "unused", "enable.partition.eof": True}
    consumer = confluent_kafka.Consumer(bench.kafka.properties | settings)
    consumer.assign([confluent_kafka.TopicPartition(output, 0, 0)])
    tallies = []
    while not (message := consumer.poll(30)).error():
        tallies.append(message.value())
    consumer.close()
    return tallies


def replay(bench, second, times, events, *flags):
    """How many workers' seconds the reader adds in a CPU-second. They span five minutes."""
    tallies, start = list(map(msgspec.json.decode, second)), int(time.time()) - 300

    def shifted():
        for n in range(times):
            for tally in tallies:
                for model in tally.get("models", []):
                    for each in model["slices"]:
                        each["oldest"] = each["newest"] = start + 300 * n // times
                yield traffic.encode(tally)

    bench.fill(topic := bench.kafka.create(), shifted(), "lz4")
    with bench.service("unused", "--tallies-topic", topic, *flags) as program:
        spent = bench.cpu_until(program)
        assert program.ready().window("m")["events"] == times * events
    return times / spent
