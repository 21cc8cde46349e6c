"""Which paths a batch decoder reads from each message, and how their values become raw columns.

A path is a tuple of keys into a message. For each field, the first of its paths that a message has
is used. Debezium's envelope, called a change, has a database row `before` and `after` an operation;
changes that carry no event are dropped. A message that can't be read for sure here is left out,
and is then decoded by `MessageDecoder`, whose rules this file applies to whole columns.
"""

from collections.abc import Callable, Sequence
from operator import eq
from typing import Any

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.decode.batches import columns
from streameval.decode.batches.columns import ByPath, UnsupportedError, where_all_absent, where_is
from streameval.decode.diagnostics import NullDefaults
from streameval.decode.fields import Fields, Path, loose
from streameval.decode.messages import envelopes
from streameval.decode.messages.envelopes import BASE64, CAPTURE, CHANGE_TIME, DELETED, Envelope
from streameval.decode.messages.message_decoder import is_list_of_lists
from streameval.events.labels import UNAVAILABLE
from streameval.events.raw import ABSENT, Column, Field, RawColumns, Values

_BEFORE, _OPERATION = ("before",), ("op",)
#: These are the paths at which an envelope says what happened to its row.
_ENVELOPE_PATHS: dict[Envelope, list[Path]] = {
    Envelope.CHANGE: [_OPERATION, CHANGE_TIME],
    Envelope.FLATTENED: [(DELETED,)],
}
#: An attempt takes message values and their lengths, and returns those it could decode, or None.
Attempt = Callable[[Sequence[Any], Ints], RawColumns | None]


class Projection:
    """The paths to read from messages that have one envelope, and whose keys are among `keys`.

    `is_wrapped` says that the messages are in Kafka Connect's {"schema": ..., "payload": ...}.
    """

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
        #: A flag's path may begin with one of these keys, which lie outside the event.
        self.outer_keys = ["payload"] if is_wrapped else []
        if envelope is Envelope.CHANGE:
            self.outer_keys = ["payload", "source", "after"]
        plan = fields.plan(dict.fromkeys([*self.outer_keys, *keys]))
        has_time = any(loose(path[-1]) == "time" for path in plan.get(Field.TIME, ()))
        if has_time and "date" in map(loose, keys):
            raise UnsupportedError  # Whether the date belongs to the time varies by message.
        #: Each field has the paths to try for it, from the top of a message.
        self.choices: dict[Column, list[Path]] = {}
        for name, paths in plan.items():
            if possible := list(filter(None, map(self._from_top, paths))):
                self.choices[name] = possible
        #: True if no key outside `keys` could change how an event is read.
        self.is_final = fields.is_final(plan) and all(
            self._from_top(paths[0]) for paths in plan.values() if paths
        )
        #: The same for the labels of a change's earlier row.
        self.choices_before: dict[Column, list[Path]] = {
            name: [(*_BEFORE, *path[1:]) if path[0] == "after" else path for path in paths]
            for name, paths in self.choices.items()
            if name in fields.labels and envelope is Envelope.CHANGE
        }
        #: SageMaker writes captureData.PART.data, and beside it whether that data is in base64.
        self._encodings = [
            (CAPTURE, path[1], "encoding")
            for paths in self.choices.values()
            for path in paths
            if path[0] == CAPTURE and len(path) > 2
        ]
        envelope_paths = [*self._encodings, *_ENVELOPE_PATHS.get(envelope, ())]
        #: Every path to read, with the fields that use it. An envelope's own paths have none.
        self.paths: dict[Path, list[Column]] = {path: [] for path in envelope_paths}
        for name, choices in (*self.choices.items(), *self.choices_before.items()):
            for path in choices:
                self.paths.setdefault(path, []).append(name)

    def to_columns(
        self, by_path: ByPath, origins: Ints, is_unsure: Bools, may_have_lists: bool = True
    ) -> RawColumns:
        """Make raw columns of the values that were read from the messages with these `origins`.

        A message that `is_unsure`, or turns out to be, is left out.
        """
        raw = RawColumns(_first_present(self.choices, by_path), origins)
        for name in self.fields.labels if may_have_lists else ():  # A list may be several events.
            if name in raw.columns and self.fields.multi_label:
                is_unsure |= columns.where(raw.columns[name], is_list_of_lists)
            elif name in raw.columns:
                is_unsure |= columns.where_list(raw.columns[name])
        is_ignored = np.zeros(len(raw), np.bool_)
        if self.envelope is not Envelope.NONE:
            is_ignored, is_odd_change = self._judge_changes(raw, by_path)
            is_unsure |= is_odd_change
        if self.envelope is Envelope.CHANGE:  # A row without a time has that of its change.
            times = [raw.columns.get(Field.TIME, by_path[CHANGE_TIME]), by_path[CHANGE_TIME]]
            raw.columns[Field.TIME] = columns.first_present(times, missing=(None, ABSENT))
        for path in self._encodings:
            is_unsure |= where_is(by_path[path], BASE64)
        for label in list(self._defaults.suspected):
            if where_is(raw.columns.get(label, ()), None).any():
                self._defaults.note_null(label)
        if (is_no_event := is_ignored | is_unsure).any():
            raw.ignored = origins[is_ignored & ~is_unsure].tolist()
            return raw.take(np.flatnonzero(~is_no_event))
        return raw

    def _from_top(self, path: Path) -> Path | None:
        """Return a path as seen from the top of a message, or None if no message can have it.

        In a change, `y`, `after.y` and `payload.after.y` all become `after.y`.
        """
        is_change = self.envelope is Envelope.CHANGE
        if path[0] in self.outer_keys:
            path_in_payload = path[1:] if path[0] == "payload" else path
            is_whole_object = len(path_in_payload) < (2 if is_change else 1)
            if is_whole_object or path[0] in self.keys:
                raise UnsupportedError
            if is_change and path_in_payload[0] != "after":
                return path_in_payload if path_in_payload[0] == "source" else None
            path = path_in_payload[len(self.envelope.root) :]
        return (*self.envelope.root, *path) if path[0] in self.keys else None

    def _judge_changes(self, raw: RawColumns, by_path: ByPath) -> tuple[Bools, Bools]:
        """Return which changes carry no event, and which are too odd to be sure of.

        There is no event in a deleted row, a row without a label, or an update of other columns.
        """
        labels, absent = self.fields.labels, columns.repeated(ABSENT, len(raw))
        after = {name: raw.columns.get(name, absent) for name in labels}
        before = dict.fromkeys(labels, absent) | _first_present(self.choices_before, by_path)
        deciding = envelopes.deciding_labels(self.fields)
        is_ignored = np.all([where_is(after[name], *envelopes.NO_LABELS) for name in deciding], 0)
        if self.envelope is Envelope.FLATTENED:
            is_row = where_is(by_path[DELETED,], "false")
            is_gone = where_is(by_path[DELETED,], "true")
        else:
            operations = columns.coded(by_path[_OPERATION])
            is_row = where_is(operations, *envelopes.ROW_OPERATIONS)
            is_gone = where_is(operations, *envelopes.OTHER_OPERATIONS)
            if is_gone.any():
                is_gone &= ~where_all_absent(before.values())
            is_needless_update = where_is(operations, envelopes.UPDATE)
            for name in labels:
                if is_needless_update.any():
                    earlier, later = columns.as_list(before[name]), columns.as_list(after[name])
                    is_needless_update &= columns.as_mask(map(eq, earlier, later))
            is_ignored |= is_needless_update
        is_row &= ~where_all_absent(after.values())  # Without label keys, it may not be a row.
        is_odd = ~(is_row | is_gone)
        for values in after.values():  # These are placeholders for a value that is unchanged.
            is_odd |= where_is(values, UNAVAILABLE)
            if self.fields.multi_label:
                is_odd |= columns.where(values, envelopes.UNCHANGED.__contains__)
        return is_ignored | is_gone, is_odd


def _first_present(choices: dict[Column, list[Path]], by_path: ByPath) -> dict[Column, Values]:
    """Return each field's column, in which a row has the first of its paths that is present."""
    values = {name: [by_path[path] for path in paths] for name, paths in choices.items()}
    return {
        name: options[0] if len(options) == 1 else columns.first_present(options)
        for name, options in values.items()
    }
