"""A response's body. It is kept compressed, so that a large one takes a tenth of the memory."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

_BATCH_BYTES = 64 << 10
_GZIP_HEAD, _LAST_BLOCK = b"\x1f\x8b\x08\0\0\0\0\0\0\xff", b"\x03\0"
_ZEROS = memoryview(bytes(_BATCH_BYTES))


class Deflated(NamedTuple):
    """Some text as a deflate block that stands alone, so that it can be part of many bodies."""

    deflated: bytes
    size: int
    #: The text's CRC-32, xor the CRC-32 of as many zero bytes. A CRC is linear, so `gzipped` can
    #: combine these into the checksum of a whole body without reading the text again.
    checksum: int


class Body:
    """The compressed body of an HTTP response. Iterating over it gives the plain text."""

    def __init__(self, parts: Iterable[bytes | Deflated]) -> None:
        self.blocks: list[Deflated] = []
        runs: Iterable[tuple[bool, Any]] = groupby(parts, lambda part: isinstance(part, Deflated))
        for is_deflated, run in runs:
            self.blocks += run if is_deflated else blocks(run)
        self.size = sum(block.size for block in self.blocks)
        self.gzipped_size = sum(map(len, gzipped([]))) + sum(len(b.deflated) for b in self.blocks)

    def __iter__(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return (inflater.decompress(block.deflated) for block in self.blocks)


def batches(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Cut and join the pieces, so that all but the last have 64 KiB."""
    rest = bytearray()
    for piece in pieces:
        rest += piece
        while len(rest) >= _BATCH_BYTES:
            yield bytes(rest[:_BATCH_BYTES])
            del rest[:_BATCH_BYTES]
    if rest:
        yield bytes(rest)


def blocks(pieces: Iterable[bytes]) -> Iterator[Deflated]:
    for text in batches(pieces):
        deflater = zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        deflated = deflater.compress(text) + deflater.flush(zlib.Z_SYNC_FLUSH)
        yield Deflated(deflated, len(text), zlib.crc32(text) ^ zlib.crc32(_ZEROS[: len(text)]))


def gzipped(parts: Iterable[Deflated]) -> Iterator[bytes]:
    """Write one gzip member (RFC 1952)."""
    yield _GZIP_HEAD
    checksum = size = 0
    for block in parts:
        yield block.deflated
        checksum = zlib.crc32(_ZEROS[: block.size], checksum) ^ block.checksum
        size += block.size
    yield _LAST_BLOCK + struct.pack("<II", checksum, size % 2**32)
