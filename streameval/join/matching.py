"""Gives each prediction the newest label that has its id and is within the join's horizon.

The *horizon* is the longest time between a prediction and its label. The result depends on event
times alone, never on which event was read first. In `Entries`, a row is a prediction or a label,
`number` is NaN until the row is matched, and `first` and `last` are the times of its labels.
"""

from bisect import bisect, bisect_left
from collections.abc import Iterator

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.join.entries import Entries

#: The most labels kept for one id within a horizon. Past this, the second oldest is dropped.
MAX_LABELS = 16


def match(old: Entries, new: Entries, horizon: float) -> tuple[Entries, Bools, Bools, list[int]]:
    """Match new predictions and labels with the `old` stored entries of the same ids.

    Return the updated entries, old and then new; a mask of those to keep; a mask of those that are
    new or changed; and the counts [duplicate predictions, duplicate labels].
    """
    entries = Entries.joined([old, new])
    ids, order = numbered_ids(entries.keys)
    repeated = _duplicate_predictions(entries, ids, len(old), horizon)
    duplicates, needless = _duplicate_labels(entries, ids, len(old), horizon)
    kept = np.ones(len(entries), np.bool_)
    kept[repeated + needless] = False
    entries.number[duplicates] = 0  # a duplicate waits for nothing
    counts = [len(repeated), len(duplicates)]

    changed = np.arange(len(entries)) >= len(old)
    is_label = ~entries.is_prediction
    if not (kept & is_label).any():
        return entries, kept, changed, counts

    predictions = np.flatnonzero(kept & ~is_label)
    labels = order.compress((kept & is_label).take(order))
    labels, starts, ends = _within(horizon, predictions, labels, ids, entries.time.copy())
    if not (has_label := starts < ends).all():
        predictions, starts, ends = predictions[has_label], starts[has_label], ends[has_label]
    changed[_relabel(entries, predictions, labels[starts], labels[ends - 1])] = True
    # A label is used if it lies in some prediction's range: more ranges have begun than ended.
    begun, ended = (np.bincount(edges, minlength=len(labels) + 1) for edges in (starts, ends))
    used = labels[np.flatnonzero((begun - ended).cumsum())]
    used = used[np.isnan(entries.number[used])]
    # A used label expires with its id's newest entry, so that rows stored together leave together.
    newest = np.zeros(len(entries))
    np.maximum.at(newest, ids, entries.time)
    entries.number[used], entries.last[used] = 0, newest[ids[used]]
    changed[used] = True
    return entries, kept, changed, counts


def _within(
    horizon: float, predictions: Ints, labels: Ints, ids: Ints, times: Floats
) -> tuple[Ints, Ints, Ints]:
    """Sort labels by id and time, and find the range of them within each prediction's horizon.

    `labels` must already be in the order of their ids.
    """
    # numpy orders complex numbers by their real part first: here by id, and then by time.
    sort_keys = np.empty(len(labels), np.complex128)
    sort_keys.real, sort_keys.imag = ids.take(labels), times.take(labels)
    counts = np.bincount(ids.take(labels), minlength=len(ids))
    if counts.max() > 1:
        order = sort_keys.argsort(kind="stable")
        labels, sort_keys = labels.take(order), sort_keys.take(order)
    wanted, time = ids.take(predictions), times.take(predictions)
    ends = counts.cumsum().take(wanted)
    starts = ends - counts.take(wanted)
    # Usually all the labels of a prediction's id are within its horizon. Search only for the rest.
    first, last = (sort_keys.imag.take(at, mode="clip") for at in (starts, ends - 1))
    rows = np.flatnonzero((starts < ends) & ((first < time - horizon) | (last > time + horizon)))
    starts[rows] = sort_keys.searchsorted(wanted[rows] + 1j * (time[rows] - horizon), "left")
    ends[rows] = sort_keys.searchsorted(wanted[rows] + 1j * (time[rows] + horizon), "right")
    return labels, starts, ends


def _relabel(entries: Entries, rows: Ints, first: Ints, last: Ints) -> Ints:
    """Give the predictions at `rows` their first and newest label. Return the rows that changed."""
    had_first, had_last = entries.first[rows], entries.last[rows]
    newest = entries.time[last]
    entries.first[rows] = earliest = np.fmin(had_first, entries.time[first])
    differs = earliest != had_first
    if (is_older := newest < had_last).any():  # the label that it had has expired
        last, newest = np.where(is_older, rows, last), np.fmax(newest, had_last)
    entries.last[rows] = newest
    differs |= newest != had_last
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


def _rows_by_key(rows: Ints, keys: Ints) -> Iterator[list[int]]:
    """Yield the rows, in rising order, of each key that has more than one."""
    if not (shared := np.flatnonzero(np.bincount(keys)[keys] > 1)).size:
        return
    order = shared[keys[shared].argsort(kind="stable")]
    ends = [*(np.flatnonzero(np.diff(keys[order])) + 1).tolist(), len(order)]
    ordered = rows[order].tolist()
    yield from (ordered[start:end] for start, end in zip([0, *ends], ends, strict=False))


def _duplicate_predictions(entries: Entries, ids: Ints, old: int, horizon: float) -> list[int]:
    """Return the rows of duplicates. The first `old` entries were stored, and the rest are new."""
    rows, duplicates = np.flatnonzero(entries.model), []
    models, times = entries.model, entries.time
    for group in _rows_by_key(rows, ids[rows]):
        seen: dict[int, list[float]] = {}
        for row in group:
            earlier, time = seen.setdefault(models.item(row), []), times.item(row)
            if row >= old and any(abs(time - other) <= horizon for other in earlier):
                duplicates.append(row)
            else:
                earlier.append(time)
    return duplicates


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
            if not gap:
                needless.append(row)
                continue
            kept.insert(at, row)
            start = bisect_left(kept, time(row) - horizon, key=time)
            if bisect(kept, time(row) + horizon, key=time) - start > MAX_LABELS:
                needless.append(kept.pop(start + 1))
    return duplicates, needless


def shared_ids(entries: Entries, champion: int, challenger: int, horizon: float) -> list[Entries]:
    """Return, row by row, a champion's and a challenger's labelled entries with the same id.

    The models are given as codes. Of several entries with one id, the nearest in time is taken.
    """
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
    return [partners[wanted], ours[wanted]] if wanted.any() else []
