"""Decodes messages one by one, whatever their format, envelope and number of events.

This defines how a message is read. The batch decoders are faster, and must give the same result.
A message has several events if it is an array of them, has such an array under one key, or has
parallel lists such as {"y_true": [1, 0], "y_pred": [1, 1]}. A change is Debezium's report on a
database row, and a plan has the paths at which each field may be, given an event's keys.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile
from typing import Any

from streameval.decode.diagnostics import LabelLists, NullDefaults
from streameval.decode.fields import (
    SAMPLED_ID,
    Fields,
    LazyValue,
    Path,
    Plan,
    can_cache,
    find,
    follow,
    resolve_or,
)
from streameval.decode.messages import envelopes, kserve
from streameval.decode.messages.envelopes import Envelope, RowChange, as_change, envelope_of
from streameval.decode.messages.framing import ID_HEADER, Framing, ParsedMessage
from streameval.decode.schemas import connect
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, LABELS, MAY_BE_SETS, Column, Field, InvalidEvent, Unit
from streameval.kafka.records import Headers, Records

MAX_MESSAGE_BYTES = 1 << 20
MAX_EVENTS = 100_000
_MAX_CACHED_PLANS = 64
#: A list under a key holds events if one of its first so many items is an event.
_ITEMS_PROBED = 9
#: A whole event is given down to so many keys or lists deep.
_MAX_WHOLE_DEPTH = 50
_PLAIN_TYPES = frozenset({str, int, float, bool})
_MAY_BE_LISTS = frozenset({list, LazyValue})

#: A row has the raw value of each field that an event has.
Row = dict[Column, Any]
_Results = list[Row | InvalidEvent]


class _OneHotRow(Row):
    """A row whose labels, such as [0, 1, 0], could be one one-hot event or several events."""


class MessageDecoder:
    """Decodes single messages of one topic to rows, and notes what they show about the topic."""

    def __init__(self, fields: Fields, framing: Framing) -> None:
        self.lists, self.defaults = LabelLists(), NullDefaults()
        self.kserve = kserve.InferenceLog(fields)
        #: These tell whether any message has had a header that changes how it is read, has been a
        #: Debezium change, or has been Protobuf.
        self.has_seen_headers = self.has_seen_changes = self.has_seen_protobuf = False
        self._fields, self._framing = fields, framing
        self._last_noted_schema: object = None
        self._plans: dict[tuple[str, ...], Plan] = {}

    def decode(self, records: Records, index: int) -> tuple[_Results, ParsedMessage | None]:
        """Return a row or an error for each event, and the message if its layout may be cached.

        There are no rows if the message rightly carries no event, such as a row's deletion.
        """
        try:
            headers = records.headers(index)
            if attributes := headers and kserve.in_headers(headers):
                self.has_seen_headers = True
                if not self.kserve.accept(attributes):  # The value may be huge, or no JSON.
                    return [], None
            message = self._parse(records.values[index], headers)
            data = message.data
            if not attributes and (attributes := kserve.in_value(data)):
                if not self.kserve.accept(attributes):
                    return [], None
                data = kserve.body_of(data)
            if attributes:
                return [*self._split(self.kserve.row(attributes, data, self._row))], None
            listed = self._listed_events(data)
            if listed or isinstance(data, list):
                return self._rows_of_array(listed or data), None
            rows = self._rows_of(data)
            is_new_schema = message.wire_format.schema not in (None, self._last_noted_schema)
            if is_new_schema or message.is_wrapped:
                self._note_null_defaults(message)
            return [*rows], message
        except RejectError as error:
            return [InvalidEvent.of(error, Unit.MESSAGE)], None

    def parse(self, records: Records, index: int) -> ParsedMessage:
        return self._parse(records.values[index], records.headers(index))

    def _parse(self, value: bytes | None, headers: Headers) -> ParsedMessage:
        if value is None:
            raise RejectError("tombstone", "has a null value")
        if len(value) > MAX_MESSAGE_BYTES:
            raise RejectError("too_large", f"has {len(value)} bytes, over the limit of 1 MiB")
        if headers.get(ID_HEADER):
            self.has_seen_headers = True
        message = self._framing.parse(value, headers)
        self.has_seen_protobuf |= message.wire_format.is_protobuf
        return message

    def find_transformers(self, records: Records, indices: list[int]) -> None:
        """Look ahead for KServe's transformers, whose responses come after their predictors'."""
        for index in indices:
            headers, attributes = records.headers(index), None
            if headers.get("ce_component") == kserve.TRANSFORMER:
                attributes = kserve.in_headers(headers)
            elif kserve.TRANSFORMER in (records.values[index] or b""):
                with suppress(RejectError):
                    attributes = kserve.in_value(self.parse(records, index).data)
            if attributes:
                self.kserve.note_component(attributes)

    def first_event(self, records: Records, index: int) -> dict[str, Any]:
        """Return the first event, with all its keys, of a message that was decoded before."""
        data = self.parse(records, index).data
        items = data if isinstance(data, list) else self._listed_events(data) or [data]
        return envelopes.changed_row_or(next((x for x in items if isinstance(x, dict)), {}))

    def whole_events(self, records: Records, index: int, count: int) -> list[dict[str, Any]]:
        """Return, with all their keys, the `count` events of a message that was decoded before."""
        data = self.parse(records, index).data
        items = data if isinstance(data, list) else self._listed_events(data) or [data]
        sizes = [count] if len(items) == 1 else list(map(self._count_events, items))
        events = []
        for item, size in zip(items, sizes, strict=True):
            whole = _resolved(envelopes.bare_row(item)) if size else {}
            events += [_item_of(whole, at, size) for at in range(size)] if size != 1 else [whole]
        # Lists that were taken for one-hot here may have been split, once more of them were seen.
        return events if len(events) == count else [{"message": _resolved(data)}] * count

    def _count_events(self, item: Any) -> int:
        with suppress(RejectError):
            return len(list(self._rows_of(item)))
        return 0

    def has_listed_events(self, records: Records, index: int) -> bool:
        """Tell whether a message has its events in a list under one of its keys."""
        with suppress(RejectError):
            return bool(self._listed_events(self.parse(records, index).data))
        return False

    def key_or_header(self, records: Records, index: int, path: str) -> Any:
        """Return the value of `@key`, `@key.PATH` or `@header.NAME`."""
        headers, value = records.headers(index), ABSENT
        if path.startswith("@header."):
            value = headers.get(path.removeprefix("@header."), ABSENT)
        elif (key := records.key(index)) is not None:
            data = self._framing.parse_key(key[:MAX_MESSAGE_BYTES], headers, otherwise=key)
            _, *keys = path.split(".")
            with suppress(RejectError):
                value = find(data, ((".".join(keys),), tuple(keys))) if keys else data
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

    def _note_null_defaults(self, message: ParsedMessage) -> None:
        """Ask the message's schema what Connect's converter writes for a label that is null."""
        data, schema = message.data, message.wire_format.schema
        envelope, change = envelope_of(data), as_change(data)
        row = (change.after or follow(data, ("before",))) if change else None
        plan = self.plan(row if row and isinstance(row, dict) else data)
        for label in () if self._fields.exact_labels else self._fields.labels:
            if label not in plan:
                continue
            self._last_noted_schema = schema
            # A flag's path may or may not begin with the envelope's keys. The schema's path does.
            within_row = dropwhile(("payload", *envelope.root).__contains__, plan[label][0])
            path = (*envelope.root, *within_row)
            if schema:
                default = schema.null_default(path, envelope is not Envelope.NONE)
            else:
                default = connect.null_default(message.outer["schema"], path)
            self.defaults.note_schema(label, default)

    def _listed_events(self, data: Any) -> list[Any] | None:
        """Return the events of an object that has them in exactly one of its lists.

        Each event also gets the object's other fields, such as the model's name.
        """
        if not isinstance(data, dict) or _MAY_BE_LISTS.isdisjoint(map(type, data.values())):
            return None
        if self._is_event(data) or as_change(data):
            return None
        values = {key: resolve_or(value, value) for key, value in data.items()}
        lists = {key: value for key, value in values.items() if isinstance(value, list)}
        probes = {key: self._under_key(key, items[:_ITEMS_PROBED]) for key, items in lists.items()}
        keys = [key for key, items in probes.items() if any(map(self._is_event, items))]
        if len(keys) != 1:
            return None
        shared = {key: value for key, value in values.items() if key not in lists}
        items = self._under_key(keys[0], lists[keys[0]])
        return [shared | item if isinstance(item, dict) else item for item in items]

    def _under_key(self, key: str, items: list[Any]) -> list[Any]:
        """Put each item under its list's key too, if a flag's path begins with that key."""
        if not any(path.startswith(f"{key}.") for path in self._fields.given.values()):
            return items
        return [{key: item, **item} if isinstance(item, dict) else item for item in items]

    def _is_event(self, data: Any) -> bool:
        if not isinstance(data, dict):
            return False
        plan, needed = self.plan(data), self._fields.needed_inside
        return all(find(data, plan.get(name, ())) is not ABSENT for name in needed)

    def _rows_of_array(self, events: list[Any]) -> _Results:
        _check_count(len(events))
        rows: _Results = []
        for event in events:
            try:
                rows += self._rows_of(event)
            except RejectError as error:
                rows.append(InvalidEvent.of(error, Unit.MESSAGE))
            _check_count(len(rows) or 1)
        for position, row in enumerate(rows if Field.ID in self._fields.needed else ()):
            # Events without an id share the one in the message's key or header.
            if isinstance(row, dict) and row.get(Field.ID, ABSENT) is ABSENT:
                row[Field.POSITION] = position, len(rows)
        return rows

    def _rows_of(self, event: Any) -> Iterable[Row]:
        if not isinstance(event, dict):
            raise RejectError("malformed", 'is not an object such as {"y_true": 1, "y_pred": 0}')
        change = as_change(event)
        row = self._changed_row(change) if change else self._row(event)
        if row is None:
            return ()
        if not self._fields.multi_label:
            return self.events_of(row)
        # Whether a flat list is a set may depend on the model, which the extractor looks at.
        has_several_sets = any(is_list_of_lists(row.get(label)) for label in LABELS)
        return self._split(row) if has_several_sets else (row,)

    def _changed_row(self, change: RowChange) -> Row | None:
        """Return a change's row, or None if it is deleted, unlabelled, or has unchanged labels."""
        self.has_seen_changes = True
        if change.after is None:
            return None
        row, labels = self._row(change.after), self._fields.labels
        unchanged = [name for name in labels if row.get(name) in envelopes.UNCHANGED]
        if unchanged and Field.ID not in self._fields.needed:
            return None
        row |= dict.fromkeys(unchanged, ABSENT)  # The join got the unchanged side earlier.
        deciding, no_labels = envelopes.deciding_labels(self._fields), envelopes.NO_LABELS
        if all(name in unchanged or row.get(name, ABSENT) in no_labels for name in deciding):
            return None
        if change.before is not None:
            before = self._row(change.before)
            if all(before.get(name, ABSENT) == row.get(name, ABSENT) for name in labels):
                return None
        if row.get(Field.TIME) in (None, ABSENT):
            row[Field.TIME] = change.time
        return row

    def events_of(self, row: Row) -> Iterable[Row]:
        """Return a row's events. A row that may be one-hot is left whole for `resolve_one_hot`."""
        if not (labels := self._listed_labels(row)):
            return (row,)
        lengths = {name: len(value) for name, value in row.items() if isinstance(value, list)}
        # Only several events have several ids or times.
        if self._fields.exact_labels or lengths.keys() - {*MAY_BE_SETS, Field.SCORE}:
            return self._split(row)
        fits = len(set(lengths.values())) == 1 and _may_be_probabilities(row.get(Field.SCORE))
        if self.lists.note(labels, may_be_one_hot=fits):
            return (_OneHotRow(row),)
        return self._split(row)

    def resolve_one_hot(self, row: Row) -> Iterable[Row]:
        """Return the events of a row, once the messages around it have been seen too."""
        if type(row) is not _OneHotRow:
            return (row,)
        if not self.lists.are_one_hot:
            return self._split(row)
        self.lists.one_hot_events += 1
        return (row,)

    def _split(self, row: Row) -> Iterable[Row]:
        """Return an event for each position of parallel lists. All share the other fields."""
        if not (labels := self._listed_labels(row)):
            return (row,)
        size = len(labels[0])
        arrays = {name: value for name, value in row.items() if isinstance(value, list)}
        if len(arrays) > 1 and len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(value)}" for name, value in arrays.items())
            raise RejectError("malformed", f"has arrays of different lengths: {lengths}")
        _check_count(size)
        self.lists.split_events += size
        if Field.ID in self._fields.needed and Field.ID not in arrays:
            arrays[Field.POSITION] = [(position, size) for position in range(size)]
        if isinstance(ids := row.get(SAMPLED_ID), tuple) and len(ids) == size:
            arrays[SAMPLED_ID] = list(ids)
        items = zip(*arrays.values(), strict=True)
        return (row | dict(zip(arrays, values, strict=True)) for values in items)

    def _listed_labels(self, row: Row) -> list[list[Any]]:
        """Return the row's labels if all are lists, and otherwise none."""
        labels = []
        for name in self._fields.labels:
            if isinstance(label := row.get(name), list):
                labels.append(label)
            elif name in row or name in self._fields.needed:
                return []
        return labels

    def _row(self, event: dict[str, Any]) -> Row:
        row = {}
        for name, paths in self.plan(event).items():
            # Mostly the first path is one key with a plain value, which needs no search.
            if len(paths[0]) > 1 or type(value := event.get(paths[0][0])) not in _PLAIN_TYPES:
                value = _sampled_id(event, paths) if name == SAMPLED_ID else find(event, paths)
                if value is None and name in LABELS:
                    self.defaults.note_null(name)
            row[name] = value
        return row

    def plan(self, event: dict[str, Any]) -> Plan:
        """Return the paths to try for each field that this event may have."""
        keys = tuple(event)
        if (plan := self._plans.get(keys)) is None:
            plan = {name: paths for name, paths in self._fields.plan(keys).items() if paths}
            if can_cache(keys):
                if len(self._plans) >= _MAX_CACHED_PLANS:
                    self._plans.clear()
                self._plans[keys] = plan
        return plan


def _resolved(value: Any, depth: int = 0) -> Any:
    """Decode all that Protobuf has left for later. What is damaged or too deep becomes None."""
    value = resolve_or(value, None) if type(value) is LazyValue else value
    if isinstance(value, dict | list) and depth > _MAX_WHOLE_DEPTH:
        return None
    if isinstance(value, dict):
        if _PLAIN_TYPES.issuperset(map(type, value.values())):
            return value
        return {key: _resolved(item, depth + 1) for key, item in value.items()}
    return [_resolved(item, depth + 1) for item in value] if isinstance(value, list) else value


def _item_of(value: Any, index: int, size: int) -> Any:
    """Take one of `size` events out of a message that has a list for each of their fields."""
    if isinstance(value, dict):
        return {key: _item_of(item, index, size) for key, item in value.items()}
    return value[index] if isinstance(value, list) and len(value) == size else value


def _sampled_id(event: dict[str, Any], paths: tuple[Path, ...]) -> Any:
    """Find an id that mustn't reject its message if damaged, nor split it if it is a list."""
    with suppress(RejectError):
        value = find(event, paths)
        return tuple(value) if isinstance(value, list) else value
    return None


def _may_be_probabilities(scores: Any) -> bool:
    """Tell whether a list of scores, if there is one, adds up to about 1 as one event's do."""
    with suppress(TypeError, OverflowError):
        return not isinstance(scores, list) or bool(abs(sum(scores) - 1) < 0.02)
    return False


def is_list_of_lists(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


def _check_count(events: int) -> None:
    if not events:
        raise RejectError("malformed", "has an empty array in place of events")
    if events > MAX_EVENTS:
        raise RejectError("too_large", f"has {events} events, over the limit of {MAX_EVENTS}")
