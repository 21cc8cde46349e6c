"""Turns a batch of Kafka messages into raw columns: each field's values, not yet validated.

A layout is a message's schema or JSON keys, with its envelope. A message of a new layout is decoded
by itself, and later ones together by a much faster batch decoder. A row's origin is the index of
the message that it came from.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from streameval.arrays import Ints
from streameval.caveat import Caveat
from streameval.decode.batches import columns
from streameval.decode.batches.binary_decoder import BinaryBatchDecoder
from streameval.decode.batches.json_decoder import JsonBatchDecoder
from streameval.decode.combine import combine_columns
from streameval.decode.diagnostics import RepeatedRows
from streameval.decode.fields import EVENT_ID, Fields
from streameval.decode.messages import kserve
from streameval.decode.messages.framing import ID_HEADER, Framing
from streameval.decode.messages.message_decoder import (
    MAX_MESSAGE_BYTES,
    MessageDecoder,
    ParsedMessage,
    Row,
)
from streameval.decode.schemas.logical_types import EPOCH
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, Column, Field, InvalidEvent, RawColumns, Unit, Values
from streameval.kafka.records import Records

#: At this many cached layouts, a new one replaces the one that has been idle for longest.
_MAX_LAYOUTS = 32


class Extractor:
    """Decodes the messages of one topic, or the values of one JSON file."""

    def __init__(self, fields: Fields, framing: Framing) -> None:
        self._fields, self._framing = fields, framing
        self._single, self._repeats = MessageDecoder(fields, framing), RepeatedRows()
        #: A decoder moves to the front when it reads over half of the messages that were left.
        self._batch_decoders: list[JsonBatchDecoder | BinaryBatchDecoder] = []

    def extract(self, records: Records) -> RawColumns:
        if self._framing.registry:
            return self._framing.lookups.with_schemas(lambda: self._extract(records))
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

    def format_of(self, records: Records, index: int) -> str | None:
        return self._single.format_of(records, index)

    def advice(self, records: Records, index: int, name: Column) -> str:
        """Return what to tell the user about a message in which a field was not found."""
        return self._fields.advice(name, self._single.first_event(records, index))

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
        if len(rows := _rows_with_several_events(raw, fields)):
            raw = self._with_rows_expanded(raw, rows)
        if single.has_seen_protobuf and Field.TIME in raw.columns:
            raw.columns[Field.TIME] = _without_zeros(raw.columns[Field.TIME])
        if single.has_seen_changes and Field.ID not in fields.needed:
            self._repeats.note(records, raw.origins)
        if any(name is Field.DATE or not isinstance(name, Field) for name in raw.columns):
            combine_columns(raw)
        return raw

    def _decode_in_batches(self, records: Records) -> tuple[list[RawColumns], Ints]:
        """Return what the batch decoders have read, and the indices of the other messages."""
        values, lengths, id_headers = records.values, records.lengths, self._id_headers(records)
        if (is_too_long := lengths > MAX_MESSAGE_BYTES).any():
            lengths = np.where(is_too_long, 0, lengths)
            values = [value if len(value or b"") <= MAX_MESSAGE_BYTES else None for value in values]
        parts, remaining = [], np.arange(len(values))
        is_remaining = np.ones(len(values), np.bool_)
        for rank, decoder in enumerate(list(self._batch_decoders)):
            before, id_header = len(remaining), decoder.frame.id_header
            for decode in decoder.passes() if id_headers or not id_header else ():
                tried = remaining
                if id_headers:
                    tried = tried[[id_headers[index] == id_header for index in tried.tolist()]]
                if not len(tried):
                    break
                given = (
                    values if len(tried) == len(values) else [values[at] for at in tried.tolist()]
                )
                if (raw := decode(given, lengths[tried])) is not None:
                    raw.origins, raw.ignored = tried[raw.origins], tried[raw.ignored].tolist()
                    parts.append(raw)
                    is_remaining[raw.origins] = is_remaining[raw.ignored] = False
                    remaining = np.flatnonzero(is_remaining)
            if 2 * len(remaining) < before:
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
        raw, rows, origins = RawColumns({}, np.zeros(0, np.int64)), list[Row](), []
        self._single.find_transformers(records, indices)
        for index in indices:
            try:
                results, message = self._single.decode(records, index)
            except RejectError as error:
                results, message = [error.with_traceback(None)], None
            if not results:
                raw.ignored.append(index)
            valid = [row for row in results if not isinstance(row, RejectError)]
            errors = (error for error in results if isinstance(error, RejectError))
            raw.invalid += ((index, InvalidEvent.of(error, Unit.MESSAGE)) for error in errors)
            rows += valid
            origins += [index] * len(valid)
            if message and (message.frame.schema or isinstance(message.payload, dict)):
                self._cache_layout(message, valid)
        events: list[list[Row]] = []
        for row, origin in zip(rows, origins, strict=True):
            try:
                events.append(list(self._single.resolve_one_hot(row)))
            except RejectError as error:
                raw.invalid.append((origin, InvalidEvent.of(error, Unit.MESSAGE)))
                events.append([])
        raw.columns = _columns_of(list(chain.from_iterable(events)))
        raw.origins = np.array(origins, np.int64).repeat(list(map(len, events)))
        return raw

    def _cache_layout(self, message: ParsedMessage, rows: Sequence[Row]) -> None:
        for decoder in self._batch_decoders:
            if decoder.frame == message.frame and decoder.learn(message, rows):
                return
        kind = BinaryBatchDecoder if message.frame.schema else JsonBatchDecoder
        with suppress(columns.UnsupportedError):
            decoder = kind(self._fields, self._single.defaults, message)
            decoder.learn(message, rows)
            self._batch_decoders[_MAX_LAYOUTS - 1 :] = [decoder]

    def _add_key_or_header(
        self, records: Records, name: Column, path: str, raw: RawColumns
    ) -> None:
        origins = raw.origins.tolist()
        found = {index: self._single.key_or_header(records, index, path) for index in set(origins)}
        choices: list[Values] = [[found[index] for index in origins]]
        if (inside := raw.columns.get(name)) is not None:
            choices.insert(name in self._fields.outside, inside)
        raw.columns[name] = columns.first_present(choices)

    def _with_rows_expanded(self, raw: RawColumns, rows: Ints) -> RawColumns:
        """Replace each of these rows, whose fields are parallel lists, by its events."""
        chosen, rest = raw.take(rows), raw.take(np.delete(np.arange(len(raw)), rows))
        lists = {name: columns.as_list(values) for name, values in chosen.columns.items()}
        events, origins = list[Row](), []
        for at, origin in enumerate(chosen.origins.tolist()):
            row = {name: values[at] for name, values in lists.items() if values[at] is not ABSENT}
            try:
                found = [*chain(*map(self._single.resolve_one_hot, self._single.events_of(row)))]
            except RejectError as error:
                rest.invalid.append((origin, InvalidEvent.of(error, Unit.MESSAGE)))
            else:
                events += found
                origins += [origin] * len(found)
        return self._merged([rest, RawColumns(_columns_of(events), np.array(origins, np.int64))])

    def _merged(self, parts: Sequence[RawColumns]) -> RawColumns:
        """Join some parts in the order of their messages, with a column for each needed field."""
        invalid = [problem for part in parts for problem in part.invalid]
        ignored = [origin for part in parts for origin in part.ignored]
        if len(parts := [part for part in parts if len(part)]) == 1:
            merged, origins = parts[0].columns, parts[0].origins
        else:
            origins = np.concatenate([np.zeros(0, np.int64), *(part.origins for part in parts)])
            order = origins.argsort(kind="stable")
            rows = np.split(order.argsort(), np.cumsum(list(map(len, parts)), dtype=int))
            merged, origins = {}, origins[order]
            for name in {name for part in parts for name in part.columns}:
                pieces = zip(rows, (part.columns.get(name, ()) for part in parts), strict=False)
                merged[name] = columns.scattered(list(pieces), len(origins))
        for name in (*self._fields.labels, *self._fields.needed):
            if name not in merged:
                merged[name] = [ABSENT] * len(origins)
        return RawColumns(merged, origins, invalid, ignored)


def _rows_with_several_events(raw: RawColumns, fields: Fields) -> Ints:
    """Where only some models are multi-label, find the others' rows whose labels are lists."""
    if not (fields.multi_label and fields.multi_label.of_model):
        return np.zeros(0, np.int64)
    has_list = np.any([columns.where_list(raw.columns[name]) for name in fields.labels], axis=0)
    if not has_list.any():
        return np.zeros(0, np.int64)
    absent = columns.repeated(ABSENT, len(raw))
    models = columns.coded(raw.columns.get(Field.MODEL, absent))
    is_set = columns.where(models, fields.multi_label.of_model)
    if Field.ID in raw.columns:
        outputs = (raw.columns.get(name, absent) for name in (Field.PREDICTION, Field.SCORE))
        is_label = np.all([columns.where_is(values, ABSENT) for values in outputs], axis=0)
        is_set = np.where(is_label, fields.multi_label.of_labels, is_set)
        is_set &= ~columns.where_list(raw.columns[Field.ID])
    is_expanded = ~columns.where_is(raw.columns.get(Field.POSITION, absent), ABSENT)
    return np.flatnonzero(has_list & ~is_set & ~is_expanded)


def _without_zeros(times: Values) -> Values:
    """Replace the start of 1970 by None, since in Protobuf that is a time that was never set."""
    if isinstance(times, np.ndarray) and times.all():
        return times
    return [None if time in (0, EPOCH) else time for time in columns.as_list(times)]


def _columns_of(rows: Sequence[Row]) -> dict[Column, Values]:
    names: set[Column] = set().union(*rows)
    return {name: [row.get(name, ABSENT) for row in rows] for name in names}
