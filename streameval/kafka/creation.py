"""Makes sure that a topic exists and may be written to."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from streameval.kafka.deadline import DEADLINE, within
from streameval.kafka.protocol import TIMEOUT, Client, KafkaClientError, MissingAclError


def ensure_writable(
    client: Client,
    properties: Mapping[str, Any],
    name: str,
    partitions: int = -1,
    dry_run: bool = False,
) -> None:
    """Create the topic, or check its ACL if it exists. -1 `partitions` is the broker's default."""
    with closing(client.cluster()) as cluster:
        topic = cluster.describe([name]).get(name)
    if not topic:
        within(DEADLINE, lambda: _create(properties, NewTopic(name, partitions), dry_run))
    elif "Write" in topic.denied:
        raise MissingAclError("Write", f"topic {name}")


def _create(properties: Mapping[str, Any], topic: NewTopic, dry_run: bool) -> None:
    admin = AdminClient(dict(properties))
    try:
        futures = admin.create_topics([topic], request_timeout=TIMEOUT, validate_only=dry_run)
        futures[topic.topic].result()
    except KafkaException as error:
        code = error.args[0].code()
        if code == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            otherwise = ", or create the topic yourself"
            raise MissingAclError("Create", f"topic {topic.topic}", otherwise) from None
        if code != KafkaError.TOPIC_ALREADY_EXISTS:
            raise KafkaClientError(f"can't create {topic.topic}: {error.args[0].str()}") from None
