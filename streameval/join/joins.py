"""All joins of an engine. Each has its own ids, settings and store."""

from collections.abc import Collection, Mapping
from copy import deepcopy

from streameval.join.activity import SIDES, JoinActivity
from streameval.join.entries import EntryStore
from streameval.join.joiner import Champions, Counted, Joiner
from streameval.join.spec import MAX_CACHE_BYTES, JoinSpec
from streameval.join.timing import SavedTiming, Timing


class Joins:
    def __init__(self) -> None:
        #: By the name that routes have for each.
        self.joiners: dict[str, Joiner] = {}
        #: By the name of the store.
        self._timings: dict[str, Timing] = {}
        self._activity = JoinActivity()
        #: The most that their caches take together.
        self.cache_bytes: float = MAX_CACHE_BYTES

    def start(
        self,
        joins: Mapping[str, tuple[JoinSpec, EntryStore]],
        numbers: Mapping[str, int],
        counted: Counted,
        champions: Champions,
    ) -> None:
        """These take the place of any before. `numbers` has each model's next one."""
        self.share_out(0)
        self.joiners = {}
        for name, (spec, store) in joins.items():
            timing = self._timings.setdefault(store.name, Timing())
            timing.choose(spec.at_prediction, numbers)
            self.joiners[name] = Joiner(spec, store, timing, self._activity, counted, champions)

    def share_out(self, spare: float) -> None:
        """So many bytes are free for caches. Each join gets as many as any other."""
        for joiner in self.joiners.values():
            joiner.store.limit_cache(min(spare, self.cache_bytes) / len(self.joiners))

    def activity(self) -> JoinActivity | None:
        """Of all together."""
        if not (stores := [joiner.store for joiner in self.joiners.values()]):
            return None
        self._activity.stored = sum(store.size for store in stores)
        for place, side in enumerate(SIDES):
            self._activity.pending[side] = sum(store.waiting.item(place) for store in stores)
        return deepcopy(self._activity)

    def keep_only(self, models: Collection[str]) -> None:
        """Forget what became of any other model's entries. Those stay until they expire."""
        for name in self._activity.models.keys() - models:
            del self._activity.models[name]

    def dump(self) -> dict[str, SavedTiming]:
        return {name: timing.dump() for name, timing in self._timings.items()}

    def load(self, saved: Mapping[str, SavedTiming]) -> None:
        for name, own in saved.items():
            self._timings.setdefault(name, Timing()).load(own)
