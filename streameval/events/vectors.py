"""Vectors: for some events, a checked score for each class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from streameval.arrays import Floats, Ints, Rows, constant, groups

#: The classes of a vector, in its order. An event without a vector has none.
Heading = tuple[str, ...]
#: So many scores stay in the processor's cache, along with what is worked out from them.
_BLOCK_SCORES = 1 << 15


@dataclass(frozen=True)
class Vectors:
    """A column. It takes 8 bytes a score, however much the events' classes differ.

    >>> vectors = Vectors.of([{"a": 0.25, "b": 0.75}, None, {"c": 1.0}])
    >>> vectors[np.array([2, 1, 0])].tolist()
    [{'c': 1.0}, None, {'a': 0.25, 'b': 0.75}]
    """

    #: Each only once. Some may be of no event.
    headings: Sequence[Heading]
    #: For each event, the code of its heading.
    heading: Ints
    #: Those of the first event, then those of the second, and so on.
    scores: Floats

    @classmethod
    def of(cls, vectors: Sequence[Mapping[str, float] | None]) -> "Vectors":
        codes: dict[Heading, int] = {}
        heading = [codes.setdefault(tuple(own or ()), len(codes)) for own in vectors]
        scores = chain.from_iterable(own.values() for own in vectors if own)
        return cls(list(codes), np.array(heading, np.int32), np.fromiter(scores, np.float64))

    @classmethod
    def alike(cls, heading: Heading, scores: Floats) -> "Vectors":
        """`scores` are by event and class."""
        return cls([heading], constant(0, len(scores)), scores.ravel())

    @classmethod
    def blank(cls, size: int) -> "Vectors":
        return cls.alike((), np.zeros((size, 0)))

    @classmethod
    def joined(cls, parts: Sequence["Vectors"]) -> "Vectors":
        codes: dict[Heading, int] = {}
        heading = []
        for part in parts:
            table = [codes.setdefault(own, len(codes)) for own in part.headings]
            heading.append(np.array(table, np.int32).take(part.heading))
        scores = np.concatenate([part.scores for part in parts])
        return cls(list(codes), np.concatenate(heading), scores)

    def __len__(self) -> int:
        return len(self.heading)

    def __getitem__(self, rows: Rows) -> "Vectors":
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        headings, heading = self.headings, self.heading[rows]
        if len(headings) > max(1, len(heading)):
            used, heading = np.unique(heading, return_inverse=True)
            headings = [headings[code] for code in used.tolist()]
        if self._matrix is not None:
            matrix = self._matrix
            own = matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)
            return Vectors(headings, heading, own.ravel())
        sizes = self.sizes[rows]
        places = (self.starts[rows] - sizes.cumsum() + sizes).repeat(sizes)
        places += np.arange(len(places))
        return Vectors(headings, heading, self.scores.take(places))

    @cached_property
    def widths(self) -> Ints:
        """By heading, how many classes it has."""
        return np.fromiter(map(len, self.headings), np.int64, len(self.headings))

    @cached_property
    def sizes(self) -> Ints:
        """By event, how many scores it has."""
        return self.widths.take(self.heading)

    @cached_property
    def starts(self) -> Ints:
        """By event, the place of its first score."""
        starts: Ints = self.sizes.cumsum() - self.sizes
        return starts

    def blocks(self) -> Iterator[tuple[Rows, Floats]]:
        """The events that have vectors, a few of one size at a time, with a row of scores each."""
        for size, own in groups(self.sizes):
            rows = np.arange(len(self))[own] if size else np.zeros(0, np.int64)
            step = 1 + _BLOCK_SCORES // max(1, size)
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                if self._matrix is not None:
                    yield part, self._matrix[part]
                else:
                    places = self.starts[rows[part], None] + np.arange(size)
                    yield rows[part], self.scores.take(places)

    def tolist(self) -> list[dict[str, float] | None]:
        scores = iter(self.scores.tolist())
        headings = map(self.headings.__getitem__, self.heading.tolist())
        return [dict(zip(own, islice(scores, len(own)), strict=True)) or None for own in headings]

    def item(self, row: int) -> dict[str, float] | None:
        return self[np.array([row])].tolist()[0]

    @cached_property
    def _matrix(self) -> Floats | None:
        """The scores by event and place, if all events have equally many."""
        if len(self.widths) and self.widths.min() == self.widths.max():
            return self.scores.reshape(len(self), self.widths[0])
        return None
