"""Joins predictions with their labels by id, and returns what that changes for the counts.

The *horizon* is the longest time between a prediction and its label. A prediction that has no label
when the watermark passes its horizon may get a default label. An *entry* is a stored prediction or
label, a *pair* is a prediction with its label, and a pair's *number* is its place in the order in
which its model's pairs were counted. A *challenger* is a model that is compared with a *champion*.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows, groups, stable_order
from streameval.caveat import FEW, Caveat
from streameval.events.events import Events, Kind
from streameval.events.raw import Vocabulary
from streameval.events.samples import Samples
from streameval.events.times import ALWAYS, Interval
from streameval.join.activity import SIDES, JoinActivity, ModelActivity
from streameval.join.entries import Entries, EntryStore, Queue, new_texts
from streameval.join.matching import Match, shared_ids
from streameval.join.pairs import (
    SavedTiming,
    entries_of,
    labelled_of,
    pair_times,
    pairs_of,
    predictions_of,
    samples_of,
    timed,
)
from streameval.join.spec import MAX_CACHE_BYTES, JoinSpec

#: With `saves_memory`, this many entries are matched at once. Each briefly takes about 700 bytes.
_PART = 1 << 14
#: The number given to a pair outside `time_range`, which is never counted or corrected.
_UNCOUNTED = -(2**40)
#: An id keeps so many entries with `saves_memory`, and so many without.
_PER_ID, _PER_ID_OF_REPLAY = 200, 10_000
#: A full store keeps this share for its newest other entries, however many predictions wait, so
#: that prompt corrections and duplicates are still recognised.
_SPARE_SHARE = 0.1


class Corrections(NamedTuple):
    """Pairs that were already counted, and whose label or time has changed since."""

    before: Events
    after: Events
    #: Each pair's number, and the time of its prediction.
    numbers: Ints
    predicted_at: Floats


class PairedEventsUpdate(NamedTuple):
    """The labelled predictions of a champion and of a challenger for the same ids, row by row."""

    challenger: str
    #: -1 subtracts the pairs' old state from the comparison, and 1 adds their new state.
    sign: int
    champion_pairs: Events
    challenger_pairs: Events
    champion_numbers: Ints
    challenger_numbers: Ints


class Changes(NamedTuple):
    """The output of a join. The caller must count it, in this order, before the next call."""

    #: New predictions; new pairs; and the predictions that have just got their first real label.
    predictions: Events
    pairs: Events
    labelled: Events
    #: The time of each new pair's prediction.
    predicted_at: Floats
    comparisons: list[PairedEventsUpdate]
    #: A new pair has its first label. Each of these lists a pair at most once.
    corrections: list[Corrections]
    samples: list[Samples]


@dataclass(eq=False)
class Joiner:
    """One join. It stores labels as text, so no change to a model's classes affects it."""

    spec: JoinSpec
    store: EntryStore
    timing: SavedTiming
    activity: JoinActivity
    #: By model, how many pairs have a label that might be for another prediction of their id.
    ambiguous: Counter[str]
    #: Returns the number of a model's next pair.
    next_number: Callable[[str], int]
    champions: Callable[[], Mapping[str, str]]
    #: Events outside this are paired but not counted.
    time_range: Interval

    @property
    def fullness(self) -> float:
        return self.store.size / self.spec.max_events

    def add(self, batches: Sequence[Events], watermark: float) -> Iterator[Changes]:
        """Pair these events, and give the default label where the watermark has passed a horizon.

        New pairs of either kind come in the order in which they became complete.
        """
        texts = new_texts()
        new = entries_of(batches, self.store, texts)
        if self.spec.default_label is None:
            for part in self._in_parts(new):
                yield self._match(part, part.keys, -math.inf, texts, batches)
            return
        # The store lists its overdue predictions a few at a time, each time up to a later `until`.
        # Each round also takes the new entries that may still pair with those, so that a real label
        # comes before the default.
        due = self._horizon_before(watermark)
        while True:
            unlabelled, until = self.store.unlabelled(due)
            may_pair = new.time <= (until + self.spec.horizon if until < due else math.inf)
            taken, new = new[may_pair], new[~may_pair]
            if len(keys := np.concatenate([taken.keys, unlabelled])):
                # A round without new entries needs none of their texts, so these don't pile up.
                yield self._match(taken, keys, until, texts if len(taken) else new_texts(), batches)
            if until == due and not len(new) and not len(unlabelled):
                return

    def expire(self, watermark: float, stored_before: float) -> bool:
        """Delete some of the entries that can't pair any more, and tell whether there were any."""
        until = self._horizon_before(watermark)
        if (gone := self.store.take(Queue.EXPIRY, until, stored_before, most=math.inf)) is None:
            return False
        # Count only the entries that, with a default label, would have counted in `time_range`.
        waited = 0 if self.spec.at_prediction else self.spec.horizon
        self._count_dropped(gone.where(self.time_range.holds(gone.time + waited)), "expired")
        return True

    def make_room(self) -> Iterator[Events]:
        """Evict entries while the store is over its limit. Yield the waiting predictions lost."""
        store, most = self.store, self.spec.max_events
        while (excess := store.size - most) > 0:
            spare = math.floor(store.size - store.waiting[0] - _SPARE_SHARE * most)
            if spare > 0:
                if gone := store.take(Queue.SPARE, math.inf, math.inf, min(excess, spare)):
                    self._count_dropped(gone, "capacity")
            elif gone := store.take(
                Queue.EVICTION, math.inf, math.inf, excess, texts := new_texts()
            ):
                self._count_dropped(gone, "capacity")
                waited = gone[gone.awaits_label]
                dropped = replace(labelled_of(waited, None, store, texts), kind=Kind.DROPPED)
                yield self._in_range(timed(dropped, waited))
        # A few waiting predictions would otherwise keep the disk space of all their neighbours.
        store.compact(2 * most)

    def _in_parts(self, new: Entries) -> Iterator[Entries]:
        """Split a large batch. Labels may read the whole store, so their parts grow with it."""
        most = max(_PART, self.store.size // 64 if not new.is_prediction.all() else 0)
        count = math.ceil(len(new) / most) if self.spec.saves_memory else min(1, len(new))
        for part in range(count):
            yield new[len(new) * part // count : len(new) * (part + 1) // count]

    def _horizon_before(self, watermark: float) -> float:
        """Return the latest time whose horizon has passed. A label at its very end still pairs."""
        if not self.spec.at_prediction:  # a default label then counts at the time it is given
            watermark = min(watermark, self.time_range.end)
        return math.nextafter(watermark - self.spec.horizon, -math.inf)

    def _match(
        self, new: Entries, keys: Ints, until: float, texts: Vocabulary, batches: Sequence[Events]
    ) -> Changes:
        """Update the entries of these ids. Predictions up to `until` may get the default label."""
        old, positions = self.store.find(keys, texts)
        match = Match(old, new, self.spec, texts.names)
        entries, kept, changed = match.entries, match.kept, match.changed
        for side, count in zip(SIDES, match.duplicates, strict=True):
            self.activity.dropped[side, "duplicate"] += count
        if self.spec.default_label is not None:
            due = np.flatnonzero(entries.awaits_label & (entries.time <= until))
            entries.give_default(due, texts.code(self.spec.default_label), self.spec.horizon)
            changed[due] = True
        changed &= kept

        # A changed prediction is new, has become a pair, or is a counted pair with another label.
        is_prediction = changed & entries.is_prediction & ~entries.is_retry
        was_counted = ~np.isnan(entries.number)
        fresh = len(old) + np.flatnonzero(is_prediction[len(old) :])
        predicted = entries[np.append(match.revived, fresh) if match.revived else fresh]
        complete = np.flatnonzero(is_prediction & ~was_counted & entries.has_truth)
        complete = self._number(entries, complete, texts)
        amended = np.flatnonzero(is_prediction & was_counted)
        paired, steps = _in_turn(match, old, complete, amended)
        overtaken = entries[amended[old.has_default[amended]]]
        labelled = Entries.joined([paired[~paired.has_default], overtaken])
        corrected = Entries.joined([before[before.truth != after.truth] for before, after in steps])
        self._count_activity(predicted, labelled, corrected, paired[paired.has_default], texts)
        for sign, rows in ((-1, match.were_ambiguous), (1, match.ambiguous)):
            for code in entries.model[rows][entries.number[rows] >= 0].tolist():
                self.ambiguous[texts.names[code]] += sign
        self._store(match, old, positions, texts)

        pairs = self._pairs(paired, texts)
        predictions = predictions_of(predicted, self.store, texts)
        newly_labelled = labelled_of(labelled, self._delays(labelled), self.store, texts)
        if self.spec.is_timed:
            predictions, pairs = timed(predictions, predicted), timed(pairs, paired)
            newly_labelled = timed(newly_labelled, labelled)
        return Changes(
            predictions=self._in_range(predictions),
            pairs=pairs,
            labelled=self._in_range(newly_labelled),
            predicted_at=paired.time,
            comparisons=list(self._compare(old, entries, kept, texts)),
            corrections=[self._corrections(before, after, texts) for before, after in steps],
            samples=samples_of(pairs, paired, batches, self.store),
        )

    def _store(self, match: Match, old: Entries, positions: Ints, texts: Vocabulary) -> None:
        """Store what has changed. The store is append-only, so that is removed and added again."""
        entries, stays = match.entries, match.kept.copy()
        if surplus := match.surplus(_PER_ID if self.spec.saves_memory else _PER_ID_OF_REPLAY):
            stays[surplus] = False
            self._count_dropped(entries[np.array(surplus)], "expired")
        replaced = (match.changed | ~stays)[: len(old)]
        self.store.remove(old[replaced], positions[replaced])
        stored = np.flatnonzero(match.changed & stays)
        order = stable_order(entries.due_times(Queue.EXPIRY)[stored])
        self.store.append(entries[stored[order]], texts)

    def _corrections(self, before: Entries, after: Entries, texts: Vocabulary) -> Corrections:
        old, new = self._pairs(before, texts), self._pairs(after, texts)
        if self.spec.is_timed:
            old, new = timed(old, before), timed(new, after, after.last)
        return Corrections(old, new, before.number.astype(int), before.time)

    def _compare(
        self, old: Entries, entries: Entries, kept: Bools, texts: Vocabulary
    ) -> Iterator[PairedEventsUpdate]:
        """Yield the paired events of each challenger and its champion, before and after a match."""
        for challenger, champion in self.champions().items():
            their_code, our_code = texts.code(champion), texts.code(challenger)
            if not (entries.model == our_code).any():
                continue
            for sign, state in ((-1, old), (1, entries[kept])):
                if sides := shared_ids(state, their_code, our_code, self.spec.horizon):
                    theirs, ours = sides
                    pairs = self._pairs(theirs, texts), self._pairs(ours, texts)
                    numbers = theirs.number.astype(np.int64), ours.number.astype(np.int64)
                    yield PairedEventsUpdate(challenger, sign, *pairs, *numbers)

    def _number(self, entries: Entries, rows: Ints, texts: Vocabulary) -> Ints:
        """Number some new pairs, and return their rows in the order of their completion."""
        if self.time_range != ALWAYS:
            is_inside = self.time_range.holds(pair_times(entries[rows], self.timing, texts))
            entries.number[rows[~is_inside]] = _UNCOUNTED
            rows = rows[is_inside]
        rows = rows[stable_order(np.fmax(entries.time[rows], entries.first[rows]))]
        for code, of_model in groups(entries.model[rows]):
            first = self.next_number(texts.names[code])
            entries.number[rows[of_model]] = first + np.arange(len(rows[of_model]))
        return rows

    def _pairs(self, pairs: Entries, texts: Vocabulary) -> Events:
        return pairs_of(pairs, pair_times(pairs, self.timing, texts), self.store, texts)

    def _in_range(self, events: Events) -> Events:
        times = self.time_range
        return events if times == ALWAYS else events.take(times.holds(events.time))

    def _delays(self, paired: Entries) -> Floats | None:
        """Return how long each prediction waited for its label, or 0 if the label came first."""
        return (paired.first - paired.time).clip(0) if self.spec.is_timed else None

    def _count_activity(
        self, new: Entries, paired: Entries, changed: Entries, defaults: Entries, texts: Vocabulary
    ) -> None:
        def by_model(entries: Entries) -> Iterator[tuple[ModelActivity, Rows, int]]:
            for code, rows in groups(entries.model):
                activity = self.activity.models.setdefault(texts.names[code], ModelActivity())
                yield activity, rows, len(entries.time[rows])

        for activity, _, count in by_model(new.where(self.time_range.holds(new.time))):
            activity.predictions += count
        paired = paired.where(paired.number >= 0)  # a negative number means "not counted"
        delays = self._delays(paired)
        for activity, rows, count in by_model(paired):
            activity.matches += count
            if delays is not None:
                activity.add_delays(delays[rows])
        for activity, _, count in by_model(changed.where(changed.number >= 0)):
            activity.corrections += count
        for activity, _, count in by_model(defaults):
            activity.defaults += count

    def _count_dropped(self, gone: Entries, reason: str) -> None:
        models = gone.model[np.isnan(gone.number)]  # of the unmatched entries; a label has 0
        self.activity.dropped["prediction", reason] += int(np.count_nonzero(models))
        self.activity.dropped["label", reason] += int(np.count_nonzero(models == 0))


def _in_turn(
    match: Match, old: Entries, new_pairs: Ints, amended: Ints
) -> tuple[Entries, list[tuple[Entries, Entries]]]:
    """Return the new pairs with their first labels, and each round of corrections (before, after).

    So the output is the same whether a label and its correction come in one batch or in two.
    """
    entries = match.entries
    if not (match.interim or len(amended)):
        return entries[new_pairs], []

    def labelled(rows: Ints, labels: Ints) -> Entries:
        pairs = entries[rows]
        pairs.truth[:], pairs.truth_extra[:] = entries.truth[labels], entries.truth_extra[labels]
        pairs.last[:] = entries.time[labels]
        return pairs

    rounds = [(rows, labelled(rows, labels)) for rows, labels in match.interim]
    counted = Entries.joined([entries])
    if rounds:
        counted.put(*rounds[0])
    counted.put(amended, old[amended])
    paired, steps = counted[new_pairs], []
    last_rows = np.append(new_pairs, amended) if rounds else amended
    for rows, after in [*rounds, (last_rows, entries[last_rows])]:
        before = counted[rows]
        differs = (before.texts != after.texts).any(axis=1) | (before.first != after.first)
        if (differs := differs | before.has_default).any():
            steps.append((before[differs], after[differs]))
        counted.put(rows, after)
    return paired, steps


class Joins:
    """The joins of an engine, each with its own ids and store. Only pairs in `time_range` count."""

    def __init__(self, time_range: Interval | None = None) -> None:
        self._time_range = time_range or ALWAYS
        #: By the name that the topics' settings give to each join.
        self.joiners: dict[str, Joiner] = {}
        #: By the name of the store.
        self._timings: dict[str, SavedTiming] = {}
        self._activity = JoinActivity()
        #: See `Joiner.ambiguous`. Unlike the activity, this is saved.
        self.ambiguous: Counter[str] = Counter()
        #: The most bytes that the stores' caches may take together.
        self.cache_bytes: float = MAX_CACHE_BYTES

    def start(
        self,
        joins: Mapping[str, tuple[JoinSpec, EntryStore]],
        numbers: Mapping[str, int],
        next_number: Callable[[str], int],
        champions: Callable[[], Mapping[str, str]],
    ) -> None:
        """Start these joins in place of any before. `numbers` has each model's next pair number."""
        self.limit_caches(0)
        self.joiners = {}
        for name, (spec, store) in joins.items():
            timing = self._timings.setdefault(store.name, {"at_prediction": None, "changes": {}})
            # Pairs count at their prediction's time, or else when complete. If that setting is new,
            # note from which pair on, so that a correction still finds an older pair's bucket.
            if timing["at_prediction"] not in (None, spec.at_prediction):
                for model, number in numbers.items():
                    timing["changes"].setdefault(model, []).append(number)
            timing["at_prediction"] = spec.at_prediction
            shared = self._activity, self.ambiguous, next_number, champions, self._time_range
            self.joiners[name] = Joiner(spec, store, timing, *shared)

    def limit_caches(self, spare: float) -> None:
        """Divide the spare bytes of the memory budget equally among the joins' caches."""
        for joiner in self.joiners.values():
            joiner.store.limit_cache(min(spare, self.cache_bytes) / len(self.joiners))

    def activity(self) -> JoinActivity | None:
        """Return the counters of all joins together, or None if there is no join."""
        if not (stores := [joiner.store for joiner in self.joiners.values()]):
            return None
        self._activity.stored = sum(store.size for store in stores)
        waiting = np.sum([store.waiting for store in stores], axis=0).tolist()
        self._activity.pending = dict(zip(SIDES, waiting, strict=True))
        return deepcopy(self._activity)

    def keep_only(self, models: Collection[str]) -> None:
        """Forget the counters of all other models. Their entries stay until they expire."""
        for name in self._activity.models.keys() - models:
            del self._activity.models[name]
        for name in self.ambiguous.keys() - models:
            del self.ambiguous[name]

    def refusals(self, pairs: Mapping[str, int]) -> Iterator[Caveat]:
        """Refuse the models with too many ambiguous labels. `pairs` has each model's total."""
        is_timed = all(joiner.spec.is_timed for joiner in self.joiners.values())
        other_fix = (
            "give a --join-horizon that is shorter than the time between an id's predictions"
            if is_timed
            else "give both sides times"
        )
        for name, count in self.ambiguous.items():
            if count > FEW * pairs.get(name, math.inf):
                text = (
                    f"{count:,} labels each fit several different predictions with the same id. "
                    f"Join on an --id-field that is unique to a prediction, or {other_fix}"
                )
                yield Caveat("repeated_ids", text, model=name, withholds="all")

    def dump(self) -> dict[str, SavedTiming]:
        return deepcopy(self._timings)

    def load(self, saved: Mapping[str, SavedTiming]) -> None:
        for name, timing in saved.items():  # in place, since a joiner may share the record
            self._timings.setdefault(name, timing.copy()).update(timing)
