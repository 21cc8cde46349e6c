"""The contract that both Kafka clients keep, against the real broker.

The service knows a client only by this contract, so its own scenarios run on one of them.
"""

from contextlib import closing

import pytest

from streameval.kafka.choice import choose_client
from streameval.kafka.protocol import EARLIEST, LATEST, Partition, Position
from tests.services.waiting import wait_for


@pytest.fixture
def connection(kafka, client):
    return choose_client(client, kafka.address, {})


def read(reader, count):
    batches = []

    def enough():
        batches.extend(reader.poll(100, 0.1))
        return sum(len(records.values) for records in batches) >= count

    wait_for(enough)
    return batches


def values(batches):
    return [value for records in batches for value in records.values]


def test_describe_creates_nothing_and_both_clients_give_one_id(kafka, connection):
    topic, absent = kafka.create(partitions=3), kafka.new_name()
    with closing(connection.cluster()) as cluster:
        found = cluster.describe([topic, absent])
        assert cluster.describe([absent]) == {}
    assert list(found) == [topic]
    assert found[topic].partitions == {0: True, 1: True, 2: True}
    assert len(found[topic].id) == 22
    with closing(choose_client("kafka-python", kafka.address, {}).cluster()) as cluster:
        assert cluster.describe([topic]) == found
    assert kafka.partitions(absent) == 0


def test_describing_several_topics_again_sees_each_change(kafka, connection):
    first, second = topics = [kafka.create(), kafka.create()]
    with closing(connection.cluster()) as cluster:
        found = cluster.describe(topics)
        assert cluster.describe(topics) == found
        kafka.grow(second, 2)
        assert cluster.describe(topics)[second].partitions == {0: True, 1: True}
        grown = Partition(second, 1)
        assert cluster.offsets([grown], LATEST)[grown].offset == 0
        kafka.delete(second)
        assert cluster.describe(topics) == {first: found[first]}
        assert kafka.partitions(second) == 0
        kafka.create(second)
        assert cluster.describe(topics)[second].id != found[second].id


def test_a_long_poll_gathers_each_topics_messages_in_order(kafka, connection):
    sent = {kafka.create(): [] for _ in range(2)}
    with closing(connection.reader({Partition(name, 0): Position(0) for name in sent})) as reader:
        for number, topic in enumerate([*sent] * 3):
            sent[topic].append(b"%d" % number)
            kafka.send(topic, sent[topic][-1:])
        found = {topic: [] for topic in sent}

        def has_all():
            polled = reader.poll(100, 0.5)
            assert len(polled) == len({records.topic for records in polled})
            for records in polled:
                found[records.topic] += records.values
            return found == sent

        wait_for(has_all)


def test_reading_a_deleted_topic_does_not_make_it_again(kafka, connection):
    topic, absent = kafka.create(), kafka.new_name()
    kafka.send(topic, [b"x"])
    positions = {Partition(name, 0): Position(0) for name in (absent, topic)}
    with closing(connection.reader(positions)) as reader:
        read(reader, 1)  # by now it has asked the broker about both
    assert kafka.partitions(kafka.create(absent, partitions=2)) == 2


def test_offsets(kafka, connection):
    at = Partition(kafka.create(**{"retention.ms": "-1"}), 0)
    for time in (1000, 2000):
        kafka.send(at.topic, [b"x"], timestamp=time)
    with closing(connection.cluster()) as cluster:
        assert [cluster.offsets([at], end)[at].offset for end in (EARLIEST, LATEST)] == [0, 2]
        assert cluster.offsets([at], 1500) == {at: (1, 2000)}
        assert cluster.offsets([at], 2001) == cluster.offsets([], LATEST) == {}


def test_reading_from_a_position(kafka, connection):
    at = Partition(kafka.create(**{"retention.ms": "-1"}), 0)
    kafka.send(at.topic, [b"0", b"1", None, b""], timestamp=1500)
    with closing(connection.reader({at: Position(1)})) as reader:
        assert reader.positions()[at].offset == 1
        batches = read(reader, 3)
        assert values(batches) == [b"1", None, b""]
        assert (batches[0].place(0), batches[0].times()[0]) == ((0, 1), 1.5)
        assert reader.positions()[at].offset == 4


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_codecs(kafka, connection, codec):
    at, sent = Partition(kafka.create(), 0), [b"squeeze me " * 20] * 500
    kafka.send(at.topic, sent, {"compression.type": codec, "linger.ms": 100})
    with closing(connection.reader({at: Position(0)})) as reader:
        assert values(read(reader, 500)) == sent


def test_a_position_outside_the_log_is_reported_not_skipped(kafka, connection):
    topic = kafka.create(partitions=2)
    kafka.send(topic, [b"x"], partition=0)
    lost = Partition(topic, 0)
    with closing(
        connection.reader({lost: Position(9), Partition(topic, 1): Position(0)})
    ) as reader:
        wait_for(lambda: reader.poll(10, 0.1) or reader.out_of_range())
        assert reader.out_of_range() == {lost: None}
        assert reader.positions()[lost].offset == 9


def test_a_position_that_has_expired_is_reported_too(kafka, connection):
    at = Partition(kafka.create(), 0)
    kafka.send(at.topic, [b"x"] * 5)
    kafka.expire(at.topic, 3)
    with closing(connection.cluster()) as cluster:
        assert cluster.offsets([at], EARLIEST)[at].offset == 3
    with closing(connection.reader({at: Position(1)})) as reader:
        wait_for(lambda: reader.poll(10, 0.1) or reader.out_of_range())
        assert (reader.out_of_range(), reader.positions()[at].offset) == ({at: None}, 1)


def test_keys_and_headers(kafka, connection):
    at = Partition(kafka.create(), 0)
    kafka.send(at.topic, [b"x"], key=b"k", headers={"ce_id": b"7"})
    with closing(connection.reader({at: Position(0)})) as reader:
        (records,) = read(reader, 1)
        assert (records.key(0), records.headers(0)) == (b"k", {"ce_id": b"7"})


def test_only_committed_records_are_read_and_positions_pass_the_markers(kafka, connection):
    at = Partition(kafka.create(), 0)
    producer = kafka.producer({"transactional.id": at.topic})
    producer.init_transactions(30)
    for value, end in ((b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(at.topic, value)
        producer.flush()
        end()
    with closing(connection.reader({at: Position(0)})) as reader:
        assert values(read(reader, 1)) == [b"yes"]
        wait_for(lambda: not reader.poll(10, 0.1) and reader.positions()[at].offset == 4)
    producer.begin_transaction()
    producer.produce(at.topic, b"open")
    producer.flush()
    with closing(connection.cluster()) as cluster:
        assert cluster.offsets([at], LATEST)[at].offset == 4
    producer.abort_transaction()


def test_a_paused_partition_waits_and_loses_nothing(kafka, connection):
    topic = kafka.create(partitions=2)
    paused, other = Partition(topic, 0), Partition(topic, 1)
    kafka.send(topic, [b"a"], partition=0)
    with closing(connection.reader({paused: Position(0), other: Position(0)})) as reader:
        assert values(read(reader, 1)) == [b"a"]
        reader.pause([paused])
        kafka.send(topic, [b"b", b"c"], partition=0)
        kafka.send(topic, [b"other"], partition=1)
        assert values(read(reader, 1)) == [b"other"]
        assert reader.positions()[paused].offset == 1
        reader.pause([])
        assert values(read(reader, 2)) == [b"b", b"c"]


def test_a_topic_that_grows_keeps_its_id_and_one_that_is_made_again_does_not(kafka, connection):
    topic = kafka.create()
    with closing(connection.cluster()) as cluster:
        first = cluster.describe([topic])[topic]
        kafka.grow(topic, 2)
        grown = cluster.describe([topic])[topic]
        assert (grown.id, grown.partitions) == (first.id, {0: True, 1: True})
        kafka.delete(topic)
        kafka.create(topic)
        assert cluster.describe([topic])[topic].id != first.id
        assert cluster.id() == kafka.admin.list_topics(timeout=10).cluster_id


def test_a_groups_offsets_are_set(kafka, connection):
    at = Partition(kafka.create(), 0)
    assert kafka.committed(at.topic) == {}  # by now the group has a coordinator
    with closing(connection.cluster()) as cluster:
        cluster.check_group(at.topic)
        cluster.commit(at.topic, {at: 7})
    assert kafka.committed(at.topic) == {at: 7}


def test_a_log_that_has_lost_what_was_read_tells_where_it_now_ends(kafka, connection):
    at = Partition(kafka.create(), 0)
    kafka.send(at.topic, [b"x"] * 2)
    with closing(connection.reader({at: Position(9, epoch=0)})) as reader:
        wait_for(lambda: reader.poll(10, 0.1) or reader.out_of_range())
        # librdkafka does not give the offset, so the service then takes the log's end.
        assert reader.out_of_range() == {at: 2 if connection.name == "kafka-python" else None}
