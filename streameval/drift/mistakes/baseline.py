"""What is normal for a model."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.classes import ClassIndex
from streameval.counts.remap import IndexMap
from streameval.counts.storage import Pile, Sparse, Table, filled
from streameval.drift.mistakes.steps import Steps
from streameval.drift.usual.noise import Noise, SavedNoise
from streameval.events.labels import OTHER
from streameval.metrics.held_out import TestSet

#: A class with fewer events in the baseline has no alarms of its own.
MIN_CLASS_EVENTS = 30


class SavedTotals(TypedDict):
    support: Floats
    wrong: Pile


class SavedBaseline(TypedDict):
    origin: str
    learned: bool
    complete: bool
    events: float
    totals: SavedTotals
    noise: SavedNoise
    latecomers: list[int]


class Cells(NamedTuple):
    """The cells of a matrix that aren't empty, in row-major order."""

    truth: Ints
    prediction: Ints
    weight: Floats

    def where(self, wanted: Bools) -> "Cells":
        return Cells(self.truth[wanted], self.prediction[wanted], self.weight[wanted])

    def table(self, size: int) -> Sparse:
        return Sparse((size, size), self.truth * size + self.prediction, self.weight)

    @classmethod
    def of(cls, table: Table) -> "Cells":
        shape, places, values = filled(table)
        return cls(*np.divmod(places, max(1, shape[1])), values)


@dataclass
class Totals:
    #: By true class. Rows: weights, and their squares.
    support: Floats = field(default_factory=lambda: np.zeros((2, 0)))
    #: By true and predicted class.
    wrong: Pile = field(default_factory=lambda: Pile.of(np.zeros((0, 0))))

    @property
    def size(self) -> int:
        return int(self.support.shape[1])

    def sizes(self) -> Floats:
        """Each class's effective number of events (Kish 1965)."""
        weights, squares = self.support
        sizes: Floats = (weights**2 / np.where(squares > 0, squares, 1)).round(6)
        return sizes

    def add(self, steps: Steps, wanted: Bools) -> None:
        """`wanted` is by step and true class."""
        self.support = padded(self.support, (2, wanted.shape[1]))
        self.support += [(part * wanted).sum(axis=0) for part in (steps.support, steps.squares)]
        cells = Cells(steps.truth, steps.prediction, steps.wrong)
        self.wrong = self.wrong.plus(cells.where(wanted[steps.step, steps.truth]).table(self.size))

    def move_to(self, other: "Totals", classes: Bools) -> None:
        other.support = padded(other.support, (2, len(classes)))
        other.support[:, classes] += self.support[:, classes]
        self.support[:, classes] = 0
        cells = Cells.of(self.wrong)
        is_moved = classes[cells.truth]
        other.wrong = other.wrong.plus(cells.where(is_moved).table(self.size)).merged()
        self.wrong = Pile.of(cells.where(~is_moved).table(self.size))

    def remapped(self, classes: IndexMap) -> "Totals":
        """To take a class for one that is merged with it is no mistake any more."""
        cells = Cells.of(classes.moved(self.wrong, 0, 1))
        cells = cells.where((cells.truth != cells.prediction) | (cells.truth == 0))
        return Totals(classes.summed(self.support, 1), Pile.of(cells.table(classes.size)).merged())

    def dump(self) -> SavedTotals:
        return {"support": self.support.copy(), "wrong": self.wrong}


@dataclass
class Baseline:
    """Changes only between two blocks, so that it is the same however the stream was batched."""

    #: Tells the settings that it was made under.
    origin: str
    learned: bool
    complete: bool
    events: float = 0
    totals: Totals = field(default_factory=Totals)
    noise: Noise = field(default_factory=Noise)
    #: Classes that joined it later. How often the others are taken for them was never seen.
    latecomers: list[int] = field(default_factory=list)
    #: Replaced by `changed`.
    version: object = field(default_factory=object)

    def known(self, size: int) -> Bools:
        """The classes that have a baseline of their own."""
        return padded(self.totals.sizes(), (size,)) >= MIN_CLASS_EVENTS

    @cached_property
    def sums(self) -> Floats:
        """Its right, true and predicted events, by class."""
        true, wrong = self.totals.support[0], Cells.of(self.totals.wrong)
        right = (true - np.bincount(wrong.truth, wrong.weight, len(true))).clip(0)
        taken = np.bincount(wrong.prediction, wrong.weight, len(true))
        return np.array([right, true, right + taken])

    def changed(self) -> None:
        self.version = object()
        vars(self).pop("sums", None)

    def remap(self, classes: IndexMap, signal_sources: Ints) -> None:
        founders = self.known(len(classes.targets))
        founders[self.latecomers] = False
        latecomers = np.setdiff1d(classes.targets[self.latecomers], classes.targets[founders])
        self.latecomers = latecomers.tolist()
        self.totals, self.noise = self.totals.remapped(classes), self.noise.picked(signal_sources)
        self.changed()

    def dump(self) -> SavedBaseline:
        return {
            "origin": self.origin,
            "learned": bool(self.learned),
            "complete": bool(self.complete),
            "events": float(self.events),
            "totals": self.totals.dump(),
            "noise": self.noise.dump(),
            "latecomers": list(self.latecomers),
        }

    @classmethod
    def load(cls, saved: SavedBaseline) -> "Baseline":
        return cls(
            origin=saved["origin"],
            learned=saved["learned"],
            complete=saved["complete"],
            events=saved["events"],
            totals=Totals(**saved["totals"]),
            noise=Noise(**saved["noise"]),
            latecomers=saved["latecomers"],
        )


def origin_of(tag: str, test_set: TestSet | None) -> str:
    """Tells the settings that a baseline is made under. It is stored."""
    tag = tag.encode(errors="backslashreplace").decode()  # a command line can hold any bytes
    if test_set is None:
        return f"traffic {tag}"
    content = zlib.crc32(repr(test_set.classes).encode() + test_set.wrong.tobytes())
    return f"test set {zlib.crc32(test_set.support.tobytes(), content):08x} {tag}"


def first_baseline(
    origin: str, test_set: TestSet | None, like: ClassIndex
) -> tuple[Baseline, list[str]]:
    """A baseline, and the names of its classes. They are folded as a model's own would be."""
    if test_set is None:
        return Baseline(origin, learned=True, complete=False), [OTHER]
    classes = ClassIndex(like.spec, like.max_classes)
    classes.keep_apart(test_set.classes)
    moves = IndexMap(classes.meet(list(map(like.spec.key, test_set.classes))), len(classes))
    support = np.array([test_set.support, test_set.squares])
    totals = Totals(support, Pile.of(test_set.wrong)).remapped(moves)
    baseline = Baseline(origin, learned=False, complete=True, events=test_set.events, totals=totals)
    return baseline, list(map(classes.name, range(len(classes))))
