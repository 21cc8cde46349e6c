"""What the service costs when it has little to do."""

import time
from statistics import median

import psutil

from benchmarks import payloads, traffic
from benchmarks.bench import cpu_seconds
from benchmarks.sizes import sized
from tests.services.program import fetch

RATE, SPANS, SECONDS = 100, sized(5, 1), sized(10, 1)


def run(bench):
    topic, producer = bench.kafka.create(partitions=4), bench.kafka.producer({"linger.ms": 0})
    with bench.service(topic) as program:
        process = psutil.Process(program.ready().process.pid)

        def share_of_a_core(seconds):
            start, before = time.monotonic(), cpu_seconds(process)
            for number, event in enumerate(payloads.plain(RATE * seconds), 1):
                producer.produce(topic, traffic.encode(event | {"timestamp": time.time()}))
                producer.poll(0)
                time.sleep(max(0, start + number / RATE - time.monotonic()))
            fetch(program.url + "/metrics", headers={"Accept-Encoding": "gzip"})
            return (cpu_seconds(process) - before) / (time.monotonic() - start)

        share_of_a_core(2)  # The first events make the model, and load code.
        share = median(share_of_a_core(SECONDS) for _ in range(SPANS))
        sent = RATE * (2 + SPANS * SECONDS)
        program.wait(lambda: program.total("evaluated_events_total") == sent)
    bench.timed("100 events a second", 100 * share, "% of a core", at_most=3)
