"""`streameval send` with both clients, on a real broker."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from confluent_kafka import Consumer, TopicPartition

from streameval.kafka.choice import choose_client
from tests.services.program import call
from tests.services.topics import Topics
from tests.services.waiting import free_port


def read_all(kafka, topic):
    """The partition of each key, in the order of reading."""
    with closing(Consumer(kafka.properties | {"group.id": "unused"})) as consumer:
        partitions = [TopicPartition(topic, n, 0) for n in range(kafka.partitions(topic))]
        total = sum(consumer.get_watermark_offsets(each, 30)[1] for each in partitions)
        consumer.assign(partitions)
        return [(each.key(), each.partition()) for each in consumer.consume(total, 30)]


def send(kafka, topic, file, client):
    return call("send", file, "--brokers", kafka.address, "--topic", topic, "--client", client)


def test_both_clients_put_a_key_on_the_same_partition(kafka, save):
    topic, file = (
        kafka.create(partitions=5),
        save("id,label\n" + "".join(f"{n},a\n" for n in range(50))),
    )
    for client in ("librdkafka", "kafka-python"):
        assert send(kafka, topic, file, client).stdout == f"rows that topic {topic} took: 50\n"
    found = read_all(kafka, topic)
    assert (len(found), len(set(found))) == (100, 50)


def test_a_row_over_the_topics_limit_costs_no_other(kafka, save, client):
    topic = kafka.create(**{"max.message.bytes": "50000"})
    done = send(kafka, topic, save(f"id,label,text\n1,a,\n2,a,{'x' * 60_000}\n3,a,\n"), client)
    assert done.returncode == 2
    assert done.stdout == f"rows that topic {topic} took: 2; bad rows, not sent: 1\n"
    assert "line 3: its 60,032 bytes are more than" in done.stderr
    assert read_all(kafka, topic) == [(b"1", 0), (b"3", 0)]


def test_a_missing_topic_is_not_created(kafka, save, client):
    done = send(kafka, topic := kafka.new_name(), save("id,label\n1,a\n"), client)
    assert (done.returncode, kafka.partitions(topic)) == (1, 0)
    assert f"topic {topic} doesn't exist" in done.stderr


def test_no_broker(save):
    address = f"127.0.0.1:{free_port()}"
    done = call("send", save("id,label\n1,a\n"), "--brokers", address, "--topic", "t")
    assert (done.returncode, done.stdout) == (1, "rows that topic t took: 0\n")
    assert f"can't use Kafka at {address}" in done.stderr


def test_a_retry_repeats_nothing_and_a_dead_broker_times_out(own_broker):
    """While the broker is frozen, requests time out and are sent again. It then reads them all."""
    broker = own_broker()
    kafka, messages = Topics(broker.address), [(b"%d" % n, b"{}") for n in range(100)]
    settings = {
        "librdkafka": {"socket.timeout.ms": "1000"},
        "kafka-python": {"request.timeout.ms": "1000"},
    }
    clients = {
        kafka.create(): choose_client(name, broker.address, settings[name]) for name in settings
    }
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        patient, hasty = (
            [stack.enter_context(closing(each.writer(t, seconds))) for t, each in clients.items()]
            for seconds in (60, 5)
        )
        for writer in (*patient, *hasty):
            assert writer.write([(b"first", b"{}")]) == [None]
        broker.signal(signal.SIGSTOP)
        try:
            retried = [pool.submit(writer.write, messages) for writer in patient]
            for answers in pool.map(lambda writer: writer.write([(b"late", b"{}")]), hasty):
                assert [answer.is_too_large for answer in answers] == [False]
        finally:
            broker.signal(signal.SIGCONT)
        assert [each.result() for each in retried] == [[None] * 100] * 2
    for topic in clients:
        keys = [key for key, _ in read_all(kafka, topic) if key.isdigit()]
        assert keys == [key for key, _ in messages]
