"""The HTTP server under many, slow and odd clients."""

import gzip
import http.client
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from http import HTTPStatus

import pytest

from streameval.export import json_report
from streameval.export.body import Body
from streameval.export.gauges import prometheus
from streameval.export.page import feed
from streameval.runtime.http import rendering, server
from streameval.runtime.http.pages import Pages
from tests.fake_kafka import NOW
from tests.rig import Rig
from tests.services.program import fetch
from tests.services.waiting import wait_for

SCRAPE = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"

REPORT = SCRAPE.replace(b"/metrics", b"/api/v1/report")


class Served:
    def __init__(self, stack, application):
        listener = server.listen("127.0.0.1", 0)
        self.url, self._address = server.url(listener), listener.getsockname()
        self._stack = stack
        stack.enter_context(closing(server.Server(application, listener)))

    def connect(self, sent=b""):
        client = self._stack.enter_context(socket.create_connection(self._address, timeout=20))
        client.sendall(sent)
        return client


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda application: Served(stack, application)


def pages(classes=1):
    """With a new status for each request, as when the service has published in between."""
    status = (
        Rig().send(*({"model": "m", "y_true": n, "y_pred": n} for n in range(classes))).status()
    )
    return Pages(lambda: replace(status, published=time.monotonic()))


def received(client):
    """All that comes until the server ends the connection."""
    data = bytearray()
    try:
        while chunk := client.recv(1 << 20):
            data += chunk
    except ConnectionResetError:
        pass
    return bytes(data)


def test_probes_pass_scrapes_that_wait_and_those_share_one_rendering(serve, monkeypatch):
    renderings, finish, requests = [], threading.Event(), []

    def render(_, status):
        renderings.append(status)
        finish.wait(20)
        return Body([b"the gauges"])

    monkeypatch.setattr(prometheus.Scraper, "render", render)
    routes = pages()

    async def counting(request):
        requests.append(request)
        return await routes(request)

    site = serve(counting)
    with ThreadPoolExecutor(16) as pool:
        encodings = [{}, {"Accept-Encoding": "gzip"}] * 8
        scrapes = [pool.submit(fetch, site.url + "/metrics", headers=each) for each in encodings]
        wait_for(lambda: len(requests) == 16)
        assert fetch(site.url + "/healthz") == (200, b"ok\n")
        assert fetch(site.url + "/readyz") == (200, b"ok\n")
        assert not any(scrape.done() for scrape in scrapes)
        finish.set()
    bodies = [scrape.result()[1] for scrape in scrapes]
    assert {*bodies[::2], *map(gzip.decompress, bodies[1::2])} == {b"the gauges"}
    assert len(renderings) == 1
    fetch(site.url + "/metrics")
    assert len(renderings) == 2


def test_a_scrape_passes_a_report_that_takes_long(serve, monkeypatch):
    begun, finish = threading.Event(), threading.Event()

    def render(*_, **__):
        begun.set()
        finish.wait(20)
        yield b"{}"

    monkeypatch.setattr(json_report, "render", render)
    site = serve(pages())
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(fetch, site.url + "/api/v1/report")
        assert begun.wait(20)
        assert fetch(site.url + "/metrics")[0] == 200
        assert not report.done()
        finish.set()


@pytest.mark.slow
@pytest.mark.parametrize("sent", [b"", SCRAPE[:20], SCRAPE], ids=["silent", "half", "deaf"])
def test_stalled_clients_past_the_limit_make_room_for_a_probe(serve, monkeypatch, sent):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 20)
    monkeypatch.setattr(server, "REQUEST_SECONDS", 600)
    site = serve(pages())
    first = site.connect()
    for _ in range(60):
        site.connect(sent)
    assert fetch(site.url + "/healthz")[0] == 200
    if sent != SCRAPE:  # deaf clients may be answered so fast that they only crowd out each other
        assert received(first) == b""


def test_a_request_that_drips_is_cut_off(serve, monkeypatch):
    monkeypatch.setattr(server, "REQUEST_SECONDS", 0.3)
    client = serve(pages()).connect(SCRAPE[:-2] + b"Endless: ")
    with pytest.raises(ConnectionError):
        wait_for(lambda: client.sendall(b"x"), 10)


def test_an_answer_that_is_taken_too_slowly_is_cut_off(serve, monkeypatch):
    monkeypatch.setattr(server, "ANSWER_SECONDS", 0.3)
    body = Body([bytes(1 << 20)] * 32)

    async def large(_):
        return server.Response(HTTPStatus.OK, {}, body)

    client = serve(large).connect(SCRAPE)
    with pytest.raises(ConnectionError):
        wait_for(lambda: client.recv(1) and client.sendall(b"x"), 10)


@pytest.mark.parametrize(
    ("sent", "code"),
    [
        (b"GET /healthz HTTP/1.0\r\n\r\n", 200),
        (b"GET //%68ealthz? HTTP/1.1\r\n\r\n", 200),
        (b"GET http://127.0.0.1/healthz HTTP/1.1\r\n\r\n", 200),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}", 405),
        (b"\xff\xfe nonsense\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nLong: " + b"x" * 40_000, 400),
    ],
    ids=["old", "escaped", "absolute", "post", "nonsense", "too long"],
)
def test_odd_requests(serve, sent, code):
    assert received(serve(pages()).connect(sent)).startswith(b"HTTP/1.1 %d " % code)


def test_a_rendering_that_fails_costs_only_its_requests(serve, monkeypatch, caplog):
    site = serve(pages())
    with monkeypatch.context() as patch:
        patch.setattr(json_report, "render", lambda *_, **__: 1 / 0)
        assert fetch(site.url + "/api/v1/report")[0] == 500
    assert "ZeroDivisionError" in caplog.text
    assert fetch(site.url + "/api/v1/report")[0] == 200


def test_the_report_of_a_model_that_is_not_there(serve):
    assert fetch(serve(pages()).url + "/api/v1/report?model=x") == (404, b"there is no model 'x'\n")


@pytest.mark.slow
def test_clients_that_stall_do_not_cut_off_a_scrape_that_is_under_way(serve, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 20)
    monkeypatch.setattr(server, "REQUEST_SECONDS", 600)
    body = Body([bytes(1 << 20)] * 32)

    async def large(_):
        return server.Response(HTTPStatus.OK, {}, body)

    site = serve(large)
    scrape = site.connect(SCRAPE)
    assert scrape.recv(1) == b"H"
    stalled = [site.connect(SCRAPE[:20]) for _ in range(30)]
    assert received(stalled[0]) == b""
    assert len(received(scrape)) > body.size


@pytest.fixture
def endless(monkeypatch):
    """Reports never end, unless they are of one model. It has the reports that are under way."""
    under_way, render = [], json_report.render

    def pieces(snapshot, model, **more):
        if model:
            yield from render(snapshot, model, **more)
            return
        under_way.append(snapshot)
        try:
            while True:
                yield bytes(1 << 16)
        finally:
            under_way.pop()

    monkeypatch.setattr(json_report, "render", pieces)
    return under_way


def test_reports_past_the_limit_are_refused_until_a_client_goes(serve, endless, monkeypatch):
    monkeypatch.setattr(rendering, "WAIT_SECONDS", 0.05)
    site = serve(pages())
    stalled = [site.connect(REPORT) for _ in range(rendering.MAX_STREAMS)]
    wait_for(lambda: len(endless) == rendering.MAX_STREAMS)
    code, text = fetch(site.url + "/api/v1/report")
    assert (code, b"?model=NAME" in text) == (503, True)
    assert [fetch(site.url + path)[0] for path in ("/metrics", "/healthz", "/page.json")] == [
        200
    ] * 3
    stalled[0].close()
    wait_for(lambda: fetch(site.url + "/api/v1/report?model=m")[0] == 200)


@pytest.mark.parametrize("limit", ["ANSWER_SECONDS", "STREAM_SECONDS"])
def test_a_stalled_client_lets_go_of_its_snapshot_and_can_tell(serve, endless, monkeypatch, limit):
    monkeypatch.setattr(server, limit, 0.2)
    answer = http.client.HTTPResponse(serve(pages()).connect(REPORT))
    answer.begin()
    assert answer.status == 200
    wait_for(lambda: not endless)
    with closing(answer), pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        answer.read()


def test_many_small_reports_at_once_are_all_answered(serve):
    url = serve(pages()).url + "/api/v1/report"
    with ThreadPoolExecutor(16) as pool:
        assert {code for code, _ in pool.map(fetch, [url] * 32)} == {200}


def test_a_report_is_the_same_with_gzip_and_for_an_old_client(serve):
    site = serve(pages(classes=200))
    _, plain = fetch(site.url + "/api/v1/report")
    assert len(json.loads(plain)["models"]["m"]["windows"]["all"]["per_class"]) == 200
    _, packed = fetch(site.url + "/api/v1/report", headers={"Accept-Encoding": "gzip"})
    assert gzip.decompress(packed) == plain
    old = received(site.connect(REPORT.replace(b"1.1", b"1.0")))
    assert old.partition(b"\r\n\r\n")[2] == plain
    for _ in range(rendering.MAX_STREAMS + 1):  # each gives up its turn
        head = received(site.connect(REPORT.replace(b"GET", b"HEAD")))
        assert (head[:12], head.partition(b"\r\n\r\n")[2]) == (b"HTTP/1.1 200", b"")


def test_pages_past_the_limit_are_refused(serve, monkeypatch):
    finish = threading.Event()
    monkeypatch.setattr(feed, "render", lambda *_, **__: finish.wait(20) and Body([]))
    site = serve(pages(classes=rendering.MAX_RENDERINGS + 1))
    urls = [f"{site.url}/page.json?class={n}" for n in range(rendering.MAX_RENDERINGS + 1)]
    with ThreadPoolExecutor(len(urls)) as pool:
        answers = [pool.submit(fetch, url) for url in urls]
        wait_for(lambda: any(answer.done() for answer in answers))
        finish.set()
    assert sorted(answer.result()[0] for answer in answers) == [200] * (len(urls) - 1) + [503]


def test_stalled_clients_hold_only_so_many_old_bodies(serve, monkeypatch):
    parts = Body([bytes(1 << 20)]).blocks * 32
    monkeypatch.setattr(server, "MAX_HELD_BYTES", Body(parts).gzipped_size)

    async def large(_):
        return server.Response(HTTPStatus.OK, {}, Body(parts))

    site, clients = serve(large), []
    for _ in range(3):
        clients.append(site.connect(SCRAPE))
        assert clients[-1].recv(1) == b"H"
    assert [len(received(client)) > 32 << 20 for client in clients] == [False, True, True]


@pytest.fixture
def with_history(serve):
    times = (NOW - 3600 * hours for hours in (72, 48, 2, 1))
    status = Rig().send(*({"y_true": 1, "y_pred": 1, "ts": time} for time in times)).status()
    return serve(Pages(lambda: replace(status, published=time.monotonic()))).url


@pytest.mark.parametrize(
    ("query", "events"),
    [
        ("model=events&every=1d", [1, 1, 2]),
        ("", [1, 1, 2]),
        ("every=1h", [1, 1, 1, 1]),
        ("every=1h&since=90m", [1, 1]),
        ("since=2025-12-30", [1, 2]),
        ("since=2025-12-31T02:00+02:00", [2]),
        (f"since={NOW + 1:.0f}", []),
    ],
)
def test_the_history_has_the_periods_from_since_on(with_history, query, events):
    periods = json.loads(fetch(f"{with_history}/api/v1/history?{query}")[1])["periods"]
    assert [period["events"] for period in periods] == events
    assert all({"predictions", "labelled_ratio", "settled"} < period.keys() for period in periods)


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [
        ("/api/v1/history?every=5m", 400, "has 1h and 1d"),
        ("/api/v1/history?since=tuesday", 400, "since 'tuesday': write a span"),
        ("/api/v1/history?model=other", 404, "no model 'other'"),
        ("/api/v1/history?until=1d", 400, "takes model, every, since"),
        ("/api/v1/report?window=1h", 400, "no parameter 'window'"),
        ("/api/v1/report?modle=", 400, "no parameter 'modle'"),
        *((f"{path}?x=1", 400, "'x'") for path in ("/", "/page.json", "/metrics", "/readyz")),
    ],
)
def test_a_bad_parameter_is_an_error(with_history, path, code, words):
    status, body = fetch(with_history + path)
    assert (status, words in body.decode()) == (code, True)
