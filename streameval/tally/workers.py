"""How far the workers have got, by what their tallies say."""

import math

from streameval.engine.watermark import BEHIND_SECONDS, EventClock, Partition, Stand
from streameval.tally.format import MAX_PARTITIONS, Source

#: A worker writes a tally at least this often, even without events.
HEARTBEAT_SECONDS = 5.0
#: A partition may be without a worker for so long, as when one is killed, and is waited for.
_PATIENCE_SECONDS = 120.0


class Workers:
    """Its clock is the time at which the tallies were written, so a replay of them acts alike."""

    def __init__(self) -> None:
        self.clock = EventClock(2 * HEARTBEAT_SECONDS, _PATIENCE_SECONDS, BEHIND_SECONDS)
        #: By partition of the workers' topics. The offsets are known once its worker has written.
        self.ends: dict[Partition, int] = {}
        self.offsets: dict[Partition, int] = {}
        self._reached: dict[Partition, float] = {}
        self._held: dict[Partition, bool] = {}
        #: When a worker last told how far it has got.
        self.heard_at = -math.inf

    def note(self, source: Source, written: float) -> None:
        for stand in source.partitions:
            partition = Partition(source.topic, stand.number)
            if partition not in self.ends and len(self.ends) >= MAX_PARTITIONS:
                continue
            self.ends[partition], self.heard_at = stand.end, max(self.heard_at, written)
            if stand.offset is not None:
                self.offsets[partition], self._held[partition] = stand.offset, stand.is_held
            if stand.reached is not None:
                self._reached[partition] = min(stand.reached, written)

    def reached(self) -> float:
        """The event clock of the workers' topics."""
        stands = {
            partition: Stand(
                self.offsets.get(partition, 0), end, self._reached.get(partition, -math.inf)
            )
            for partition, end in self.ends.items()
            if not self._held.get(partition)
        }
        return self.clock.update(stands, self.heard_at, self.heard_at).reached

    def lags(self) -> dict[Partition, int | None]:
        """None for a partition of which no worker has told yet."""
        return {
            partition: max(0, end - self.offsets[partition]) if partition in self.offsets else None
            for partition, end in self.ends.items()
        }
