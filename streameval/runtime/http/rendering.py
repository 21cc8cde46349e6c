"""Renders responses on other threads, so that the server's event loop never waits for one.

A response is rendered from a `Status`, which is a snapshot of the counts and the service's health.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from streameval.export.body import Body
from streameval.export.status import Status
from streameval.runtime.http.server import Stream

#: Each pending rendering or stream keeps a snapshot of the counts in memory, so they are limited.
MAX_RENDERINGS, MAX_STREAMS = 8, 4
#: A stream waits this long for one of the `MAX_STREAMS` slots, and then raises `BusyError`.
WAIT_SECONDS = 2.0
#: A finished body is dropped after this time, since there is a newer status by then.
_KEPT_SECONDS = 1.0


class BusyError(Exception):
    """Too many requests are being answered."""


class _RenderJob(NamedTuple):
    status: Status
    body: Future[Body]


class SharedRenderer:
    """Renders whole bodies as seldom as possible, since that slows the counting.

    A request shares the rendering that is under way, or the last one if the status is the same.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "render")
        self._jobs: dict[Hashable, _RenderJob] = {}

    async def body(
        self, status: Status, render: Callable[[Status], Body], variant: Hashable = None
    ) -> Body:
        """Return `render(status)`. `variant` is a cache key, such as what the query selected."""
        self._forget(status)
        if variant not in self._jobs:
            if sum(not job.body.done() for job in self._jobs.values()) >= MAX_RENDERINGS:
                raise BusyError(f"{MAX_RENDERINGS} other pages are being made; try again")
            self._jobs[variant] = _RenderJob(status, self._thread.submit(render, status))
        try:
            return await asyncio.wrap_future(self._jobs[variant].body)
        finally:
            asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._forget, None)

    def _forget(self, kept: Status | None) -> None:
        """Drop finished bodies, except those of `kept`, so that they and their counts are freed."""
        jobs = self._jobs.items()
        self._jobs = {key: job for key, job in jobs if job.status is kept or not job.body.done()}


class StreamRenderer:
    """Renders a body in chunks, each only when the client has taken the one before."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "stream")
        self._slots = asyncio.Semaphore(MAX_STREAMS)

    async def stream(self, batches: Iterator[bytes]) -> Stream:
        """Yield b"", then the batches. The caller awaits b"" to see errors before any headers."""
        try:
            await asyncio.wait_for(self._slots.acquire(), WAIT_SECONDS)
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
            self._slots.release()
