"""Turning a status into a route's body, on a thread of its own. Use it from the server's loop."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from streameval.export.body import Body
from streameval.export.status import Status
from streameval.runtime.http.server import Stream

#: Each holds a snapshot, so only so many renderings may be due, and so many streams under way.
MAX_RENDERINGS, MAX_STREAMS = 8, 4
#: How long a stream may wait for its turn.
WAIT_SECONDS = 2.0
#: By then there is a newer status.
_KEPT_SECONDS = 1.0


class BusyError(Exception):
    """Too many requests are being answered."""


class _Job(NamedTuple):
    status: Status
    body: Future[Body]


class Rendering:
    """A request shares the rendering that is under way, or the last one if the status is the same.

    So bodies are made as seldom as possible, since that slows the counting.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "render")
        self._jobs: dict[Hashable, _Job] = {}

    async def body(
        self, status: Status, render: Callable[[Status], Body], variant: Hashable = None
    ) -> Body:
        """`variant` tells apart the bodies that one status can have."""
        self._forget(status)
        if variant not in self._jobs:
            if sum(not job.body.done() for job in self._jobs.values()) >= MAX_RENDERINGS:
                raise BusyError(f"{MAX_RENDERINGS} other pages are being made; try again")
            self._jobs[variant] = _Job(status, self._thread.submit(render, status))
        try:
            return await asyncio.wrap_future(self._jobs[variant].body)
        finally:
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._forget, None)

    def _forget(self, kept: Status | None) -> None:
        """A large body, and the counts behind it, must not stay until the next request."""
        jobs = self._jobs.items()
        self._jobs = {key: job for key, job in jobs if job.status is kept or not job.body.done()}


class Streaming:
    """A batch is made only when the client has taken the one before. Streams take turns."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "stream")
        self._turns = asyncio.Semaphore(MAX_STREAMS)

    async def stream(self, batches: Iterator[bytes]) -> Stream:
        """Its first batch is empty. Until then it may raise `BusyError`, or fail with a status."""
        try:
            await asyncio.wait_for(self._turns.acquire(), WAIT_SECONDS)
        except TimeoutError:
            advice = "try again, and ask for one model at a time, with ?model=NAME"
            raise BusyError(f"{MAX_STREAMS} other reports are being sent; {advice}") from None
        try:
            batch = await asyncio.wrap_future(self._thread.submit(next, batches, b""))
            yield b""
            while batch:
                yield batch
                batch = await asyncio.wrap_future(self._thread.submit(next, batches, b""))
        finally:
            self._turns.release()
