"""How long a probe takes while the server is as busy as it can be."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from benchmarks import traffic
from benchmarks.sizes import sized
from tests.services.program import fetch

MODELS, SCRAPERS, STALLED, SECONDS = 8, 16, 600, sized(5, 1)


def slowest_probe(program, route, stalled):
    done = threading.Event()

    def scrape():
        while not done.is_set():
            code, _ = fetch(program.url + route, headers={"Accept-Encoding": "gzip"})
            assert code == 200 or (code, route) == (503, "/api/v1/report")  # past the limit

    seconds, end = [], time.monotonic() + SECONDS
    with ThreadPoolExecutor(SCRAPERS) as pool, ExitStack() as stack:
        stack.callback(done.set)
        scrapers = [pool.submit(scrape) for _ in range(SCRAPERS)]
        for _ in range(stalled):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", program.port)))
            client.sendall(b"GET /met")
        while time.monotonic() < end:
            start = time.perf_counter()
            assert program.status("/healthz") == 200
            seconds.append(time.perf_counter() - start)
            time.sleep(0.05)
    for scraper in scrapers:
        scraper.result()
    return max(seconds)


def run(bench):
    topic = bench.kafka.create(partitions=4)
    events = enumerate(traffic.events(sized(400_000), 1000))
    bench.fill(topic, (traffic.encode(each | {"model": f"m{n % MODELS}"}) for n, each in events))
    loads = {
        f"The slowest `/healthz` while {SCRAPERS} clients scrape": ("/metrics", 0),
        f"... and {STALLED} more connect and stall": ("/metrics", STALLED),
        f"... while {SCRAPERS} clients ask for the JSON report": ("/api/v1/report", 0),
    }
    with bench.service(topic) as program:
        program.ready(120)
        for name, load in loads.items():
            bench.row(name, slowest_probe(program, *load), "s", at_most=1)
