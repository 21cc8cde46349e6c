"""Decodes messages one by one, whatever their format, envelope and number of events.

This defines how a message is read. The batch decoders are faster, and must give the same result. A
frame is a message's schema id and schema, and a change is Debezium's report on a database row.
"""

from collections.abc import Iterable
from contextlib import suppress
from itertools import dropwhile
from typing import Any, NamedTuple

from streameval.decode.diagnostics import LabelLists, NullDefaults
from streameval.decode.fields import Fields, Plan, can_cache, find, follow, is_list_of_lists
from streameval.decode.messages import envelopes, kserve
from streameval.decode.messages.envelopes import Envelope, RowChange, as_change, envelope_of
from streameval.decode.messages.framing import ID_HEADER, Frame, Framing
from streameval.decode.messages.json_text import parse_json
from streameval.decode.schemas import connect
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, LABELS, MAY_BE_SETS, Column, Field
from streameval.kafka.records import Records

MAX_MESSAGE_BYTES = 1 << 20
MAX_EVENTS = 100_000
_MAX_PLANS = 64

#: A row has the raw value of each field that an event has.
Row = dict[Column, Any]


class _OneHotRow(Row):
    """A row whose labels, such as [0, 1, 0], could be one one-hot event or several events."""


class ParsedMessage(NamedTuple):
    """A message's value at each stage, from its bytes to its data."""

    value: bytes
    frame: Frame
    #: This is what the bytes decode to, and `payload` is that without Kafka Connect's wrapper.
    outer: Any
    payload: Any
    is_wrapped: bool
    #: This is the payload with any second encoding undone, and with its logical types converted.
    data: Any


class MessageDecoder:
    """Decodes single messages of one topic to rows, and notes what they show about the topic."""

    def __init__(self, fields: Fields, framing: Framing) -> None:
        self.lists, self.defaults = LabelLists(), NullDefaults()
        self.kserve = kserve.InferenceLog(fields)
        #: These tell whether any message has had a header that changes how it is read, has been a
        #: Debezium change, or has been Protobuf.
        self.has_seen_headers = self.has_seen_changes = self.has_seen_protobuf = False
        self._fields, self._framing = fields, framing
        self._needed = [name for name in fields.needed if name not in fields.outside]
        self._last_noted_schema: object = None
        self._plans: dict[tuple[str, ...], Plan] = {}

    def decode(
        self, records: Records, index: int
    ) -> tuple[list[Row | RejectError], ParsedMessage | None]:
        """Return a row or an error for each event, and the message if its layout may be cached.

        There are no rows if the message rightly carries no event, such as a row's deletion.
        """
        if attributes := kserve.in_headers(records.headers(index)):
            self.has_seen_headers = True
            if not self.kserve.accept(attributes):  # It isn't parsed: it may be huge, or no JSON.
                return [], None
        message = self._parse(records, index)
        data = message.data
        if not attributes and (attributes := kserve.in_value(data)):
            if not self.kserve.accept(attributes):
                return [], None
            data = kserve.body_of(data)
        if attributes:
            return [*self._expanded(self.kserve.row(attributes, data, self._row))], None
        if (listed := self._listed_events(data)) or isinstance(data, list):
            return self._rows_of_array(listed or data), None
        rows = self._rows_of(data)
        if message.frame.schema not in (None, self._last_noted_schema) or message.is_wrapped:
            self._note_null_defaults(message)
        # A layout that was cached from an empty list would miss the events in the next one.
        return [*rows], message if listed is None else None

    def find_transformers(self, records: Records, indices: list[int]) -> None:
        """Look ahead for KServe's transformers, whose responses come after their predictors'."""
        for index in indices:
            headers, attributes = records.headers(index), None
            if headers.get("ce_component") == kserve.TRANSFORMER:
                attributes = kserve.in_headers(headers)
            elif kserve.TRANSFORMER in (records.values[index] or b""):
                with suppress(RejectError):
                    attributes = kserve.in_value(self._parse(records, index).data)
            if attributes:
                self.kserve.note_component(attributes)

    def first_event(self, records: Records, index: int) -> dict[str, Any]:
        """Return the first event, with all its keys, of a message that was decoded before."""
        data = self._parse(records, index).data
        return _first_event(self._listed_events(data) or data)

    def only_event(self, records: Records, index: int) -> dict[str, Any]:
        """Return a message's event with all its keys, or nothing if it is an array of events."""
        data = self._parse(records, index).data
        return {} if isinstance(data, list) else _first_event(data)

    def format_of(self, records: Records, index: int) -> str | None:
        """Describe a message's format in words, or return None if it can't be parsed."""
        if kserve.is_logged(records.headers(index)):
            return "KServe"
        try:
            _, frame, _, _, is_wrapped, data = self._parse(records, index)
        except RejectError:
            return None
        parts = [frame.schema.name if frame.schema else "JSON Schema" if frame.prefix else "JSON"]
        parts += ["Connect's wrapper"] * is_wrapped + ["KServe"] * bool(kserve.in_value(data))
        if isinstance(data, dict) and envelope_of(data) is not Envelope.NONE:
            parts.append("Debezium")
        return " with ".join(parts)

    def key_or_header(self, records: Records, index: int, path: str) -> Any:
        """Return the value of `@key`, `@key.PATH` or `@header.NAME`."""
        if path.startswith("@header."):
            value = records.headers(index).get(path.removeprefix("@header."), ABSENT)
        else:
            value = self._in_key(records, index, tuple(path.split(".")[1:]))
        return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value

    def _in_key(self, records: Records, index: int, steps: tuple[str, ...]) -> Any:
        if (key := records.key(index)) is None:
            return ABSENT
        data: Any = key
        id_header = records.headers(index).get("__key_schema_id")
        if key[:1] in b'{["' or self._framing.is_framed(key, id_header):
            with suppress(
                RejectError
            ):  # A key that only seems to be JSON or to have a schema id stays as it is.
                frame = self._framing.frame(key, id_header, "key")
                data = envelopes.unwrap_connect(frame.read(key[:MAX_MESSAGE_BYTES]))
        with suppress(RejectError):
            return find(data, ((".".join(steps),), steps)) if steps else data
        return ABSENT

    def _parse(self, records: Records, index: int) -> ParsedMessage:
        value = records.values[index]
        if value is None:
            raise RejectError("tombstone", "has a null value")
        if len(value) > MAX_MESSAGE_BYTES:
            raise RejectError("too_large", f"has {len(value)} bytes, over the limit of 1 MiB")
        headers = records.headers(index)
        if id_header := headers.get(ID_HEADER):
            self.has_seen_headers = True
        try:
            frame = self._framing.frame(value, id_header)
            data = outer = frame.read(value)
        except RejectError as error:
            detail = None if id_header else self._framing.explain_unreadable(value, headers)
            raise RejectError(error.reason, detail or error.detail) from None
        self.has_seen_protobuf |= hasattr(frame.schema, "descriptor")
        if isinstance(outer, str) and outer.lstrip().startswith(("{", "[")):
            data = parse_json(outer.encode(errors="surrogatepass"))  # It was encoded twice.
        data = envelopes.decode_capture(envelopes.unwrap_connect(data))
        is_wrapped = envelopes.is_wrapper(outer)
        payload = outer["payload"] if is_wrapped else outer
        return ParsedMessage(value, frame, outer, payload, is_wrapped, data)

    def _note_null_defaults(self, message: ParsedMessage) -> None:
        """Ask the message's schema what Connect's converter writes for a label that is null."""
        data, schema = message.data, message.frame.schema
        envelope, change = envelope_of(data), as_change(data)
        row = (change and (change.after or follow(data, ("before",)))) or data
        plan, root = self._plan(row if isinstance(row, dict) else data), envelope.root
        for label in () if self._fields.exact_labels else self._fields.labels:
            for path in plan.get(label, ())[:1]:
                self._last_noted_schema = schema
                inside = root + tuple(dropwhile(("payload", *root).__contains__, path))
                if schema:
                    default = schema.null_default(inside, envelope is not Envelope.NONE)
                else:
                    default = connect.null_default(message.outer["schema"], inside)
                self.defaults.note_schema(label, default)

    def _listed_events(self, data: Any) -> list[Any] | None:
        """Return the events of an object that has them in one of its lists, if that is so.

        Each of these events also has the object's other fields, such as the model's name.
        """
        if not isinstance(data, dict) or self._is_event(data) or as_change(data):
            return None
        values = {key: _value_at(data, key) for key in data}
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
        """Put each item under its list's key too, if a flag's path begins with that key."""
        if not any(path.startswith(f"{key}.") for path in self._fields.given.values()):
            return items
        return [{key: item, **item} if isinstance(item, dict) else item for item in items]

    def _is_event(self, data: Any) -> bool:
        if not isinstance(data, dict):
            return False
        plan = self._plan(data)
        return all(find(data, plan.get(name, ())) is not ABSENT for name in self._needed)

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
        return self._expanded(row) if any(map(is_list_of_lists, map(row.get, LABELS))) else (row,)

    def _changed_row(self, change: RowChange) -> Row | None:
        """Return a change's row, or None if it is deleted, unlabelled, or has unchanged labels."""
        self.has_seen_changes, labels = True, self._fields.labels
        if change.after is None:
            return None
        row = self._row(change.after)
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
        arrays = {name: len(value) for name, value in row.items() if isinstance(value, list)}
        # Only several events have several ids or times.
        if self._fields.exact_labels or arrays.keys() - {*MAY_BE_SETS, Field.SCORE}:
            return self._expanded(row)
        fits = len(set(arrays.values())) == 1 and _may_be_probabilities(row.get(Field.SCORE))
        return (_OneHotRow(row),) if self.lists.note(labels, fits) else self._expanded(row)

    def resolve_one_hot(self, row: Row) -> Iterable[Row]:
        """Return the events of a row, once the messages around it have been seen too."""
        if type(row) is not _OneHotRow:
            return (row,)
        if not self.lists.are_one_hot:
            return self._expanded(row)
        self.lists.counts["as_one_hot"] += 1
        return (row,)

    def _expanded(self, row: Row) -> Iterable[Row]:
        """Return an event for each position of parallel arrays. All share the other fields."""
        if not (labels := self._listed_labels(row)):
            return (row,)
        size = len(labels[0])
        arrays = {name: value for name, value in row.items() if isinstance(value, list)}
        if len(set(map(len, arrays.values()))) > 1:
            lengths = ", ".join(f"{name} has {len(value)}" for name, value in arrays.items())
            raise RejectError("malformed", f"has arrays of different lengths: {lengths}")
        _check_count(size)
        self.lists.counts["in_batches"] += size
        if Field.ID in self._fields.needed and Field.ID not in arrays:
            arrays[Field.POSITION] = [(position, size) for position in range(size)]
        items = zip(*arrays.values(), strict=True)
        return (row | dict(zip(arrays, values, strict=True)) for values in items)

    def _listed_labels(self, row: Row) -> list[list[Any]]:
        """Return the row's labels if all are lists, and otherwise none."""
        names = (name for name in self._fields.labels if name in row or name in self._fields.needed)
        labels = [row.get(name, ABSENT) for name in names]
        return labels if all(isinstance(label, list) for label in labels) else []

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
            if can_cache(keys):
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


def _value_at(event: dict[str, Any], key: str) -> Any:
    """Return a key's value. One that is decoded lazily stays undecoded if it is damaged."""
    with suppress(RejectError):
        return follow(event, (key,))
    return event[key]


def _may_be_probabilities(scores: Any) -> bool:
    """Tell whether a list of scores, if there is one, adds up to 1 as one event's do."""
    with suppress(TypeError, OverflowError):
        return not isinstance(scores, list) or bool(abs(sum(scores) - 1) < 0.02)
    return False


def _check_count(events: int) -> None:
    if not events:
        raise RejectError("malformed", "has an empty array in place of events")
    if events > MAX_EVENTS:
        raise RejectError("too_large", f"has {events} events, over the limit of {MAX_EVENTS}")
