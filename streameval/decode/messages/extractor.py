"""From messages to raw columns: the fast way where they fit it, and the general way otherwise."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streameval.caveat import Caveat
from streameval.decode.assembly import assemble
from streameval.decode.batches import columns
from streameval.decode.batches.fast_path import FastPath
from streameval.decode.fields import EVENT_ID, Fields, Tagged
from streameval.decode.messages import kserve
from streameval.decode.messages.batches import batch_rows
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.general import ID_HEADER, MAX_MESSAGE_BYTES, MessageReader, Row
from streameval.decode.messages.repeats import Repeats
from streameval.decode.schemas.meanings import EPOCH
from streameval.errors import RejectError
from streameval.events.raw import ABSENT, Column, Fault, Field, RawColumns, Unit, Values, taken
from streameval.kafka.records import Records


class Extractor:
    def __init__(self, fields: Fields, framing: Framing) -> None:
        self._fields, self._framing = fields, framing
        self._general = MessageReader(fields, framing)
        self._fast = FastPath(fields, self._general.defaults)
        self._repeats = Repeats()

    def extract(self, records: Records) -> RawColumns:
        return self._framing.lookups.settled(lambda: self._extract(records))

    def _extract(self, records: Records) -> RawColumns:
        values, lengths = records.values, records.lengths
        if (is_too_long := lengths > MAX_MESSAGE_BYTES).any():
            lengths = np.where(is_too_long, 0, lengths)
            values = [value if len(value or b"") <= MAX_MESSAGE_BYTES else None for value in values]
        parts, left = self._fast.read(values, lengths, self._marks(records))
        self._general.lists.note_read(messages=len(values))
        if len(left):
            parts.append(self._read_one_by_one(records, left.tolist()))
        raw = self._with_every_side(_merged(parts))
        for column, path in self._fields.outside().items():
            self._add_outside(records, column, path, raw)
        ids = raw.columns.get(Field.ID, ())
        if Field.ID not in self._fields.given and columns.where_is(ids, ABSENT).any():
            self._add_outside(records, Field.ID, EVENT_ID, raw)
        if self._fields.tagged and self._fields.tagged.of_model:
            raw = self._with_batches_expanded(raw, self._fields.tagged)
        if self._general.has_met_protobuf and Field.TIME in raw.columns:
            raw.columns[Field.TIME] = _without_zeros(raw.columns[Field.TIME])
        if self._general.has_met_changes and Field.ID not in self._fields.needed:
            self._repeats.note(records, raw.origins)
        assemble(raw)
        return raw

    def caveats(self) -> Iterator[Caveat]:
        general = self._general
        for watcher in (general.lists, general.defaults, general.inferences, self._repeats):
            yield from watcher.caveats()

    def specimens(self, records: Records, origins: Sequence[int]) -> list[dict[str, Any]]:
        """The first event of each of these messages, which have been read."""
        return [self._general.example(records, index) for index in origins]

    def format_of(self, records: Records, index: int) -> str | None:
        return self._general.format_of(records, index)

    def advice(self, records: Records, index: int, name: Column) -> str:
        return self._fields.advice(name, self._general.example(records, index))

    def _marks(self, records: Records) -> list[object] | None:
        """Headers are slow to get, so they are looked at only on a topic where they matter."""
        do_matter = self._general.has_met_headers or self._framing.unnamed
        if not (do_matter and self._fast.has_lanes and records.has_headers):
            return None
        every = map(records.headers, range(len(records.messages)))
        return [kserve.is_logged(own) or own.get(ID_HEADER) or None for own in every]

    def _add_outside(self, records: Records, name: Column, path: str, raw: RawColumns) -> None:
        origins = raw.origins.tolist()
        found = {index: self._general.outside(records, index, path) for index in set(origins)}
        choices: list[Values] = [[found[index] for index in origins]]
        if (inside := raw.columns.get(name)) is not None:
            choices.insert(name in self._fields.outside(), inside)
        raw.columns[name] = columns.first_present(choices)

    def _with_batches_expanded(self, raw: RawColumns, tagged: Tagged) -> RawColumns:
        """Beside multi-label models, the others may still send their events as parallel lists."""
        if not len(batches := batch_rows(raw, self._fields.labels, tagged)):
            return raw
        own = {
            name: columns.as_list(taken(values, batches)) for name, values in raw.columns.items()
        }
        rest = raw.take(np.delete(np.arange(len(raw)), batches))
        rows, origins = list[Row](), []
        for place, origin in enumerate(raw.origins[batches].tolist()):
            row = {name: each[place] for name, each in own.items() if each[place] is not ABSENT}
            try:
                found = [*chain(*map(self._general.settled, self._general.events_of(row)))]
            except RejectError as error:
                rest.faults.append((origin, Fault.of(error, Unit.MESSAGE)))
            else:
                rows += found
                origins += [origin] * len(found)
        expanded = RawColumns(_columns_of(rows), np.array(origins, np.int64))
        return self._with_every_side(_merged([rest, expanded]))

    def _with_every_side(self, raw: RawColumns) -> RawColumns:
        for name in (*self._fields.labels, *self._fields.needed):
            if name not in raw.columns:
                raw.columns[name] = [ABSENT] * len(raw)
        return raw

    def _read_one_by_one(self, records: Records, indices: list[int]) -> RawColumns:
        raw, rows, origins = RawColumns({}, np.zeros(0, np.int64)), list[Row](), []
        self._general.meet_components(records, indices)
        for index in indices:
            try:
                found, opened = self._general.read(records, index)
            except RejectError as error:
                found, opened = [error.with_traceback(None)], None
            if not found:
                raw.ignored.append(index)
            good = [row for row in found if not isinstance(row, RejectError)]
            errors = (own for own in found if isinstance(own, RejectError))
            raw.faults += ((index, Fault.of(error, Unit.MESSAGE)) for error in errors)
            rows += good
            origins += [index] * len(good)
            if opened:
                self._fast.learn(opened, good)
        events = [list(self._general.settled(row)) for row in rows]
        raw.columns = _columns_of(list(chain.from_iterable(events)))
        raw.origins = np.array(origins, np.int64).repeat(list(map(len, events)))
        return raw


def _without_zeros(times: Values) -> Values:
    """In Protobuf, a time that was never set reads as the start of 1970."""
    if isinstance(times, np.ndarray) and times.all():
        return times
    return [None if time in (0, EPOCH) else time for time in columns.as_list(times)]


def _columns_of(rows: Sequence[Row]) -> dict[Column, Values]:
    names: set[Column] = set().union(*rows)
    return {name: [row.get(name, ABSENT) for row in rows] for name in names}


def _merged(parts: Sequence[RawColumns]) -> RawColumns:
    """In the order of the messages."""
    faults = [fault for part in parts for fault in part.faults]
    ignored = [origin for part in parts for origin in part.ignored]
    if len(parts := [part for part in parts if len(part)]) == 1:
        return RawColumns(parts[0].columns, parts[0].origins, faults, ignored)
    origins = np.concatenate([np.zeros(0, np.int64), *(part.origins for part in parts)])
    order = origins.argsort(kind="stable")
    places = np.split(order.argsort(), np.cumsum(list(map(len, parts)), dtype=int))
    merged = {
        name: columns.scattered(
            [
                (at, own.columns[name])
                for at, own in zip(places, parts, strict=False)
                if name in own.columns
            ],
            len(origins),
        )
        for name in {name for part in parts for name in part.columns}
    }
    return RawColumns(merged, origins[order], faults, ignored)
