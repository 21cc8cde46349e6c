"""What became of the messages that this process has read."""

import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from itertools import product

from streameval.decode.receipt import Receipt, Reject
from streameval.errors import REASONS
from streameval.runtime.clock import Clock
from streameval.runtime.reading.quality import TopicQuality

log = logging.getLogger(__name__)
LATEST_REJECTS = 50
_LOG_INTERVAL = 30.0
_MAX_TOPICS = 1000


class Ledger:
    def __init__(self, topics: Sequence[str], clock: Clock = time) -> None:
        self.quality = TopicQuality(clock.monotonic)
        self.consumed: dict[str, int] = {}
        self.ignored: dict[str, int] = {}
        self.rejected: dict[tuple[str, str], int] = {}
        self.latest: deque[Reject] = deque(maxlen=LATEST_REJECTS)
        self._next_line: dict[tuple[str, str], float] = {}
        self._logged: Counter[tuple[str, str]] = Counter()
        self.follow(topics)

    def follow(self, topics: Sequence[str]) -> None:
        """Keep these topics, and no others."""
        self.consumed = {topic: self.consumed.get(topic, 0) for topic in topics}
        self.ignored = {topic: self.ignored.get(topic, 0) for topic in topics}
        self.rejected = {key: self.rejected.get(key, 0) for key in product(topics, REASONS)}

    def note(self, receipt: Receipt) -> None:
        if receipt.topic not in self.consumed:  # one that workers read
            if len(self.consumed) >= _MAX_TOPICS:
                return
            self.consumed[receipt.topic] = self.ignored[receipt.topic] = 0
            self.rejected |= dict.fromkeys(product([receipt.topic], REASONS), 0)
        self.consumed[receipt.topic] += receipt.messages
        self.ignored[receipt.topic] += receipt.ignored
        for reason, count in receipt.rejected.items():
            self.rejected[receipt.topic, reason] += count
        self.quality.note(receipt)
        self.latest += receipt.examples
        for reject in receipt.examples:
            self._log(reject)

    def _log(self, reject: Reject) -> None:
        """At most one line in 30 seconds for each topic and reason."""
        key, now = (reject.topic, reject.reason), time.monotonic()
        if now >= self._next_line.get(key, now):
            others = self.rejected[key] - self._logged[key] - 1
            self._next_line[key], self._logged[key] = now + _LOG_INTERVAL, self.rejected[key]
            log.warning(
                "rejected topic %s partition %d offset %d (%s): %s%s",
                *(reject.topic, reject.partition, reject.offset, reject.reason, reject.detail),
                f" [and {others} more {reject.reason}]" if others else "",
            )
