"""A column that holds a score for each class of each event, as `predict_proba` gives them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from streameval.arrays import Floats, Ints, Rows, constant, groups

#: The classes that an event's scores belong to, in order. It is empty without scores.
Heading = tuple[str, ...]
#: This many scores fit in the processor's cache, along with what is computed from them.
_BLOCK_SCORES = 1 << 15


@dataclass(frozen=True)
class Vectors:
    """Per-class scores in one flat array, 8 bytes each, however much the events' classes differ.

    >>> vectors = Vectors.of([{"a": 0.25, "b": 0.75}, None, {"c": 1.0}])
    >>> vectors[np.array([2, 1, 0])].tolist()
    [{'c': 1.0}, None, {'a': 0.25, 'b': 0.75}]
    """

    #: The distinct lists of classes. Some may belong to no event.
    headings: Sequence[Heading]
    #: For each event, its index in `headings`.
    heading: Ints
    #: The scores of the first event, then those of the second, and so on.
    scores: Floats

    @classmethod
    def of(cls, vectors: Sequence[Mapping[str, float] | None]) -> "Vectors":
        codes: dict[Heading, int] = {}
        heading = [codes.setdefault(tuple(vector or ()), len(codes)) for vector in vectors]
        scores = chain.from_iterable(vector.values() for vector in vectors if vector)
        return cls(list(codes), np.array(heading, np.int32), np.fromiter(scores, np.float64))

    @classmethod
    def alike(cls, heading: Heading, scores: Floats) -> "Vectors":
        """Build the column from a matrix with a row for each event and a column for each class."""
        return cls([heading], constant(0, len(scores)), scores.ravel())

    @classmethod
    def blank(cls, size: int) -> "Vectors":
        return cls.alike((), np.zeros((size, 0)))

    @classmethod
    def joined(cls, parts: Sequence["Vectors"]) -> "Vectors":
        codes: dict[Heading, int] = {}
        heading = []
        for part in parts:
            table = [codes.setdefault(classes, len(codes)) for classes in part.headings]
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
            kept = matrix[rows] if isinstance(rows, slice) else matrix.take(rows, axis=0)
            return Vectors(headings, heading, kept.ravel())
        sizes = self.sizes[rows]
        # Each score's new index, plus the distance by which its event has moved, is its old index.
        indices = (self.starts[rows] - sizes.cumsum() + sizes).repeat(sizes)
        indices += np.arange(len(indices))
        return Vectors(headings, heading, self.scores.take(indices))

    @cached_property
    def widths(self) -> Ints:
        """The number of classes in each heading."""
        return np.fromiter(map(len, self.headings), np.int64, len(self.headings))

    @cached_property
    def sizes(self) -> Ints:
        """The number of scores of each event."""
        if self._matrix is not None:
            return constant(self._matrix.shape[1], len(self))
        return self.widths.take(self.heading)

    @cached_property
    def starts(self) -> Ints:
        """The index of each event's first score."""
        starts: Ints = self.sizes.cumsum() - self.sizes
        return starts

    def blocks(self) -> Iterator[tuple[Rows, Floats]]:
        """Yield the events that have scores in small blocks of one width, as rows and a matrix."""
        for size, group in groups(self.sizes):
            rows = np.arange(len(self))[group] if size else np.zeros(0, np.int64)
            step = 1 + _BLOCK_SCORES // max(1, size)
            for start in range(0, len(rows), step):
                part = slice(start, start + step)
                if self._matrix is not None:
                    yield part, self._matrix[part]
                else:
                    indices = self.starts[rows[part], None] + np.arange(size)
                    yield rows[part], self.scores.take(indices)

    def tolist(self) -> list[dict[str, float] | None]:
        scores = iter(self.scores.tolist())
        headings = map(self.headings.__getitem__, self.heading.tolist())
        return [
            dict(zip(keys, islice(scores, len(keys)), strict=True)) or None for keys in headings
        ]

    def item(self, row: int) -> dict[str, float] | None:
        return self[np.array([row])].tolist()[0]

    @cached_property
    def _matrix(self) -> Floats | None:
        """The scores with a row for each event, or None unless all events have equally many."""
        widths = set(map(len, self.headings))
        return self.scores.reshape(len(self), *widths) if len(widths) == 1 else None
