"""Reading many binary messages in step: each operation moves a cursor in every one of them.

A message that goes wrong is only marked. Its cursor may then point anywhere, and reads nonsense
that is never used.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.arrays import Array, Bools, Ints, Rows, distinct
from streameval.decode.batches.columns import UnfitError, alike
from streameval.events.raw import Coded, Values

Bits = NDArray[np.uint64]
#: Further than any message is long.
FAR = 1 << 30
#: A step takes some microseconds, however few the messages. So few that go on for so many more
#: steps than the rest are left to the general way, and so is a batch that takes too many in all.
_FEW_ROWS, _STRAGGLING_STEPS, _MAX_STEPS = 8, 256, 20_000
_MORE = np.uint64(0x8080_8080_8080_8080)
#: By number of bytes, the bits that those take of a word.
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
#: Longer texts are cut out one by one.
_LONGEST_NAME = 64
_PADDING = bytes(_LONGEST_NAME + 16)
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


class Buffer:
    """Messages, end to end."""

    def __init__(self, messages: Sequence[bytes], lengths: Ints) -> None:
        self.data = b"".join([*messages, _PADDING])
        self.lengths = lengths
        #: By message.
        self.failed = np.zeros(len(messages), np.bool_)
        self.steps = 0
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._last = len(self.data) - 8

    def cursors(self) -> "Cursors":
        ends = self.lengths.cumsum()
        return Cursors(self, ends - self.lengths, ends, np.arange(len(ends)))

    def numbers(self, at: Ints, code: str) -> Array:
        """The little-endian numbers that begin at these places."""
        everywhere = np.ndarray((self._last + 1,), f"<{code}", self.data, strides=(1,))
        return everywhere[np.minimum(at, self._last)]


class Places(NamedTuple):
    """Some values inside those of some cursors: whose each is, and where it begins and may end."""

    rows: Ints
    at: Ints
    end: Ints


_NOWHERE = Places(*np.zeros((3, 0), np.int64))


class Cursors:
    def __init__(self, buffer: Buffer, at: Ints, end: Ints, message: Ints) -> None:
        self.buffer, self.at, self.end, self.message = buffer, at, end, message

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, rows: Rows) -> "Cursors":
        """Unless `rows` is a slice, these move on their own."""
        return Cursors(self.buffer, self.at[rows], self.end[rows], self.message[rows])

    def fail(self, rows: Rows = slice(None)) -> None:
        self.buffer.failed[self.message[rows]] = True
        self.at[rows] = FAR

    def fail_where(self, wrong: Bools) -> None:
        if wrong.any():
            self.fail(wrong)

    def count_step(self, steps_in_loop: int = 0) -> None:
        self.buffer.steps += 1
        if self.buffer.steps > _MAX_STEPS:
            raise UnfitError
        if steps_in_loop > _STRAGGLING_STEPS and len(self) < _FEW_ROWS:
            self.fail()

    def begin_with(self, prefix: bytes) -> Bools:
        same = self.end - self.at >= len(prefix)
        for start in range(0, len(prefix), 8):
            part = prefix[start : start + 8]
            words = self.buffer.numbers(self.at + start, "Q") & _LOW_BYTES[len(part)]
            same &= words == int.from_bytes(part, "little")
        return same

    def next_bytes(self) -> NDArray[np.uint8]:
        return self.buffer.bytes.take(self.at, mode="clip")

    def fixed(self, code: str) -> Array:
        values = self.buffer.numbers(self.at, code)
        self.at += values.itemsize
        return values

    def varints(self, longest: int = 10) -> Bits:
        """Seven bits from each byte, lowest first, up to a byte that hasn't its high bit."""
        if (single := self._single_bytes()) is not None:
            return single.astype(np.uint64)
        before = self.at.copy()
        words, rows, highest = self._long_varints()
        values = _squeezed(words)
        values[rows] |= highest
        self.fail_where(self.at - before > longest)
        return values

    def pass_varints(self) -> None:
        if self._single_bytes() is None:
            self._long_varints()

    def _single_bytes(self) -> NDArray[np.uint8] | None:
        """Pass a varint of one byte, if all have such."""
        first = self.next_bytes()
        if first.max(initial=0) >= 0x80:
            return None
        self.at += 1
        return first

    def _long_varints(self) -> tuple[Bits, Ints, Array]:
        """Pass them. This gives up to eight bytes of each, the rows with more, and those bits."""
        words = self.buffer.numbers(self.at, "Q")
        stops = ~words & _MORE
        used = stops ^ (stops - 1)  # up to the first stop, or everything if there is none
        self.at += np.bitwise_count(used) >> 3
        if stops.all():
            return words & used, np.zeros(0, np.int64), np.zeros(0, np.uint64)
        rows = np.flatnonzero(stops == 0)
        rest = self.buffer.numbers(self.at[rows], "H").astype(np.uint64)
        has_tenth = (rest & 0x80) > 0
        tenth = (rest >> 8) * has_tenth
        self.at[rows] += 1 + has_tenth
        self.fail(rows[tenth > 1])
        return words & used, rows, (rest & 0x7F) << 56 | tenth << 63

    def spans(self, lengths: Ints) -> "Cursors":
        """Pass so many bytes, and give cursors for those. One that doesn't fit is empty."""
        starts, ends = self.at.copy(), self.at + lengths
        self.at[:] = ends
        if (wrong := (ends < starts) | (ends > self.end)).any():
            self.fail(wrong)
            ends[wrong] = starts[wrong]
        return Cursors(self.buffer, starts, ends, self.message)

    def items(self, rows: Ints, width: int) -> Places:
        """All that is left of each, as items of one width. They belong to these rows."""
        counts, spare = np.divmod(self.end - self.at, width)
        self.buffer.failed[self.message[spare > 0]] = True
        before = counts.cumsum() - counts
        starts = (self.at - before * width).repeat(counts) + width * np.arange(counts.sum())
        return Places(rows.repeat(counts), starts, starts + width)

    def inside(self, places: Sequence[Places]) -> tuple[Ints, "Cursors"]:
        """The row of each value, and a cursor for it. They are by row, and then as given."""
        rows, at, end = map(np.concatenate, zip(*places or [_NOWHERE], strict=True))
        if (rows[1:] < rows[:-1]).any():
            order = rows.astype(np.min_scalar_type(len(self))).argsort(kind="stable")
            rows, at, end = rows.take(order), at.take(order), end.take(order)
        return rows, Cursors(self.buffer, at, end, self.message.take(rows))

    def blobs(self) -> list[bytes]:
        """All that is left of each."""
        data, spans = self.buffer.data, zip(self.at.tolist(), self.end.tolist(), strict=True)
        return [data[start:end] for start, end in spans]

    def texts(self) -> Values:
        """All that is left of each, as UTF-8. Each distinct text is decoded once."""
        lengths = self.end - self.at
        if not len(self) or (longest := int(lengths.max())) > _LONGEST_NAME:
            return _decoded(self.blobs())
        is_even = lengths.min() == longest
        parts = [] if is_even else [lengths.astype(np.uint64)]
        for start in range(0, longest, 8):
            used = min(8, longest - start) if is_even else (lengths - start).clip(0, 8)
            parts.append(self.buffer.numbers(self.at + start, "Q") & _LOW_BYTES.take(used))
        if all((part == part[0]).all() for part in parts):
            return alike(_decoded(self[:1].blobs())[0], len(self))
        hashes = parts[0] * _MIXER
        for part in parts[1:]:
            hashes = (hashes ^ (hashes >> 29) ^ part) * _MIXER
        codes, examples = _numbered(hashes)
        # A single word is its own hash, since multiplying by an odd number loses nothing.
        is_exact = len(parts) == 1 or all(
            (part[examples].take(codes) == part).all() for part in parts
        )
        if not is_exact or 2 * len(examples) > len(self):
            return _decoded(self.blobs())
        return Coded(codes, _decoded(self[examples].blobs()))


def unzigzag(bits: Bits) -> Ints:
    return (bits >> 1).view(np.int64) ^ -(bits & 1).view(np.int64)


def widened(numbers: Array) -> Array:
    """As Python has them. A signalling NaN is a NaN like any other."""
    with np.errstate(invalid="ignore"):
        return numbers.astype(np.float64 if numbers.dtype.kind == "f" else np.int64, copy=False)


def _squeezed(words: Array) -> Array:
    """The low seven bits of each byte, without the gaps between them."""
    words = (words & 0x007F_007F_007F_007F) | (words & 0x7F00_7F00_7F00_7F00) >> 1
    words = (words & 0x0000_3FFF_0000_3FFF) | (words & 0x3FFF_0000_3FFF_0000) >> 2
    return (words & 0x0000_0000_0FFF_FFFF) | (words & 0x0FFF_FFFF_0000_0000) >> 4


def _numbered(hashes: Any) -> tuple[Ints, Ints]:
    """A number for each row, the same for equal hashes, and a row for each number."""
    known = distinct(hashes)
    # Few hashes nearly always differ in their high bits, and a table is faster than a search.
    high = known >> 50
    if (high[1:] != high[:-1]).all():
        table = np.empty(1 << 14, np.int32)
        table[high] = np.arange(len(known))
        codes = table.take((hashes >> 50).view(np.int64))
    else:
        codes = known.searchsorted(hashes)
    examples = np.empty(len(known), np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def _decoded(blobs: list[bytes]) -> list[str]:
    try:
        return list(map(bytes.decode, blobs))
    except UnicodeError:
        return [own.decode(errors="surrogateescape") for own in blobs]
