"""The HTTP server: one request on each connection, and all connections on one event loop.

A client that is slow, or whose response is still being rendered, holds no thread. So it can't delay
the answer to a health probe.
"""

import asyncio
import errno
import http.client
import io
import logging
import os
import socket
import statistics
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from http import HTTPStatus
from urllib.parse import parse_qsl, unquote, urlsplit

from streameval.errors import StartError
from streameval.export.body import Body, gzipped

log = logging.getLogger(__name__)

#: Past this number, each new connection closes an old one.
MAX_CONNECTIONS = 500
#: A client has these many seconds to send its whole request, and to take the whole answer.
REQUEST_SECONDS, ANSWER_SECONDS = 10.0, 30.0
#: A stream may take longer, so long as its client never stalls for `ANSWER_SECONDS`.
STREAM_SECONDS = 300.0
MAX_REQUEST_BYTES = 32 << 10
#: Once the bodies that are being sent take more, the oldest connections are closed.
MAX_HELD_BYTES = 128 << 20
_COMMON_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Connection": "close",
}
#: A stream is a body that is made while it is sent.
Stream = AsyncGenerator[bytes, None]


@dataclass(frozen=True)
class Request:
    """The parts of an HTTP request that the routes need."""

    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    accepts_gzip: bool = False
    accepts_chunks: bool = True


@dataclass(frozen=True)
class Response:
    """An HTTP response, whose body is either whole or streamed."""

    status: HTTPStatus
    headers: Mapping[str, str]
    body: Body | Stream

    @classmethod
    def text(cls, status: HTTPStatus, text: str, **headers: str) -> "Response":
        headers = {"Content-Type": "text/plain; charset=utf-8", **headers}
        return cls(status, headers, Body([f"{text}\n".encode(errors="replace")]))


Application = Callable[[Request], Awaitable[Response]]


class _Stage(Enum):
    READING = auto()
    RENDERING = auto()
    WRITING = auto()


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartError(
                f"port {port} is in use; stop the program that has it, "
                f"or choose another with --listen {host}:{port % 65535 + 1}"
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise StartError(
            f"can't listen on {host}:{port} ({cause}); "
            "give --listen an address of this machine, such as 127.0.0.1:8464"
        ) from None


def url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server:
    """Serves in the background, until it is closed or the process ends."""

    def __init__(self, application: Application, listener: socket.socket) -> None:
        self._application = application
        #: The oldest connection comes first.
        self._connections: dict[asyncio.StreamWriter, _Stage] = {}
        self._bodies: dict[asyncio.StreamWriter, Body] = {}
        self._closing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._run, args=[listener], name="http", daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._listen(listener))

    async def _listen(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._connected, sock=listener, limit=MAX_REQUEST_BYTES)
        listener.listen(MAX_CONNECTIONS)  # asyncio has shortened the backlog, so restore it.
        await self._closing.wait()
        server.close()

    async def _connected(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            self._close_oldest()
        self._connections[writer] = _Stage.READING
        try:
            with suppress(OSError, asyncio.IncompleteReadError):  # The client left, or timed out.
                await self._exchange(reader, writer)
        finally:
            self._connections.pop(writer, None)
            self._bodies.pop(writer, None)
            writer.transport.abort()

    def _close_oldest(self) -> None:
        """Close the oldest connection of the most crowded stage, to spare the other stages."""
        crowded = statistics.mode(self._connections.values())
        oldest = next(writer for writer, stage in self._connections.items() if stage is crowded)
        del self._connections[oldest]
        oldest.transport.abort()

    async def _exchange(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async with asyncio.timeout(REQUEST_SECONDS):
            request = await _read_request(reader)
        self._set_stage(writer, _Stage.RENDERING)
        response = await self._respond(request)
        self._set_stage(writer, _Stage.WRITING)
        if is_whole := isinstance(response.body, Body):
            self._hold(writer, response.body)
        async with asyncio.timeout(ANSWER_SECONDS if is_whole else STREAM_SECONDS):
            await _write(writer, request or Request("GET", ""), response)
            # Closing with input unread would reset the connection, and could cut the answer off.
            await reader.read(MAX_REQUEST_BYTES)

    def _hold(self, writer: asyncio.StreamWriter, body: Body) -> None:
        """Note a body as being sent. If the others exceed `MAX_HELD_BYTES`, close the oldest."""
        while sum(held.gzipped_size for held in {*self._bodies.values()} - {body}) > MAX_HELD_BYTES:
            oldest = next(iter(self._bodies))
            del self._bodies[oldest]
            oldest.transport.abort()
        self._bodies[writer] = body

    def _set_stage(self, writer: asyncio.StreamWriter, stage: _Stage) -> None:
        if writer in self._connections:  # `_close_oldest` may have dropped it.
            self._connections[writer] = stage

    async def _respond(self, request: Request | None) -> Response:
        if not request:
            return Response.text(HTTPStatus.BAD_REQUEST, "this is no HTTP request of up to 32 KiB")
        try:
            return await self._application(request)
        except Exception:
            log.exception("can't answer a request for %r", request.path)
            return Response.text(HTTPStatus.INTERNAL_SERVER_ERROR, "see the service's log")


async def _read_request(reader: asyncio.StreamReader) -> Request | None:
    """Return None for a request that is malformed or too long. No route takes a body."""
    try:
        head = io.BytesIO(await reader.readuntil(b"\r\n\r\n"))
        method, target, version = head.readline().decode().split(" ")
        encodings = http.client.parse_headers(head).get("Accept-Encoding", "")
        parts = urlsplit("/" + target.lstrip("/") if target.startswith("/") else target)
    except (asyncio.LimitOverrunError, http.client.HTTPException, ValueError):
        return None
    accepts_gzip = "gzip" in str(encodings).replace(" ", "").split(",")
    path, query = unquote(parts.path), dict(parse_qsl(parts.query, keep_blank_values=True))
    return Request(method, path, query, accepts_gzip, version.strip() != "HTTP/1.0")


async def _write(writer: asyncio.StreamWriter, request: Request, response: Response) -> None:
    body, headers = response.body, {**response.headers, **_COMMON_HEADERS}
    if isinstance(body, Body):
        is_gzip = "Content-Encoding" in headers
        headers["Content-Length"] = str(body.gzipped_size if is_gzip else body.size)
        body = _as_stream(gzipped(body.blocks) if is_gzip else body)
    # By the missing last chunk, a client can tell that a stream was cut off.
    if is_chunked := request.accepts_chunks and "Content-Length" not in headers:
        headers["Transfer-Encoding"] = "chunked"
    lines = [f"HTTP/1.1 {response.status.value} {response.status.phrase}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    async with aclosing(body):
        writer.transport.set_write_buffer_limits(0)  # `drain` then waits until all is sent.
        writer.write("\r\n".join([*lines, "", ""]).encode())
        if request.method != "HEAD":
            async for batch in body:
                writer.write(b"%x\r\n%b\r\n" % (len(batch), batch) if is_chunked else batch)
                async with asyncio.timeout(ANSWER_SECONDS):
                    await writer.drain()
            writer.write(b"0\r\n\r\n" if is_chunked else b"")
    await writer.drain()
    writer.write_eof()


async def _as_stream(batches: Iterable[bytes]) -> Stream:
    for batch in batches:
        yield batch
        await asyncio.sleep(0)  # A fast client must not keep the loop to itself.
