"""What a model gives, with or without a label: classes, scores, and no answer at all."""

from dataclasses import dataclass, replace

import numpy as np

from streameval.arrays import Floats, Ints, Rows
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import Axis, TableSpec
from streameval.events.events import Kind
from streameval.events.tags.sets import Sets
from streameval.metrics.bins import RANKING_BINS, Bins

#: In the middle these are 0.025 wide.
SCORE_BINS = Bins(RANKING_BINS.edges[::8])
#: No window keeps these, and no event has a weight in them.
CLASSES = TableSpec("output_classes", (Axis.CLASS,), Kind.PREDICTIONS)
SCORES = TableSpec("output_scores", (len(SCORE_BINS),), Kind.PREDICTIONS)
ABSTENTIONS = TableSpec("abstentions", (1,), Kind.ABSTENTIONS)
#: Of a multi-label model, whose predictions the sum of `CLASSES` doesn't tell.
ANSWERS = TableSpec("output_sets", (1,), Kind.PREDICTIONS)
TABLES = (CLASSES, SCORES, ABSTENTIONS, ANSWERS)
#: In place of a prediction.
_NONE = -1
NO_TIMES = np.zeros(0)


@dataclass(frozen=True)
class Outputs:
    #: How many classes there are.
    classes: int
    time: Floats
    prediction: Ints
    #: The score, or else the confidence, or else NaN.
    score: Floats | None
    #: Of a multi-label model. Then `prediction` only tells the abstentions.
    tags: Sets | None = None

    def __len__(self) -> int:
        return len(self.time)

    @classmethod
    def of(cls, events: IndexedEvents, abstention: int | None) -> "Outputs":
        """`abstention` is the class that those have which count as wrong, if there is one."""
        if events.tags:
            return cls._of_tags(events, abstention)
        score, prediction = None, events.prediction
        if abstention:
            prediction = np.where(prediction == abstention, _NONE, prediction)
        if scores := events.scores:
            lacking = np.isnan(scores.score)
            score = (
                np.where(lacking, scores.confidence, scores.score)
                if lacking.any()
                else scores.score
            )
            if scores.margin is not None:  # it counts as 0 or 1, since the cut points lie between
                score = np.where(np.isfinite(scores.margin), scores.margin.clip(0, 1), score)
        return cls(events.sizes.classes, events.time, prediction, score)

    @classmethod
    def _of_tags(cls, events: IndexedEvents, abstention: int | None) -> "Outputs":
        rows, classes = events.predicted
        tags = Sets(np.bincount(rows, minlength=len(events)), classes)  # type: ignore[arg-type]
        prediction = np.zeros(len(events), np.int64)
        if abstention:
            prediction[tags.rows[classes == abstention]] = _NONE
            tags = tags.where(prediction[rows] != _NONE)
        return cls(events.sizes.classes, events.time, prediction, None, tags)

    @classmethod
    def none(cls, classes: int) -> "Outputs":
        return cls(classes, NO_TIMES, np.zeros(0, np.int64), None)

    def folded(self, classes: int) -> "Outputs":
        """With `__other__` in place of the classes from this index on."""
        if self.classes <= classes:
            return self
        tags = self.tags and Sets(self.tags.sizes, self.tags.items * (self.tags.items < classes))
        prediction = self.prediction * (self.prediction < classes)
        return replace(self, classes=classes, prediction=prediction, tags=tags)

    def take(self, rows: Rows) -> "Outputs":
        score = None if self.score is None else self.score[rows]
        tags = None if self.tags is None else self.tags[rows]
        return Outputs(self.classes, self.time[rows], self.prediction[rows], score, tags)

    def with_abstentions(self, times: Floats) -> "Outputs":
        """Each goes in at its time. Among events of the same time, they are spread evenly."""
        if not len(times):
            return self
        times, clock = np.sort(times), np.maximum.accumulate(self.time)
        first, last = clock.searchsorted(times), clock.searchsorted(times, "right")
        start, end = times.searchsorted(times), times.searchsorted(times, "right")
        places = first + (last - first) * (np.arange(len(times)) - start + 1) // (end - start)
        return Outputs(
            self.classes,
            np.insert(self.time, places, times),
            np.insert(self.prediction.astype(np.int64), places, _NONE),
            None if self.score is None else np.insert(self.score, places, np.nan),
            self.tags and Sets(np.insert(self.tags.sizes, places, 0), self.tags.items),
        )

    def count(self) -> Counts:
        return Counts(
            {spec: table[0] for spec, table in self.by_step(np.array([len(self)])).items()}
        )

    def by_step(self, lengths: Ints) -> dict[TableSpec, Floats]:
        """The tables, with a leading axis of steps that have so many events each."""
        steps = np.repeat(np.arange(len(lengths)), lengths) if len(lengths) > 1 else None

        def table(places: Ints, width: int, rows: Rows = slice(None)) -> Floats:
            """A place of -1 comes first."""
            places = places + 1 if steps is None else places + 1 + steps[rows] * (width + 1)
            sums = np.bincount(places, minlength=len(lengths) * (width + 1))
            return sums.reshape(len(lengths), -1).astype(np.float64)

        classes = table(self.prediction, self.classes)
        tables = {CLASSES: classes[:, 1:], ABSTENTIONS: classes[:, :1]}
        if self.tags is not None:
            tables[ANSWERS] = classes[:, 1:2]
            tables[CLASSES] = table(self.tags.items, self.classes, self.tags.rows)[:, 1:]
        if self.score is not None:
            lacking = np.isnan(self.score)
            if lacking.any():
                bins = np.where(lacking, _NONE, SCORE_BINS.of(np.nan_to_num(self.score)))
            else:
                bins = SCORE_BINS.of(self.score)
            tables[SCORES] = table(bins, len(SCORE_BINS))[:, 1:]
        return tables
