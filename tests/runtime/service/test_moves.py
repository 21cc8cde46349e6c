"""A state meets another cluster, or a mirror of its topic."""

import shutil
import signal
import time

import pytest

from tests.released import RELEASES, cases, use
from tests.services.broker import Broker
from tests.services.topics import Topics, pairs

OLD, NEW = pairs("aaaaa", "aaaaa"), pairs("bbb", "bbb")


@pytest.fixture(scope="module")
def other(own_broker):
    return Topics(own_broker().address)


@pytest.fixture
def start(launch, tmp_path):
    def run(cluster, topic, *more):
        where = ["--brokers", cluster.address, "--topic", topic]
        return launch("run", *where, "--model", "m", "--state-dir", tmp_path / "state", *more)

    return run


@pytest.fixture
def counted(kafka, start):
    """A topic whose events the state has counted."""
    topic = kafka.create(partitions=2)
    kafka.send(topic, OLD)
    assert start(kafka, topic).ready().stop() == 0
    return topic


def mirror(cluster, name):
    """As MirrorMaker leaves it: the old events with their old times, and then new ones."""
    cluster.create(name, partitions=2)
    cluster.send(name, OLD, timestamp=int(1000 * (time.time() - 120)))
    cluster.send(name, NEW)
    return name


def assert_stops_and_can_go_on(start, cluster, topic, words):
    refused = start(cluster, topic)
    assert refused.exit_code() == 2
    assert words in refused.log()
    assert "--state-dir" in refused.log()
    assert "--resume-by-time" in refused.log()
    for flags in (["--resume-by-time"], []):
        run = start(cluster, topic, *flags).ready()
        assert run.window("m")["confusion"] == [[5, 0], [0, 3]]
        assert run.stop() == 0


def test_another_cluster(kafka, other, start, counted):
    assert_stops_and_can_go_on(start, other, mirror(other, counted), "is from cluster")
    assert start(kafka, counted).exit_code() == 2


def test_a_mirror_under_another_name(kafka, start, counted):
    topic = mirror(kafka, f"east.{counted}")
    assert_stops_and_can_go_on(start, kafka, topic, f"has counted topic {counted}, and not {topic}")


def test_a_topic_that_was_made_again_from_a_copy(kafka, start, counted):
    kafka.delete(counted)
    assert_stops_and_can_go_on(start, kafka, mirror(kafka, counted), "has counted an earlier topic")


def test_a_refusal_leaves_the_state_good_for_its_own_cluster(kafka, other, start, counted):
    assert start(other, counted).exit_code() == 2
    kafka.send(counted, NEW)
    assert start(kafka, counted).ready().window("m")["events"] == 8


def test_a_mirror_that_is_not_there_yet_is_waited_for(other, start, counted):
    run = start(other, counted, "--resume-by-time").listening()
    run.wait(lambda: "does not exist" in run.log())
    assert run.stop() == 0
    run = start(other, mirror(other, counted), "--resume-by-time").ready()
    assert run.window("m")["events"] == 8


def test_a_state_that_has_counted_nothing_goes_anywhere(kafka, other, start):
    assert start(kafka, kafka.create()).ready().stop() == 0
    assert start(other, mirror(other, other.new_name())).ready().window("m")["events"] == 8


def test_a_released_state_adopts_the_cluster_that_it_meets(kafka, other, launch, tmp_path):
    case = cases.cases(RELEASES[0])[0]
    state = shutil.copytree(RELEASES[0] / case.name, tmp_path / "state")
    use.fill(other, case, case.after)
    assert use.start(launch, case, state, other.address).ready().stop() == 0
    assert use.start(launch, case, state, kafka.address).exit_code() == 2


def test_the_address_leads_to_another_cluster_while_it_runs(own_broker, launch, tmp_path):
    first = own_broker()
    topic = Topics(first.address).create()
    Topics(first.address).send(topic, OLD)
    where = ["run", "--brokers", first.address, "--topic", topic, "--client"]
    clients = "librdkafka", "kafka-python"
    saving = [launch(*where, each, "--state-dir", tmp_path / each).ready() for each in clients]
    by_default = launch(*where, "librdkafka").ready()
    second = Broker(tmp_path, first.port)
    first.stop()
    try:
        elsewhere = Topics(second.start().address)
        by_default.process.send_signal(signal.SIGSTOP)  # until the mirror has caught up
        mirror(elsewhere, topic)
        by_default.process.send_signal(signal.SIGCONT)
        assert [run.exit_code(60) for run in saving] == [2, 2]
        assert by_default.counted(topic, 8)["confusion"] == [[5, 0], [0, 3]]
    finally:
        second.stop()
