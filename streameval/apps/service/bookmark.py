"""A place in a partition that can be found again in a mirror of it, where offsets differ."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from streameval.arrays import Floats
from streameval.sources.kafka.protocol import Cluster, Partition


class Bookmark(NamedTuple):
    """The latest timestamp among the messages that were counted, and how many those are from it on.

    Kafka finds the first message that has a given timestamp or a later one. So in a mirror, the
    first unread message comes `messages` after the one that is found for `milliseconds`.
    """

    milliseconds: int = -1
    messages: int = 0

    def after(self, times: Floats) -> "Bookmark":
        """Move past the next messages, whose timestamps are in seconds, or NaN.

        >>> Bookmark().after(np.array([1, 3, 2.0])).after(np.array([3.0]))
        Bookmark(milliseconds=3000, messages=3)
        """
        first = int(np.fmax(times, -1).argmax())
        if times[first] >= 0 and (latest := round(1000 * times.item(first))) > self.milliseconds:
            return Bookmark(latest, len(times) - first)
        return Bookmark(self.milliseconds, self.messages + len(times))


def find_in_mirror(
    cluster: Cluster, ends: Mapping[Partition, int], bookmarks: Mapping[int, Bookmark]
) -> dict[Partition, int] | None:
    """Find the first unread offsets of a topic, from the original's bookmarks by partition.

    This gives None for a topic that isn't a mirror, partition by partition.
    """
    if not bookmarks or max(bookmarks) >= len(ends):
        return None
    # Partitions are counted in the order of time, so one without a bookmark has nothing older.
    oldest = Bookmark(min(bookmarks.values()).milliseconds)
    offsets, is_mirror = {}, False
    for partition, end in ends.items():
        bookmark = bookmarks.get(partition.number, oldest)
        found = cluster.offsets([partition], max(0, bookmark.milliseconds)).get(partition)
        if found and found.time == bookmark.milliseconds and bookmark.messages:
            offsets[partition], is_mirror = min(end, found.offset + bookmark.messages), True
        else:
            offsets[partition] = found.offset if found else end
    return offsets if is_mirror else None
