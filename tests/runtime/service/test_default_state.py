"""Without --state-dir, each service finds its own state again, and no other."""

import shutil
import signal
import time
from random import Random

import pytest

from streameval.config.sources import load
from streameval.errors import UsageError
from streameval.runtime.service.default_state import OtherStateError
from tests.fake_kafka import FakeKafka
from tests.golden import ROOT
from tests.rig import Rig
from tests.services.program import call
from tests.services.topics import pairs
from tests.services.waiting import wait_for

pytestmark = pytest.mark.usefixtures("state_home")
EVENTS = pairs("aab", "aaa")


class Cluster(FakeKafka):
    def __init__(self, name="east"):
        super().__init__()
        self.cluster_id = name

    def id(self):
        return self.cluster_id


class DefaultRig(Rig):
    """It starts again for another cluster's id, as `streameval run` does."""

    def __init__(self, cluster, file=None, **flags):
        common = {"brokers": "kafka:9092", "start": "earliest"} | ({} if file else {"topic": "a"})
        self.start(load(common | flags, {}, file and str(file)), cluster)
        try:
            self.step()
        except OtherStateError as error:
            self.service.close()
            self.start(self.config, cluster, cluster_id=error.cluster_id)
        self.catch_up()

    @property
    def resumed(self):
        """By model, the events that came from a saved state."""
        models = self.engine.models.items()
        return {name: model.pairs - model.evaluated for name, model in models}


@pytest.fixture
def east():
    """A cluster whose topic `a` has been counted by a service that has stopped."""
    cluster = Cluster()
    for topic in "abc":
        cluster.write(topic, EVENTS)
    with DefaultRig(cluster):
        return cluster


def resumed(cluster, *file, **flags):
    with DefaultRig(cluster, *file, **flags) as rig:
        return rig.resumed


def test_a_restart_goes_on_and_the_log_says_where(east, state_home, caplog):
    caplog.set_level("INFO")
    assert resumed(east, window="2h") == {"a": 3}
    assert f"resuming from the state in {state_home / 'a-1'}" in caplog.text
    assert state_home.stat().st_mode & 0o077 == 0


def test_adding_and_removing_topics_keeps_the_state(east):
    assert resumed(east, topic="a,b") == {"a": 3, "b": 0}
    assert resumed(east, topic="b") == {"a": 3, "b": 3}


def test_a_topic_in_place_of_an_unrelated_one_is_read_from_its_start(east):
    resumed(east, topic="a,b")
    with DefaultRig(east, topic="a,c") as rig:
        assert (rig.resumed, rig.report("c").events) == ({"a": 3, "b": 3, "c": 0}, 3)


@pytest.mark.parametrize(
    "flags",
    [{"topic": "b"}, {"where": "y_true=a"}, {"model": "m"}, {"model_field": "y_true"}],
    ids=str,
)
def test_other_topics_filters_and_model_names_have_their_own_state(east, flags):
    assert not any(resumed(east, **flags).values())
    assert resumed(east) == {"a": 3}
    assert all(resumed(east, **flags).values())


@pytest.mark.parametrize("brokers", ["kafka:9092", "other:9092"])
def test_another_cluster_has_its_own_state_even_at_the_same_address(east, state_home, brokers):
    west, before = Cluster("west"), (state_home / "a-1" / "state.db").read_bytes()
    west.write("a", EVENTS[:2])
    assert resumed(west, brokers=brokers, window="2h") == {"a": 0}
    assert (state_home / "a-1" / "state.db").read_bytes() == before
    assert resumed(east) == {"a": 3}
    assert resumed(west, brokers=brokers) == {"a": 2}


def test_a_cluster_at_a_new_address_keeps_its_state(east):
    assert resumed(east, brokers="renamed:9092") == {"a": 3}
    assert resumed(east, brokers="renamed:9092") == {"a": 3}


def test_the_state_is_served_before_kafka_answers(east):
    rig = Rig(cluster=east, state=True, brokers=("kafka:9092",), topic=("a",))
    with rig:
        assert rig.service.status.snapshot.models["a"].windows["all"].report().events == 3


def test_a_second_service_starts_and_each_goes_back_to_its_own_state(east):
    second = {"listen": "8465", "truth_alias": "b=a"}
    with DefaultRig(east), DefaultRig(east, **second) as rig:
        assert rig.resumed == {"a": 0}
    with DefaultRig(east, **second) as rig, DefaultRig(east) as first:
        assert rig.resumed == first.resumed == {"a": 3}
        assert (first.report("a").accuracy, rig.report("a").accuracy) == (2 / 3, 1)


def test_a_filter_for_one_topic_of_a_config_file_keeps_the_others_state(east, tmp_path):
    files = tmp_path / "first.toml", tmp_path / "second.toml"
    files[0].write_text("[topics.b]\n[topics.c]\n")
    resumed(east, files[0])
    for file in files:
        file.write_text('[topics.b]\n[topics.c]\nwhere = "y_true=a"\n')
    with DefaultRig(east, files[1], listen="8465") as other:
        assert other.resumed == {"b": 0, "c": 0}
        assert resumed(east, files[0]) == {"b": 3, "c": 3}


def test_a_deleted_state_is_written_anew_and_found_again(east, state_home):
    with DefaultRig(east) as rig:
        shutil.rmtree(state_home)
        rig.save()
    assert resumed(east) == {"a": 3}


def test_no_state(east, state_home, tmp_path):
    assert resumed(east, state=False) == {"a": 0}
    assert resumed(east, state=False, state_dir=str(tmp_path / "named")) == {"a": 0}
    assert [path.name for path in state_home.iterdir()] == ["a-1"]
    assert not (tmp_path / "named").exists()


@pytest.mark.parametrize(("file", "words"), [("owner.json", "is damaged"), ("state.db", "damaged")])
def test_damage_is_refused_and_not_passed_over(east, state_home, file, words):
    (state_home / "a-1" / file).write_text("{")
    with pytest.raises(UsageError, match=words):
        DefaultRig(east)


def test_a_home_that_cant_be_written_names_both_flags(tmp_path):
    (tmp_path / "file").touch()
    home = {"XDG_STATE_HOME": str(tmp_path / "file")}
    done = call("run", "--brokers", "127.0.0.1:1", "--topic", "a", env=home)
    assert done.returncode == 2
    assert "--state-dir" in done.stderr
    assert "--no-state" in done.stderr


def test_kill_9_and_another_address_on_real_kafka(kafka, service, launch):
    topic = kafka.create()
    kafka.send(topic, EVENTS)
    first = service(topic, "--checkpoint-interval", "1s").ready()
    first.saved()
    first.stop(signal.SIGKILL)
    host, port = kafka.address.split(":")
    address = f"{'127.0.0.1' if host == 'localhost' else 'localhost'}:{port}"
    again = launch("run", "--brokers", address, "--topic", topic).ready()
    assert again.window(topic)["events"] == 3
    assert again.scrape().total("evaluated_events_total") == 0


def test_an_incident_goes_on_through_kill_9_in_prometheus(kafka, service, prometheus):
    """Simulated: two days with 5% of errors, and then an hour with 35%.

    The broken model's events are all that a restart could still find in Kafka.
    """
    topic, random, now = kafka.create(), Random(0), time.time()

    def events(first, last, errors):
        for second in range(-first, -last, 8):
            truth, is_wrong = random.randrange(2), random.random() < errors
            yield {"y_true": truth, "y_pred": truth ^ is_wrong, "ts": now + second}

    kafka.send(topic, healthy := list(events(2 * 86_400 + 3600, 3600, 0.05)))
    first = service(topic).listening()
    first.counted(topic, len(healthy))
    kafka.expire(topic, len(healthy))
    kafka.send(topic, events(3600, 0, 0.35))
    server = prometheus(first, rule_files=[str(ROOT / "deploy/prometheus/rules.yml")])
    alert = 'ALERTS{alertname="StreamevalDriftDetected", severity="critical", alertstate="firing"}'
    wait_for(lambda: server.query(alert), 60, first.log)
    first.saved()
    before, since = first.report()["models"][topic], time.time()
    first.stop(signal.SIGKILL)
    wait_for(lambda: server.query("up == 0"))

    again = service(topic, port=first.port).listening()
    assert again.scrape().value("model_state", state="degraded") == 1
    after = again.ready().report()["models"][topic]
    assert after["baseline"] == before["baseline"]
    assert [alarm["cleared"] for alarm in after["alarms"]] == [None] * len(before["alarms"])
    wait_for(lambda: server.query("up == 1"))
    server.evaluated(rounds=2)
    each_second = f"[{int(time.time() - since)}s:1s]"
    assert server.value(f"min_over_time((count({alert}) or vector(0)){each_second})") == 1


def test_it_is_not_ready_when_kafka_first_answers_in_the_middle_of_a_step():
    cluster, rig = Cluster(), Rig.__new__(Rig)
    cluster.write("a", EVENTS)
    rig.start(load({"brokers": "kafka:9092", "topic": "a", "start": "earliest"}, {}, None), cluster)
    with rig:
        rig.service.watcher.look(cluster)
        rig.service.publish()
        assert rig.service.status.pipeline.not_ready == "catching up: 3 messages to go"
        assert rig.status().pipeline.not_ready is None
        assert rig.engine.models["a"].pairs == 3
