"""The peak size of a process that reads large messages which compress well. All are simulated."""

from contextlib import ExitStack
from itertools import chain

from benchmarks.payloads import MAX_MEGABYTES
from benchmarks.sizes import sized

COLUMNS = ("librdkafka", "kafka-python")
#: Unpacked, this many large messages are twice the limit.
LARGE, SMALL = sized(20_000), sized(100_000)
_SMALL = b'{"y_true":1,"y_pred":1}'


def padded(count, size=20_000):
    return (b'{"y_true":%d,"y_pred":1,"text":"%s"}' % (n % 2, b"x" * size) for n in range(count))


def peak(bench, topics, events, client):
    flags = [word for topic in topics[1:] for word in ("--topic", topic)]
    peaks = []
    bench.service_rate(topics[0], events, *flags, "--no-state", "--client", client, peaks=peaks)
    return peaks[0]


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
        sizes = [peak(bench, topics, events, client) for client in COLUMNS]
    target = None if plain else MAX_MEGABYTES  # `FetchSize` tells why it can't bound that case
    bench.row(name, max(sizes), "MB", at_most=target, beside=sizes)


def run(bench):
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        row(bench, f"20,000 messages of 20 KB, {codec}", codec, (padded(LARGE), LARGE))
    small = [_SMALL] * SMALL
    row(bench, "... beside a topic of small ones", "zstd", (padded(LARGE), LARGE), (small, SMALL))
    measure = "... after uncompressed ones, which is not bounded"
    row(bench, measure, "zstd", (padded(LARGE), LARGE), plain=6 * SMALL)
    after = chain(small, padded(LARGE // 10, 200_000))
    row(bench, "... 2,000 of 200 KB, after small ones", "zstd", (after, SMALL + LARGE // 10))
