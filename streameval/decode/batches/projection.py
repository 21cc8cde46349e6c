"""Which paths a batch decoder reads from each message, and how their values become raw columns.

This does for whole columns what `MessageDecoder` does for one message: it picks each field's value,
and drops the Debezium changes (reports on a database row) that carry no event.
"""

from collections.abc import Callable, Collection, Sequence
from operator import eq
from typing import Any

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.decode.batches import columns
from streameval.decode.batches.columns import ByPath, UnsupportedError
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields, Path, Paths, is_list_of_lists, loose
from streameval.decode.messages import envelopes
from streameval.decode.messages.envelopes import BASE64, CAPTURE, CHANGE_TIME, DELETED, Envelope
from streameval.events.labels import UNAVAILABLE
from streameval.events.raw import ABSENT, Column, Field, RawColumns, Values

_BEFORE, _OPERATION = ("before",), ("op",)
#: These are the paths at which an envelope says what happened to its row.
_ENVELOPE_PATHS: dict[Envelope, list[Path]] = {
    Envelope.CHANGE: [_OPERATION, CHANGE_TIME],
    Envelope.FLATTENED: [(DELETED,)],
}
#: A pass takes message values and their lengths, and returns those it could decode, or None.
Pass = Callable[[Sequence[Any], Ints], RawColumns | None]


class Projection:
    """The paths to read from messages that have one envelope, and whose keys are among `keys`."""

    def __init__(
        self,
        fields: Fields,
        defaults: NullDefaults,
        envelope: Envelope,
        keys: Sequence[str],
        is_wrapped: bool = False,
    ) -> None:
        self.fields, self.envelope, self.keys, self._defaults = fields, envelope, keys, defaults
        #: The paths of the objects that have `keys`: the event, and in a change the earlier row.
        self.roots = [envelope.root, _BEFORE] if envelope.root else [envelope.root]
        #: A flag's path may begin outside the event, in a change or in Connect's wrapper.
        self.outer_keys = ["payload"] if is_wrapped else []
        if envelope is Envelope.CHANGE:
            self.outer_keys = ["payload", "source", "after"]
        plan = fields.plan(dict.fromkeys([*self.outer_keys, *keys]))
        has_time = any(loose(path[-1]) == "time" for path in plan.get(Field.TIME, ()))
        if has_time and "date" in map(loose, keys):
            raise UnsupportedError  # Whether the date belongs to the time varies by message.
        #: Each field has the paths to try for it, from the top of a message.
        self.choices = {
            name: rooted for name, paths in plan.items() if (rooted := self._all_rooted(paths))
        }
        #: True if no key outside `keys` could change how an event is read.
        self.is_final = fields.is_final(plan) and all(
            self._rooted(paths[0]) for paths in plan.values() if paths
        )
        self._choices_before: dict[Column, list[Path]] = {
            name: [(*_BEFORE, *path[1:]) if path[0] == "after" else path for path in paths]
            for name, paths in self.choices.items()
            if name in fields.labels and envelope is Envelope.CHANGE
        }
        used = (path for paths in self.choices.values() for path in paths)
        #: At these paths, SageMaker's data capture says whether the data is in base64.
        self._encodings = [
            (*path[:2], "encoding") for path in used if path[0] == CAPTURE and path[2:]
        ]
        markers = [*self._encodings, *_ENVELOPE_PATHS.get(envelope, ())]
        #: Every path to read, with the fields that use it. An envelope's own paths have none.
        self.paths: dict[Path, list[Column]] = {path: [] for path in markers}
        for name, paths in (*self.choices.items(), *self._choices_before.items()):
            for path in paths:
                self.paths.setdefault(path, []).append(name)

    def first_choices(self) -> set[Path]:
        return {paths[0] for paths in (*self.choices.values(), *self._choices_before.values())}

    def to_columns(
        self, found: ByPath, origins: Ints, is_unsure: Bools, may_have_lists: bool
    ) -> RawColumns:
        """Make raw columns of the values that were found in the messages with these `origins`.

        A message that `is_unsure`, or turns out to be, is left out, to be decoded one by one.
        """
        raw = RawColumns(_first_present(self.choices, found), origins)
        for name in self.fields.labels if may_have_lists else ():  # A list may be several events.
            if name in raw.columns and self.fields.multi_label:
                is_unsure |= columns.where(raw.columns[name], is_list_of_lists)
            elif name in raw.columns:
                is_unsure |= columns.where_list(raw.columns[name])
        is_ignored = np.zeros(len(raw), np.bool_)
        if self.envelope is not Envelope.NONE:
            self._mark_changes(raw, found, is_ignored, is_unsure)
        for path in self._encodings:
            is_unsure |= columns.where_is(found[path], BASE64)
        for label in list(self._defaults.suspected):
            if columns.where_is(raw.columns.get(label, ()), None).any():
                self._defaults.note_null(label)
        if (is_no_event := is_ignored | is_unsure).any():
            raw.ignored = origins[is_ignored & ~is_unsure].tolist()
            return raw.take(np.flatnonzero(~is_no_event))
        return raw

    def _all_rooted(self, paths: Paths) -> list[Path]:
        return list(filter(None, map(self._rooted, paths)))

    def _rooted(self, path: Path) -> Path | None:
        """Return a path as seen from the top of a message, or None if no message can have it."""
        is_change = self.envelope is Envelope.CHANGE
        if path[0] in self.outer_keys:
            if path[0] in self.keys:
                raise UnsupportedError
            path = path[1:] if path[0] == "payload" else path
            if is_change and path[1:]:
                if path[0] != "after":
                    return path if path[0] == "source" else None
                path = path[1:]
            elif is_change or not path:
                raise UnsupportedError
        return (*self.envelope.root, *path) if path[0] in self.keys else None

    def _mark_changes(
        self, raw: RawColumns, found: ByPath, is_ignored: Bools, is_unsure: Bools
    ) -> None:
        """Ignore deleted rows, rows without a label, and updates that change no label."""
        labels, absent = self.fields.labels, columns.repeated(ABSENT, len(raw))
        after = {name: raw.columns.get(name, absent) for name in labels}
        before = dict.fromkeys(labels, absent) | _first_present(self._choices_before, found)
        if self.envelope is Envelope.FLATTENED:
            marks = found[DELETED,]
            is_row, is_gone = columns.where_is(marks, "false"), columns.where_is(marks, "true")
        else:
            operations = columns.coded(found[_OPERATION])
            is_row = _where_any(operations, envelopes.ROW_OPERATIONS)
            is_gone = _where_any(operations, envelopes.OTHER_OPERATIONS)
            if is_gone.any():
                is_gone &= ~_where_all_absent(before.values())
            if (is_update := columns.where_is(operations, envelopes.UPDATE)).any():
                same = [_where_equal(before[name], after[name]) for name in labels]
                is_ignored |= is_update & np.all(same, axis=0)
            times = raw.columns.setdefault(Field.TIME, found[CHANGE_TIME])
            if _where_any(times, (None, ABSENT)).any():
                pairs = zip(
                    columns.as_list(times), columns.as_list(found[CHANGE_TIME]), strict=True
                )
                raw.columns[Field.TIME] = [
                    at if time in (None, ABSENT) else time for time, at in pairs
                ]
        is_row &= ~_where_all_absent(after.values())  # Without label keys, it may not be a row.
        deciding = envelopes.deciding_labels(self.fields)
        lacking = [_where_any(after[name], envelopes.NO_LABELS) for name in deciding]
        is_ignored |= is_gone | np.all(lacking, axis=0)
        for values in after.values():  # Debezium's placeholders are left to `MessageDecoder`.
            is_unsure |= columns.where_is(values, UNAVAILABLE)
            if self.fields.multi_label:
                is_unsure |= columns.where(values, envelopes.UNCHANGED.__contains__)
        is_unsure |= ~(is_row | is_gone)


def _first_present(choices: dict[Column, list[Path]], found: ByPath) -> dict[Column, Values]:
    return {
        name: columns.first_present([found[at] for at in paths]) if paths[1:] else found[paths[0]]
        for name, paths in choices.items()
    }


def _where_any(values: Values, markers: Sequence[Any]) -> Bools:
    if isinstance(values, list):
        try:
            markers = list(set(markers).intersection(values))
        except TypeError:  # A list or a map is among the values.
            return columns.where(values, markers.__contains__)
    found = np.zeros(len(values), np.bool_)
    for marker in markers:
        found |= columns.where_is(values, marker)
    return found


def _where_all_absent(labels: Collection[Values]) -> Bools:
    first, *others = labels
    is_absent = columns.where_is(first, ABSENT)
    for values in others if is_absent.any() else ():
        is_absent &= columns.where_is(values, ABSENT)
    return is_absent


def _where_equal(first: Values, second: Values) -> Bools:
    same = map(eq, columns.as_list(first), columns.as_list(second))
    return np.fromiter(same, np.bool_, len(first))
