"""Three Apache Kafka brokers with an authorizer, which keep every topic on all three."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from confluent_kafka import KafkaException

from tests.services.acls import Acls, authorizer
from tests.services.broker import Broker, new_cluster_id
from tests.services.topics import Topics
from tests.services.waiting import free_port, wait_for

NODES = (1, 2, 3)
_SETTINGS = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "auto.create.topics.enable": "false",
    # So that a killed broker is noticed, and let in again, after 4 seconds and not 9.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


class Cluster:
    def __init__(self, directory):
        self._directory, self._id = directory, new_cluster_id()
        self._controllers = {node: f"127.0.0.1:{free_port()}" for node in NODES}
        self._for_users = {node: f"127.0.0.1:{free_port()}" for node in NODES}
        with ThreadPoolExecutor() as pool:
            self.brokers = dict(zip(NODES, pool.map(self._broker, NODES), strict=True))
        self.address = ",".join(broker.address for broker in self.brokers.values())

    def _broker(self, node):
        directory = self._directory / f"broker-{node}"
        directory.mkdir()
        voters = ",".join(f"{each}@{address}" for each, address in self._controllers.items())
        settings = {"node.id": node, "controller.quorum.voters": voters}
        settings |= _SETTINGS | authorizer(self._for_users[node])
        return Broker(directory, None, settings, self._id, self._controllers[node])

    def __enter__(self):
        try:
            with ThreadPoolExecutor() as pool:  # none is up before two are
                list(pool.map(Broker.start, self.brokers.values()))
        except BaseException:
            self.__exit__()
            raise
        self.acls = Acls(self.address, ",".join(self._for_users.values()))
        self.topics = self.acls.topics
        return self

    def __exit__(self, *_):
        for broker in self.brokers.values():
            broker.stop()

    def leader(self, topic):
        """The node that leads a topic's first partition."""
        return self.whole()[topic].partitions[0].leader

    def coordinator(self):
        """The node that coordinates every group, since their offsets have one partition."""
        return self.leader("__consumer_offsets")

    def whole(self):
        """Wait until every partition is in step on all nodes, and give the topics."""
        return self._wait(lambda partition: len(partition.isrs) == len(NODES))

    def wait_until_gone(self, node):
        """Until the other nodes have taken over from it."""
        self._wait(lambda partition: node not in partition.isrs)

    def _wait(self, holds):
        def topics():
            time.sleep(0.2)  # each attempt connects anew, so as to know no stale address
            with suppress(KafkaException):
                found = Topics(self.address).admin.list_topics(timeout=3).topics
                partitions = [p for topic in found.values() for p in topic.partitions.values()]
                return all(map(holds, partitions)) and found

        return wait_for(topics, 120)
