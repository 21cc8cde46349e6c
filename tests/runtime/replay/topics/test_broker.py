"""A time range of a topic on a real broker, by each client."""

import json
import time

from tests.services.program import invoke
from tests.services.topics import encode


def test_a_time_range_with_transactions_and_retention(kafka, client):
    topic, start = kafka.create(partitions=3), int(time.time()) - 1000
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions(30)

    def write(seconds, truth):
        producer.begin_transaction()
        for second in seconds:
            event = {"y_true": truth, "y_pred": 1, "ts": start + second}
            when = 1000 * (start + second)
            producer.produce(topic, encode(event), partition=second % 2, timestamp=when)
        producer.flush(30)

    write(range(600), 1)
    producer.commit_transaction(30)
    write(range(500, 510), "aborted")
    producer.abort_transaction(30)
    write([450, 451], 0)
    producer.commit_transaction(30)
    write([461], "open")
    kafka.expire(topic, 210)

    flags = "--brokers", kafka.address, "--topic", topic, "--client", client, "--format", "json"
    done = invoke("evaluate", *flags, "--since", start + 400, env={"PYTHONPROFILEIMPORTTIME": "1"})
    producer.abort_transaction(30)
    assert done.returncode == 0, done.stderr[-2000:]
    report = json.loads(done.stdout)
    assert report["models"][topic]["windows"]["all"]["confusion"] == [[0, 2], [0, 190]]
    retention, transaction = (warning["message"] for warning in report["warnings"])
    assert "deleted the older records of partition 0," in retention
    assert "open transaction hides the later records of partition 1;" in transaction
    assert "numpy" in done.stderr
    assert "pyarrow" not in done.stderr
    groups = {group.group_id for group in kafka.admin.list_consumer_groups().result().valid}
    assert "streameval" not in groups  # librdkafka needs that name, and must not join it
