"""Extracts fields from a batch of Kafka messages: raw columns to count, and examples to show.

A message's layout is its schema or JSON keys, with its envelope (such as Debezium's). The first
message of a layout is decoded by itself, and later ones together by a much faster batch decoder.
A message may hold any number of events, so each row has an origin: the index of its message.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from streameval.arrays import Ints
from streameval.caveat import Caveat
from streameval.decode.batches import columns
from streameval.decode.batches.binary_decoder import BinaryBatchDecoder
from streameval.decode.batches.json_decoder import JsonBatchDecoder
from streameval.decode.combine import combine_columns
from streameval.decode.diagnostics import RepeatedRows
from streameval.decode.fields import EVENT_ID, Fields, MultiLabelModels, find
from streameval.decode.messages import envelopes, kserve
from streameval.decode.messages.framing import ID_HEADER, Framing, ParsedMessage
from streameval.decode.messages.message_decoder import MAX_MESSAGE_BYTES, MessageDecoder, Row
from streameval.decode.schemas.logical_types import EPOCH
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, Attribute, Column, Field, InvalidEvent, RawColumns, Unit
from streameval.events.samples import Example, bounded
from streameval.kafka.records import Records

#: At this many batch decoders, a new one replaces the last, which has been idle for longest.
_MAX_LAYOUTS = 32
#: An example's message over this size is decoded at once, so that its bytes need not be kept.
_KEPT_BYTES = 2048


class Extractor:
    """Decodes the messages of one topic, or the values of one JSON file, to unvalidated columns."""

    def __init__(self, fields: Fields, framing: Framing) -> None:
        self._fields, self._framing = fields, framing
        self._single = MessageDecoder(fields, framing)
        self._repeats = RepeatedRows()
        self._batch_decoders: list[JsonBatchDecoder | BinaryBatchDecoder] = []

    def extract(self, records: Records) -> RawColumns:
        if self._framing.registry:
            return self._framing.schemas.with_schemas(lambda: self._extract(records))
        return self._extract(records)

    def caveats(self) -> Iterator[Caveat]:
        """Yield the warnings that the messages so far give reason for."""
        yield from self._single.lists.caveats()
        yield from self._single.defaults.caveats()
        if self._single.kserve.responses:
            yield from self._single.kserve.caveats()
        yield from self._repeats.caveats()

    def first_events(self, records: Records, origins: Sequence[int]) -> list[dict[str, Any]]:
        """Return the first event, with all its keys, of each of these decoded messages."""
        return [self._single.first_event(records, index) for index in origins]

    def advice(self, records: Records, index: int, name: Column) -> str:
        """Return what to tell the user about a message in which a field was not found."""
        return self._fields.advice(name, self._single.first_event(records, index))

    def format_of(self, records: Records, index: int) -> str | None:
        """Describe a message's format in words, or return None if it can't be parsed."""
        if kserve.is_logged(records.headers(index)):
            return "KServe"
        with suppress(RejectError):
            return self._single.parse(records, index).describe()
        return None

    def _extract(self, records: Records) -> RawColumns:
        fields, single = self._fields, self._single
        parts, remaining = self._decode_in_batches(records)
        single.lists.count_messages(len(records.values))
        if len(remaining):
            parts.append(self._decode_one_by_one(records, remaining.tolist()))
        raw = self._merged(parts)
        for name, path in fields.outside.items():
            self._add_key_or_header(records, name, path, raw)
        has_guessed_ids = Field.ID in raw.columns and Field.ID not in fields.given
        if has_guessed_ids and columns.where_is(raw.columns[Field.ID], ABSENT).any():
            self._add_key_or_header(records, Field.ID, EVENT_ID, raw)
        if fields.multi_label and fields.multi_label.of_model:
            raw = self._split_single_label_lists(raw, fields.multi_label)
        if single.has_seen_protobuf and Field.TIME in raw.columns:
            _clear_unset_times(raw)
        if single.has_seen_changes and Field.ID not in fields.needed:
            self._repeats.note(records, raw.origins)
        if any(name is Field.DATE or not isinstance(name, Field) for name in raw.columns):
            combine_columns(raw)
        return raw

    def _decode_in_batches(self, records: Records) -> tuple[list[RawColumns], Ints]:
        """Return what the batch decoders have read, and the indices of the other messages."""
        values, lengths, id_headers = records.values, records.lengths, self._id_headers(records)
        if (is_too_long := lengths > MAX_MESSAGE_BYTES).any():  # No batch decoder takes a None.
            lengths = np.where(is_too_long, 0, lengths)
            values = [value if len(value or b"") <= MAX_MESSAGE_BYTES else None for value in values]
        parts: list[RawColumns] = []
        remaining = np.arange(len(values))
        is_remaining = np.ones(len(values), np.bool_)
        for rank, decoder in enumerate(list(self._batch_decoders)):
            id_header = decoder.wire_format.id_header
            if id_header and not id_headers:
                continue
            offered = len(remaining)
            for decode in decoder.attempts():
                tried = remaining
                if id_headers:
                    tried = tried[[id_headers[index] == id_header for index in tried.tolist()]]
                if not len(tried):
                    break
                some = values if len(tried) == len(values) else [values[i] for i in tried.tolist()]
                if (raw := decode(some, lengths[tried])) is not None:
                    raw.origins, raw.ignored = tried[raw.origins], tried[raw.ignored].tolist()
                    parts.append(raw)
                    is_remaining[raw.origins] = is_remaining[raw.ignored] = False
                    remaining = np.flatnonzero(is_remaining)
            if len(remaining) < offered / 2:  # This decoder took most, so it goes first next time.
                self._batch_decoders.insert(0, self._batch_decoders.pop(rank))
        return parts, remaining

    def _id_headers(self, records: Records) -> list[object]:
        """Return each message's schema id header, or True for KServe, which no decoder matches.

        Headers are slow to get, so the list is empty unless they matter on this topic.
        """
        do_matter = self._single.has_seen_headers or self._framing.unnamed
        if not (do_matter and self._batch_decoders and records.has_headers):
            return []
        every = map(records.headers, range(len(records.messages)))
        return [kserve.is_logged(headers) or headers.get(ID_HEADER) or None for headers in every]

    def _decode_one_by_one(self, records: Records, indices: list[int]) -> RawColumns:
        rows: list[tuple[int, Row]] = []
        invalid: list[tuple[int, InvalidEvent]] = []
        ignored: list[int] = []
        self._single.find_transformers(records, indices)
        for index in indices:
            results, message = self._single.decode(records, index)
            if not results:
                ignored.append(index)
            valid = [row for row in results if isinstance(row, dict)]
            rows += [(index, row) for row in valid]
            invalid += [(index, error) for error in results if isinstance(error, InvalidEvent)]
            if message and (message.wire_format.schema or isinstance(message.payload, dict)):
                self._cache_layout(message, valid)
        raw = _as_columns(rows, self._single.resolve_one_hot)
        return RawColumns(raw.columns, raw.origins, invalid + raw.invalid, ignored)

    def _cache_layout(self, message: ParsedMessage, rows: Sequence[Row]) -> None:
        for decoder in self._batch_decoders:
            if decoder.wire_format == message.wire_format and decoder.learn(message, rows):
                return
        kind = BinaryBatchDecoder if message.wire_format.schema else JsonBatchDecoder
        with suppress(columns.UnsupportedError):
            decoder = kind(self._fields, self._single.defaults, message)
            decoder.learn(message, rows)
            self._batch_decoders[_MAX_LAYOUTS - 1 :] = [decoder]

    def _add_key_or_header(
        self, records: Records, name: Column, path: str, raw: RawColumns
    ) -> None:
        """Fill a column from the Kafka keys or headers: first if a flag says so, else its gaps."""
        origins = raw.origins.tolist()
        by_origin = {i: self._single.key_or_header(records, i, path) for i in set(origins)}
        choices: list[Any] = [[by_origin[origin] for origin in origins]]
        if name in raw.columns:
            choices.insert(1 if name in self._fields.outside else 0, raw.columns[name])
        raw.columns[name] = columns.first_present(choices)

    def _split_single_label_lists(self, raw: RawColumns, models: MultiLabelModels) -> RawColumns:
        """Split each row whose labels are lists into its events, unless its model is multi-label.

        The decoders can't do that, since the model's name may come from the key or a header.
        """
        lists = [columns.where_list(raw.columns[name]) for name in self._fields.labels]
        if not (has_list := np.any(lists, axis=0)).any():
            return raw
        assert models.of_model
        absent = columns.repeated(ABSENT, len(raw))
        is_set = columns.where(columns.coded(raw.columns.get(Field.MODEL, absent)), models.of_model)
        if Field.ID in raw.columns:
            outputs = [raw.columns.get(name, absent) for name in (Field.PREDICTION, Field.SCORE)]
            is_late_label = columns.where_all_absent(outputs)
            is_set = np.where(is_late_label, models.of_labels, is_set)
            is_set &= ~columns.where_list(raw.columns[Field.ID])
        was_split = ~columns.where_is(raw.columns.get(Field.POSITION, absent), ABSENT)
        if not (must_split := has_list & ~is_set & ~was_split).any():
            return raw

        def split(row: Row) -> Iterator[Row]:
            present = {name: value for name, value in row.items() if value is not ABSENT}
            for event in self._single.events_of(present):
                yield from self._single.resolve_one_hot(event)

        chosen = raw.take(np.flatnonzero(must_split))
        rows = columns.as_dicts(chosen.columns, len(chosen))
        events = _as_columns(zip(chosen.origins.tolist(), rows, strict=True), split)
        return self._merged([raw.take(np.flatnonzero(~must_split)), events])

    def _merged(self, parts: Sequence[RawColumns]) -> RawColumns:
        """Join some parts in the order of their messages, with a column for each needed field."""
        invalid = [problem for part in parts for problem in part.invalid]
        ignored = [origin for part in parts for origin in part.ignored]
        parts = [part for part in parts if len(part)] or [RawColumns({}, np.zeros(0, np.int64))]
        merged, origins = parts[0].columns, parts[0].origins
        if len(parts) > 1:
            origins = np.concatenate([part.origins for part in parts])
            order = origins.argsort(kind="stable")
            origins = origins[order]
            part_rows = np.split(order.argsort(), np.cumsum(list(map(len, parts[:-1]))))
            merged = {}
            for name in {name for part in parts for name in part.columns}:
                pieces = zip(part_rows, [part.columns.get(name, ()) for part in parts], strict=True)
                merged[name] = columns.scattered(pieces, len(origins))
        for name in (*self._fields.labels, *self._fields.needed):
            if name not in merged:
                merged[name] = [ABSENT] * len(origins)
        return RawColumns(merged, origins, invalid, ignored)


def _as_columns(
    rows: Iterable[tuple[int, Row]], split: Callable[[Row], Iterable[Row]]
) -> RawColumns:
    """Split rows, each given with its origin, into their events, and make columns of those."""
    events: list[Row] = []
    origins: list[int] = []
    invalid = []
    for origin, row in rows:
        try:
            events += list(split(row))
        except RejectError as error:
            invalid.append((origin, InvalidEvent.of(error, Unit.MESSAGE)))
        origins += [origin] * (len(events) - len(origins))
    names: set[Column] = set().union(*events)
    by_name: dict[Column, Any] = {name: [row.get(name, ABSENT) for row in events] for name in names}
    return RawColumns(by_name, np.array(origins, np.int64), invalid)


def _clear_unset_times(raw: RawColumns) -> None:
    """Replace the start of 1970 by None, since in Protobuf that is a time that was never set."""
    times = raw.columns[Field.TIME]
    if not (isinstance(times, np.ndarray) and times.all()):
        raw.columns[Field.TIME] = [None if t in (0, EPOCH) else t for t in columns.as_list(times)]


class ExampleReader:
    """Reads the id and the `shown` fields of a sampled message, once an alarm wants an example."""

    def __init__(self, shown: Fields, framing: Framing) -> None:
        self._shown = shown
        self._decoder = MessageDecoder(shown, framing)

    def meet_keys(self, records: Records) -> None:
        """Request the Kafka keys' schema now, since an example can't wait for the registry."""
        for path in self._shown.outside.values():
            self._decoder.key_or_header(records, -1, path)

    def describer(self, records: Records, index: int, place: Example) -> Callable[[], Example]:
        """Return a function that adds a message's id and fields to its topic and offset."""
        message = Records(records.topic, [records.messages[index]], records.get)
        read = partial(self._read, message, place)
        return read if len(records.values[index] or b"") <= _KEPT_BYTES else read().copy

    def _read(self, message: Records, place: Example) -> Example:
        try:
            data = self._decoder.parse(message, 0).data
            event = envelopes.changed_row_or(data) if isinstance(data, dict) else {}
            values = {name: find(event, paths) for name, paths in self._shown.plan(event).items()}
        except RejectError:
            return place
        for name, path in ({Field.ID: EVENT_ID} | self._shown.outside).items():
            if values.get(name, ABSENT) is ABSENT or name in self._shown.outside:
                values[name] = self._decoder.key_or_header(message, 0, path)
        return place | shown(values)


def shown(values: Mapping[Column, Any]) -> Example:
    """Return an event's id and attributes as an example shows them, as short texts."""
    example = Example()
    for name, value in values.items():
        if value is ABSENT or value is None:
            continue
        if name is Field.ID:
            example = Example(id=_short_text(value)) | example
        elif isinstance(name, Attribute):
            example.setdefault("fields", {})[bounded(name.name)] = _short_text(value)
    return example


def _short_text(value: Any) -> str:
    with suppress(RecursionError, TypeError, ValueError):
        is_text = isinstance(value, str)
        return bounded(value if is_text else json.dumps(value, default=str, ensure_ascii=False))
    return "…"
