"""Fake clusters whose records have times."""

from tests.fake_kafka import NOW, FakeKafka, Message


def pair(ago, truth=1, **more):
    return {"y_true": truth, "y_pred": 1, "ts": NOW - ago, **more}


def written(value, ago):
    return Message(value, time=round(1000 * (NOW - ago)))


def cluster(partitions=1, batch=500, **topics):
    """An event is written at its own time. One partition is served after the other."""
    kafka = FakeKafka(partitions)
    kafka.serve = lambda waiting: {waiting[0]: batch}
    for topic, values in topics.items():
        for value in values:
            if isinstance(value, dict):
                kafka.write(topic, [written(value, NOW - value["ts"])], value.get("partition", 0))
            else:
                kafka.write(topic, [value])
    return kafka


def warnings(outcome):
    return [(warning["code"], warning["message"]) for warning in outcome.report["warnings"]]
