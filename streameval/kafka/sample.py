"""Reads the newest messages of a topic, without joining a group or committing."""

import time
from contextlib import closing

from streameval.errors import StartError
from streameval.kafka.protocol import EARLIEST, LATEST, Client, Partition, Position
from streameval.kafka.records import Records

_TIMEOUT_SECONDS = 15


def newest(client: Client, topic: str, count: int) -> list[Records]:
    """Return up to `count` messages, oldest first, each in a separate `Records`."""
    with closing(client.cluster()) as cluster:
        if not (metadata := cluster.describe([topic]).get(topic)):
            raise StartError(f"topic {topic} does not exist; check its name")
        partitions = [Partition(topic, n) for n, leader in metadata.partitions.items() if leader]
        lows, highs = cluster.offsets(partitions, EARLIEST), cluster.offsets(partitions, LATEST)
    # Start twice as far back, since each transaction's marker takes an offset too.
    starts = {p: Position(max(lows[p].offset, highs[p].offset - 2 * count)) for p in partitions}
    messages: list[Records] = []
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    with closing(client.reader(starts)) as reader:
        while time.monotonic() < deadline and any(
            position.offset < highs[p].offset for p, position in reader.positions().items()
        ):
            for records in reader.poll(count, 0.1):
                messages += [Records(topic, [one], records.get) for one in records.messages]
            messages.sort(key=lambda one: (one.timestamps[0], one.place(0)))
            del messages[:-count]
    return messages
