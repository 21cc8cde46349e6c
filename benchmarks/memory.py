"""Resident size of the service, and the time that a large scrape takes."""

import time
from statistics import median

from benchmarks import traffic
from benchmarks.bench import peak_megabytes
from benchmarks.sizes import sized
from tests.services.program import fetch

MILLION = sized(1_000_000, 2000)


def backlog(bench, topic):
    """The peak size while a topic is read to its end and then scraped, and the scrapes' time."""
    with bench.service(topic) as program:
        bench.cpu_until(program)
        seconds = []
        for _ in range(sized(3, 1)):
            time.sleep(0.6)  # for a new report, since each is rendered only once
            start = time.perf_counter()
            fetch(program.url + "/metrics")
            seconds.append(time.perf_counter() - start)
        return peak_megabytes(program), median(seconds)


def run(bench):
    small, _ = backlog(bench, bench.topic("clean", MILLION))
    large, _ = backlog(bench, bench.topic("clean", 10 * MILLION))
    bench.row("Peak size, 10 classes, a backlog of 10 million", large, "MB", at_most=150)
    # A longer run has more chances of a high moment, so this moves by about as much as its target.
    bench.row("... against 1 million", large / small, "x", at_most=1.05, margin=1.1)
    squeezed = bench.kafka.create(partitions=12)
    bench.fill(squeezed, traffic.clean(2 * MILLION), "zstd")
    bench.row("... zstd, 12 partitions, 2 million", backlog(bench, squeezed)[0], "MB", at_most=150)
    tiny = bench.kafka.create(partitions=12)
    messages = (b'{"y_true":%d,"y_pred":1}' % (n % 2) for n in range(3 * MILLION // 2))
    bench.fill(tiny, messages, "gzip")
    bench.row("... gzip, 1.5 million tiny messages", backlog(bench, tiny)[0], "MB", at_most=150)
    size, seconds = backlog(bench, bench.topic("many_classes", MILLION))
    bench.row("Peak size, 1,000 classes, a backlog of 1 million", size, "MB", at_most=300)
    bench.row("A scrape with 1,000 classes", 1000 * seconds, "ms", at_most=200)
