"""The stores in which a service's joins keep predictions and labels, to pair them by id.

An entry expires by event time, but normally not within `GRACE_SECONDS` of being stored. That lets a
producer write old events first to one topic and then to the other, and still have them paired.
"""

import logging
import math
import sqlite3
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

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


class _StoreEnd(NamedTuple):
    time: float
    position: int


class JoinStores:
    """Opens a store for each join, in the database of the saved state or else a temporary one."""

    def __init__(
        self, state: Store | None, engine: Engine, progress: Progress, clock: Clock
    ) -> None:
        self._state, self._engine, self._progress, self._clock = state, engine, progress, clock
        #: All the stores that this process has opened, by name.
        self.opened: dict[str, SqliteEntryStore] = {}
        #: Where each store has recently ended. Only the first is older than `GRACE_SECONDS`.
        self._ends: dict[str, deque[_StoreEnd]] = {}
        if state:
            state.on_reconnect = self._reconnect

    def start(self, config: Config, specs: Mapping[str, JoinSpec]) -> None:
        """Start the engine's joins on their stores."""
        names = self._names(config)
        # `saves_memory` lets a join split a batch. Live batches are cut arbitrarily in any case.
        specs = {key: replace(spec, saves_memory=True) for key, spec in specs.items()}
        self._engine.start_joins(
            {key: (spec, self._open(names[key])) for key, spec in specs.items()}
        )

    def flush(self) -> None:
        for store in self.opened.values():
            store.flush()

    def settled_ends(self) -> dict[str, float]:
        """Give for each join the position before which entries are old enough to expire."""
        return {name: self._settled_end(join) for name, join in self._engine.joins.joiners.items()}

    def take_entries(self, copies: Iterable[SqliteEntryStore]) -> None:
        """Overwrite stores with the copies that have their names. `start` must follow."""
        for copy in copies:
            database = self.opened[copy.name].database
            copy.write_to(database)
            self.opened[copy.name] = SqliteEntryStore(database, copy.name)
            self._ends.pop(copy.name, None)

    def _reconnect(self, database: sqlite3.Connection) -> None:
        for store in self.opened.values():
            store.database = database

    def _names(self, config: Config) -> dict[str, str]:
        """Map each join to its store's name, which lasts while any of its label topics stays."""
        known, names = self._progress.joins, dict[str, str]()
        labels = {
            topic: source.join
            for topic, source in config.inputs.items()
            if source.has_labels and source.join
        }
        for topic, join in labels.items():
            if topic in known and known[topic] not in names.values():
                names.setdefault(join, known[topic])
        for join in labels.values():
            # After a move to a mirror, the topics may have other names.
            taken = {*names.values(), *(() if config.service.resume_by_time else known.values())}
            candidates = ["", *(join + "+" * pluses for pluses in range(len(taken) + 1))]
            names.setdefault(join, next(name for name in candidates if name not in taken))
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
        now, seconds = self._clock.monotonic(), min(GRACE_SECONDS, joiner.spec.horizon)
        ends = self._ends.setdefault(joiner.store.name, deque([_StoreEnd(-math.inf, 0)]))
        ends.append(_StoreEnd(now, joiner.store.end))
        while ends[1].time <= now - seconds:
            ends.popleft()
        return math.inf if joiner.fullness > 1 else ends[0].position  # a full store can't wait
