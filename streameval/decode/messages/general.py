"""The general way to read a message: any framing, envelope, and number of events."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import Any, NamedTuple

from streameval.decode.fields import Fields, Plan, can_learn, find, follow
from streameval.decode.lists import Lists, is_list_of_lists
from streameval.decode.messages import kserve
from streameval.decode.messages.defaults import Defaults
from streameval.decode.messages.envelopes import (
    NO_LABELS,
    UNCHANGED,
    Change,
    Envelope,
    as_change,
    deciding_labels,
    decode_capture,
    envelope_of,
    is_wrapper,
    unwrap_connect,
)
from streameval.decode.messages.framing import Frame, Framing
from streameval.decode.messages.json_text import decoded_again
from streameval.decode.messages.unread import diagnosis
from streameval.decode.schemas import connect
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, LABELS, MAY_BE_SETS, Column, Field
from streameval.kafka.records import Records

MAX_MESSAGE_BYTES = 1 << 20
MAX_EVENTS = 100_000
ID_HEADER = "__value_schema_id"
_MAX_PLANS = 64

#: The raw value of each field that an event has.
Row = dict[Column, Any]


class _OneHotRow(Row):
    """A row with one-hot labels. The other messages tell whether it is an event, or a batch."""


class Opened(NamedTuple):
    """A message's value, from its bytes to its data."""

    value: bytes
    frame: Frame
    #: What the frame holds, and what is inside any wrapper or second encoding.
    outer: Any
    data: Any


class Reading(NamedTuple):
    #: None at all if the message rightly carries no event, as a row's deletion.
    rows: list[Row | RejectError]
    #: Where the fast way may learn from it.
    opened: Opened | None = None


class MessageReader:
    def __init__(self, fields: Fields, framing: Framing) -> None:
        self.lists, self.defaults = Lists(), Defaults()
        self.inferences = kserve.Inferences(fields)
        #: Whether any message has had a header that changes how it is read.
        self.has_met_headers = False
        #: Whether any message has been a change of Debezium's, and whether any has been Protobuf.
        self.has_met_changes = self.has_met_protobuf = False
        self._fields, self._framing = fields, framing
        self._needed = [name for name in fields.needed if name not in fields.outside()]
        #: The binary schema that was last asked about nulls.
        self._noted: object = None
        self._plans: dict[tuple[str, ...], Plan] = {}

    def read(self, records: Records, index: int) -> Reading:
        if attributes := kserve.in_headers(records.headers(index)):
            self.has_met_headers = True
            if not self.inferences.counts(attributes):  # unread: it may be huge, or no JSON
                return Reading([])
        opened = self._open(records, index)
        data = opened.data
        if not attributes and (attributes := kserve.in_value(data)):
            if not self.inferences.counts(attributes):
                return Reading([])
            data = kserve.body_of(data)
        if attributes:
            return Reading([*self.expanded(self.inferences.row(attributes, data, self._row))])
        if (listed := self._listed_events(data)) or isinstance(data, list):
            return Reading(self._rows_of_array(listed or data))
        rows = self._rows_of(data)
        if opened.frame.schema not in (None, self._noted) or is_wrapper(opened.outer):
            self._note_schema(opened)
        # After an empty list, the fast way would miss the events in the next.
        return Reading([*rows], opened if listed is None else None)

    def _listed_events(self, data: Any) -> list[Any] | None:
        """Return the events of an object that has them in one of its lists, if that is so.

        Each of these events also has the object's other fields, such as the model's name.
        """
        if not isinstance(data, dict) or self._is_event(data) or as_change(data):
            return None
        values = {key: _opened(data, key) for key in data}
        shared = {key: value for key, value in values.items() if not isinstance(value, list)}
        lists = [key for key in values if key not in shared]
        found = [
            key for key in lists if any(map(self._is_event, self._items(key, values[key][:9])))
        ]
        if len(found) == 1:
            items = self._items(found[0], values[found[0]])
            return [shared | item if isinstance(item, dict) else item for item in items]
        return [] if [] in values.values() else None

    def _items(self, key: str, items: list[Any]) -> list[Any]:
        """A flag's path may begin with the key of the list."""
        if not any(path.startswith(f"{key}.") for path in self._fields.given.values()):
            return items
        return [{key: item, **item} if isinstance(item, dict) else item for item in items]

    def _is_event(self, data: Any) -> bool:
        if not isinstance(data, dict):
            return False
        plan = self._plan(data)
        return all(find(data, plan.get(name, ())) is not ABSENT for name in self._needed)

    def meet_components(self, records: Records, indices: list[int]) -> None:
        """Before a batch is read, since a predictor's response comes before its transformer's."""
        for index in indices:
            headers, attributes = records.headers(index), None
            if headers.get("ce_component") == kserve.TRANSFORMER:
                attributes = kserve.in_headers(headers)
            elif kserve.TRANSFORMER in (records.values[index] or b""):
                with suppress(RejectError):
                    attributes = kserve.in_value(self._open(records, index).data)
            if attributes:
                self.inferences.meet(attributes)

    def _rows_of_array(self, events: list[Any]) -> list[Row | RejectError]:
        _check_count(len(events))
        rows: list[Row | RejectError] = []
        for event in events:
            try:
                rows += self._rows_of(event)
            except RejectError as error:
                rows.append(error.with_traceback(None))
            _check_count(len(rows) or 1)
        for position, row in enumerate(rows if Field.ID in self._fields.needed else ()):
            # These share the id in the key or a header.
            if isinstance(row, dict) and row.get(Field.ID, ABSENT) is ABSENT:
                row[Field.POSITION] = position, len(rows)
        return rows

    def _note_schema(self, opened: Opened) -> None:
        """Ask the message's schema what Connect's converter writes for a label that is null."""
        envelope, schema = envelope_of(opened.data), opened.frame.schema
        change, root = as_change(opened.data), envelope.root
        row = (change and (change.after or follow(opened.data, ("before",)))) or opened.data
        plan = self._plan(row if isinstance(row, dict) else opened.data)
        for label in () if self._fields.exact_labels else self._fields.labels:
            for path in plan.get(label, ())[:1]:
                self._noted = schema
                inside = root + tuple(dropwhile(("payload", *root).__contains__, path))
                self.defaults.note_schema(
                    label,
                    schema.null_as(inside, envelope is not Envelope.NONE)
                    if schema
                    else connect.null_as(opened.outer["schema"], inside),
                )

    def example(self, records: Records, index: int) -> dict[str, Any]:
        """The first event of a message that was read before, to explain a reject with."""
        data = self._open(records, index).data
        return _first_event(self._listed_events(data) or data)

    def only_event(self, records: Records, index: int) -> dict[str, Any]:
        """As `example`, but empty for an array of events."""
        data = self._open(records, index).data
        return {} if isinstance(data, list) else _first_event(data)

    def format_of(self, records: Records, index: int) -> str | None:
        """In words, unless the message can't be opened."""
        if kserve.is_logged(records.headers(index)):
            return "KServe"
        try:
            _, frame, outer, data = self._open(records, index)
        except RejectError:
            return None
        parts = [frame.schema.name if frame.schema else "JSON Schema" if frame.prefix else "JSON"]
        parts += ["Connect's wrapper"] * is_wrapper(outer) + ["KServe"] * bool(
            kserve.in_value(data)
        )
        if isinstance(data, dict) and envelope_of(data) is not Envelope.NONE:
            parts.append("Debezium")
        return " with ".join(parts)

    def outside(self, records: Records, index: int, path: str) -> Any:
        """The value of `@key`, `@key.PATH` or `@header.NAME`."""
        value = self._outside(records, index, path)
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

    def _outside(self, records: Records, index: int, path: str) -> Any:
        if path.startswith("@header."):
            return records.headers(index).get(path.removeprefix("@header."), ABSENT)
        if (key := records.key(index)) is None:
            return ABSENT
        data: Any = key
        steps = tuple(path.split(".")[1:])
        id_header = records.headers(index).get("__key_schema_id")
        if key[:1] in b'{["' or self._framing.is_framed(key, id_header):
            with suppress(RejectError):  # if it only looks like JSON or a frame, it is as it is
                frame = self._framing.frame(key, id_header, "key")
                data = unwrap_connect(frame.read(key[:MAX_MESSAGE_BYTES]))
        with suppress(RejectError):
            return find(data, ((".".join(steps),), steps)) if steps else data
        return ABSENT

    def _open(self, records: Records, index: int) -> Opened:
        value = records.values[index]
        if value is None:
            raise RejectError("tombstone", "has a null value")
        if len(value) > MAX_MESSAGE_BYTES:
            raise RejectError("too_large", f"has {len(value)} bytes, over the limit of 1 MiB")
        headers = records.headers(index)
        if id_header := headers.get(ID_HEADER):
            self.has_met_headers = True
        try:
            frame = self._framing.frame(value, id_header)
            outer = frame.read(value)
        except RejectError as error:
            found = None if id_header else diagnosis(value, headers, bool(self._framing.unnamed))
            raise RejectError(error.reason, found or error.detail) from None
        self.has_met_protobuf |= hasattr(frame.schema, "descriptor")
        return Opened(value, frame, outer, decode_capture(unwrap_connect(decoded_again(outer))))

    def _rows_of(self, event: Any) -> Iterator[Row]:
        if not isinstance(event, dict):
            raise RejectError("malformed", 'is not an object such as {"y_true": 1, "y_pred": 0}')
        change = as_change(event)
        row = self._changed_row(change) if change else self._row(event)
        if row is None:
            return iter(())
        # Whether a flat list is a set may depend on the model, which the extractor looks at.
        if self._fields.tagged and not any(map(is_list_of_lists, map(row.get, LABELS))):
            return iter((row,))
        return self.expanded(row) if self._fields.tagged else self.events_of(row)

    def _changed_row(self, change: Change) -> Row | None:
        """Unless the row is gone, gets its label in a later update, or has had it before."""
        self.has_met_changes = True
        if change.after is None:
            return None
        row = self._row(change.after)
        unchanged = [name for name in self._fields.labels if row.get(name) in UNCHANGED]
        if unchanged and Field.ID not in self._fields.needed:
            return None
        row |= dict.fromkeys(unchanged, ABSENT)  # a join has had that side, and may need the other
        deciding = deciding_labels(self._fields)
        if all(name in unchanged or row.get(name, ABSENT) in NO_LABELS for name in deciding):
            return None
        if change.before is not None:
            before = self._row(change.before)
            if all(before.get(own, ABSENT) == row.get(own, ABSENT) for own in self._fields.labels):
                return None
        if row.get(Field.TIME) in (None, ABSENT):
            row[Field.TIME] = change.time
        return row

    def _listed_labels(self, row: Row) -> list[list[Any]]:
        """Return the row's labels if all are lists, and otherwise none."""
        names = (name for name in self._fields.labels if name in row or name in self._fields.needed)
        labels = [row.get(name, ABSENT) for name in names]
        return labels if all(isinstance(label, list) for label in labels) else []

    def events_of(self, row: Row) -> Iterator[Row]:
        """As `expanded`, but a row whose lists may be one-hot stays whole until it is `settled`."""
        if not (labels := self._listed_labels(row)):
            return iter((row,))
        arrays = {name: len(value) for name, value in row.items() if isinstance(value, list)}
        # Only a batch has several ids or times.
        if self._fields.exact_labels or arrays.keys() - {*MAY_BE_SETS, Field.SCORE}:
            return self.expanded(row)
        fits = len(set(arrays.values())) == 1 and _are_shares(row.get(Field.SCORE))
        return iter((_OneHotRow(row),)) if self.lists.note(labels, fits) else self.expanded(row)

    def settled(self, row: Row) -> Iterable[Row]:
        """Return the events of a row, once the messages around it have been seen too."""
        if type(row) is not _OneHotRow:
            return (row,)
        if not self.lists.are_one_hot:
            return self.expanded(row)
        self.lists.note_read(as_one_hot=1)
        return (row,)

    def expanded(self, row: Row) -> Iterator[Row]:
        """Parallel arrays are an event for each position. Other fields may be shared by all."""
        if not (labels := self._listed_labels(row)):
            return iter((row,))
        size = len(labels[0])
        arrays = {name: value for name, value in row.items() if isinstance(value, list)}
        if len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(value)}" for name, value in arrays.items())
            raise RejectError("malformed", f"has arrays of different lengths: {lengths}")
        _check_count(size)
        self.lists.note_read(in_batches=size)
        if Field.ID in self._fields.needed and Field.ID not in arrays:
            arrays[Field.POSITION] = [(position, size) for position in range(size)]
        items = zip(*arrays.values(), strict=True)
        return (row | dict(zip(arrays, each, strict=True)) for each in items)

    def _row(self, event: dict[str, Any]) -> Row:
        row = {name: find(event, paths) for name, paths in self._plan(event).items()}
        for label in LABELS:
            if row.get(label, ABSENT) is None:
                self.defaults.note_null(label)
        return row

    def _plan(self, event: dict[str, Any]) -> Plan:
        keys = tuple(event)
        if (plan := self._plans.get(keys)) is None:
            plan = {name: paths for name, paths in self._fields.plan(keys).items() if paths}
            if can_learn(keys):
                if len(self._plans) >= _MAX_PLANS:
                    self._plans.clear()
                self._plans[keys] = plan
        return plan


def _first_event(data: Any) -> dict[str, Any]:
    items = data if isinstance(data, list) else [data]
    event = next((item for item in items if isinstance(item, dict)), {})
    with suppress(RejectError):
        if (change := as_change(event)) and change.after:
            return change.after
    return event


def _opened(event: dict[str, Any], key: str) -> Any:
    with suppress(RejectError):
        return follow(event, (key,))
    return event[key]


def _are_shares(scores: Any) -> bool:
    """Whether a list of scores, if there is one, adds up to 1 as one event's probabilities do."""
    with suppress(TypeError, OverflowError):
        return not isinstance(scores, list) or bool(abs(sum(scores) - 1) < 0.02)
    return False


def _check_count(events: int) -> None:
    if not events:
        raise RejectError("malformed", "has an empty array in place of events")
    if events > MAX_EVENTS:
        raise RejectError("too_large", f"has {events} events, over the limit of {MAX_EVENTS}")
