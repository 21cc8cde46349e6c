"""Gives each prediction the labels that have its id and are within the join's horizon.

The *horizon* is the longest time between a prediction and its label. The result depends on event
times, and not on which event was read first. In `Entries`, a row is a prediction or a label,
`number` is NaN until the row is matched, and `first` and `last` are the times of its labels.
`rescoring.py` decides for the ids that a model has predicted more than once.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.join import rescoring
from streameval.join.entries import Entries
from streameval.join.rescoring import Label, Prediction
from streameval.join.spec import JoinSpec

#: Of a prediction's labels in one batch, so many are counted in turn before the newest.
_MAX_INTERIM = 16
#: In the JSON of a prediction's optional fields, this is its row, in which a repeat may differ.
_PLACE = re.compile(r'\\u0000place":[0-9]+')


class Match:
    """Matches new predictions and labels with the `old` stored entries of the same ids."""

    def __init__(self, old: Entries, new: Entries, spec: JoinSpec, names: Sequence[str]) -> None:
        """`names` has the texts that the entries' codes stand for."""
        #: The updated entries, old and then new; which are no duplicates; which are new or changed.
        self.entries = entries = Entries.joined([old, new])
        self.kept = np.ones(len(entries), np.bool_)
        self.changed = np.arange(len(entries)) >= len(old)
        #: The numbers of duplicate predictions, and of duplicate labels.
        self.duplicates = [0, 0]
        #: The rows of the pairs whose label might be another prediction's, before and after.
        self.were_ambiguous: list[int] = []
        self.ambiguous: list[int] = []
        #: The labels that came before a prediction's newest, in turn, as (its row, the label's).
        self.interim: list[tuple[Ints, Ints]] = []
        #: The rows of stored predictions that were taken for retries, and turn out not to be.
        self.revived: list[int] = []
        self._retries = set(np.flatnonzero(old.is_retry).tolist())
        self._old, self._spec, self._names = len(old), spec, names
        self._ids, order = numbered_ids(entries.keys)

        duplicates, needless = _duplicate_labels(entries, self._ids, len(old), spec.horizon)
        self.kept[needless] = False
        entries.number[duplicates] = 0  # a duplicate waits for nothing
        self._labels = _SortedLabels(order.compress(self._free_labels()[order]), self._ids, entries)
        predictions = np.flatnonzero(entries.model)
        #: By row, the range of `_labels` that is a prediction's, and whether its id is rescored.
        self._starts, self._ends = np.zeros((2, len(entries)), np.int64)
        self._is_rescored = np.zeros(len(entries), np.bool_)
        if len(self._labels.rows):
            ranges = self._labels.within(
                spec.horizon, self._ids[predictions], entries.time[predictions]
            )
            self._starts[predictions], self._ends[predictions] = ranges
        self._share_labels(predictions)
        if len(labelled := np.flatnonzero((self._starts < self._ends) & ~entries.is_retry)):
            firsts = self._give_labels(labelled)
            if duplicates:  # a label that is some prediction's first repeats nothing
                duplicates = np.setdiff1d(duplicates, firsts).tolist()
        self.duplicates[1] = len(duplicates)

    def surplus(self, most: int) -> list[int]:
        """Return the rows past the `most` of an id: the oldest, and matched ones before others."""
        entries, ids, rows = self.entries, self._ids, []
        if np.bincount(ids).max(initial=0) > most:
            times = np.where(
                entries.is_prediction, np.fmax(entries.time, entries.last), entries.time
            )
            order = np.lexsort((times, np.isnan(entries.number)))
            order = order[self.kept[order]]
            rows = [row for group in _rows_by_key(order, ids[order]) for row in group[:-most]]
        return rows

    def _free_labels(self) -> Bools:
        """Mark the labels, except for used ones whose predictions have all left the store."""
        entries, ids = self.entries, self._ids
        is_free: Bools = self.kept & ~entries.is_prediction
        is_matched = entries.last[: self._old] >= 0
        if len(used := np.flatnonzero(is_matched & is_free[: self._old])):
            paired = np.flatnonzero(is_matched & ~is_free[: self._old])
            is_free[used] = np.bincount(ids[paired], minlength=len(ids))[ids[used]] > 0
        return is_free

    def _share_labels(self, rows: Ints) -> None:
        """Drop the duplicates among these predictions, and share out the labels of rescored ids."""
        entries, ids = self.entries, self._ids
        rows = rows[np.bincount(ids[rows])[ids[rows]] > 1]
        if not len(rows := rows[_may_repeat(entries, rows, ids)]):
            return
        ends = np.where(entries.last >= 0, np.fmax(entries.time, entries.last), np.inf)[rows]
        since = self._unsettled_since(rows, ends)
        is_settled = ends < since[ids[rows]]
        self._ends[rows[is_settled]] = 0
        has_earlier, rows = set(ids[rows[is_settled]].tolist()), rows[~is_settled]
        columns = entries.time, np.arange(len(ids)), entries.model, entries.prediction
        values = [column[rows].tolist() for column in (*columns, entries.prediction_extra)]
        values[-1] = [_PLACE.sub("", self._names[code]) for code in values[-1]]
        values += entries.first[rows].tolist(), entries.last[rows].tolist()
        by_row = dict(zip(rows.tolist(), map(Prediction, *values), strict=True))
        for group in _rows_by_key(rows, ids[rows], least=1):
            number = ids.item(group[0])
            labels = self._labels.of(number, since.item(number))
            predictions = self._without_repeats([by_row[row] for row in group], labels)
            is_rescored = number in has_earlier or rescoring.is_rescored(predictions, self._names)
            if is_rescored and self._spec.is_timed:
                self._assign(predictions, labels)

    def _unsettled_since(self, predictions: Ints, ends: Floats) -> Floats:
        """Return by id a first label's time, before which nothing is new or still waits.

        The earlier pairs can't change, and an id may have very many. `ends` has the time of each
        pair's newest event, and is infinite for the other predictions.
        """
        entries, ids = self.entries, self._ids
        first_open, since = np.full(len(ids), np.inf), np.full(len(ids), -np.inf)
        rows = np.flatnonzero(~(entries.last >= 0))
        np.minimum.at(first_open, ids[rows], entries.time[rows])
        rows = predictions[ends < first_open[ids[predictions]] - rescoring.REQUEST_SECONDS]
        np.maximum.at(since, ids[rows], entries.first[rows])
        cut = since[ids[predictions]]
        straddles = (entries.first[predictions] < cut) & (ends >= cut)
        since[ids[predictions[straddles]]] = -np.inf
        return since

    def _without_repeats(
        self, predictions: list[Prediction], labels: list[Label]
    ) -> list[Prediction]:
        """Drop one id's new duplicates and mark its retries. Return the other predictions."""
        spec, number = self._spec, self.entries.number
        stored = [each for each in predictions if each.row < self._old]
        new, counted = predictions[len(stored) :], [p for p in stored if p.row not in self._retries]
        retries = sorted(each for each in stored if each.row in self._retries) if counted else []
        times = [label.time for label in labels]
        originals = dict(rescoring.repeats(counted, [*retries, *new], times, spec))
        for each in retries:
            if each.row not in originals:
                number[each.row], self.changed[each.row] = np.nan, True
                self.revived.append(each.row)
        seen = {(each.model, each.time) for each in stored}
        for each in new:
            if original := originals.get(each.row):
                self.duplicates[0] += 1
                number[each.row] = 0
                may_be_retry = spec.is_timed and not spec.has_rows
                self.kept[each.row] = may_be_retry and (each.model, each.time) not in seen
                if not spec.is_timed and each.predicted != original.predicted:
                    self.ambiguous.append(original.row)
            seen.add((each.model, each.time))
        return [*counted, *(each for each in (*retries, *new) if each.row not in originals)]

    def _assign(self, predictions: list[Prediction], labels: list[Label]) -> None:
        """Share out one id's labels. Its stored entries alone tell what was ambiguous before."""
        old, horizon = self._old, self._spec.horizon
        stored = [each for each in predictions if each.row < old and each.row not in self._retries]
        stored_labels = [label for label in labels if label.row < old]
        self.were_ambiguous += rescoring.assign(stored, stored_labels, horizon)[1]
        spans, ambiguous = rescoring.assign(predictions, labels, horizon)
        self.ambiguous += ambiguous
        rows = [each.row for each in predictions]
        self._ends[rows], self._is_rescored[rows] = 0, True
        self._starts[list(spans)] = [first.place for first, _ in spans.values()]
        self._ends[list(spans)] = [last.place + 1 for _, last in spans.values()]

    def _give_labels(self, rows: Ints) -> Ints:
        """Give these predictions the labels in their ranges. Return the first label of each."""
        entries, labels = self.entries, self._labels.rows
        starts, ends, is_rescored = self._starts[rows], self._ends[rows], self._is_rescored[rows]
        for step in range(min(_MAX_INTERIM, (ends - starts).max() - 1) * self._spec.is_timed):
            more = np.flatnonzero(starts + step < ends - 1)
            of, label = rows[more], labels[starts[more] + step]
            is_new = ~(entries.time[label] <= entries.last[of])
            self.interim.append((of[is_new], label[is_new]))
        firsts = labels[starts]
        self.changed[_relabel(entries, rows, firsts, labels[ends - 1], is_rescored)] = True

        # A label is used if it lies in some prediction's range: more ranges have begun than ended.
        begun, ended = (np.bincount(edges, minlength=len(labels) + 1) for edges in (starts, ends))
        used = labels[np.flatnonzero((begun - ended).cumsum())]
        used = used[np.isnan(entries.last[used])]
        # It expires with its id's newest entry, so that rows stored together leave together.
        newest = np.zeros(len(entries))
        np.maximum.at(newest, self._ids, entries.time)
        entries.number[used], entries.last[used] = 0, newest[self._ids[used]]
        self.changed[used] = True
        return firsts


class _SortedLabels:
    """The rows of some labels, sorted by id and then by time."""

    def __init__(self, rows: Ints, ids: Ints, entries: Entries) -> None:
        """`rows` must already be in the order of their ids."""
        # numpy orders complex numbers by their real part first: here by id, and then by time.
        keys = np.empty(len(rows), np.complex128)
        keys.real, keys.imag = ids.take(rows), entries.time[rows]
        self._counts = np.bincount(ids.take(rows), minlength=len(ids) if len(rows) else 0)
        if self._counts.max(initial=0) > 1:
            order = keys.argsort(kind="stable")
            rows, keys = rows.take(order), keys.take(order)
        self.rows, self._keys, self._ends = rows, keys, self._counts.cumsum()
        self._entries = entries

    def within(self, horizon: float, ids: Ints, times: Floats) -> tuple[Ints, Ints]:
        """Find for each id and time the range of the labels that are within the horizon of it."""
        keys, ends = self._keys, self._ends.take(ids)
        starts = ends - self._counts.take(ids)
        # Usually all the labels of an id are within the horizon. Search only for the rest.
        first, last = (keys.imag.take(at, mode="clip") for at in (starts, ends - 1))
        rows = np.flatnonzero(
            (starts < ends) & ((first < times - horizon) | (last > times + horizon))
        )
        starts[rows] = keys.searchsorted(ids[rows] + 1j * (times[rows] - horizon), "left")
        ends[rows] = keys.searchsorted(ids[rows] + 1j * (times[rows] + horizon), "right")
        return starts, ends

    def of(self, number: int, since: float) -> list[Label]:
        """Return the labels of the id that has this number, from a time on."""
        if not len(self.rows):
            return []
        end = self._ends.item(number)
        start = end - self._counts.item(number)
        start += int(self._keys.imag[start:end].searchsorted(since))
        rows = self.rows[start:end]
        times, are_used = self._keys.imag[start:end], self._entries.last[rows] >= 0
        columns = times.tolist(), rows.tolist(), range(start, end), are_used.tolist()
        return list(map(Label, *columns))


def _may_repeat(entries: Entries, rows: Ints, ids: Ints) -> Bools:
    """Mark these predictions, unless those of their id are just one request to several models."""
    ids, times = ids[rows], entries.time[rows]
    order = np.lexsort((entries.model[rows], ids))
    is_same_id = np.diff(ids[order]) == 0
    is_same_model = np.diff(entries.model[rows[order]]) == 0
    is_far = abs(np.diff(times[order])) > rescoring.REQUEST_SECONDS
    return np.isin(ids, ids[order[1:][is_same_id & (is_same_model | is_far)]])


def _relabel(entries: Entries, rows: Ints, first: Ints, last: Ints, is_rescored: Bools) -> Ints:
    """Give the predictions at `rows` their first and newest label. Return the rows that changed.

    A label that a prediction had still counts if it has expired, but not if it is now another's.
    """
    had_first, had_last = entries.first[rows], entries.last[rows]
    earliest, newest = entries.time[first], entries.time[last]
    earliest = np.where(is_rescored, earliest, np.fmin(had_first, earliest))
    if (is_older := (newest < had_last) & ~is_rescored).any():
        last, newest = np.where(is_older, rows, last), np.where(is_older, had_last, newest)
    entries.first[rows], entries.last[rows] = earliest, newest
    differs = (earliest != had_first) | (newest != had_last)
    for column in (entries.truth, entries.truth_extra):
        codes = column[last]
        differs |= column[rows] != codes
        column[rows] = codes
    return rows.compress(differs)


def numbered_ids(keys: Ints) -> tuple[Ints, Ints]:
    """Return a small number for each distinct key, and the rows in the stable order of those."""
    # Putting each row's index in the low bits of its key and sorting is quicker than `argsort`.
    bits = len(keys).bit_length()
    marked = np.sort((keys[:, 0] >> bits << bits) | np.arange(len(keys)))
    order = marked & ((1 << bits) - 1)
    is_new = np.diff(marked >> bits) != 0
    same = np.flatnonzero(~is_new)
    if (keys.take(order[same], axis=0) != keys.take(order[same + 1], axis=0)).any():
        order = np.lexsort(keys.T)  # two different keys share their high bits
        is_new = (np.diff(keys.take(order, axis=0), axis=0) != 0).any(axis=1)
    numbers = np.zeros(len(keys), np.int64)
    numbers[order[1:]] = is_new.cumsum()
    return numbers, order


def _brought_label(pairs: Entries) -> Bools:
    """Mark the predictions whose labels' times span their own, as when one row has both."""
    return (pairs.first <= pairs.time) & (pairs.time <= pairs.last)


def _rows_by_key(rows: Ints, keys: Ints, least: int = 2) -> Iterator[list[int]]:
    """Yield the rows, in their order, of each key that has at `least` so many."""
    if not (shared := np.flatnonzero(np.bincount(keys)[keys] >= least)).size:
        return
    order = shared[keys[shared].argsort(kind="stable")]
    ends = [*(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(order)]
    ordered = rows[order].tolist()
    yield from (ordered[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _duplicate_labels(
    entries: Entries, ids: Ints, old: int, horizon: float
) -> tuple[list[int], list[int]]:
    """Return the rows of duplicate labels, and those of the labels that need not be kept.

    A duplicate with a different time is kept, since a label between the two may be yet to come.
    """
    rows, duplicates, needless = np.flatnonzero(~entries.is_prediction), [], []
    time, truth = entries.time.item, entries.truth.item
    for group in _rows_by_key(rows, ids[rows]):
        kept = sorted((row for row in group if row < old), key=time)
        for row in group[len(kept) :]:
            at = bisect(kept, time(row), key=time)
            near = (other for other in kept[max(0, at - 1) : at + 1] if truth(other) == truth(row))
            if (gap := min((abs(time(n) - time(row)) for n in near), default=np.inf)) <= horizon:
                duplicates.append(row)
            if gap:
                kept.insert(at, row)
            else:
                needless.append(row)
    return duplicates, needless


def shared_ids(entries: Entries, champion: int, challenger: int, horizon: float) -> list[Entries]:
    """Return, row by row, a champion's and a challenger's labelled entries with the same id.

    The models are given as codes. Of several entries with one id, the nearest in time is taken.
    """
    entries = entries.where(~entries.is_retry)
    theirs, ours = (entries[entries.model == code] for code in (champion, challenger))
    if not (len(theirs) and len(ours)):
        return []
    ids, _ = numbered_ids(np.concatenate([theirs.keys, ours.keys]))
    their_ids, our_ids = ids[: len(theirs)], ids[len(theirs) :]
    # numpy orders complex numbers by their real part first: here by id, and then by time.
    sort_keys = their_ids + 1j * theirs.time
    order = sort_keys.argsort()
    after = sort_keys[order].searchsorted(our_ids + 1j * ours.time)
    # For each of the challenger's entries, row 0 has the champion's before it, and row 1 after it.
    near = order.take([after - 1, after], mode="clip")
    gaps = np.where(their_ids[near] == our_ids, abs(theirs.time[near] - ours.time), np.inf)
    partners = theirs[np.where(gaps[0] <= gaps[1], *near)]
    wanted = (gaps.min(axis=0) <= horizon) & partners.has_truth & ours.has_truth
    wanted &= (partners.number >= 0) & (ours.number >= 0)  # only pairs that were counted
    share_a_label = (partners.first <= ours.last) & (ours.first <= partners.last)
    # Rows that each bring the same truth are one event, even if a version predicts it days later.
    share_a_label |= (
        (partners.truth == ours.truth) & _brought_label(partners) & _brought_label(ours)
    )
    wanted &= share_a_label | partners.has_default | ours.has_default
    return [partners[wanted], ours[wanted]] if wanted.any() else []
