"""What is wrong, and log lines about it that would otherwise repeat without end."""

import logging
import math
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from streameval.engine.watermark import BEHIND_SECONDS, EventClock, Partition

log = logging.getLogger(__name__)
_TROUBLE_INTERVAL, _CLOCK_INTERVAL = 300.0, 3600.0
_SHOWN = 12


class Trouble(NamedTuple):
    text: str
    #: The cause is known to lie elsewhere, such as a missing right, so no restart would help.
    outside: bool = False
    #: The topics that it holds up, unless that is all of them.
    topics: Collection[str] = ()
    cause: Exception | None = None


class TroubleLog:
    """One line when a trouble starts, a reminder every five minutes, and one when it ends.

    Each cause outside gets a line of its own, since each needs its own mending.
    """

    def __init__(self) -> None:
        #: By subject and cause, when the next reminder is due.
        self._next: dict[str, dict[str, float]] = {}

    def note(self, subject: str, trouble: Trouble | None) -> None:
        if trouble is None:
            if self._next.pop(subject, None) is not None:
                log.info("%s is fine now", subject)
            return
        now, cause = time.monotonic(), trouble.text if trouble.outside else ""
        recent = {each: due for each, due in self._next.get(subject, {}).items() if due > now}
        if cause not in recent:
            self._next[subject] = recent | {cause: now + _TROUBLE_INTERVAL}
            log.error("%s", trouble.text)


class ClockLog:
    """Names the partitions that event time doesn't wait for. Each gets a line an hour at most."""

    def __init__(self) -> None:
        self._next: dict[tuple[str, Partition | None], float] = {}

    def note(self, clock: EventClock, lateness: Mapping[Partition, float]) -> None:
        """`lateness` tells how much older some events are than others of the same partition."""
        if idle := self._unsaid("idle", clock.idle(), math.inf):
            log.info("%s: idle; event time goes on with the other partitions", _listed(idle))
        if stalled := self._unsaid("stalled", clock.stalled()):
            log.warning(
                "%s: its messages don't arrive; the other partitions are counted without waiting",
                _listed(stalled),
            )
        behind = {name: late for name, late in lateness.items() if late > BEHIND_SECONDS}
        behind |= clock.behind()
        if late := self._unsaid("behind", behind):
            log.warning(
                "%s: events are up to %.0f s behind the newest; event time goes on without them. "
                "Unless they are late or the partition is idle, check the producer's clock",
                *(_listed(late), max(behind[name] for name in late)),
            )

    def out_of_turn(self, limit: int) -> None:
        if self._is_due(("full", None), _CLOCK_INTERVAL):
            log.warning(
                "over %d events wait for slower partitions, so the oldest are counted out of turn. "
                "Windows are exact, and alarms of that time may differ from a replay's",
                limit,
            )

    def _unsaid(
        self, what: str, partitions: Iterable[Partition], interval: float = _CLOCK_INTERVAL
    ) -> list[Partition]:
        return sorted(each for each in partitions if self._is_due((what, each), interval))

    def _is_due(self, key: tuple[str, Partition | None], interval: float) -> bool:
        now = time.monotonic()
        if now < self._next.get(key, now):
            return False
        self._next[key] = now + interval
        return True


def _listed(partitions: Sequence[Partition]) -> str:
    shown = [f"topic {topic} partition {number}" for topic, number in partitions[:_SHOWN]]
    more = len(partitions) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
