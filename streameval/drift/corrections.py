"""Remembers how corrected labels have changed the mistakes, and so which alarms they undo.

A sequential test can't be taken back, so the tests go on with the labels as they first came. An
alarm is shown as `corrected` once most of the mistakes that raised it have been corrected away.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streameval.arrays import Floats, Ints, Rows
from streameval.counts.indexed import IndexedEvents
from streameval.drift.alarm import Alarm

#: An alarm is undone by this share of its excess over the baseline. Some labels may be corrected
#: on any day, so that must also be this share of all its mistakes.
_OF_EXCESS, _OF_MISTAKES = 0.8, 0.4
#: Past so many entries, only those of the latest times stay apart.
_MAX_ENTRIES, _ENTRY_BYTES = 20_000, 180
#: The kind of a signal, its segment or "", and its class or its segment's value or "".
_Key = tuple[str, str, str]
#: A stored entry has a key, a second, the mistakes undone in it, and when that was.
_Entry = tuple[_Key, int, float, float]
SavedCorrections = list[_Entry]


class Corrections:
    """The mistakes that corrections have undone, less those that they have made."""

    def __init__(self, saved: Iterable[_Entry] = ()) -> None:
        #: By signal and by the second of the first labels: the number, and the last change's time.
        self._undone: dict[_Key, dict[int, tuple[float, float]]] = {}
        for key, second, number, time in saved:
            self._note(key, second, number, time)
        #: This object is replaced on each change.
        self.version = object()

    def __len__(self) -> int:
        return sum(map(len, self._undone.values()))

    @property
    def nbytes(self) -> int:
        return _ENTRY_BYTES * len(self)

    def add(
        self,
        before: IndexedEvents,
        after: IndexedEvents,
        classes: Sequence[str],
        values: Mapping[str, Sequence[str]],
    ) -> None:
        """Note that some pairs were replaced. `classes` and `values` name their indices."""
        assert before.labelled_at is not None
        assert after.labelled_at is not None
        seconds = np.floor(before.labelled_at).astype(np.int64)
        for sign, pairs in ((1, before), (-1, after)):
            # Tests count weights as about one event each.
            weights = sign * pairs.weights / (pairs.weights.mean() or 1)
            for kind, segment, names, rows, indices in _mistakes(pairs, classes, values):
                keys, which = np.unique(seconds[rows] * len(names) + indices, return_inverse=True)
                times = np.full(len(keys), -math.inf)
                np.maximum.at(times, which, after.labelled_at[rows])
                sums: Floats = np.bincount(which, weights[rows], len(keys)).astype(np.float64)
                for key, number, time in zip(
                    keys.tolist(), sums.tolist(), times.tolist(), strict=True
                ):
                    second, index = divmod(key, len(names))
                    self._note((kind, segment, names[index]), second, number, time)
        self.version = object()

    def applied(self, alarm: Alarm) -> Alarm:
        """Return an alarm as it is, or else ended as `corrected`."""
        if not (alarm.count and alarm.events and (entries := self._during(alarm))):
            return alarm
        numbers, times = zip(
            *(self._undone[_key(alarm)][second] for second in entries), strict=True
        )
        excess = alarm.count - alarm.expected * alarm.events
        if sum(numbers) < max(_OF_EXCESS * excess, _OF_MISTAKES * alarm.count):
            return alarm
        cleared = min(max(*times, alarm.detected), alarm.cleared or math.inf)
        return replace(alarm, cleared=cleared, ending="corrected")

    def limit(self, alarms: Iterable[Alarm]) -> None:
        """If there are too many entries, sum up the older half for these alarms, or drop it."""
        if len(self) <= _MAX_ENTRIES:
            return
        middle = np.median([second for entries in self._undone.values() for second in entries])
        kept = [entry for entry in self.dump() if entry[1] > middle]
        for alarm in alarms:
            key, onset = _key(alarm), math.floor(alarm.onset)
            older = (second for second in self._during(alarm) if second <= middle)
            kept += [(key, onset, *self._undone[key][second]) for second in older]
        self._undone = Corrections(kept)._undone

    def dump(self) -> SavedCorrections:
        by_key = self._undone.items()
        return [(key, at, *entry) for key, entries in by_key for at, entry in entries.items()]

    def _during(self, alarm: Alarm) -> list[int]:
        start, end = math.floor(alarm.onset), alarm.cleared or math.inf
        return [second for second in self._undone.get(_key(alarm), ()) if start <= second <= end]

    def _note(self, key: _Key, second: int, number: float, time: float) -> None:
        entries = self._undone.setdefault(key, {})
        earlier, changed_at = entries.get(second, (0.0, time))
        entries[second] = earlier + number, max(changed_at, time)


def _key(alarm: Alarm) -> _Key:
    return alarm.signal, *(alarm.segment or ("", alarm.class_name or ""))


def _mistakes(
    pairs: IndexedEvents, classes: Sequence[str], values: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str, Sequence[str], Rows, Ints]]:
    """Yield each kind of signal and segment, its names, and its mistakes' rows and name indices."""
    wrong = np.flatnonzero(~pairs.right)
    yield "error", "", [""], wrong, 0 * wrong
    for segment, indices in pairs.segments.items():
        yield "error", segment, values[segment], wrong, indices[wrong]
    for kind, (rows, indices) in zip(("miss", "false_positive"), pairs.mistakes(), strict=True):
        yield kind, "", classes, rows, indices * (indices < len(classes))
