"""Holds counts from `streameval tally` workers until they can be tested for drift in time order.

A worker sends the counts of a *slice*, a short range of event time. Another worker may still send
an older slice, so slices wait for the watermark. They are summed in *slots* of one drift step each.
"""

import math
from itertools import accumulate
from typing import NamedTuple, TypedDict

from streameval.counts.bucket import Bucket, Counts, SavedCounts
from streameval.counts.index import CLASS_LIMIT
from streameval.counts.remap import Remap
from streameval.counts.tables import Detail
from streameval.events.times import NEVER, Interval
from streameval.parts import Part

#: Drift detection has a separate limit of classes, and needs the confusion matrix up to that.
DETAIL = Detail(matrix_classes=CLASS_LIMIT)
#: If the slots outgrow this, the oldest are tested without waiting, until half of it is free.
MAX_BYTES = 64 << 20


class SavedStepSlot(TypedDict):
    """The stored form of one slot of `PendingSlices`."""

    oldest: float
    newest: float
    counts: Part[SavedCounts]


class _StepSlot(NamedTuple):
    bucket: Bucket
    times: Interval


class PendingSlices:
    """The slices that wait for the watermark."""

    def __init__(self) -> None:
        #: A slot's key is the second at which its step begins.
        self.slots: dict[int, _StepSlot] = {}
        self._latest: Bucket | None = None

    @property
    def nbytes(self) -> int:
        return sum(slot.bucket.nbytes for slot in self.slots.values())

    def add(self, counts: Counts, times: Interval, seconds: int) -> None:
        """Add counts to their slot, where slots are `seconds` long."""
        start = int(times.start // seconds) * seconds
        bucket, before = self.slots.get(start) or (Bucket(DETAIL), NEVER)
        if self._latest and self._latest is not bucket:
            self._latest.pack()
        bucket.add(counts)
        self.slots[start], self._latest = _StepSlot(bucket, before.including(times)), bucket

    def take(self, until: float) -> list[_StepSlot]:
        """Remove and return the slots that have begun by a time, oldest first."""
        return [self.slots.pop(start) for start in sorted(self.slots) if start <= until]

    def overflow(self) -> float:
        """Return the time up to which slots must be taken to stay within `MAX_BYTES`."""
        if self.nbytes <= MAX_BYTES:
            return -math.inf
        starts = sorted(self.slots, reverse=True)
        sizes = accumulate(self.slots[start].bucket.nbytes for start in starts)
        return next(at for at, size in zip(starts, sizes, strict=True) if size > MAX_BYTES / 2)

    def remap(self, remap: Remap) -> None:
        for start, (before, times) in self.slots.items():
            self.slots[start] = _StepSlot(Bucket(DETAIL), times)
            self.slots[start].bucket.add(remap.counts(before.frozen()))

    def dump(self) -> dict[int, SavedStepSlot]:
        return {
            start: {"oldest": times.start, "newest": times.end, "counts": bucket.dump()}
            for start, (bucket, times) in self.slots.items()
        }

    def load(self, saved: dict[int, SavedStepSlot]) -> None:
        for start, slot in saved.items():
            self.slots[start] = _StepSlot(Bucket(DETAIL), Interval(slot["oldest"], slot["newest"]))
            self.slots[start].bucket.load(slot["counts"])
