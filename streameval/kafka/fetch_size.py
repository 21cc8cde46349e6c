"""How many bytes librdkafka may ask a broker for at once.

librdkafka limits a fetch only by its compressed size, and unpacks all of it at once. Messages can
be thousands of times as large as that, so fetches are small until the client's statistics have
shown how far they grow. A broker always sends one whole batch, however small the limit.

Where a backlog turns from small, plain batches to ones that compress very well, the first fetches
of those are still large. A lower limit for all would halve the speed at which plain ones come.
"""

import msgspec
import numpy as np

#: These bound the limit on a fetch, in compressed bytes.
SMALLEST, _LARGEST = 8 << 10, 1 << 20
#: A fetch may unpack to `_UNPACKED` bytes, counting `_PER_MESSAGE` of overhead for each message.
_UNPACKED, _PER_MESSAGE = 16 << 20, 300


class _Totals(msgspec.Struct):
    """librdkafka's totals of responses and their bytes, and of messages and unpacked bytes."""

    rx: int
    rx_bytes: int
    rxmsgs: int
    rxmsg_bytes: int


class FetchSize:
    """The fetch limit, `bytes`. It grows once, if it slows the reading, and then only shrinks."""

    def __init__(self) -> None:
        self.bytes = SMALLEST
        #: At the best compression seen so far, a fetch of this size unpacks to `_UNPACKED` or less.
        self._safe = _LARGEST
        #: These have the four numbers of `_Totals`: the last report, and a fading sum of the gains.
        self._totals, self._recent = np.zeros(4), np.zeros(4)

    def update(self, statistics: str) -> None:
        """Take in a report from librdkafka's `stats_cb`."""
        totals = np.array(msgspec.structs.astuple(msgspec.json.decode(statistics, type=_Totals)))
        # A response and its messages may be in two reports, so half of the earlier sum is kept.
        self._recent /= 2
        if (totals >= self._totals).all():  # Otherwise a new client has begun to count from zero.
            self._recent += totals - self._totals
        self._totals = totals
        responses, packed, messages, unpacked = self._recent
        unpacked += _PER_MESSAGE * messages
        while self._safe > SMALLEST and self._safe * unpacked > _UNPACKED * (packed + SMALLEST):
            self._safe //= 2
        # A higher limit helps if fetches come over half full, but not if one batch is over it too.
        are_full = min(packed, unpacked) > responses * SMALLEST / 2
        has_small_batches = unpacked < responses * _LARGEST
        if self.bytes > SMALLEST or (are_full and has_small_batches):
            self.bytes = self._safe
