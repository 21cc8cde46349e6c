"""Holds all of an engine's joins of predictions with labels."""

import math
from collections.abc import Callable, Collection, Mapping
from copy import deepcopy

from streameval.events.times import Interval
from streameval.join.activity import SIDES, JoinActivity
from streameval.join.entries import EntryStore
from streameval.join.joiner import Joiner
from streameval.join.pairs import SavedTiming
from streameval.join.spec import MAX_CACHE_BYTES, JoinSpec


class Joins:
    """The joins of an engine, each with its own ids and store. Only pairs in `time_range` count."""

    def __init__(self, time_range: Interval | None = None) -> None:
        self._time_range = time_range or Interval(-math.inf, math.inf)
        #: By the name that the topics' settings give to each join.
        self.joiners: dict[str, Joiner] = {}
        #: By the name of the store.
        self._timings: dict[str, SavedTiming] = {}
        self._activity = JoinActivity()
        #: The most that their caches take together.
        self.cache_bytes: float = MAX_CACHE_BYTES

    def start(
        self,
        joins: Mapping[str, tuple[JoinSpec, EntryStore]],
        numbers: Mapping[str, int],
        next_number: Callable[[str], int],
        champions: Callable[[], Mapping[str, str]],
    ) -> None:
        """Start these joins in place of any before. `numbers` has each model's next pair number."""
        self.share_out(0)
        self.joiners = {}
        for name, (spec, store) in joins.items():
            timing = self._timings.setdefault(store.name, {"at_prediction": None, "changes": {}})
            if timing["at_prediction"] not in (None, spec.at_prediction):
                for model, number in numbers.items():
                    timing["changes"].setdefault(model, []).append(number)
            timing["at_prediction"] = spec.at_prediction
            self.joiners[name] = Joiner(
                spec, store, timing, self._activity, next_number, champions, self._time_range
            )

    def share_out(self, spare: float) -> None:
        """Divide the spare bytes of the memory budget equally among the joins' caches."""
        for joiner in self.joiners.values():
            joiner.store.limit_cache(min(spare, self.cache_bytes) / len(self.joiners))

    def activity(self) -> JoinActivity | None:
        """Return the counters of all joins together, or None if there is no join."""
        if not (stores := [joiner.store for joiner in self.joiners.values()]):
            return None
        self._activity.stored = sum(store.size for store in stores)
        for place, side in enumerate(SIDES):
            self._activity.pending[side] = sum(store.waiting.item(place) for store in stores)
        return deepcopy(self._activity)

    def keep_only(self, models: Collection[str]) -> None:
        """Forget the counters of all other models. Their entries stay until they expire."""
        for name in self._activity.models.keys() - models:
            del self._activity.models[name]

    def dump(self) -> dict[str, SavedTiming]:
        return deepcopy(self._timings)

    def load(self, saved: Mapping[str, SavedTiming]) -> None:
        for name, timing in saved.items():  # in place, since a joiner may share the record
            self._timings.setdefault(name, timing.copy()).update(timing)
