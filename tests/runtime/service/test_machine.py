"""The service through restarts, crashes, mended settings and moves, in any order.

The engine has a state machine of its own. This one is for what lies around it: offsets and state.
"""

import shutil
import tempfile
from pathlib import Path
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from sklearn.metrics import accuracy_score

from streameval.config.config import Config
from streameval.kafka.protocol import Partition
from streameval.runtime.service import rereading
from tests.fake_kafka import NOW, FakeKafka, Message
from tests.join.rig import DAY
from tests.rig import Rig

PARTITIONS = 2
#: By what comes of them, settings under which the topic `events` is misread.
MISTAKES = {
    "only rejects": {"prediction_field": "answer", "truth_field": "nope"},
    "disjoint classes": {},
    "no such time": {"prediction_field": "answer", "time_field": "nope"},
}
seeds = st.integers(0, 999)


class Cluster(FakeKafka):
    def __init__(self, number):
        super().__init__(PARTITIONS)
        self.number = number

    def id(self):
        return f"cluster-{self.number}"


class ServiceMachine(RuleBasedStateMachine):
    @initialize(mistake=st.sampled_from(list(MISTAKES)), joins=st.booleans(), last=st.booleans())
    def start(self, mistake, joins, last):
        self.folder = tempfile.TemporaryDirectory()
        self.state, self.kafka = Path(self.folder.name) / "state", Cluster(0)
        self.patch = patch.object(rereading, "LAST_MESSAGES", 10**6 if last else 10)
        self.patch.start()
        self.join = {"labels_topic": ("labels",)} if joins else {}
        self.reading, self.is_mended = MISTAKES[mistake], False
        self.written = {"events": [], "clean": []}
        self.days = []
        self.rig = Rig(self.state, self.kafka, **self.settings)
        self.write("events", 0, 300)
        self.rig.catch_up().status()

    def teardown(self):
        if hasattr(self, "rig"):
            try:
                self.mend(by_restart=False)
                self.the_counts_are_those_of_all_that_was_written()
            finally:
                self.patch.stop()
                self.rig.service.close()
                self.folder.cleanup()

    @property
    def settings(self):
        tables = {"events": self.reading | self.join, "clean": {"prediction_field": "answer"}}
        tables["scores"] = {"labels_topic": ("outcomes",)}
        return {"topics": tables, "resume_by_time": True}

    @rule(topic=st.sampled_from(["events", "clean"]), seed=seeds, count=st.integers(1, 60))
    def write(self, topic, seed, count):
        """Many messages share a timestamp, and some are out of order."""
        random, written = Random(seed), self.written[topic]
        for _ in range(count):
            truth, answer = random.choices(["cat", "dog"], k=2)
            event = {"id": len(written), "y_true": truth, "y_pred": random.randint(5, 8)}
            written.append(event := event | {"answer": answer})
            time = int(1000 * (NOW - 60)) + sum(map(len, self.written.values())) // 9
            message = Message(event, time=time - random.randrange(3))
            for name in (topic, "labels") if self.join and topic == "events" else (topic,):
                self.kafka.write(name, [message], random.randrange(PARTITIONS))

    @rule(seed=seeds)
    def score_the_same_ids_on_another_day(self, seed):
        """In a join of its own. Some labels are wrong at first."""
        random = Random(seed)
        time, day = NOW - 20 * DAY + len(self.days) * DAY, []
        for key in range(5):
            first, truth, answer = random.choices(["cat", "dog"], k=3)
            labels = [(first, time + 60), (truth, time + 120)]
            partition = random.randrange(PARTITIONS)
            self.kafka.write("scores", [{"id": key, "y_pred": answer, "ts": time}], partition)
            outcomes = [{"id": key, "y_true": value, "ts": at} for value, at in labels]
            self.kafka.write("outcomes", outcomes, random.randrange(PARTITIONS))
            day.append((truth, answer))
        self.days.append(day)

    @rule(steps=st.integers(1, 6), most=st.sampled_from([3, 1000]))
    def read_some(self, steps, most):
        self.kafka.serve = lambda waiting: dict.fromkeys(waiting, most)
        for _ in range(steps):
            self.rig.step()

    @rule()
    def checkpoint(self):
        self.rig.save()

    @rule()
    def restart(self):
        self.rig.service.close()
        self.rig = Rig(self.state, self.kafka, **self.settings)

    @rule(saves=st.booleans())
    def crash(self, saves):
        if saves:
            self.checkpoint()
        left = shutil.copytree(self.state, self.state.with_name("left"))
        self.rig.service.close()
        shutil.rmtree(self.state)
        left.rename(self.state)
        self.rig = Rig(self.state, self.kafka, **self.settings)

    @rule()
    def delete_the_state(self):
        shutil.rmtree(self.state)
        self.checkpoint()

    @rule(by_restart=st.booleans())
    def mend(self, by_restart):
        self.reading, self.is_mended = {"prediction_field": "answer"}, True
        if by_restart:
            self.restart()
        else:
            common = {"brokers": ("fake",), "topic": ("events",), "start": "earliest"}
            config = Config.of(**common, **self.settings, state_dir=str(self.state))
            self.rig.service.reloads.append(lambda: config)
            self.rig.step()

    @precondition(lambda self: self.is_mended and not self.rig.service.rereading.topics)
    @rule(shift=st.integers(1, 50))
    def move_to_a_mirror(self, shift):
        """It has the same messages at other offsets, and the service may be behind."""
        mirror = Cluster(self.kafka.number + 1)
        for topic in self.rig.service.topics:
            for partition in (Partition(topic, number) for number in range(PARTITIONS)):
                mirror.first[partition] = self.kafka.first.get(partition, 0) + shift
                mirror.values[partition] = list(self.kafka.values.get(partition, ()))
        self.kafka = mirror
        self.restart()

    @precondition(lambda self: self.is_mended)
    @rule()
    def the_counts_are_those_of_all_that_was_written(self):
        snapshot = self.rig.catch_up().status().snapshot
        assert not snapshot.rejected
        for name, events in self.written.items():
            if events:
                report = snapshot.models[name].windows["all"].report()
                labels = ([event[key] for event in events] for key in ("y_true", "answer"))
                assert (report.events, report.accuracy) == (len(events), accuracy_score(*labels))
        if self.days:
            reports = [day.window.report() for day in snapshot.models["scores"].history_of("1d")]
            expected = [(5, accuracy_score(*zip(*day, strict=True))) for day in self.days]
            assert [(report.events, report.accuracy) for report in reports] == expected


TestService = pytest.mark.slow(ServiceMachine.TestCase)
TestService.settings = settings(max_examples=40, stateful_step_count=14)
