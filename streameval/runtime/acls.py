"""Tests the ACLs that a service or a worker will need, without counting or creating anything."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

from streameval.config.config import Config
from streameval.config.tallies import shown_group, tallies_topic
from streameval.kafka.deadline import DEADLINE, within
from streameval.kafka.protocol import Client, MissingAclError
from streameval.runtime.wiring import make_librdkafka


def missing_acls(config: Config, client: Client) -> list[MissingAclError]:
    """Return an error for each missing ACL.

    With topics of events, --tallies-topic and --group all set, a worker's ACLs are tested.
    """
    missing = []
    with closing(client.cluster()) as cluster:

        def read(name: str) -> None:
            if (topic := cluster.describe([name]).get(name)) and "Read" in topic.denied:
                raise MissingAclError("Read", f"topic {name}")

        tallies, group = tallies_topic(config), shown_group(config)
        topics = [tallies] if tallies and not config.has_topics else config.topic_list()
        checks: list[Callable[[], None]] = [partial(read, name) for name in topics]
        if tallies and config.has_topics and config.service.group:
            group = config.service.group
            checks += _producer_checks(config, group, tallies)
        if group:
            checks.append(partial(cluster.check_group, group))
        for check in checks:
            try:
                check()
            except MissingAclError as error:
                missing.append(error)
    return missing


def _producer_checks(config: Config, group: str, output: str) -> Iterator[Callable[[], None]]:
    client, given = make_librdkafka(config, "tally")
    from streameval.kafka.creation import ensure_writable
    from streameval.kafka.transactions import TransactionalProducer
    from streameval.kafka.worker_properties import worker_properties

    properties = worker_properties(given, group, "check", config.service.stall_seconds())

    def init_transactions() -> None:
        """Register a transactional id, since Kafka has no dry run. It expires after a week."""
        begin = partial(TransactionalProducer, properties.producer, output, group, lambda: None)
        within(2 * DEADLINE, lambda: begin().close())

    yield partial(ensure_writable, client, properties.admin, output, 1, dry_run=True)
    yield init_transactions
