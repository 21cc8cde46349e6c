"""Reads many binary messages in lockstep with numpy: each operation advances in all of them.

A varint is an integer written seven bits to a byte, and a word is eight bytes read as one number.
A message that goes wrong is only marked as failed. Its reader may then point anywhere, and reads
nonsense that is never used.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval.arrays import Array, Bools, Ints, Rows, distinct
from streameval.decode.batches.columns import UnsupportedError, repeated
from streameval.events.raw import Coded, Values

Bits = NDArray[np.uint64]
#: An offset beyond the end of any message. A failed reader is moved here.
FAR = 1 << 30
#: A vectorised read takes some microseconds however few the messages. So if a loop has run over
#: `_LONG_LOOP` times, and has fewer than `_FEW_ROWS` messages left, those are marked as failed. A
#: batch that takes over `_MAX_READS` is given up. Both are then decoded one by one.
_FEW_ROWS, _LONG_LOOP, _MAX_READS = 8, 256, 20_000
#: A varint's byte has its high bit set if more bytes follow.
_HIGH_BITS = np.uint64(0x8080_8080_8080_8080)
#: Entry n is the mask for the n low bytes of a 64-bit word.
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
#: Texts are cut out one by one if any is longer than this, or if there are fewer than that.
_LONGEST_TEXT, _MANY_TEXTS = 64, 150
#: These zeros follow the last message, so that any text can be read as whole words.
_PADDING = bytes(_LONGEST_TEXT + 16)
_NO_SPANS: Any = np.zeros((3, 0), np.int64)
#: Multiplying by this odd number, 2**64 over the golden ratio, spreads a word's bits upwards.
_MIXER = np.uint64(0x9E37_79B9_7F4A_7C15)


class JoinedMessages:
    """A batch of messages, end to end in one buffer, with a mask of those that have failed."""

    def __init__(self, messages: Sequence[Any]) -> None:
        self.failed = np.zeros(len(messages), np.bool_)
        self.reads = 0
        try:
            self.data = b"".join([*messages, _PADDING])
        except TypeError:  # A message is None.
            self.data = b"".join([*filter(None, messages), _PADDING])
            self.failed[[message is None for message in messages]] = True
        self.bytes = np.frombuffer(self.data, np.uint8)
        self._last = len(self.data) - 8

    def numbers(self, at: Ints, code: str) -> Array:
        """Return the little-endian numbers of a `struct` type code that begin at these offsets."""
        everywhere = np.ndarray((self._last + 1,), f"<{code}", self.data, strides=(1,))
        return everywhere[np.minimum(at, self._last)]


class ValueSpans(NamedTuple):
    """Where some nested values begin and may end, with the row of the reader that each is in."""

    rows: Ints
    at: Ints
    end: Ints


class ByteReaders:
    """Many readers, as arrays: each has its position, its end, and the index of its message."""

    def __init__(self, buffer: JoinedMessages, at: Ints, end: Ints, message: Ints) -> None:
        self.buffer, self.at, self.end, self.message = buffer, at, end, message

    @classmethod
    def of(cls, messages: Sequence[Any], lengths: Ints) -> "ByteReaders":
        ends = lengths.cumsum()
        return cls(JoinedMessages(messages), ends - lengths, ends, np.arange(len(ends)))

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, rows: Rows) -> "ByteReaders":
        """Select some readers. Unless `rows` is a slice, they are copies that move separately."""
        return ByteReaders(self.buffer, self.at[rows], self.end[rows], self.message[rows])

    def fail(self, rows: Rows = slice(None)) -> None:
        self.buffer.failed[self.message[rows]] = True
        self.at[rows] = FAR

    def fail_where(self, wrong: Bools) -> None:
        if wrong.any():
            self.fail(wrong)

    def count_read(self, loop_rounds: int = 0) -> None:
        """Count one vectorised read, and give up where decoding one by one would be faster."""
        self.buffer.reads += 1
        if self.buffer.reads > _MAX_READS:
            raise UnsupportedError
        if loop_rounds > _LONG_LOOP and len(self) < _FEW_ROWS:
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

    def next_pairs(self) -> Array:
        """Return the next two bytes as a number. Two aligned reads beat one that is unaligned."""
        second = self.buffer.bytes[1:].take(self.at, mode="clip").astype(np.uint16)
        return second << 8 | self.next_bytes()

    def fixed(self, code: str) -> Array:
        values = self.buffer.numbers(self.at, code)
        self.at += values.itemsize
        return values

    def varints(self, longest: int = 10) -> Bits:
        """Read seven bits from each byte, lowest first, up to a byte without its high bit."""
        if (single := self._single_bytes()) is not None:
            return single.astype(np.uint64)
        before = self.at.copy()
        words, rows, highest = self._long_varints()
        values = _squeezed(words)
        values[rows] |= highest
        self.fail_where(self.at - before > longest)
        return values

    def skip_varints(self) -> None:
        if self._single_bytes() is None:
            self._long_varints()

    def _single_bytes(self) -> NDArray[np.uint8] | None:
        """Read varints of one byte, if all readers are at such a one."""
        first = self.next_bytes()
        if first.max(initial=0) >= 0x80:
            return None
        self.at += 1
        return first

    def _long_varints(self) -> tuple[Bits, Ints, Array]:
        """Return (the first 8 bytes of each varint, the rows with more, their bits 56 to 63)."""
        words = self.buffer.numbers(self.at, "Q")
        stops = ~words & _HIGH_BITS
        used = stops ^ (stops - 1)  # This masks up to the first stop, or all if there is none.
        self.at += np.bitwise_count(used) >> 3
        if stops.all():
            return words & used, np.zeros(0, np.int64), np.zeros(0, np.uint64)
        rows = np.flatnonzero(stops == 0)  # These have a ninth byte, and perhaps a tenth.
        rest = self.buffer.numbers(self.at[rows], "H").astype(np.uint64)
        has_tenth = (rest & 0x80) > 0
        tenth = (rest >> 8) * has_tenth
        self.at[rows] += 1 + has_tenth
        self.fail(rows[tenth > 1])
        return words & used, rows, (rest & 0x7F) << 56 | tenth << 63

    def spans(self, lengths: Ints) -> "ByteReaders":
        """Skip `lengths` bytes, and return readers for them. An overrun fails, and is empty."""
        starts, ends = self.at.copy(), self.at + lengths
        self.at[:] = ends
        if (wrong := (ends < starts) | (ends > self.end)).any():
            self.fail(wrong)
            ends[wrong] = starts[wrong]
        return ByteReaders(self.buffer, starts, ends, self.message)

    def items(self, rows: Ints, width: int) -> ValueSpans:
        """Split the remaining bytes into items of one width, which belong to these rows."""
        counts, spare = np.divmod(self.end - self.at, width)
        self.buffer.failed[self.message[spare > 0]] = True
        before = counts.cumsum() - counts
        starts = (self.at - before * width).repeat(counts) + width * np.arange(counts.sum())
        return ValueSpans(rows.repeat(counts), starts, starts + width)

    def inside(self, spans: Sequence[ValueSpans]) -> tuple[Ints, "ByteReaders"]:
        """Return each nested value's row and a reader for it, ordered by row and then as given."""
        rows, at, end = map(np.concatenate, zip(*spans or [_NO_SPANS], strict=True))
        if (rows[1:] < rows[:-1]).any():
            order = rows.astype(np.min_scalar_type(len(self))).argsort(kind="stable")
            rows, at, end = rows.take(order), at.take(order), end.take(order)
        return rows, ByteReaders(self.buffer, at, end, self.message.take(rows))

    def blobs(self) -> list[bytes]:
        """Return the remaining bytes of each reader."""
        data, spans = self.buffer.data, zip(self.at.tolist(), self.end.tolist(), strict=True)
        return [data[start:end] for start, end in spans]

    def texts(self) -> Values:
        """Return the remaining bytes as UTF-8 text. Each distinct text is decoded once."""
        lengths = self.end - self.at
        if len(self) < _MANY_TEXTS or (longest := int(lengths.max())) > _LONGEST_TEXT:
            return _decoded(self.blobs())
        # Each text is hashed from its length and its words, of which `parts` has a column each.
        same_length = lengths.min() == longest
        parts = [] if same_length else [lengths.astype(np.uint64)]
        for start in range(0, longest, 8):
            used = min(8, longest - start) if same_length else (lengths - start).clip(0, 8)
            parts.append(self.buffer.numbers(self.at + start, "Q") & _LOW_BYTES.take(used))
        if all((part == part[0]).all() for part in parts):
            return repeated(_decoded(self[:1].blobs())[0], len(self))
        hashes = parts[0] * _MIXER
        for part in parts[1:]:
            hashes = (hashes ^ (hashes >> 29) ^ part) * _MIXER
        codes, examples = _numbered(hashes)
        # A single word needs no check for collisions: multiplying by an odd number is one-to-one.
        is_exact = len(parts) == 1 or all(
            (part[examples].take(codes) == part).all() for part in parts
        )
        if not is_exact or 2 * len(examples) > len(self):
            return _decoded(self.blobs())
        return Coded(codes, _decoded(self[examples].blobs()))


def unzigzag(bits: Bits) -> Ints:
    """Undo the encoding that writes 0, -1, 1, -2 as 0, 1, 2, 3."""
    return (bits >> 1).view(np.int64) ^ -(bits & 1).view(np.int64)


def widened(numbers: Array) -> Array:
    """Widen numbers to 64 bits, as Python has them. A signalling NaN is a NaN like any other."""
    with np.errstate(invalid="ignore"):
        return numbers.astype(np.float64 if numbers.dtype.kind == "f" else np.int64, copy=False)


def _squeezed(words: Array) -> Array:
    """Join the low seven bits of each byte, without the gaps between them."""
    words = (words & 0x007F_007F_007F_007F) | (words & 0x7F00_7F00_7F00_7F00) >> 1
    words = (words & 0x0000_3FFF_0000_3FFF) | (words & 0x3FFF_0000_3FFF_0000) >> 2
    return (words & 0x0000_0000_0FFF_FFFF) | (words & 0x0FFF_FFFF_0000_0000) >> 4


def _numbered(hashes: Any) -> tuple[Ints, Ints]:
    """Return a code for each row, the same for equal hashes, and one row for each code."""
    known = distinct(hashes)
    # Few hashes nearly always differ in their top 14 bits, and a table is faster than a search.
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
        return [blob.decode(errors="surrogateescape") for blob in blobs]
