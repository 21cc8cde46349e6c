"""Validation: turns the raw columns of any source into valid events, and reports the invalid ones.

The readers of single columns all add to one dictionary, `invalid`. A row is rejected for the first
problem that is found in it, so the order of reading matters. Labels and models become integer
codes, with `BAD` (-1) for none. A label that awaits its prediction in a *join* has no model yet. An
*abstention* is an event without a prediction, and a *challenger* is an event's second prediction.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from operator import countOf
from typing import NamedTuple, Protocol

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows, constant, distinct, groups
from streameval.errors import Reason, RejectError, quote
from streameval.events.checks.extras import ExtrasReader
from streameval.events.checks.filter import Filter
from streameval.events.checks.ids import read_ids
from streameval.events.checks.numbers import VectorReader
from streameval.events.checks.scores import ScoreReader
from streameval.events.events import PLAIN_ROUTE, Events, Extras, Kind, Route, unknown
from streameval.events.labels import (
    INDICATORS,
    MAX_LABEL_LENGTH,
    MISSING,
    PADDING,
    LabelRules,
    LabelSpec,
    SpecOf,
    label_of,
    loosest,
    missing_error,
    reject_blanks,
)
from streameval.events.models import TOO_LONG, ModelNames, ModelReader, challenger_of
from streameval.events.raw import (
    ABSENT,
    BAD,
    LABELS,
    Coded,
    Field,
    InvalidEvent,
    InvalidRows,
    RawColumns,
    Values,
    Vocabulary,
)
from streameval.events.tags.reader import TagReader, tagged_rows
from streameval.events.times import read_times

#: For each side of a join, the fields that belong to the other side.
_OTHER_SIDE: dict[Kind, tuple[Field, ...]] = {
    Kind.LABELS: (Field.PREDICTION, Field.SCORE, Field.CONFIDENCE),
    Kind.PREDICTIONS: (Field.TRUTH,),
}
#: A batch that has any other column also goes through the `ExtrasReader`.
_BASIC_FIELDS = frozenset((*LABELS, Field.TIME, Field.MODEL, Field.ID, Field.SCORE))
_MODEL_FIELDS = (Field.MODEL, Field.VERSION)
#: An event for every raw row, and the rows to keep. A slice keeps them all.
_Selection = tuple[Events, Rows]


class SourceSettings(NamedTuple):
    """The settings with which the events of one topic or file are validated."""

    #: The model of the events that name none.
    model: str
    route: Route = PLAIN_ROUTE
    filter: Filter | None = None
    #: The character that separates tags in text, in place of a comma, semicolon or bar.
    tag_delimiter: str | None = None


class Ignored(NamedTuple):
    """The events that `--where` has left out. A time is NaN if it is invalid."""

    origins: Ints
    times: Floats


_NONE_IGNORED = Ignored(np.zeros(0, np.int64), np.zeros(0))


class Validated(NamedTuple):
    """The result of validating one batch: its valid events by kind, and its invalid ones."""

    events: list[Events]
    #: For each batch in `events`, the message index or line that each event came from.
    origins: list[Ints]
    #: The invalid events, each with its message index or line.
    invalid: list[tuple[int, InvalidEvent]]
    ignored: Ignored = _NONE_IGNORED

    @property
    def rejected(self) -> Counter[Reason]:
        return Counter(problem.reason for _, problem in self.invalid)


class EventHistory(Protocol):
    """What validation needs to know of the events counted so far, in this run or earlier ones."""

    names: ModelNames

    def has_events(self, model: str) -> bool: ...

    def has_predicted(self, label: str) -> bool: ...


class ModelLimit:
    """The cardinality limit on models. New ones are admitted in order until it is reached."""

    def __init__(self, places: int) -> None:
        self.places = places
        #: While the state is over its memory budget, no new model is admitted.
        self.is_closed = False
        #: A model that is configured or restored is added here even beyond the limit.
        self.admitted: set[str] = set()

    @property
    def free(self) -> int:
        return 0 if self.is_closed else self.places - len(self.admitted)

    def admit(self, model: str) -> bool:
        if self.free > 0:
            self.admitted.add(model)
        return model in self.admitted

    def lacking(self, codes: Ints, names: Sequence[str]) -> list[int]:
        if len(names) <= len(self.admitted) and self.admitted.issuperset(names):
            return []
        return [code for code in distinct(codes).tolist() if names[code] not in self.admitted]

    def enforce(self, codes: Ints, names: Sequence[str], invalid: InvalidRows) -> None:
        """Admit the new models of valid rows while there is room, and reject the others' rows."""
        if not self.lacking(codes, names):
            return
        rows = _valid_rows(len(codes), invalid)
        asking, first = np.unique(codes[rows], return_index=True)
        refused = [code for code in asking[first.argsort()].tolist() if not self.admit(names[code])]
        for row in rows[np.isin(codes[rows], refused)].tolist():
            invalid[row] = InvalidEvent(
                "too_many_models", Field.MODEL, self.why_not(names[codes[row]])
            )

    def why_not(self, model: str) -> str:
        limit = "--max-state-size" if self.is_closed else f"--max-models {self.places}"
        return f"{quote(model)} is past {limit}; raise that, or check --model-field"


class Validator:
    """Validates batches of raw columns. It counts nothing, so a caller may drop the result."""

    def __init__(
        self,
        specs: Sequence[LabelSpec],
        spec_of: Callable[[str], LabelSpec],
        limit: ModelLimit | None,
        history: EventHistory,
    ) -> None:
        """`specs` are all label settings, the default first. `spec_of` gives a model's by name."""
        self._specs, self._spec_of, self._limit, self._history = specs, spec_of, limit, history
        self._labels, self._models = _LabelReader(specs), ModelReader(history.names)
        self._extras = ExtrasReader()
        self._vector_readers: dict[int, VectorReader] = {}
        self._has_tags = any(spec.multi_label for spec in specs)
        #: The sources, by default model, in which the prediction field has been seen.
        self._with_predictions: set[str] = set()
        #: The truths that some model's aliases declare to be no label.
        self._blanks = {key for spec in specs for key, to in spec.side_aliases[0].items() if not to}
        self._is_padding_predicted = False

    def check(self, raw: RawColumns, source: SourceSettings, now: float) -> Validated:
        """Validate one batch. If it has an id column, its rows are the input of a join."""
        if self._labels.crowded:
            self._labels = _LabelReader(self._specs)
        ignored = _NONE_IGNORED
        if source.filter:
            raw, origins, times = source.filter.split(raw, now)
            ignored = Ignored(origins, times)
        read = self._read_join_input if Field.ID in raw.columns else self._read_pairs
        parts, invalid = read(raw, source, now)
        return Validated(
            [events if isinstance(rows, slice) else events.take(rows) for events, rows in parts],
            [raw.origins[rows] for _, rows in parts],
            [
                *raw.invalid,
                *zip(raw.origins[list(invalid)].tolist(), invalid.values(), strict=True),
            ],
            ignored,
        )

    def _read_pairs(
        self, raw: RawColumns, source: SourceSettings, now: float
    ) -> tuple[list[_Selection], InvalidRows]:
        """Read rows that need no join: each has a prediction, and as a rule its truth too."""
        kind = Kind.PAIRS if Field.TRUTH in raw.columns else Kind.PREDICTIONS
        events, invalid, bad_challengers = self._read(kind, raw, source, now)
        parts: list[_Selection]
        if kind is Kind.PAIRS and source.route.allows_unlabelled:
            has_truth, valid = np.flatnonzero(events.truth >= 0), _valid_rows(len(raw), invalid)
            predictions = replace(events, kind=Kind.PREDICTIONS, truth=unknown(len(events)))
            parts = [(predictions, valid), (events, np.intersect1d(valid, has_truth, True))]
        else:
            parts = [(events, _valid_rows(len(raw), invalid) if invalid else slice(None))]
        return parts + _abstentions(events, invalid), invalid | bad_challengers

    def _read_join_input(
        self, raw: RawColumns, source: SourceSettings, now: float
    ) -> tuple[list[_Selection], InvalidRows]:
        """Read rows that have ids. Each may be a label, a prediction or both."""
        sides: list[_Selection] = []
        has_a_side = np.zeros(len(raw), np.bool_)
        found: list[tuple[int, InvalidEvent]] = []
        for kind, field in ((Kind.LABELS, Field.TRUTH), (Kind.PREDICTIONS, Field.PREDICTION)):
            if field in raw.columns:
                kept = {
                    c: values for c, values in raw.columns.items() if c not in _OTHER_SIDE[kind]
                }
                side = replace(raw, columns=kept)
                events, invalid, bad_challengers = self._read(kind, side, source, now)
                sides.append((events, _valid_rows(len(raw), invalid) if invalid else slice(None)))
                has_a_side[sides[-1][1]] = True
                found += [*invalid.items(), *bad_challengers.items()]
        rejected: InvalidRows = {}
        for row, problem in found:
            if not problem.lacks(*LABELS) or not (has_a_side[row] or row in rejected):
                rejected[row] = problem
        if sides and sides[-1][0].kind is Kind.PREDICTIONS:
            sides += _abstentions(sides[-1][0], rejected)
        return sides, rejected

    def _read(
        self, kind: Kind, raw: RawColumns, source: SourceSettings, now: float
    ) -> tuple[Events, InvalidRows, InvalidRows]:
        """Return an event for every row, the invalid rows, and valid rows with a bad challenger."""
        columns, route, has_output = raw.columns, source.route, kind is not Kind.LABELS
        invalid: InvalidRows = {}
        truth = prediction = unknown(len(raw))
        models, names = self._read_models(raw, source, invalid) if has_output else (truth, ())

        def spec_of(model: int) -> LabelSpec:
            return self._spec_of(source.model if model < 0 else names[model])

        tags, vocabulary = None, self._labels.vocabulary
        read: Callable[..., Ints] = partial(self._labels.read, models=models, spec_of=spec_of)
        if self._has_tags and (is_tagged := tagged_rows(raw, models, spec_of)).any():
            tags = TagReader(is_tagged, models, spec_of, vocabulary, read, source.tag_delimiter)
            read = tags.read
        if kind is not Kind.PREDICTIONS:
            truth = read(columns[Field.TRUTH], Field.TRUTH, invalid)
        if kind is Kind.PAIRS and route.allows_unlabelled:
            invalid = {row: why for row, why in invalid.items() if not why.lacks(Field.TRUTH)}

        score = vector = None
        if has_output:
            # A prediction may be blank if there is a score to derive it from.
            predicted, scores = columns[Field.PREDICTION], columns.get(Field.SCORE)
            prediction = read(predicted, Field.PREDICTION, invalid, scores is not None)
            if scores is not None:
                reader = ScoreReader(models, spec_of, prediction, vocabulary, self._vector_readers)
                scores = tags.predict(scores, prediction, reader, invalid) if tags else scores
                score, vector = (None, None) if scores is None else reader.read(scores, invalid)
                reject_blanks(predicted, Field.PREDICTION, prediction, invalid)
        for row, problem in () if tags else self._placeholders(truth, prediction, models, spec_of):
            truth[row] = BAD
            if not route.allows_unlabelled:
                invalid[row] = problem
        optional = {} if _BASIC_FIELDS.issuperset(columns) else self._extras.read(raw, invalid)
        if route.counts_abstentions and has_output:
            self._count_abstentions(prediction, score, models, names, source, invalid)
        time = read_times(raw, now, invalid)
        ids = read_ids(raw, invalid) if Field.ID in columns else None
        if has_output and self._limit:
            self._limit.enforce(models, names, invalid)

        challenger, bad_challengers = None, InvalidRows()
        if route.challenger is not None and has_output:
            challenger = unknown(len(raw))
            if Field.CHALLENGER in columns:
                challenger = read(
                    columns[Field.CHALLENGER], Field.CHALLENGER, bad_challengers, True
                )
                bad_challengers |= _drop_long_names(challenger, models, names, route)
        bad_challengers = {
            row: problem
            for row, problem in bad_challengers.items()
            if row not in invalid and problem.reason != "missing_field"
        }
        labels = tags.finish(truth, prediction, challenger) if tags else vocabulary.names
        extras = Extras(score, vector, **optional)
        values = time, models, truth, prediction, ids, extras, route, challenger
        return Events(kind, labels, names, *values), invalid, bad_challengers

    def _read_models(
        self, raw: RawColumns, source: SourceSettings, invalid: InvalidRows
    ) -> tuple[Ints, Sequence[str]]:
        """Return a code for each row's model, and the names that the codes stand for."""
        models = self._models.models
        if len(raw) and not models.crowded and raw.columns.keys().isdisjoint(_MODEL_FIELDS):
            return constant(models.code(source.model), len(raw)), models.names
        if self._models.crowded:
            self._models = ModelReader(self._history.names)
        return self._models.read(raw, source.model, source.route.has_versions, invalid)

    def _placeholders(
        self, truth: Ints, prediction: Ints, models: Ints, spec_of: SpecOf
    ) -> Iterator[tuple[int, InvalidEvent]]:
        """Yield the rows whose truth stands for no label, by an alias or as the padding `-100`.

        Padding is a class like any other once a model has predicted it.
        """
        labels = self._labels.vocabulary
        if (padding := labels.find(PADDING)) != BAD and not self._is_padding_predicted:
            is_predicted = bool((prediction == padding).any())
            self._is_padding_predicted = is_predicted or self._history.has_predicted(PADDING)
        for label in self._blanks if self._is_padding_predicted else self._blanks | {PADDING}:
            if (code := labels.find(label)) == BAD:
                continue
            detail = f"is {quote(label)}, which stands for none"
            problem, rows = (
                InvalidEvent("missing_field", Field.TRUTH, detail),
                np.flatnonzero(truth == code),
            )
            for model, group in groups(models[rows]):
                specs = self._specs if model < 0 else [spec_of(model)]
                if any(spec.is_no_label(label) for spec in specs):
                    yield from zip(rows[group].tolist(), repeat(problem))

    def _count_abstentions(
        self,
        prediction: Ints,
        score: Floats | None,
        models: Ints,
        names: Sequence[str],
        source: SourceSettings,
        invalid: InvalidRows,
    ) -> None:
        """Give the events without a prediction the class `__missing__`, so that they are wrong.

        If its model has never predicted, an event stays rejected in two cases: the source has never
        had the field, which may be misnamed; or the event has a score, and only lacks a threshold.
        """
        rows = [row for row, problem in invalid.items() if problem.lacks(Field.PREDICTION)]
        if source.model not in self._with_predictions and (
            prediction.max(initial=BAD) != BAD or not all(invalid[row].misplaced for row in rows)
        ):
            self._with_predictions.add(source.model)
        is_found = source.model in self._with_predictions
        predicting = set(distinct(models[prediction != BAD]).tolist()) if rows else set()
        for row in rows:
            has_score = score is not None and not np.isnan(score[row])
            code = models.item(row)
            has_predicted = code in predicting or self._history.has_events(names[code])
            if has_predicted or (is_found and not has_score):
                prediction[row] = self._labels.vocabulary.code(MISSING)
                del invalid[row]


def _drop_long_names(
    challenger: Ints, models: Ints, names: Sequence[str], route: Route
) -> InvalidRows:
    """Blank and report the challenger predictions whose model would get too long a name."""
    invalid: InvalidRows = {}
    for model in distinct(models).tolist():
        if len(challenger_of(names[model], route)) > MAX_LABEL_LENGTH:
            rows = np.flatnonzero((models == model) & (challenger >= 0))
            challenger[rows] = BAD
            problem = InvalidEvent("invalid_label", Field.CHALLENGER, TOO_LONG)
            invalid |= dict.fromkeys(rows.tolist(), problem)
    return invalid


def _abstentions(events: Events, invalid: InvalidRows) -> list[_Selection]:
    """Select the rows that were rejected for having no prediction, which drift detection counts."""
    lacking = sorted(row for row, problem in invalid.items() if problem.lacks(Field.PREDICTION))
    if not lacking:
        return []
    columns = events.time, events.model, unknown(len(events)), unknown(len(events))
    abstentions = Events(Kind.ABSTENTIONS, (), events.models, *columns, route=events.route)
    return [(abstentions, np.array(lacking)[events.time[lacking] >= 0])]


def _valid_rows(size: int, invalid: InvalidRows) -> Ints:
    return np.delete(np.arange(size), list(invalid))


class _LabelReader:
    """Reads columns of labels into the codes of one vocabulary, each by its own model's rules."""

    def __init__(self, specs: Sequence[LabelSpec]) -> None:
        """`specs` are the label settings of all models, with the default first."""
        self._specs, default = specs, specs[0]
        self._default_spelling = default.spelling
        declared = frozenset().union(*(spec.rules.declared for spec in specs))
        #: The rules for a label that awaits a join. Its model, not yet known, reads it again.
        self._any_model = replace(loosest(specs), declared=declared)
        self.vocabulary = Vocabulary(default.rules.key)
        others = {loosest(specs), *(spec.spelling for spec in specs)} - {default.spelling}
        self._by_spelling = {rules: self.vocabulary.sibling(rules.key) for rules in others}

    @property
    def crowded(self) -> bool:
        return any(each.crowded for each in (self.vocabulary, *self._by_spelling.values()))

    def read(
        self,
        values: Values,
        field: Field,
        invalid: InvalidRows,
        may_be_blank: bool = False,
        *,
        models: Ints,
        spec_of: SpecOf,
    ) -> Ints:
        """Return a code for each label, or `BAD`, and add the bad rows to `invalid`.

        With `may_be_blank`, an absent or null label is `BAD` but doesn't make its row invalid.
        """
        codes = self.vocabulary.encode(values)
        if self._by_spelling:
            codes = self._respelled(values, codes, models, spec_of)
        if not len(codes) or codes.min() != BAD:
            return codes
        is_bad = codes == BAD
        bad = np.flatnonzero(is_bad & ~_are_blank(values) if may_be_blank else is_bad).tolist()
        if len(bad) > 1 and _is_all_absent(values):
            invalid |= dict.fromkeys(bad, InvalidEvent.of(missing_error(ABSENT), field)) | invalid
            return codes
        for row in bad:
            # A value that the default rules reject, such as 0.5, may be a model's declared class.
            try:
                codes[row] = self.vocabulary.code(self._key(values[row], models.item(row), spec_of))
            except RejectError as error:
                invalid.setdefault(row, InvalidEvent.of(error, field))
        return codes

    def _key(self, value: object, model: int, spec_of: SpecOf) -> str:
        """Normalise one label. Without a model, one-hot needs all models' classes to agree."""
        specs = self._specs if model < 0 else [spec_of(model)]
        rules, first = self._any_model if model < 0 else specs[0].rules, specs[0]
        if first.is_exact and isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
            return rules.spell(value)
        if first.is_exact or any(s.multi_label or s.classes != first.classes for s in specs):
            return rules.key(value)
        return rules.key(label_of(value, first.classes))

    def _respelled(self, values: Values, codes: Ints, models: Ints, spec_of: SpecOf) -> Ints:
        """Encode again the rows of the models whose spelling rules differ from the default's."""
        by_spelling: dict[LabelRules, list[int]] = {}
        for model in distinct(models).tolist():
            spelling = loosest(self._specs) if model < 0 else spec_of(model).spelling
            by_spelling.setdefault(spelling, []).append(model)
        for spelling, group in by_spelling.items():
            if spelling != self._default_spelling:
                if spelling not in self._by_spelling:
                    self._by_spelling[spelling] = self.vocabulary.sibling(spelling.key)
                theirs = self._by_spelling[spelling].encode(values)
                codes = np.where(np.isin(models, group), theirs, codes)
        return codes


def _are_blank(values: Values) -> Bools:
    if isinstance(values, Coded):
        return _are_blank(values.distinct).take(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return np.zeros(len(values), np.bool_)
    return np.frombuffer(bytes([value is ABSENT or value is None for value in values]), np.bool_)


def _is_all_absent(values: Values) -> bool:
    return isinstance(values, list) and countOf(map(id, values), id(ABSENT)) == len(values)
