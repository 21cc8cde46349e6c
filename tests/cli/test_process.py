"""The program without a real broker."""

import asyncio
import gzip
import json
import signal
import socket
import time
from dataclasses import replace

import pytest

from streameval.runtime.demo.broker import EmbeddedBroker
from streameval.runtime.http.pages import Pages
from streameval.runtime.http.server import Request
from tests.oracle import TEXTBOOK
from tests.rig import Rig
from tests.services.program import fetch, invoke
from tests.services.topics import encode, pairs
from tests.services.waiting import free_port


def test_demo(launch):
    demo = launch("demo").ready()
    demo.wait(lambda: demo.window("pets").get("events", 0) > 400 and "fraud" in demo.log())
    assert 0.8 < demo.scrape().value("accuracy", model="pets", window="all") < 1
    assert f"{demo.url}/metrics" in demo.log()
    assert "simulated" in demo.log()
    days = json.loads(fetch(demo.url + "/api/v1/history?model=returns&every=1d")[1])["periods"]
    settled = [day for day in days if day["settled"]]
    assert 20 < len(settled) < len(days) - 3
    (bad_day,) = (day["start"] for day in settled if day["accuracy"] < 0.85)
    assert {alarm["onset"] for alarm in demo.report()["models"]["returns"]["alarms"]} == {bad_day}
    assert demo.stop(signal.SIGINT) == 0
    assert "Traceback" not in demo.log()


def test_the_demo_tells_its_story(launch):
    demo = launch("demo").ready()

    def has_recovered():
        alarms = demo.report()["models"].get("pets", {}).get("alarms", ())
        return any(alarm["class"] == "cat" and alarm["ending"] == "recovered" for alarm in alarms)

    # The log comes first: a report takes time from the simulation, which shares the process.
    demo.wait(lambda: "cleared pets" in demo.log(), 150)
    demo.wait(has_recovered)
    assert 'ALARM   pets: recall of "cat" fell from' in demo.log()
    models = demo.report()["models"]
    assert "triage@v2 against triage@v1: mixed. Its accuracy is higher" in demo.log()
    assert "but the recall of 'urgent' fell" in models["triage@v2"]["comparison"]["reason"]
    alarmed = [name for name, model in models.items() if model["alarms"]]
    assert alarmed == ["pets", "returns", "sentiment"]
    assert {"cat", "fox"} <= {shift["class"] for shift in models["pets"]["shifts"]}
    regions = models["sentiment"]["segments"]["region"]
    assert [name for name, region in regions.items() if region["alarms"]] == ["asia"]


def test_run_on_the_embedded_broker(launch, client):
    broker = EmbeddedBroker("t")
    for event in pairs(*TEXTBOOK):
        broker.send("t", encode(event))
    variables = {
        "STREAMEVAL_BROKERS": broker.address,
        "STREAMEVAL_TOPIC": "t",
        "STREAMEVAL_START": "earliest",
    }
    run = launch("run", "--client", client, "-X", "broker.version.fallback=2.3", env=variables)
    assert run.counted("t", 10)["confusion"] == [[5, 1], [2, 2]]


@pytest.mark.parametrize(
    ("client", "how"), [("librdkafka", signal.SIGTERM), ("kafka-python", signal.SIGINT)]
)
def test_a_wrong_address_gets_one_line_and_signals_still_work(launch, client, how):
    address = f"127.0.0.1:{free_port()}"
    run = launch("run", "--brokers", address, "--topic", "t", "--client", client).listening()
    run.wait(lambda: "check --brokers" in run.log())
    assert (run.status("/healthz"), run.status("/readyz")) == (200, 503)
    assert run.scrape().value("kafka_up") == 0
    assert run.scrape().value("rejected_events_total", reason="malformed") == 0
    assert run.stop(how) == 0
    started, trouble, stopped = run.log().splitlines()
    assert (client in started, address in trouble, "stopped" in stopped) == (True, True, True)


@pytest.mark.slow
def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        done = invoke("run", "--brokers", "127.0.0.1:1", "--topic", "t", "--listen", address)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "in use" in line
    assert "--listen" in line


def test_http(launch):
    run = launch("run", "--brokers", f"127.0.0.1:{free_port()}", "--topic", "t").listening()
    _, packed = fetch(run.url + "/metrics", headers={"Accept-Encoding": "gzip"})
    assert b"streameval_kafka_up" in gzip.decompress(packed)
    assert fetch(run.url + "/metrics", method="HEAD") == (200, b"")
    assert fetch(run.url + "/metrics", data=b"x")[0] == 405
    assert run.status("/nothing") == 404
    assert run.report()["models"] == {}


@pytest.mark.parametrize(("age", "code"), [(29, 200), (31, 503)])
def test_health_fails_when_the_loop_is_stuck(age, code):
    status = replace(Rig().status(), published=time.monotonic() - age)
    pages = Pages(lambda: status)
    assert asyncio.run(pages(Request("HEAD", "/healthz"))).status == code
