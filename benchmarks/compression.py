"""The peak size of a process that reads large messages which compress well. All are simulated."""

from contextlib import ExitStack
from itertools import chain

from benchmarks import memory
from benchmarks.payloads import MAX_MEGABYTES

COLUMNS = ("kafka-python", "A worker")
_SMALL = b'{"y_true":1,"y_pred":1}'


def padded(count, size=20_000):
    return (b'{"y_true":%d,"y_pred":1,"text":"%s"}' % (n % 2, b"x" * size) for n in range(count))


def peak(bench, topics, events, *flags, command="run"):
    more = [word for topic in topics[1:] for word in ("--topic", topic)]
    with bench.service(topics[0], *more, *flags, command=command) as program:
        size = memory.peak_while(bench, program, lambda: " ready: " in program.log())
        assert program.ready().scrape().total("consumed_messages_total") == events
    return size


def row(bench, name, codec, *of_topics, plain=0):
    """Each topic has four partitions, and is filled before any process starts.

    It begins with `plain` small messages, uncompressed and in batches of the Java client's size.
    """
    with ExitStack() as stack:
        topics, events = [], 0
        for values, count in of_topics:
            topics.append(topic := bench.kafka.create(partitions=4))
            stack.callback(bench.kafka.delete, topic)
            bench.kafka.send(topic, [_SMALL] * plain, {"linger.ms": 50, "batch.size": 16_384})
            bench.fill(topic, values, codec)
            events += plain + count
        worker = "--tallies-topic", f"{topic}-tallies", "--group", topic
        sizes = (
            peak(bench, topics, events, "--no-state"),
            peak(bench, topics, events, "--no-state", "--client", "kafka-python"),
            peak(bench, topics, events, *worker, command="tally"),
        )
    target = None if plain else MAX_MEGABYTES  # `FetchSize` tells why it can't bound that case
    bench.row(name, sizes[0], "MB", at_most=target, beside=sizes[1:])
    if target and max(sizes[1:]) > target:
        bench.row("... the largest of those", max(sizes), "MB", at_most=MAX_MEGABYTES)


def run(bench):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        row(bench, f"Peak size, 40,000 messages of 20 KB, {codec}", codec, (padded(40_000), 40_000))
    small = [_SMALL] * 100_000
    row(
        bench,
        "... beside a topic of small ones",
        "zstd",
        (padded(40_000), 40_000),
        (small, 100_000),
    )
    row(
        bench,
        "... after uncompressed ones, which is not bounded",
        "zstd",
        (padded(40_000), 40_000),
        plain=600_000,
    )
    after = chain(small, padded(4000, 200_000))
    row(bench, "... 4,000 of 200 KB, after small ones", "zstd", (after, 104_000))
