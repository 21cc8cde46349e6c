"""Validating a batch's scores, and deriving missing predictions by a threshold or by argmax.

Labels and models are integer codes, and `BAD` is the code for none. A *vector* is one event's
scores by class, its *heading* lists those classes, and a *grid* is a matrix of vectors.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows, distinct, groups, numbered
from streameval.errors import RejectError
from streameval.events.checks.numbers import MAX_SCORE, UNREADABLE, VectorReader, as_grid, numbers
from streameval.events.labels import LabelSpec, SpecOf
from streameval.events.raw import BAD, Field, InvalidRows, NumberMatrix, Values, Vocabulary, taken
from streameval.events.vectors import Vectors

_NO_THRESHOLD = "is missing; --threshold 0.5 would derive it from a probability, or 0 from a margin"
#: The largest relative error of a float32 that was printed with ten digits and parsed again.
_FLOAT32_DIGITS = 5e-10
#: Some rows of a batch, with their per-class scores.
_Part = tuple[Ints, Vectors]


@dataclass
class ScoreReader:
    """Reads the score column of one batch, under the settings of each row's model."""

    #: Each row's model, as a code.
    models: Ints
    spec_of: SpecOf
    #: Each row's prediction, as a code of `labels`. `read` fills in those that are `BAD`.
    predictions: Ints
    labels: Vocabulary
    #: A cache that outlives the batch, by the `id` of a `LabelSpec`.
    vector_readers: dict[int, VectorReader]

    def read(self, values: Values, invalid: InvalidRows) -> tuple[Floats, Vectors | None]:
        """Return the single and the per-class scores, and fill in blank predictions from them."""
        scores, vectors, bad = self.parse(values)
        if self.predictions.min(initial=0) == BAD:
            if vectors is not None:
                self._predict_the_highest(vectors, invalid)
            self._predict_by_threshold(scores, invalid)
        for row, problem in bad.items():  # a bad score only rejects an event without a prediction
            scores[row] = UNREADABLE
            is_otherwise_valid = row not in invalid or invalid[row].lacks(Field.PREDICTION)
            if self.predictions[row] == BAD and is_otherwise_valid:
                invalid.pop(row, None)
                invalid[row] = problem
        return scores, vectors

    def parse(self, values: Values) -> tuple[Floats, Vectors | None, InvalidRows]:
        """Return the single scores, the per-class scores, and the rows that are neither."""
        grid = as_grid(values)
        scores = numbers(values if grid is None else grid)
        # A row of several scores is no single number, so it has been read as -inf.
        several = np.flatnonzero(abs(scores) > MAX_SCORE)
        scores[several] = np.nan
        bad = InvalidRows()
        if not len(several):
            return scores, None, bad
        if len(several) < len(scores):
            grid = as_grid(taken(values, several))
        parts = [] if grid is None else list(self._read_grid(grid, several))
        if parts and len(parts[0][0]) == len(scores):  # the usual case: one part has every row
            return scores, parts[0][1], bad
        if len(rest := _rows_left(several, parts, len(scores))):
            parts.append(self._read_each(values, rest, bad))
        return scores, _in_order(parts, len(scores)), bad

    def _read_grid(self, grid: NumberMatrix, rows: Ints) -> Iterator[_Part]:
        """Read a matrix's valid rows in bulk. `_read_each` says what is wrong with the rest."""
        scores, is_good = grid.numbers, _rows_in_range(grid.numbers)
        for spec, group in self._by_spec(rows):
            reader, wanted = self._vector_reader(spec), is_good[group]
            if not (order := reader.order_of(grid)):
                continue
            heading, columns = order
            if grid.keys is None and not spec.declared:
                wanted = wanted & self._predicts_an_index(reader, len(heading), rows[group])
            kept = group if wanted.all() else np.arange(len(rows))[group][wanted]
            yield rows[kept], Vectors.alike(heading, scores[kept].take(columns, axis=1))

    def _read_each(self, values: Values, rows: Ints, bad: InvalidRows) -> _Part:
        vectors: dict[int, dict[str, float] | None] = {}
        for model, group in groups(self.models[rows]):
            reader = self._vector_reader(self.spec_of(model))
            for row in rows[group].tolist():
                code = self.predictions[row]
                prediction = None if code == BAD else self.labels.names[code]
                try:
                    vectors[row] = reader.read(values[row], prediction)
                except RejectError as error:
                    bad.reject(row, Field.SCORE, error)
        return np.fromiter(vectors, np.int64), Vectors.of(list(vectors.values()))

    def _predict_by_threshold(self, scores: Floats, invalid: InvalidRows) -> None:
        rows = self._take_derivable(~np.isnan(scores), invalid)
        for spec, group in self._by_spec(rows):
            if spec.threshold is None:
                error = RejectError("missing_field", _NO_THRESHOLD)
                invalid.reject_all(rows[group].tolist(), Field.PREDICTION, error)
            else:
                codes = map(self.labels.code, (spec.positive_key, spec.negative_key))
                is_positive = reaches(scores[rows[group]], spec.threshold, spec.logits)
                self.predictions[rows[group]] = np.where(is_positive, *codes)

    def _predict_the_highest(self, vectors: Vectors, invalid: InvalidRows) -> None:
        """Predict the class with the highest score, and of equal scores the first."""
        if not len(rows := self._take_derivable(vectors.sizes > 0, invalid)):
            return
        chosen = vectors if len(rows) == len(vectors) else vectors[rows]
        widest = int(chosen.widths.max())
        # A class is numbered `heading * widest + column`, so that each is looked up only once.
        highest = chosen.heading.astype(np.int64) * widest
        for part, scores in chosen.blocks():
            highest[part] += scores.argmax(axis=1)
        used, which = numbered(highest, len(chosen.headings) * widest)
        codes = [self.labels.code(chosen.headings[n // widest][n % widest]) for n in used.tolist()]
        self.predictions[rows] = np.take(codes, which)

    def _take_derivable(self, has_score: Bools, invalid: InvalidRows) -> Ints:
        """Return the rows that have a score and lack only a prediction, and make them valid."""
        wanted = has_score & (self.predictions == BAD)
        rows = np.fromiter(invalid, np.int64, len(invalid))
        for row in rows[wanted[rows]].tolist():
            if invalid[row].lacks(Field.PREDICTION):
                del invalid[row]
            else:
                wanted[row] = False
        return np.flatnonzero(wanted)

    def _predicts_an_index(self, reader: VectorReader, size: int, rows: Ints) -> Bools:
        """Tell for each row whether its prediction, if any, is an index of a list of this size."""
        codes, names = self.predictions[rows], self.labels.names
        table = np.ones(len(names) + 1, np.bool_)  # `BAD` takes the last
        for code in distinct(codes[codes != BAD]).tolist():
            table[code] = reader.is_index(names[code], size)
        return table.take(codes)

    def _by_spec(self, rows: Ints) -> Iterator[tuple[LabelSpec, Rows]]:
        """Group rows by their models' label settings, and yield each group's indices in `rows`."""
        models = self.models[rows]
        specs = {code: self.spec_of(code) for code in distinct(models).tolist()}
        if len(set(map(id, specs.values()))) == 1:
            yield specs[models.item(0)], slice(None)
            return
        # `table` maps each model to the first one that has the same settings.
        table = np.zeros(self.models.max(initial=0) + 1, np.int64)
        first: dict[int, int] = {}
        for code, spec in specs.items():
            table[code] = first.setdefault(id(spec), code)
        for code, group in groups(table.take(models)):
            yield specs[code], group

    def _vector_reader(self, spec: LabelSpec) -> VectorReader:
        if id(spec) not in self.vector_readers:
            self.vector_readers[id(spec)] = VectorReader(spec)
        return self.vector_readers[id(spec)]


def reaches(scores: Floats, threshold: float | Floats, are_logits: bool) -> Bools:
    """Tell whether each score is at least the threshold, which for logits is a probability.

    A score that equals the threshold rounded to float32 reaches it too, as it does in numpy.

    >>> reaches(np.array([0.7, 0.699999988079071, 0.69999999]), 0.7, False).tolist()
    [True, True, False]
    """
    with np.errstate(all="ignore"):
        cutoff = np.log(np.divide(threshold, 1 - threshold)) if are_logits else threshold
        rounded = np.asarray(cutoff, np.float32).astype(np.float64)
        slack = np.where(rounded < cutoff, _FLOAT32_DIGITS * abs(rounded), 0)
        is_reached: Bools = (scores >= cutoff) | (abs(scores - rounded) < slack)
    return is_reached


def _rows_in_range(scores: Floats) -> Bools:
    if scores.min(initial=0) >= -MAX_SCORE and scores.max(initial=0) <= MAX_SCORE:  # not with NaN
        return np.ones(len(scores), np.bool_)
    is_good: Bools = np.logical_and.reduce(abs(scores) <= MAX_SCORE, axis=1)
    return is_good


def _rows_left(rows: Ints, parts: Sequence[_Part], size: int) -> Ints:
    """Return those of the `rows` that are in no part, in a batch of this size."""
    is_other = np.ones(size, np.bool_)
    for done, _ in parts:
        is_other[done] = False
    return rows[is_other[rows]]


def _in_order(parts: Sequence[_Part], size: int) -> Vectors:
    """Combine the parts into one column for all rows. A row that is in no part has no scores."""
    if len(lacking := _rows_left(np.arange(size), parts, size)):
        parts = [*parts, (lacking, Vectors.blank(len(lacking)))]
    rows = np.concatenate([rows for rows, _ in parts])
    vectors = parts[0][1] if len(parts) == 1 else Vectors.joined([part for _, part in parts])
    return vectors[rows.argsort(kind="stable")] if (rows[1:] < rows[:-1]).any() else vectors
