"""The intake: raw columns in, events and faults out. Every source of events passes through it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple, Protocol

import numpy as np

from streameval.arrays import Floats, Ints, Objects, Rows, distinct, groups
from streameval.errors import Reason, RejectError, quote
from streameval.events import times
from streameval.events.checks.extras import ExtrasReader
from streameval.events.checks.filter import Filter
from streameval.events.checks.ids import id_key, item_key, plain_ids
from streameval.events.checks.names import TOO_LONG, LabelReader, ModelReader, Models
from streameval.events.checks.scores import Given, ScoreReader
from streameval.events.checks.sides import Sides
from streameval.events.events import MISSING, PLAIN_ROUTE, Events, Extras, Kind, Route, unknown
from streameval.events.labels import MAX_LABEL_LENGTH, PADDING, is_missing
from streameval.events.models import Admission, ModelNames, challenger_of
from streameval.events.raw import LABELS, Fault, Faults, Field, RawColumns
from streameval.events.spec import LabelSpec
from streameval.events.tags.sides import TaggedSides, Tagging, tagged_rows
from streameval.events.vocabulary import BAD

MAX_SECONDS_AHEAD = 300
#: By kind, the fields that belong to the other side of a join.
_OTHER_SIDE: dict[Kind, tuple[Field, ...]] = {
    Kind.LABELS: (Field.PREDICTION, Field.SCORE, Field.CONFIDENCE),
    Kind.PREDICTIONS: (Field.TRUTH,),
}
#: Events for all rows, and the rows to keep. A slice is all of them.
_Part = tuple[Events, Rows]


class Channel(NamedTuple):
    """A topic or a file, as the intake sees it."""

    #: Of the events that name none.
    model: str
    route: Route = PLAIN_ROUTE
    filter: Filter | None = None
    #: What separates tags in text, if not the usual marks.
    tag_delimiter: str | None = None


class Ignored(NamedTuple):
    """The events that a filter has left out. A time is NaN if it is no good."""

    origins: Ints
    times: Floats


class Checked(NamedTuple):
    """What became of some raw columns."""

    events: list[Events]
    #: For each batch of `events`, where each came from.
    origins: list[Ints]
    #: By origin, each event that is rejected.
    faults: list[tuple[int, Fault]]
    ignored: Ignored = Ignored(np.zeros(0, np.int64), np.zeros(0))

    @property
    def rejected(self) -> Counter[Reason]:
        return Counter(fault.reason for _, fault in self.faults)


class Counted(Protocol):
    """What the intake needs to know of the events so far, some of which a state may have saved."""

    names: ModelNames

    def has_events(self, model: str) -> bool: ...

    def has_predicted(self, label: str) -> bool: ...


class Intake:
    def __init__(
        self,
        every: Sequence[LabelSpec],
        spec_of: Callable[[str], LabelSpec],
        admission: Admission | None,
        counted: Counted,
    ) -> None:
        """`every` begins with the default. Without `admission`, the events of every model pass."""
        self._counted = counted
        #: The channels in which a prediction's field has been found.
        self._answering: set[str] = set()
        #: The truths that any model's aliases say are no labels.
        self._blanks = {key for own in every for key, to in own.side_aliases[0].items() if not to}
        self._is_padding_predicted = False
        self._every, self._spec_of, self._admission = every, spec_of, admission
        self._labels, self._models = LabelReader(every, spec_of), ModelReader(counted.names)
        self._scores, self._extras = ScoreReader(spec_of), ExtrasReader()
        self._has_tags = any(own.multi_label for own in every)

    def check(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        """Rows that have an id are for a join."""
        if self._labels.crowded:
            self._labels = LabelReader(self._every, self._spec_of)
        if self._models.crowded:
            self._models = ModelReader(self._counted.names)
        check = self._check_sides if Field.ID in raw.columns else self._check_pairs
        if not channel.filter:
            return check(raw, channel, now)
        wanted, ignored = _filtered(raw, channel.filter, now)
        return check(wanted, channel, now)._replace(ignored=ignored)

    def _check_pairs(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        kind = Kind.PAIRS if Field.TRUTH in raw.columns else Kind.PREDICTIONS
        rows, faults, of_challengers = self._read(kind, raw, channel, now)
        parts: list[_Part]
        if kind is Kind.PAIRS and channel.route.allows_unlabelled:
            has_truth = np.flatnonzero(rows.truth >= 0)
            predictions = replace(rows, kind=Kind.PREDICTIONS, truth=unknown(len(rows)))
            good = _good_rows(len(raw), faults)
            parts = [(predictions, good), (rows, np.intersect1d(good, has_truth, True))]
        else:
            parts = [(rows, _good_rows(len(raw), faults) if faults else slice(None))]
        return _checked(raw, [*parts, *_abstentions(rows, faults)], faults | of_challengers)

    def _check_sides(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        """On a topic that has both sides of a join, a row is a label, a prediction or both."""
        sides: list[_Part] = []
        has_a_side = np.zeros(len(raw), np.bool_)
        found: list[tuple[int, Fault]] = []
        for kind, field in ((Kind.LABELS, Field.TRUTH), (Kind.PREDICTIONS, Field.PREDICTION)):
            if field in raw.columns:
                own = {c: values for c, values in raw.columns.items() if c not in _OTHER_SIDE[kind]}
                side = replace(raw, columns=own)
                rows, faults, of_challengers = self._read(kind, side, channel, now)
                sides.append((rows, _good_rows(len(raw), faults) if faults else slice(None)))
                has_a_side[sides[-1][1]] = True
                found += [*faults.items(), *of_challengers.items()]
        rejected: Faults = {}
        for row, fault in found:
            lacks_a_side = fault.reason == "missing_field" and fault.subject in LABELS
            if not lacks_a_side or not (has_a_side[row] or row in rejected):
                rejected[row] = fault
        if sides and sides[-1][0].kind is Kind.PREDICTIONS:
            sides += _abstentions(sides[-1][0], rejected)
        return _checked(raw, sides, rejected)

    def _read(
        self, kind: Kind, raw: RawColumns, channel: Channel, now: float
    ) -> tuple[Events, Faults, Faults]:
        """All rows, good or not, their faults, and those of second predictions in good rows.

        The order of the checks decides which fault a row has.
        """
        faults: Faults = {}
        route = channel.route
        truth = prediction = unknown(len(raw))
        models, scores = Models(unknown(len(raw)), ()), Given()
        if kind is not Kind.LABELS:
            models = self._models.read(raw, channel.model, route.has_versions, faults)
        sides = self._sides(raw, models, channel)
        if kind is not Kind.PREDICTIONS:
            truth = sides.read(Field.TRUTH, faults)
        if kind is Kind.PAIRS and route.allows_unlabelled:
            faults = {row: own for row, own in faults.items() if not _lacks(Field.TRUTH, own)}
        if kind is not Kind.LABELS:
            prediction, scores = sides.outputs(faults)
        if not isinstance(sides, TaggedSides):
            for row, fault in self._stand_ins(truth, prediction, models):
                truth[row] = BAD
                if not route.allows_unlabelled:
                    faults[row] = fault
        extras = self._extras.read(raw, scores, faults)
        if route.counts_abstentions and kind is not Kind.LABELS:
            self._count_abstentions(prediction, models, extras, channel, faults)
        time = _read_times(raw, now, faults)
        ids = _read_ids(raw, faults)
        if kind is not Kind.LABELS:
            self._admit(models, faults)
        challenger, of_challengers = None, Faults()
        if route.challenger is not None and kind is not Kind.LABELS:
            challenger, of_challengers = _read_challengers(raw, sides, models, route)
        labels = sides.finished(truth, prediction, *([] if challenger is None else [challenger]))
        columns = time, models.codes, truth, prediction, ids, extras
        events = Events(kind, labels, models.names, *columns, route, challenger)
        return (
            events,
            faults,
            {row: own for row, own in of_challengers.items() if row not in faults},
        )

    def _stand_ins(
        self, truth: Ints, prediction: Ints, models: Models
    ) -> Iterator[tuple[int, Fault]]:
        """The rows whose truth stands for no label: by an alias, or as padding.

        Padding is a class like any other once a model has predicted it.
        """
        labels = self._labels.labels
        if (padding := labels.find(PADDING)) != BAD and not self._is_padding_predicted:
            is_predicted = bool((prediction == padding).any())
            self._is_padding_predicted = is_predicted or self._counted.has_predicted(PADDING)
        for label in self._blanks if self._is_padding_predicted else self._blanks | {PADDING}:
            if (code := labels.find(label)) == BAD:
                continue
            fault = Fault("missing_field", Field.TRUTH, f"is {quote(label)}, which stands for none")
            rows = np.flatnonzero(truth == code)
            for model, own in groups(models.codes[rows]):
                specs = self._every if model < 0 else [self._spec_of(models.names[model])]
                if any(spec.is_no_label(label) for spec in specs):
                    yield from zip(rows[own].tolist(), repeat(fault))

    def _count_abstentions(
        self, prediction: Ints, models: Models, extras: Extras, channel: Channel, faults: Faults
    ) -> None:
        """Give the events without a prediction the class `__missing__`, so that they are wrong.

        As long as no event has had the field, its absence means that the field is misnamed. And
        an event with a score, of a model that has never predicted, only lacks a threshold. Those
        events stay rejected.
        """
        rows = [row for row, fault in faults.items() if _lacks(Field.PREDICTION, fault)]
        if channel.model not in self._answering and (
            prediction.max(initial=BAD) != BAD or not all(faults[row].misplaced for row in rows)
        ):
            self._answering.add(channel.model)
        is_found = channel.model in self._answering
        predicting = set(distinct(models.codes[prediction != BAD]).tolist()) if rows else set()
        for row in rows:
            has_score = extras.score is not None and not np.isnan(extras.score[row])
            code = models.codes.item(row)
            has_predicted = code in predicting or self._counted.has_events(models.names[code])
            if has_predicted or (is_found and not has_score):
                prediction[row] = self._labels.labels.code(MISSING)
                del faults[row]

    def _sides(self, raw: RawColumns, models: Models, channel: Channel) -> Sides:
        def spec_of(code: int) -> LabelSpec:
            return self._spec_of(channel.model if code < 0 else models.names[code])

        if self._has_tags and (is_tagged := tagged_rows(raw, models, spec_of)).any():
            tagging = Tagging(is_tagged, spec_of, channel.tag_delimiter)
            return TaggedSides(raw, models, self._labels, self._scores, tagging)
        return Sides(raw, models, self._labels, self._scores)

    def _admit(self, models: Models, faults: Faults) -> None:
        (codes, names), admission = models, self._admission
        if admission is None or not admission.lacking(codes, names):
            return
        rows = _good_rows(len(codes), faults)
        for row in rows[admission.refuse(codes[rows], names)].tolist():
            faults[row] = Fault(
                "too_many_models", Field.MODEL, admission.why_not(names[codes[row]])
            )


def _read_challengers(
    raw: RawColumns, sides: Sides, models: Models, route: Route
) -> tuple[Ints, Faults]:
    """A bad second prediction is a reject of its own, and its event still counts."""
    if Field.CHALLENGER not in raw.columns:
        return unknown(len(raw)), {}
    found: Faults = {}
    codes = sides.read(Field.CHALLENGER, found, may_be_blank=True)
    for code in distinct(models.codes).tolist():
        if len(challenger_of(models.names[code], route)) > MAX_LABEL_LENGTH:
            own = np.flatnonzero((models.codes == code) & (codes >= 0))
            codes[own] = -1
            found |= dict.fromkeys(own.tolist(), Fault("invalid_label", Field.CHALLENGER, TOO_LONG))
    return codes, {row: own for row, own in found.items() if own.reason != "missing_field"}


def _filtered(raw: RawColumns, wanted: Filter, now: float) -> tuple[RawColumns, Ignored]:
    """On a topic that has both sides of a join, a label alone always passes."""
    passes = wanted.passes(raw)
    if {Field.ID, *LABELS} <= raw.columns.keys():
        outputs = (
            raw.columns[own] for own in (Field.PREDICTION, Field.SCORE) if own in raw.columns
        )
        passes |= np.array([all(map(is_missing, own)) for own in zip(*outputs, strict=True)], bool)
    columns = {name: own for name, own in raw.columns.items() if name not in wanted.columns}
    raw = replace(raw, columns=columns)
    left_out = replace(
        raw, columns={Field.TIME: columns[Field.TIME]} if Field.TIME in columns else {}
    )
    left_out = left_out.take(np.flatnonzero(~passes))
    faults: Faults = {}
    times = _read_times(left_out, now, faults).copy()
    times[list(faults)] = np.nan
    return raw if passes.all() else raw.take(np.flatnonzero(passes)), Ignored(
        left_out.origins, times
    )


def _read_ids(raw: RawColumns, faults: Faults) -> Objects | None:
    if (values := raw.columns.get(Field.ID)) is None:
        return None
    if (plain := plain_ids(values)) is not None:
        keys = np.fromiter(plain, object, len(plain))
    else:
        keys = np.empty(len(values), object)
        for row, value in enumerate(values):
            try:
                keys[row] = id_key(value)
            except RejectError as error:
                faults.setdefault(row, Fault.of(error, Field.ID))
    for row, position in enumerate(raw.columns.get(Field.POSITION, ())):
        if isinstance(position, tuple) and row not in faults:
            keys[row] = item_key(keys[row], *position)
    return keys


def _read_times(raw: RawColumns, now: float, faults: Faults) -> Floats:
    values = raw.columns.get(Field.TIME)
    if values is not None:
        seconds = times.seconds(values)
    elif raw.default_times:
        seconds = raw.default_times()
    else:
        return np.full(len(raw), now)
    if not len(raw) or 0 <= seconds.min() <= seconds.max() <= now:  # false with a NaN among them
        return seconds
    if raw.default_times is not None and values is not None and np.isnan(seconds).any():
        seconds = np.where(np.isnan(seconds), raw.default_times(), seconds)
    for row in np.flatnonzero((seconds < 0) | np.isinf(seconds)).tolist():
        value = seconds[row] if values is None else values[row]
        shown = f"a {type(value).__name__}" if isinstance(value, list | dict) else quote(value)
        detail = f"{shown} is not RFC 3339 text or an epoch number from 1970 on"
        faults.setdefault(row, Fault("invalid_time", Field.TIME, detail))
    for row in np.flatnonzero(seconds > now + MAX_SECONDS_AHEAD).tolist():
        detail = f"is {seconds[row] - now:.0f} s ahead; check the producer's clock and time zone"
        faults.setdefault(row, Fault("future_time", Field.TIME, detail))
    return np.fmin(seconds, now)


def _by_origin(raw: RawColumns, faults: Faults) -> list[tuple[int, Fault]]:
    origins = raw.origins[list(faults)].tolist()
    return [*raw.faults, *zip(origins, faults.values(), strict=True)]


def _lacks(field: Field, fault: Fault) -> bool:
    return fault.reason == "missing_field" and fault.subject is field


def _abstentions(rows: Events, faults: Faults) -> list[_Part]:
    lacking = sorted(row for row, fault in faults.items() if _lacks(Field.PREDICTION, fault))
    if not lacking:
        return []
    nothing = unknown(len(rows))
    events = Events(Kind.ABSTENTIONS, (), rows.models, rows.time, rows.model, nothing, nothing)
    events = replace(events, route=rows.route)
    return [(events, np.array(lacking)[rows.time[lacking] >= 0])]


def _checked(raw: RawColumns, parts: Sequence[_Part], faults: Faults) -> Checked:
    events = [own if isinstance(rows, slice) else own.take(rows) for own, rows in parts]
    return Checked(events, [raw.origins[rows] for _, rows in parts], _by_origin(raw, faults))


def _good_rows(size: int, faults: Faults) -> Ints:
    return np.delete(np.arange(size), list(faults))
