"""When each model last had an event counted. An event's own time may be hours earlier."""

from streameval.engine.snapshot import Snapshot


class Arrivals:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}
        self._times: dict[str, float] = {}

    def note(self, snapshot: Snapshot) -> dict[str, float]:
        """Give the times by model, which are 0 until this process has counted an event."""
        counts = {
            name: model.evaluated + model.predicted for name, model in snapshot.counted.items()
        }
        self._times = {
            name: self._times.get(name, 0) if count == self._counts.get(name, 0) else snapshot.time
            for name, count in counts.items()
        }
        self._counts = counts
        return self._times
