"""The stores of a service's joins.

What one has just stored is kept for some seconds, whatever the event clock says. That lets a
producer write old events to one topic, and then to the other.
"""

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace

from streameval.config.config import Config
from streameval.engine.engine import Engine
from streameval.errors import StartError
from streameval.join.joiner import Joiner
from streameval.join.spec import JoinSpec
from streameval.runtime.clock import Clock
from streameval.runtime.service.progress import Progress
from streameval.state.join_store import SqliteEntryStore, temporary_database
from streameval.state.store import Store

log = logging.getLogger(__name__)
GRACE_SECONDS = 10.0
STORE_FAILED = (
    "the join's store fails (%s); check the disk's free space. "
    "A restart resumes at the last checkpoint, and loses nothing"
)


class Stores:
    def __init__(
        self, state: Store | None, engine: Engine, progress: Progress, clock: Clock
    ) -> None:
        self._state, self._engine, self._progress, self._clock = state, engine, progress, clock
        #: By name, all that this process has opened.
        self.opened: dict[str, SqliteEntryStore] = {}
        #: By store: past moments, and where it ended then. The first is at least the grace ago.
        self._ends: dict[str, deque[tuple[float, int]]] = {}
        if state:
            state.on_reconnect = self._reconnect

    def start(self, config: Config, specs: Mapping[str, JoinSpec]) -> None:
        """A service's batches have no limit, and where they are cut is chance in any case."""
        names = self._names(config)
        specs = {key: replace(own, saves_memory=True) for key, own in specs.items()}
        self._engine.start_joins({key: (own, self._open(names[key])) for key, own in specs.items()})

    def flush(self) -> None:
        for store in self.opened.values():
            store.flush()

    def settled_ends(self) -> dict[str, float]:
        """By join: what was stored before this position has had its grace."""
        return {name: self._settled_end(own) for name, own in self._engine.joins.joiners.items()}

    def take_entries(self, copies: Iterable[SqliteEntryStore]) -> None:
        """Replace each store's entries with those of its namesake. `start` must follow."""
        for copy in copies:
            database = self.opened[copy.name].database
            copy.write_to(database)
            self.opened[copy.name] = SqliteEntryStore(database, copy.name)
            self._ends.pop(copy.name, None)

    def _reconnect(self, database: sqlite3.Connection) -> None:
        for store in self.opened.values():
            store.database = database

    def _names(self, config: Config) -> dict[str, str]:
        """A join keeps its store for as long as it keeps one of its topics of labels."""
        known, names = self._progress.joins, dict[str, str]()
        labels = {
            topic: own.join for topic, own in config.inputs.items() if own.has_labels and own.join
        }
        for topic, join in labels.items():
            if topic in known and known[topic] not in names.values():
                names.setdefault(join, known[topic])
        for join in labels.values():
            # After a move to a mirror, the topics may have other names.
            taken = {*names.values(), *(() if config.service.resume_by_time else known.values())}
            free = (join + "+" * more for more in range(len(taken) + 1))
            names.setdefault(join, next(name for name in ("", *free) if name not in taken))
        known |= {topic: names[join] for topic, join in labels.items()}
        return names

    def _open(self, name: str) -> SqliteEntryStore:
        if name not in self.opened:
            if not (state := self._state) and not self.opened:
                log.warning("with --no-state, the join's store is temporary: a restart empties it")
            try:
                database = state.connection() if state else temporary_database()
                self.opened[name] = SqliteEntryStore(database, name)
            except sqlite3.Error as error:
                raise state.unusable(error) if state else StartError(STORE_FAILED % error) from None
        return self.opened[name]

    def _settled_end(self, joiner: Joiner) -> float:
        """A full store grants no grace."""
        now, seconds = self._clock.monotonic(), min(GRACE_SECONDS, joiner.spec.horizon)
        ends = self._ends.setdefault(joiner.store.name, deque([(-math.inf, 0)]))
        ends.append((now, joiner.store.end))
        while ends[1][0] <= now - seconds:
            ends.popleft()
        return math.inf if joiner.fullness > 1 else ends[0][1]
