"""One topic's trouble stays its own."""

from random import Random

import pytest

from streameval.kafka.protocol import KafkaClientError, MissingAclError, Topic
from tests.fake_kafka import NOW, FakeKafka
from tests.kafka.test_lookups import headless
from tests.rig import Rig
from tests.services.registry import record

_EVENT = record(id="long", y_true="int", y_pred="int", ts="double")
_LABEL = record(id="long", label="int", ts="double")
BOTH = ("good", "bad")
TROUBLES = ["down", "hangs", "missing", "hidden", "unreadable", "leaderless", "damaged"]


class Troubled(FakeKafka):
    """A cluster whose topic `bad` has a trouble, until that is set to None."""

    def __init__(self, registry, trouble):
        super().__init__(partitions=2)
        self.registry, self.serve = registry, self._serve
        self.suffer(trouble)

    def suffer(self, trouble):
        self.trouble = trouble
        self.registry.failure = (503, b"") if trouble == "down" else None
        (self.registry.awake.clear if trouble == "hangs" else self.registry.awake.set)()

    def describe(self, topics):
        found = super().describe(topics)
        if self.trouble == "hidden" and "bad" in topics:
            raise MissingAclError("Describe", "topic bad").of("bad")
        if self.trouble == "missing":
            del found["bad"]
        elif self.trouble == "unreadable":
            found["bad"] = found["bad"]._replace(denied=frozenset({"Read"}))
        elif self.trouble == "leaderless":
            found["bad"] = Topic(None, {0: False, 1: True})
        return found

    def _serve(self, waiting):
        if self.trouble == "damaged" and ("bad", 0) in waiting:
            raise KafkaClientError("a batch fails its CRC check").of("bad")
        away = [("bad", 0)] if self.trouble == "leaderless" else []
        return {each: 10_000 for each in waiting if each not in away}


def rig_on(kafka, directory=None, **settings):
    return Rig(
        directory, kafka, **{"topic": BOTH, "schema_registry": kafka.registry.url} | settings
    )


def pipeline(rig):
    rig.service.publish()
    return rig.service.status.pipeline


def recover(rig):
    rig.kafka.suffer(None)
    return rig.wait(25).catch_up()


def alarms(rig):
    return rig.document(rig.clock.now)["models"]["good"]["alarms"]


def events(start, seconds, error_rate):
    random = Random(0)
    truths = enumerate(random.choices((0, 1), k=20 * seconds))
    return [
        {"y_true": truth, "y_pred": truth ^ (random.random() < error_rate), "ts": start + n / 20}
        for n, truth in truths
    ]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", TROUBLES)
def test_the_other_topic_is_counted_and_its_alarm_fires_and_clears(registry, trouble):
    kafka, write = Troubled(registry, trouble), registry.writer(_EVENT)
    kafka.write("bad", [write({"id": 1, "y_true": 1, "y_pred": 1, "ts": NOW - 999})] * 5)
    kafka.write("good", events(NOW - 630, 600, 0.05) + events(NOW - 30, 30, 0.9))
    rig = rig_on(kafka, baseline_period="5m").wait(70)
    assert rig.report("good").events == 20 * 630
    # Only the watermark can have closed the last step.
    alone = Rig(topic=("good",), baseline_period="5m").send(*kafka.values["good", 0])
    assert alarms(alone) != alarms(alone.wait(70)) == alarms(rig)
    assert "topic bad" in pipeline(rig).not_ready
    assert (pipeline(rig).not_alive, pipeline(rig).recoveries) == (None, 0)

    kafka.write("good", events(rig.clock.now, 600, 0.05))
    rig.clock.now += 600
    assert all(alarm["cleared"] for alarm in alarms(rig.wait(30)))
    assert (recover(rig).report("bad").events, rig.rejected) == (5, {})
    assert pipeline(rig.wait(5)).not_ready is None


@pytest.mark.slow
@pytest.mark.parametrize("trouble", TROUBLES)
def test_only_the_join_of_a_held_topic_gives_no_default_labels(registry, trouble):
    kafka, write = Troubled(registry, trouble), registry.writer(_LABEL)
    predictions = [{"id": n, "y_pred": 1, "ts": NOW - 600 + n} for n in range(10)]
    kafka.write("bad", [write({"id": n, "label": 1, "ts": NOW - 590 + n}) for n in range(9)])
    kafka.write("held", predictions)
    kafka.write("free", predictions)
    joins = {"held": {"labels_topic": ("bad",)}, "free": {"labels_topic": ("none",)}}
    rig = rig_on(kafka, topic=(), topics=joins, default_label="0", join_horizon="1m").wait(30)
    assert (rig.report("free").events, rig.report("held").events) == (10, 0)
    assert recover(rig).wait(15).report("held").accuracy == 0.9
    assert not any(model.corrections for model in rig.snapshot().join.models.values())


@pytest.mark.slow
def test_a_held_topic_loses_nothing_and_doubles_nothing_across_restarts(registry, tmp_path):
    kafka, good = Troubled(registry, "down"), {"id": 1, "y_true": 1, "y_pred": 1, "ts": NOW}
    write = registry.writer(_EVENT)
    for turn in range(1, 4):
        with rig_on(kafka, tmp_path) as rig:
            for values in ([good], [write(good), good]):
                for topic, partition in (("good", 0), ("bad", 0), ("bad", 1)):
                    kafka.write(topic, values if topic == "bad" else [good], partition)
                rig.wait(5)
            assert rig.report("good").events == 2 * turn
    with rig_on(kafka, tmp_path) as rig:
        assert rig.report("good").events == 6
        assert (recover(rig).report("bad").events, rig.rejected) == (18, {})


def test_a_held_topic_is_read_no_further(registry):
    kafka, write = Troubled(registry, "down"), registry.writer(_EVENT)
    kafka.write("bad", [write({"id": 1, "y_true": 1, "y_pred": 1, "ts": NOW})] * 1000)
    served = []
    kafka.serve = lambda waiting: served.append(waiting) or dict.fromkeys(waiting, 10)
    assert pipeline(rig_on(kafka).wait(20)).lag["bad", 0] == 1000
    assert len(served) == 1


@pytest.mark.slow
def test_the_model_of_a_held_topic_is_not_dropped_as_unused(registry):
    kafka, event = Troubled(registry, None), {"id": 1, "y_true": 1, "y_pred": 1, "ts": NOW}
    rig = rig_on(kafka, retire_after="1h").send(event, topic="bad")
    kafka.suffer("down")
    kafka.write("bad", [registry.writer(_EVENT)(event | {"ts": NOW + 1800})])
    rig.wait(5).clock.now += 4000
    kafka.write("good", [event | {"ts": rig.clock.now}])
    assert recover(rig.wait(5)).report("bad").events == 2


def test_a_flood_of_ids_and_a_slow_registry_on_the_real_broker(kafka, service, registry):
    good, bad, event = kafka.create(), kafka.create(), {"id": 1, "y_true": 1, "y_pred": 1, "ts": 0}
    junk, write = headless(6000), registry.writer(record(y_true="int", y_pred="int"))
    kafka.send(bad, [*junk[:3000], write(event), *junk[3000:]])
    kafka.send(good, [{"y_true": 1, "y_pred": 1}] * 100)
    registry.delay = 0.1
    registry.awake.clear()
    run = service(good, "--topic", bad, "--schema-registry", registry.url).listening()
    run.counted(good, 100)
    assert (run.status("/readyz"), run.status("/healthz")) == (503, 200)
    assert run.report()["rejected"] == {}
    registry.awake.set()
    run.counted(bad, 1)
    assert run.ready().report()["rejected"] == {"malformed": 6000}
