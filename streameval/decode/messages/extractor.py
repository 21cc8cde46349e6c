"""Extracts fields from a batch of Kafka messages: raw columns to count, and examples to show.

A message's layout is its schema or JSON keys, with its envelope (such as Debezium's). The first
message of a layout is decoded by itself, and later ones together by a much faster batch decoder.
A message may hold any number of events, so each row has an origin: the index of its message.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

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
#: If a topic or file begins with a large batch, so many messages of it are decoded one by one.
_LARGE_BATCH, _FIRST_MESSAGES = 256, 64


class _Results(NamedTuple):
    """What the messages that were decoded one by one have given, each with its origin."""

    rows: list[tuple[int, Row]]
    invalid: list[tuple[int, InvalidEvent]]
    ignored: list[int]


class Extractor:
    """Decodes the messages of one topic, or the values of one JSON file, to unvalidated columns."""

    def __init__(self, fields: Fields, framing: Framing) -> None:
        self._fields, self._framing = fields, framing
        self._single = MessageDecoder(fields, framing)
        self._repeats = RepeatedRows()
        self._batch_fields = fields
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

    def stop_guessing_scores(self) -> None:
        """Let the batch decoders skip keys such as `p_a`, which have proved to be no scores."""
        if Field.SCORE in self._batch_fields.guessed:
            guessed = tuple(name for name in self._fields.guessed if name is not Field.SCORE)
            self._batch_fields = replace(self._fields, guessed=guessed)
            self._batch_decoders = []

    def first_events(self, records: Records, origins: Sequence[int]) -> list[dict[str, Any]]:
        """Return the first event, with all its keys, of each of these decoded messages."""
        return [self._single.first_event(records, index) for index in origins]

    def whole_rows(self, records: Records, origins: Ints, rows: Ints) -> list[dict[str, Any]]:
        """Return some rows with all their keys. `origins` is what `extract` gave for all rows."""
        starts, ends = (origins.searchsorted(origins[rows], side) for side in ("left", "right"))
        events, index = [], None
        found: list[dict[str, Any]] = []
        for row, start, end in zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True):
            if index != origins.item(row):
                index = origins.item(row)
                events = self._single.whole_events(records, index, end - start)
            found.append(events[row - start])
        return found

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
        raw = self._merged(self._decode(records))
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

    def _decode(self, records: Records) -> list[RawColumns]:
        """Decode as many messages as possible in batches, and the others one by one."""
        single, results = self._single, _Results([], [], [])
        is_new = not self._batch_decoders
        parts, remaining = self._decode_in_batches(records, np.arange(len(records.values)))
        single.lists.count_messages(len(records.values))
        if not len(remaining):
            return parts
        single.find_transformers(records, remaining.tolist())
        if is_new and len(remaining) >= _LARGE_BATCH:  # Its first messages show the layout.
            self._decode_one_by_one(records, remaining[:_FIRST_MESSAGES], results)
            remaining = remaining[_FIRST_MESSAGES:]
            if not single.defaults.suspected:  # Only the one-by-one decoder notes every null.
                parts, remaining = self._decode_in_batches(records, remaining, is_new=True)
        self._decode_one_by_one(records, remaining, results)
        raw = _as_columns(results.rows, single.resolve_one_hot)
        invalid = results.invalid + raw.invalid
        return [*parts, RawColumns(raw.columns, raw.origins, invalid, results.ignored)]

    def _decode_in_batches(
        self, records: Records, remaining: Ints, is_new: bool = False
    ) -> tuple[list[RawColumns], Ints]:
        """Return what the batch decoders read of some messages, and the indices of the others.

        If the layouts are new, they rest on few messages. So no header and no key is overlooked.
        """
        values, lengths = records.values, records.lengths
        id_headers = self._id_headers(records, is_new)
        if (is_too_long := lengths > MAX_MESSAGE_BYTES).any():  # No batch decoder takes a None.
            lengths = np.where(is_too_long, 0, lengths)
            values = [value if len(value or b"") <= MAX_MESSAGE_BYTES else None for value in values]
        parts: list[RawColumns] = []
        for rank, decoder in enumerate(list(self._batch_decoders)):
            id_header = decoder.wire_format.id_header
            if id_header and not id_headers:
                continue
            offered, attempts = len(remaining), decoder.attempts()
            for decode in attempts[-1:] if is_new else attempts:  # The last one is the strictest.
                tried = remaining
                if id_headers:
                    tried = tried[[id_headers[index] == id_header for index in tried.tolist()]]
                if not len(tried):
                    break
                some = values if len(tried) == len(values) else [values[i] for i in tried.tolist()]
                if (raw := decode(some, lengths[tried])) is not None:
                    raw.origins = tried[raw.origins]
                    raw.ignored = tried[raw.ignored].tolist() if raw.ignored else []
                    parts.append(self._without_lists_of_events(records, raw))
                    remaining = _not_decoded(remaining, parts[-1])
            if len(remaining) < offered / 2:  # This decoder took most, so it goes first next time.
                self._batch_decoders.insert(0, self._batch_decoders.pop(rank))
        return parts, remaining

    def _without_lists_of_events(self, records: Records, raw: RawColumns) -> RawColumns:
        """Leave out the messages that lack a field only because their events are in a list."""
        lacks = np.zeros(len(raw), np.bool_)
        for name in self._fields.needed_inside:
            lacks |= columns.where_is(raw.columns[name], ABSENT) if name in raw.columns else True
        lacking = zip(np.flatnonzero(lacks).tolist(), raw.origins[lacks].tolist(), strict=True)
        listed = [row for row, index in lacking if self._single.has_listed_events(records, index)]
        return raw.take(np.delete(np.arange(len(raw)), listed)) if listed else raw

    def _id_headers(self, records: Records, is_new: bool) -> list[object]:
        """Return each message's schema id header, or True for KServe, which no decoder matches.

        Headers are slow to get, so the list is empty unless they may matter on this topic.
        """
        do_matter = is_new or self._single.has_seen_headers or self._framing.unnamed
        if not (do_matter and self._batch_decoders and records.has_headers):
            return []
        every = map(records.headers, range(len(records.messages)))
        return [kserve.is_logged(headers) or headers.get(ID_HEADER) or None for headers in every]

    def _decode_one_by_one(self, records: Records, indices: Ints, results: _Results) -> None:
        for index in indices.tolist():
            events, message = self._single.decode(records, index)
            if not events:
                results.ignored.append(index)
            for event in events:
                if isinstance(event, dict):
                    results.rows.append((index, event))
                else:
                    results.invalid.append((index, event))
            if message and (message.wire_format.schema or isinstance(message.payload, dict)):
                self._cache_layout(message, [row for row in events if isinstance(row, dict)])

    def _cache_layout(self, message: ParsedMessage, rows: Sequence[Row]) -> None:
        for decoder in self._batch_decoders:
            if decoder.wire_format == message.wire_format and decoder.learn(message, rows):
                return
        kind = BinaryBatchDecoder if message.wire_format.schema else JsonBatchDecoder
        with suppress(columns.UnsupportedError):
            decoder = kind(self._batch_fields, self._single.defaults, message)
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


def _not_decoded(indices: Ints, raw: RawColumns) -> Ints:
    """Return those of some messages that a batch decoder has neither read nor ignored."""
    if len(raw) + len(raw.ignored) == len(indices):
        return indices[:0]
    is_left = np.ones(indices[-1] + 1, np.bool_)
    is_left[raw.origins] = is_left[raw.ignored] = False
    return indices[is_left[indices]]


def _as_columns(
    rows: Iterable[tuple[int, Row]], split: Callable[[Row], Iterable[Row]]
) -> RawColumns:
    """Split rows, each given with its origin, into their events, and make columns of those."""
    events: list[Row] = []
    origins: list[int] = []
    invalid = []
    for origin, row in rows:
        try:
            for event in tuple(split(row)):  # A row that is rejected gives none of its events.
                events.append(event)
                origins.append(origin)
        except RejectError as error:
            invalid.append((origin, InvalidEvent.of(error, Unit.MESSAGE)))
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
        values = dict.fromkeys([*self._shown.tried, *self._shown.given], ABSENT)  # in this order
        try:
            data = self._decoder.parse(message, 0).data
            event = envelopes.changed_row_or(data) if isinstance(data, dict) else {}
            for name, paths in self._decoder.plan(event).items():
                values[name] = find(event, paths)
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
