"""What the service is measured against. Each runs in a process of its own."""

import gc
import json
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

import confluent_kafka
import kafka
from prometheus_client import Gauge

from streameval.kafka.librdkafka import TUNING
from streameval.runtime.memory import tune_memory

PARTITIONS = range(4)


def rate(rival, address, topics, events):
    """Events per CPU-second, without the imports."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return events / pool.submit(rival, address, topics, events).result()


def librdkafka_loop(address, topics, events):
    """Only reads, with the same tuning of the client and of memory as the service."""
    gc.freeze()
    tune_memory()
    start = time.process_time()
    settings = {"bootstrap.servers": address, "group.id": "unused", "enable.auto.commit": False}
    consumer = confluent_kafka.Consumer({**TUNING, **settings, "enable.auto.offset.store": False})
    consumer.assign([confluent_kafka.TopicPartition(t, n, 0) for t in topics for n in PARTITIONS])
    while events > 0:
        events -= len(consumer.consume(2000, 0.05))
    spent = time.process_time() - start
    consumer.close()
    return spent


def _kafka_python(address, topics, **settings):
    consumer = kafka.KafkaConsumer(
        bootstrap_servers=address, auto_offset_reset="earliest", **settings
    )
    consumer.assign([kafka.TopicPartition(topic, n) for topic in topics for n in PARTITIONS])
    return consumer


def kafka_python_loop(address, topics, events):
    gc.freeze()
    tune_memory()
    start = time.process_time()
    consumer = _kafka_python(address, topics, metrics_enabled=False)
    while events > 0:
        events -= sum(map(len, consumer.poll(50, 2000).values()))
    return time.process_time() - start


def usual_script(address, topics, events):
    """kafka-python, json, river's rolling matrix for three windows, and gauges once a second."""
    from river import metrics, utils

    gauge = Gauge("value", "A metric.", ["window", "name", "label"])
    with warnings.catch_warnings(action="ignore"):
        windows = {
            seconds: utils.TimeRolling(metrics.ConfusionMatrix(), timedelta(seconds=seconds))
            for seconds in (300, 3600, 86400)
        }
    start, exported = time.process_time(), time.monotonic()
    for _, message in zip(range(events), _kafka_python(address, topics), strict=False):
        event = json.loads(message.value)
        moment = datetime.fromtimestamp(event["timestamp"], UTC).replace(tzinfo=None)
        for window in windows.values():
            window.update(event["y_true"], event["y_pred"], t=moment)
        if time.monotonic() > exported + 1:
            exported = time.monotonic()
            for seconds, window in windows.items():
                for label in window.classes:
                    for name in ("true_positives", "false_positives", "false_negatives"):
                        gauge.labels(seconds, name, label).set(getattr(window, name)(label))
    return time.process_time() - start
