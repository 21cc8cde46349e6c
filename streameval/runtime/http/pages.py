"""The HTTP routes: metrics, the JSON report and history, the page and the probes.

All answer from a `Status`: a snapshot of the counts and of the service's health, which the thread
that reads Kafka publishes twice a second.
"""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC
from functools import partial
from http import HTTPStatus

from streameval.config.time_range import parse_time
from streameval.engine.snapshot import Snapshot
from streameval.errors import UsageError, quote
from streameval.export import json_report
from streameval.export.body import Body, batches, blocks, gzipped
from streameval.export.gauges import prometheus
from streameval.export.page import document, feed
from streameval.export.status import Status
from streameval.runtime.http.rendering import BusyError, SharedRenderer, StreamRenderer
from streameval.runtime.http.server import Request, Response, Stream

#: The probes fail once the latest status is older than this.
STALE_SECONDS = 30
_JSON = "application/json"
#: Each route, with the parameters that it takes. A worker has only the first three.
_WORKER_ROUTES: dict[str, tuple[str, ...]] = {"/metrics": (), "/healthz": (), "/readyz": ()}
_ROUTES = {
    "/": ("model", "window", "class"),
    "/page.json": ("model", "window", "class"),
    "/api/v1/report": ("model",),
    "/api/v1/history": ("model", "every", "since"),
    **_WORKER_ROUTES,
}


class Pages:
    """Answers requests from the `latest` status. Without `reports`, only metrics and probes."""

    def __init__(self, latest: Callable[[], Status], reports: bool = True) -> None:
        self._latest = latest
        self._routes = _ROUTES if reports else _WORKER_ROUTES
        self._name = "streameval" if reports else "a streameval worker"
        self._scrape = prometheus.Scraper().render
        # Each renderer has its own thread, so that a scrape never waits for a large report.
        self._scrapes = SharedRenderer()
        self._reports = StreamRenderer()
        self._page_data = SharedRenderer()

    async def __call__(self, request: Request) -> Response:
        try:
            return await self._route(request)
        except UsageError as error:
            return Response.text(HTTPStatus.BAD_REQUEST, str(error))
        except BusyError as error:
            return Response.text(HTTPStatus.SERVICE_UNAVAILABLE, str(error), **{"Retry-After": "5"})

    async def _route(self, request: Request) -> Response:
        path, status = request.path, self._latest()
        if request.method not in ("GET", "HEAD"):
            refusal = HTTPStatus.METHOD_NOT_ALLOWED
            return Response.text(refusal, "this server is read-only", Allow="GET, HEAD")
        if path not in self._routes:
            shown = (route for route in self._routes if route != "/page.json")
            return Response.text(HTTPStatus.NOT_FOUND, "\n".join([self._name, "", *shown]))
        for name in request.query.keys() - self._routes[path]:
            known = ", ".join(self._routes[path]) or "none"
            raise UsageError(f"there is no parameter {quote(name)}; {path} takes {known}")
        if path == "/healthz":
            return _probe(status, status.pipeline.not_alive)
        if path == "/readyz":
            return _probe(status, status.pipeline.not_ready)
        if path == "/metrics":
            body = await self._scrapes.body(status, self._scrape)
            return _rendered(request, prometheus.CONTENT_TYPE, body)
        if path == "/page.json":
            return await self._page_json(request, status)
        if path == "/":
            headers = {"Content-Type": "text/html; charset=utf-8"}
            headers["Content-Security-Policy"] = document.policy()
            return Response(HTTPStatus.OK, headers, Body([document.live()]))
        return await self._json(request, status)

    async def _json(self, request: Request, status: Status) -> Response:
        """Stream the report or a model's history."""
        model = request.query.get("model") or None
        if model is not None and model not in status.snapshot.counted:
            return Response.text(HTTPStatus.NOT_FOUND, f"there is no model {quote(model)}")
        if request.path == "/api/v1/history":
            text = _history(status.snapshot, model, request.query)
        else:
            rejects = status.pipeline.latest_rejects
            text = json_report.render(status.snapshot, model, latest_rejects=rejects)
        chunks = batches(gzipped(blocks(text)) if request.accepts_gzip else text)
        body = self._reports.stream(chunks)
        await anext(body)  # The first chunk is empty. Taking it raises any `BusyError` now.
        return _rendered(request, _JSON, body)

    async def _page_json(self, request: Request, status: Status) -> Response:
        """Serve the page's data. Unlike the report, its form may change with any release."""
        # The cache's key is what the query matched, so made-up names in queries can't fill it.
        choice = feed.choose(status.snapshot, request.query)
        render = partial(feed.render, choice=choice)
        body = await self._page_data.body(status, render, choice)
        age = f"{time.monotonic() - status.published:.0f}"
        return _rendered(request, _JSON, body, **{"Report-Age": age})


def _history(snapshot: Snapshot, model: str | None, query: Mapping[str, str]) -> Iterator[bytes]:
    if model is None and len(snapshot.counted) != 1:
        raise UsageError("say which model, as in /api/v1/history?model=NAME&every=1d")
    name, every = model or next(iter(snapshot.counted)), query.get("every") or "1d"
    if every not in ("1h", "1d"):
        raise UsageError(f"every is {quote(every)}; the history has 1h and 1d")
    # In a URL, a plus that isn't escaped stands for a space, as in the offset +02:00.
    text = re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", query.get("since") or "0")
    zone = snapshot.counted[name].diagnosis.spec.zone or UTC
    try:
        since = parse_time("since", text, snapshot.time, zone)
    except UsageError as error:
        raise UsageError(str(error).removeprefix("--")) from None
    return json_report.render_history(snapshot, name, "1h" if every == "1h" else "1d", since)


def _probe(status: Status, trouble: str | None) -> Response:
    if (age := time.monotonic() - status.published) > STALE_SECONDS:
        trouble = f"the consume loop has been stuck for {age:.0f} s; restart the service"
    if trouble:
        return Response.text(HTTPStatus.SERVICE_UNAVAILABLE, trouble)
    return Response.text(HTTPStatus.OK, "ok")


def _rendered(request: Request, content_type: str, body: Body | Stream, **more: str) -> Response:
    headers = {"Content-Type": content_type, "Vary": "Accept-Encoding", **more}
    if request.accepts_gzip:
        headers["Content-Encoding"] = "gzip"
    return Response(HTTPStatus.OK, headers, body)
