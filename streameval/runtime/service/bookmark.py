"""A place in a partition that can be found again in a mirror of it, where offsets differ."""

from collections.abc import Mapping
from typing import NamedTuple

from streameval.arrays import Ints
from streameval.kafka.protocol import Cluster, Partition


class Bookmark(NamedTuple):
    """The latest timestamp among the messages that were counted, and how many those are from it on.

    Kafka finds the first message that has a given timestamp or a later one. So in a mirror, the
    first unread message comes `messages` after the one that is found for `milliseconds`. Before
    any is counted, it is the time from which the partition is read.
    """

    milliseconds: int = 0
    messages: int = 0

    def after(self, timestamps: Ints) -> "Bookmark":
        """Move past the next messages, which have these timestamps.

        >>> import numpy as np
        >>> Bookmark().after(np.array([1, 3, 2])).after(np.array([3]))
        Bookmark(milliseconds=3, messages=3)
        """
        first = int(timestamps.argmax())
        if (latest := timestamps.item(first)) > self.milliseconds:
            return Bookmark(latest, len(timestamps) - first)
        return Bookmark(self.milliseconds, self.messages + len(timestamps))


def find_in_mirror(
    cluster: Cluster, ends: Mapping[Partition, int], bookmarks: Mapping[int, Bookmark]
) -> dict[Partition, int] | None:
    """Find the first unread offsets of a topic, from the original's bookmarks by partition.

    This gives None for a topic that isn't a mirror, partition by partition.
    """
    if bookmarks.keys() != {partition.number for partition in ends}:
        return None
    offsets, is_mirror = {}, False
    for partition, end in ends.items():
        bookmark = bookmarks[partition.number]
        found = cluster.offsets([partition], bookmark.milliseconds).get(partition)
        if found and found.time == bookmark.milliseconds and bookmark.messages:
            offsets[partition], is_mirror = min(end, found.offset + bookmark.messages), True
        else:
            offsets[partition] = found.offset if found else end
    return offsets if is_mirror else None
