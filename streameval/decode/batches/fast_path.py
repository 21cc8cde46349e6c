"""The lanes of a topic. Each is made from a message that the general way has read."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches.binary_lane import BinaryLane
from streameval.decode.batches.json_lane import JsonLane, Margins
from streameval.decode.fields import Fields
from streameval.decode.messages.defaults import Defaults
from streameval.decode.messages.envelopes import envelope_of, is_wrapper
from streameval.decode.messages.framing import Frame
from streameval.decode.messages.general import Opened
from streameval.decode.schemas.connect import ConnectTypes
from streameval.events.raw import Column, RawColumns

#: Past this, the lane that has been idle for longest makes room.
MAX_LANES = 32


class _Wrapper(msgspec.Struct):
    schema: msgspec.Raw
    payload: msgspec.Raw


class FastPath:
    def __init__(self, fields: Fields, defaults: Defaults) -> None:
        self._fields, self._defaults = fields, defaults
        #: The last to have been of use comes first.
        self._lanes: list[tuple[Frame, JsonLane | BinaryLane]] = []

    @property
    def has_lanes(self) -> bool:
        return bool(self._lanes)

    def read(
        self, values: Sequence[bytes | None], lengths: Ints, marks: Sequence[object] | None
    ) -> tuple[list[RawColumns], Ints]:
        """What the lanes have read, and the messages that are left.

        `marks` has each message's header with its schema's id, or None if all lack one.
        """
        parts, left = [], np.arange(len(values))
        for place, (frame, lane) in enumerate(list(self._lanes)):
            if marks is None and frame.id_header:
                continue
            before = len(left)
            if isinstance(lane, JsonLane):
                lane.prepare()
            for attempt in lane.passes:
                own = left if marks is None else _marked(left, marks, frame.id_header)
                if not len(own):
                    break
                is_all = len(own) == len(values)
                given = values if is_all else [values[at] for at in own.tolist()]
                raw, unread = attempt(given, lengths[own])
                raw.origins, raw.ignored = own[raw.origins], own[raw.ignored].tolist()
                parts.append(raw)
                others = np.setdiff1d(left, own, assume_unique=True) if marks else own[:0]
                left = np.sort(np.append(own[unread], others))
            if 2 * len(left) < before:
                self._lanes.insert(0, self._lanes.pop(place))
        return parts, left

    def learn(self, opened: Opened, rows: Iterable[Mapping[Column, Any]]) -> None:
        frame, message = opened.frame, opened.outer
        if frame.schema:
            if not any(own == frame for own, _ in self._lanes):
                self._add(frame, BinaryLane(self._fields, frame, self._defaults))
            return
        message = message["payload"] if is_wrapper(message) else message
        if isinstance(message, dict) and (lane := self._json_lane(opened, message)):
            lane.learn(message, rows)

    def _json_lane(self, opened: Opened, message: dict[str, Any]) -> JsonLane | None:
        frame, envelope = opened.frame, envelope_of(message)
        is_wrapped = message is not opened.outer
        for own, lane in self._lanes:
            if not (own == frame and isinstance(lane, JsonLane) and lane.envelope is envelope):
                continue
            if bool(lane.margins.suffix) == is_wrapped and lane.margins.fit(opened.value):
                return lane
        margins = _around_payload(opened) if is_wrapped else Margins(frame.prefix, b"")
        if margins is None:
            return None
        types = ConnectTypes.of(opened.outer["schema"]) if is_wrapped else None
        self._add(frame, lane := JsonLane(self._fields, margins, envelope, types, self._defaults))
        return lane

    def _add(self, frame: Frame, lane: JsonLane | BinaryLane) -> None:
        self._lanes[MAX_LANES - 1 :] = [(frame, lane)]


def _marked(rows: Ints, marks: Sequence[object], wanted: bytes | None) -> Ints:
    return rows[[marks[row] == wanted for row in rows.tolist()]]


def _around_payload(opened: Opened) -> Margins | None:
    """Messages with these margins have this schema, whatever JSON is between them."""
    value, start = opened.value, len(opened.frame.prefix)
    decode = msgspec.json.Decoder(_Wrapper).decode
    try:
        payload = bytes(decode(value[start:]).payload)
        prefix, _, suffix = value.rpartition(payload)
        is_the_payload = bytes(decode(prefix[start:] + b"7" + suffix).payload) == b"7"
    except (ValueError, RecursionError):
        return None
    return Margins(prefix, suffix) if is_the_payload else None
