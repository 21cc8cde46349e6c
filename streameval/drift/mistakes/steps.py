"""The counts of closed steps: all that the detector sees of the events."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, groups, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.storage import dense, filled
from streameval.counts.tables import EVENTS
from streameval.events.times import Interval
from streameval.metrics.families.confusion import CELLS, RIGHT, SQUARES, SUMS, TRUE


class SavedSteps(TypedDict):
    starts: Floats
    ends: Floats
    events: Floats
    support: Floats
    squares: Floats
    step: Ints
    truth: Ints
    prediction: Ints
    wrong: Floats


@dataclass(frozen=True)
class Steps:
    #: By step: the clock at its first and its last event, and how many it has.
    starts: Floats
    ends: Floats
    events: Floats
    #: By step and true class: the sum of the weights, and of their squares.
    support: Floats
    squares: Floats
    #: The cells of wrong predictions that aren't empty, in the order of their steps.
    step: Ints
    truth: Ints
    prediction: Ints
    wrong: Floats

    def __len__(self) -> int:
        return len(self.starts)

    @classmethod
    def of_pairs(cls, pairs: IndexedEvents, clock: Floats, cuts: Ints, size: int) -> "Steps":
        """Step i has the pairs from `cuts[i]` up to `cuts[i + 1]`. The cuts span all pairs."""
        lengths, weight = np.diff(cuts), pairs.weight
        rows = np.repeat(np.arange(len(lengths)) * size, lengths) + pairs.truth

        def by_class(weights: Floats | None) -> Floats:
            sums = np.bincount(rows, weights, len(lengths) * size)
            return sums.reshape(-1, size).astype(np.float64)

        support, missed = by_class(weight), np.flatnonzero(~pairs.right)
        places = rows[missed] * size + pairs.prediction[missed]
        order = places.argsort(kind="stable")
        places = places[order]
        firsts = np.flatnonzero(np.append(True, places[1:] != places[:-1])[: len(places)])
        weights = np.ones(len(places)) if weight is None else weight[missed[order]]
        step, truth, prediction = np.unravel_index(places[firsts], (len(lengths), size, size))
        return cls(
            starts=clock[cuts[:-1]],
            ends=clock[cuts[1:] - 1],
            events=lengths.astype(np.float64),
            support=support,
            squares=support if weight is None else by_class(weight**2),
            step=step,
            truth=truth,
            prediction=prediction,
            wrong=np.add.reduceat(weights, firsts),
        )

    @classmethod
    def of_counts(cls, counts: Counts, times: Interval, size: int) -> "Steps":
        """One step."""
        tables = {spec: dense(own) for spec, own in counts.tables.items() if spec is not CELLS}
        sums, cells = padded(tables[SUMS], (3, size)), filled(counts.tables[CELLS])
        squares = padded(tables.get(SQUARES, sums), (3, size))
        truth, prediction = np.divmod(cells.places, cells.shape[1])
        wrong = cells.values - np.where(truth == prediction, sums[RIGHT, truth], 0)
        # Only `__other__` can have wrong pairs on the diagonal; elsewhere a rest is rounding.
        kept = (truth != prediction) | ((truth == 0) & (wrong > 1e-9 * sums[TRUE, 0]))
        return cls(
            starts=np.array([times.start]),
            ends=np.array([times.end]),
            events=tables[EVENTS],
            support=sums[TRUE, None],
            squares=squares[TRUE, None],
            step=np.zeros(kept.sum(), np.int64),
            truth=truth[kept],
            prediction=prediction[kept],
            wrong=wrong[kept],
        )

    def remapped(self, classes: IndexMap) -> "Steps":
        """To take a class for one that is merged with it is no mistake any more."""
        truth, prediction = classes.targets[self.truth], classes.targets[self.prediction]
        kept = (truth != prediction) | (truth == 0)
        return replace(
            self,
            support=classes.summed(self.support, 1),
            squares=classes.summed(self.squares, 1),
            step=self.step[kept],
            truth=truth[kept],
            prediction=prediction[kept],
            wrong=self.wrong[kept],
        )

    def dump(self) -> SavedSteps:
        """No copy is needed, since steps never change."""
        return {
            "starts": self.starts,
            "ends": self.ends,
            "events": self.events,
            "support": self.support,
            "squares": self.squares,
            "step": self.step,
            "truth": self.truth,
            "prediction": self.prediction,
            "wrong": self.wrong,
        }

    def part(self, start: int, end: int) -> "Steps":
        if start <= 0 and end >= len(self):
            return self
        start = max(start, 0)
        own, cells = slice(start, end), slice(*self.step.searchsorted([start, end]))
        return Steps(
            *(self.starts[own], self.ends[own], self.events[own]),
            *(self.support[own], self.squares[own], self.step[cells] - start),
            *(self.truth[cells], self.prediction[cells], self.wrong[cells]),
        )

    def sample(self, most: int) -> "Steps":
        """With at most this many cells in each step: its largest."""
        if len(self.step) <= most or np.bincount(self.step).max() <= most:
            return self
        kept = np.ones(len(self.step), np.bool_)
        for _, rows in groups(self.step):
            kept[rows][np.argsort(-self.wrong[rows], kind="stable")[most:]] = False
        cells = ("step", "truth", "prediction", "wrong")
        return replace(self, **{name: getattr(self, name)[kept] for name in cells})


def last_steps(parts: Sequence[Steps], count: int) -> list[Steps]:
    """The last `count` steps of some parts."""
    extra, first = sum([len(part.starts) for part in parts]) - count, 0
    while extra >= len(parts[first]):
        extra, first = extra - len(parts[first]), first + 1
    return [parts[first].part(extra, len(parts[first])), *parts[first + 1 :]]
