"""From writing an event to seeing it in /metrics."""

import random
import time

from benchmarks.sizes import sized


def run(bench):
    for client in ("librdkafka", "kafka-python"):
        topic, producer, delays = bench.kafka.create(), bench.kafka.producer(), []
        producer.produce(topic, b'{"y_true": 1, "y_pred": 1}')
        producer.flush()  # A producer's first write takes a while, which is not the service's.
        with bench.service(topic, "--client", client) as program:
            program.ready()
            for sent in range(2, 2 + sized(15, 2)):
                time.sleep(random.random() / 2)  # any phase of the service's own rhythm
                start = time.perf_counter()
                producer.produce(topic, b'{"y_true": 1, "y_pred": 1}')
                producer.flush()
                while program.total("evaluated_events_total") < sent:
                    assert time.perf_counter() < start + 30, program.log()
                    time.sleep(0.02)
                delays.append(time.perf_counter() - start)
        bench.row(f"Slowest of 15 events, on {client}", max(delays), "s", at_most=1)
