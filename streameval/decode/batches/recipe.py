"""Which paths to read from messages with some keys, and how those make raw columns.

It does for whole columns what the general way does for one message.
"""

from collections.abc import Collection, Sequence
from functools import cached_property
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Bools
from streameval.decode.batches import columns
from streameval.decode.batches.columns import Found, UnfitError
from streameval.decode.fields import Fields, Path, loose
from streameval.decode.lists import is_list_of_lists
from streameval.decode.messages import envelopes
from streameval.decode.messages.defaults import Defaults
from streameval.decode.messages.envelopes import BASE64, CAPTURE, CHANGE_TIME, DELETED, Envelope
from streameval.events.labels import UNAVAILABLE
from streameval.events.raw import ABSENT, Column, Field, Values

_BEFORE, _OPERATION = ("before",), ("op",)
#: What each envelope has to say about its row.
_OWN_PATHS: dict[Envelope, list[Path]] = {
    Envelope.NONE: [],
    Envelope.CHANGE: [_OPERATION, CHANGE_TIME],
    Envelope.FLATTENED: [(DELETED,)],
}


class Outline(NamedTuple):
    """What some messages have in common."""

    envelope: Envelope
    #: Whether they are inside Connect's wrapper.
    is_wrapped: bool
    #: Each event's keys are among these.
    keys: Sequence[str]

    @property
    def aliases(self) -> tuple[str, ...]:
        """The keys by which a flag's path may begin outside the event."""
        if self.envelope is Envelope.CHANGE:
            return "payload", "source", "after"
        return ("payload",) if self.is_wrapped else ()


class Rows(NamedTuple):
    """There is a row for each message. The masks tell which rows are no events."""

    columns: dict[Column, Values]
    is_ignored: Bools
    is_unsure: Bools


class Recipe:
    def __init__(self, fields: Fields, outline: Outline, defaults: Defaults) -> None:
        self.outline, self._fields, self._defaults = outline, fields, defaults
        #: Whether a list of labels may be a set of tags.
        self.takes_sets = fields.tagged is not None
        plan = fields.plan(dict.fromkeys([*outline.aliases, *outline.keys]))
        spellings = set(map(loose, outline.keys))
        if "date" in spellings and any(loose(p[-1]) == "time" for p in plan.get(Field.TIME, ())):
            raise UnfitError  # whether the date belongs to the time depends on each message's keys
        #: By field, the places to try, from the top of a message.
        self.places = {name: self._places(paths) for name, paths in plan.items()}
        #: Whether a key that isn't in the outline could never change how an event is read.
        self.is_settled = fields.is_settled(plan) and all(
            self._places(paths[:1]) for paths in plan.values() if paths
        )
        self.places = {name: paths for name, paths in self.places.items() if paths}
        self._before: dict[Column, list[Path]] = {
            name: [(*_BEFORE, *path[1:]) if path[0] == "after" else path for path in paths]
            for name, paths in self.places.items()
            if name in fields.labels and outline.envelope is Envelope.CHANGE
        }

    @property
    def roots(self) -> list[Path]:
        """The objects whose keys are those of the outline."""
        root = self.outline.envelope.root
        return [root, _BEFORE] if root else [root]

    @property
    def dotted_paths(self) -> list[str]:
        """As the user wrote them. A key that is spelled so comes before the path."""
        return [own for own in {**self._fields.tried, **self._fields.given}.values() if "." in own]

    @cached_property
    def paths(self) -> dict[Path, list[Column]]:
        """All that must be read, with the fields that each is for."""
        paths: dict[Path, list[Column]] = {path: [] for path in _OWN_PATHS[self.outline.envelope]}
        for name, places in (*self.places.items(), *self._before.items()):
            for path in places:
                paths.setdefault(path, []).append(name)
        return {path: [] for path in self._encodings} | paths

    @cached_property
    def _encodings(self) -> list[Path]:
        """The places where SageMaker's capture says whether the data that is used is in base64."""
        used = (path for places in self.places.values() for path in places)
        return [(*path[:2], "encoding") for path in used if path[0] == CAPTURE and path[2:]]

    def first_choices(self) -> set[Path]:
        return {places[0] for places in (*self.places.values(), *self._before.values())}

    def rows(self, found: Found, size: int, may_have_lists: bool) -> Rows:
        own = _chosen(self.places, found)
        rows = Rows(own, np.zeros(size, np.bool_), np.zeros(size, np.bool_))
        for name in self._fields.labels if may_have_lists else ():
            if name in own:
                rows.is_unsure[self._where_several_events(own[name])] = True
        if self.outline.envelope is not Envelope.NONE:
            self._sort_out_changes(rows, found)
        for path in self._encodings:
            rows.is_unsure[columns.where_is(found[path], BASE64)] = True
        for label in list(self._defaults.in_doubt):
            if columns.where_is(own.get(label, ()), None).any():
                self._defaults.note_null(label)
        return rows

    def _where_several_events(self, labels: Values) -> Bools:
        if self.takes_sets:
            return columns.where(labels, is_list_of_lists)
        return columns.where_list(labels)

    def _places(self, paths: Collection[Path]) -> list[Path]:
        return [place for path in paths if (place := self._place(path))]

    def _place(self, path: Path) -> Path | None:
        """None where no message with these keys has anything."""
        envelope, _, keys = self.outline
        if path[0] in self.outline.aliases:
            if path[0] in keys:
                raise UnfitError
            path = path[1:] if path[0] == "payload" else path
            if envelope is Envelope.CHANGE and path[1:]:
                if path[0] != "after":
                    return path if path[0] == "source" else None
                path = path[1:]
            elif envelope is Envelope.CHANGE or not path:
                raise UnfitError
        return (*envelope.root, *path) if path[0] in keys else None

    def _sort_out_changes(self, rows: Rows, found: Found) -> None:
        size, labels = len(rows.is_unsure), self._fields.labels
        absent = columns.alike(ABSENT, size)
        after = {name: rows.columns.get(name, absent) for name in labels}
        before = dict.fromkeys(labels, absent) | _chosen(self._before, found)
        if self.outline.envelope is Envelope.FLATTENED:
            marks = found[DELETED,]
            is_row, is_gone = columns.where_is(marks, "false"), columns.where_is(marks, "true")
        else:
            operations = columns.coded(found[_OPERATION])
            is_row = _where_any(operations, envelopes.ROW_OPERATIONS)
            is_gone = _where_any(operations, envelopes.OTHER_OPERATIONS)
            if is_gone.any():
                is_gone &= ~_lacks_all(before.values())
            if (is_update := columns.where_is(operations, envelopes.UPDATE)).any():
                same = [_where_equal(before[name], after[name]) for name in labels]
                rows.is_ignored[is_update & np.all(same, axis=0)] = True
            self._fill_times(rows.columns, found[CHANGE_TIME])
        is_row &= ~_lacks_all(after.values())
        deciding = envelopes.deciding_labels(self._fields)
        lacking = [_where_any(after[name], envelopes.NO_LABELS) for name in deciding]
        rows.is_ignored[is_gone | np.all(lacking, axis=0)] = True
        for values in after.values():  # the general way sees to these rare marks
            rows.is_unsure[columns.where_is(values, UNAVAILABLE)] = True
            if self.takes_sets:
                rows.is_unsure[columns.where(values, envelopes.UNCHANGED.__contains__)] = True
        rows.is_unsure[~(is_row | is_gone)] = True

    @staticmethod
    def _fill_times(own: dict[Column, Values], changed_at: Values) -> None:
        times = own.setdefault(Field.TIME, changed_at)
        if _where_any(times, (None, ABSENT)).any():
            pairs = zip(columns.as_list(times), columns.as_list(changed_at), strict=True)
            own[Field.TIME] = [other if time in (None, ABSENT) else time for time, other in pairs]


def _chosen(places: dict[Column, list[Path]], found: Found) -> dict[Column, Values]:
    return {
        name: columns.first_present([found[path] for path in paths if path in found])
        for name, paths in places.items()
    }


def _where_any(values: Values, markers: Sequence[Any]) -> Bools:
    if isinstance(values, list):
        try:
            markers = list(set(markers).intersection(values))
        except TypeError:  # a list or a map is among them
            return columns.where(values, markers.__contains__)
    found = np.zeros(len(values), np.bool_)
    for marker in markers:
        found |= columns.where_is(values, marker)
    return found


def _lacks_all(labels: Collection[Values]) -> Bools:
    """Such a row may be no row at all."""
    first, *others = labels
    lacks = columns.where_is(first, ABSENT)
    for values in others if lacks.any() else ():
        lacks &= columns.where_is(values, ABSENT)
    return lacks


def _where_equal(first: Values, second: Values) -> Bools:
    same = map(eq, columns.as_list(first), columns.as_list(second))
    return np.fromiter(same, np.bool_, len(first))
