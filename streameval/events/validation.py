"""Validation: turns the raw columns of any source into valid events, and reports the invalid ones.

The readers of single columns all add to one dictionary, `invalid`. A row is rejected for the first
problem that is found in it, so the order of reading matters. Labels and models become integer
codes, with `BAD` (-1) for none. A label that awaits its prediction in a *join* has no model yet. An
*abstention* is an event without a prediction, and a *challenger* is an event's second prediction.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from streameval.arrays import Floats, Ints, Rows, constant, distinct, groups
from streameval.errors import Reason, RejectError, quote
from streameval.events.checks.extras import ExtrasReader
from streameval.events.checks.filter import Filter
from streameval.events.checks.ids import read_ids
from streameval.events.checks.numbers import VectorReader
from streameval.events.checks.scores import ScoreReader
from streameval.events.events import NO_EXTRAS, PLAIN_ROUTE, Events, Kind, Route, unknown
from streameval.events.labels import (
    INDICATORS,
    MISSING,
    PADDING,
    LabelRules,
    LabelSpec,
    SpecOf,
    label_of,
    least_merging,
    missing_error,
    reject_blanks,
)
from streameval.events.models import ModelNames, ModelReader, drop_long_challengers
from streameval.events.raw import (
    ABSENT,
    BAD,
    LABELS,
    Field,
    InvalidEvent,
    InvalidRows,
    RawColumns,
    Values,
    Vocabulary,
    are_blank,
    is_all_absent,
)
from streameval.events.tags.reader import TagReader, tagged_rows
from streameval.events.times import read_times

#: A batch that has any other column also goes through the `ExtrasReader`.
_BASIC_FIELDS = frozenset((*LABELS, Field.TIME, Field.MODEL, Field.ID, Field.SCORE))


class SourceSettings(NamedTuple):
    """The settings with which the events of one topic or file are validated."""

    #: The model of the events that name none.
    model: str
    route: Route = PLAIN_ROUTE
    filter: Filter | None = None
    #: The character that separates tags in text, in place of a comma, semicolon or bar.
    tag_delimiter: str | None = None
    #: The zone of the times that are written without one.
    zone: tzinfo = UTC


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
        #: How many models there may be.
        self.places = places
        #: While the state is over its memory budget, no new model is admitted.
        self.is_closed = False
        #: A model that is configured or restored is added here even beyond the limit.
        self.admitted: set[str] = set()

    @property
    def free(self) -> int:
        return 0 if self.is_closed else self.places - len(self.admitted)

    def admit(self, model: str) -> bool:
        """Admit a model if there is room, and tell whether it is among the admitted."""
        if self.free > 0:
            self.admitted.add(model)
        return model in self.admitted

    def lacking(self, codes: Ints, names: Sequence[str]) -> list[int]:
        """Return the distinct codes of those models that are not admitted."""
        if len(names) <= len(self.admitted) and self.admitted.issuperset(names):
            return []
        return [code for code in distinct(codes).tolist() if names[code] not in self.admitted]

    def enforce(self, codes: Ints, names: Sequence[str], invalid: InvalidRows) -> None:
        """Admit the new models of valid rows while there is room, and reject the others' rows."""
        if not self.lacking(codes, names):
            return
        rows = invalid.valid_rows(len(codes))
        models, first_rows = np.unique(codes[rows], return_index=True)
        in_order = models[first_rows.argsort()].tolist()
        refused = [code for code in in_order if not self.admit(names[code])]
        for row in rows[np.isin(codes[rows], refused)].tolist():
            detail = self.why_not(names[codes[row]])
            invalid[row] = InvalidEvent("too_many_models", Field.MODEL, detail)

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
        self._labels = _LabelReader(specs)
        self._models = ModelReader(history.names)
        self._extras = ExtrasReader()
        self._vector_readers: dict[int, VectorReader] = {}
        self._has_tags = any(spec.multi_label for spec in specs)
        #: The sources, by default model, in which the prediction field has been seen.
        self._with_predictions: set[str] = set()
        #: The truths that some model's aliases declare to be no label.
        self._blanks = {key for spec in specs for key, to in spec.side_aliases[0].items() if not to}
        self._is_padding_predicted = False

    def check(self, raw: RawColumns, source: SourceSettings, now: float) -> Validated:
        if self._labels.crowded:
            self._labels = _LabelReader(self._specs)
        raw.zone, ignored = source.zone, _NONE_IGNORED
        if source.filter:
            raw, origins, times = source.filter.split(raw, now)
            ignored = Ignored(origins, times)
        # Each part has an event for every raw row, and the rows to keep.
        parts: list[tuple[Events, Rows]] = []
        invalid_by_kind = []
        for kind in _kinds_in(raw):
            events, invalid, bad_challengers = self._read(kind, raw, source, now)
            if kind is Kind.PAIRS and source.route.allows_unlabelled:
                valid = invalid.valid_rows(len(raw))
                predictions = replace(events, kind=Kind.PREDICTIONS, truth=unknown(len(raw)))
                parts += [(predictions, valid), (events, valid[events.truth[valid] >= 0])]
            else:
                parts.append((events, invalid.valid_rows(len(raw)) if invalid else slice(None)))
            invalid_by_kind.append(invalid)
        if len(invalid_by_kind) == 2:
            invalid = _invalid_on_either_side(*invalid_by_kind)
        elif abstained := invalid.lacking(Field.PREDICTION):
            parts.append(_abstentions(events, sorted(abstained)))
        invalid |= bad_challengers
        problems = zip(raw.origins[list(invalid)].tolist(), invalid.values(), strict=True)
        batches = [part if isinstance(rows, slice) else part.take(rows) for part, rows in parts]
        kept_origins = [raw.origins[rows] for _, rows in parts]
        return Validated(batches, kept_origins, [*raw.invalid, *problems], ignored)

    def _read(
        self, kind: Kind, raw: RawColumns, source: SourceSettings, now: float
    ) -> tuple[Events, InvalidRows, dict[int, InvalidEvent]]:
        """Return an event for every row, the invalid rows, and valid rows with a bad challenger."""
        columns, route = raw.columns, source.route
        has_predictions = kind is not Kind.LABELS
        invalid = InvalidRows()
        truth = prediction = unknown(len(raw))
        models, names = self._read_models(kind, raw, source, invalid)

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
            for row in invalid.lacking(Field.TRUTH):
                del invalid[row]

        score = vector = None
        if has_predictions:
            # A prediction may be blank if there is a score to derive it from.
            predicted, scores = columns[Field.PREDICTION], columns.get(Field.SCORE)
            prediction = read(predicted, Field.PREDICTION, invalid, may_be_blank=scores is not None)
            if scores is not None:
                reader = ScoreReader(models, spec_of, prediction, vocabulary, self._vector_readers)
                scores = tags.predict(scores, prediction, reader, invalid) if tags else scores
                score, vector = (None, None) if scores is None else reader.read(scores, invalid)
                reject_blanks(predicted, Field.PREDICTION, prediction, invalid)
        blanked = {} if tags else self._blank_placeholders(truth, prediction, models, spec_of)
        if not route.allows_unlabelled:
            invalid |= blanked
        extras = NO_EXTRAS
        if not _BASIC_FIELDS.issuperset(columns):
            extras = self._extras.read(raw, invalid, is_joined=route.join is not None)
        if score is not None or vector is not None:
            extras = replace(extras, score=score, vector=vector)
        if not has_predictions:
            extras = replace(extras, confidence=None)
        if route.counts_abstentions and has_predictions:
            self._accept_abstentions(prediction, score, models, names, source.model, invalid)
        time = read_times(raw, now, invalid)
        ids = read_ids(raw, invalid) if Field.ID in columns else None
        if has_predictions and self._limit:
            self._limit.enforce(models, names, invalid)

        challenger = unknown(len(raw)) if route.challenger is not None and has_predictions else None
        problems = InvalidRows()
        if challenger is not None and Field.CHALLENGER in columns:
            challenger = read(
                columns[Field.CHALLENGER], Field.CHALLENGER, problems, may_be_blank=True
            )
            drop_long_challengers(challenger, models, names, route, problems)
        bad_challengers = {
            row: problem
            for row, problem in problems.items()
            if row not in invalid and problem.reason != "missing_field"
        }
        labels = tags.finish(truth, prediction, challenger) if tags else vocabulary.names
        events = Events(
            kind, labels, names, time, models, truth, prediction, ids, extras, route, challenger
        )
        return events, invalid, bad_challengers

    def _read_models(
        self, kind: Kind, raw: RawColumns, source: SourceSettings, invalid: InvalidRows
    ) -> tuple[Ints, Sequence[str]]:
        """Return a code for each row's model, and the names that the codes stand for."""
        if kind is Kind.LABELS:
            return unknown(len(raw)), ()
        models = self._models.models
        names_models = Field.MODEL in raw.columns or Field.VERSION in raw.columns
        if len(raw) and not names_models and not models.crowded:  # a shortcut for the usual case
            return constant(models.code(source.model), len(raw)), models.names
        if self._models.crowded:
            self._models = ModelReader(self._history.names)
        return self._models.read(raw, source.model, source.route.has_versions, invalid)

    def _blank_placeholders(
        self, truth: Ints, prediction: Ints, models: Ints, spec_of: SpecOf
    ) -> dict[int, InvalidEvent]:
        """Blank and return the rows whose truth means no label: by an alias, or as padding (-100).

        Padding is a class like any other once a model has predicted it.
        """
        labels = self._labels.vocabulary
        if (padding := labels.find(PADDING)) != BAD and not self._is_padding_predicted:
            is_predicted = bool((prediction == padding).any())
            self._is_padding_predicted = is_predicted or self._history.has_predicted(PADDING)
        blanked: dict[int, InvalidEvent] = {}
        for label in self._blanks if self._is_padding_predicted else self._blanks | {PADDING}:
            if (code := labels.find(label)) == BAD:
                continue
            detail = f"is {quote(label)}, which stands for none"
            problem = InvalidEvent("missing_field", Field.TRUTH, detail)
            rows = np.flatnonzero(truth == code)
            for model, group in groups(models[rows]):
                specs = self._specs if model < 0 else [spec_of(model)]
                if any(spec.is_no_label(label) for spec in specs):
                    truth[rows[group]] = BAD
                    blanked |= dict.fromkeys(rows[group].tolist(), problem)
        return blanked

    def _accept_abstentions(
        self,
        prediction: Ints,
        score: Floats | None,
        models: Ints,
        names: Sequence[str],
        source: str,
        invalid: InvalidRows,
    ) -> None:
        """Give the events without a prediction the class `__missing__`, so that they are wrong.

        If its model has never predicted, an event stays rejected in two cases: the source has never
        had the field, which may be misnamed; or the event has a score, and only lacks a threshold.
        """
        rows = invalid.lacking(Field.PREDICTION)
        if source not in self._with_predictions and (
            prediction.max(initial=BAD) != BAD or not all(invalid[row].misplaced for row in rows)
        ):
            self._with_predictions.add(source)
        predicting = set(distinct(models[prediction != BAD]).tolist()) if rows else set()
        for row in rows:
            has_score = score is not None and not np.isnan(score[row])
            model = models.item(row)
            has_predicted = model in predicting or self._history.has_events(names[model])
            if has_predicted or (source in self._with_predictions and not has_score):
                prediction[row] = self._labels.vocabulary.code(MISSING)
                del invalid[row]


def _kinds_in(raw: RawColumns) -> list[Kind]:
    """Return what the rows are. With an id, they go to a join as labels, predictions or both."""
    if Field.TRUTH not in raw.columns:
        return [Kind.PREDICTIONS]
    if Field.ID not in raw.columns:
        return [Kind.PAIRS]
    return [Kind.LABELS, Kind.PREDICTIONS] if Field.PREDICTION in raw.columns else [Kind.LABELS]


def _invalid_on_either_side(labels: InvalidRows, predictions: InvalidRows) -> InvalidRows:
    """Combine the problems of rows that were read as both. A row may lack one side, but not two."""
    invalid = InvalidRows()
    for row, problem in labels.items():
        if row in predictions or not problem.lacks(Field.TRUTH):
            invalid[row] = problem
    invalid |= {row: why for row, why in predictions.items() if not why.lacks(Field.PREDICTION)}
    return invalid


def _abstentions(events: Events, rows: list[int]) -> tuple[Events, Ints]:
    """Select the rows that were rejected for having no prediction, which drift detection counts."""
    columns = events.time, events.model, unknown(len(events)), unknown(len(events))
    abstentions = Events(Kind.ABSTENTIONS, (), events.models, *columns, route=events.route)
    return abstentions, np.array(rows)[events.time[rows] >= 0]


class _LabelReader:
    """Reads columns of labels into the codes of one vocabulary, each by its own model's rules."""

    def __init__(self, specs: Sequence[LabelSpec]) -> None:
        """`specs` are the label settings of all models, with the default first."""
        self._specs = specs
        default = specs[0]
        declared = frozenset().union(*(spec.rules.declared for spec in specs))
        #: The rules for a label that awaits a join. Its model, not yet known, reads it again.
        self._any_model = replace(least_merging(specs), declared=declared)
        self.vocabulary = Vocabulary(default.rules.key)
        others = {least_merging(specs), *(spec.spelling for spec in specs)} - {default.spelling}
        #: For any other rules than the default's, a vocabulary that shares the default's codes.
        self._by_spelling = {rules: self.vocabulary.sibling(rules.key) for rules in others}

    @property
    def crowded(self) -> bool:
        return self.vocabulary.crowded or any(other.crowded for other in self._by_spelling.values())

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
        if self._by_spelling and len(models):
            codes = self._encode_by_model(values, models, spec_of)
        else:
            codes = self.vocabulary.encode(values)
        if not len(codes) or codes.min() != BAD:
            return codes
        is_bad = codes == BAD
        bad = np.flatnonzero(is_bad & ~are_blank(values) if may_be_blank else is_bad).tolist()
        if len(bad) > 1 and is_all_absent(values):
            invalid.reject_all(bad, field, missing_error(ABSENT))
            return codes
        for row in bad:
            # A value that the default rules reject, such as 0.5, may be a model's declared class.
            try:
                codes[row] = self.vocabulary.code(self._key(values[row], models.item(row), spec_of))
            except RejectError as error:
                invalid.reject(row, field, error)
        return codes

    def _key(self, value: object, model: int, spec_of: SpecOf) -> str:
        """Normalise one label. Without a model, one-hot needs all models' classes to agree."""
        specs = self._specs if model < 0 else [spec_of(model)]
        first = specs[0]
        rules = self._any_model if model < 0 else first.rules
        if first.is_exact and isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
            return rules.spell(value)
        if first.is_exact or any(s.multi_label or s.classes != first.classes for s in specs):
            return rules.key(value)
        return rules.key(label_of(value, first.classes))

    def _encode_by_model(self, values: Values, models: Ints, spec_of: SpecOf) -> Ints:
        """Encode each row under the spelling rules of its own model."""
        by_spelling: dict[LabelRules, list[int]] = {}
        for model in distinct(models).tolist():
            spelling = least_merging(self._specs) if model < 0 else spec_of(model).spelling
            by_spelling.setdefault(spelling, []).append(model)
        (first, _), *others = by_spelling.items()
        codes = self._vocabulary_for(first).encode(values)
        for spelling, group in others:
            theirs = self._vocabulary_for(spelling).encode(values)
            codes = np.where(np.isin(models, group), theirs, codes)
        return codes

    def _vocabulary_for(self, spelling: LabelRules) -> Vocabulary:
        if spelling == self._specs[0].spelling:
            return self.vocabulary
        if spelling not in self._by_spelling:
            self._by_spelling[spelling] = self.vocabulary.sibling(spelling.key)
        return self._by_spelling[spelling]
