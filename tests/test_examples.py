import re
import subprocess
import sys

import pytest

from tests.golden import ROOT
from tests.services.program import Scrape, fetch
from tests.services.waiting import free_port, is_listening, wait_for


def test_from_a_test_set_to_an_alarm(kafka):
    where = [kafka.address, f"127.0.0.1:{free_port()}"]
    command = [sys.executable, ROOT / "examples/digits.py", *where]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert "360 events, 10 classes" in done.stdout
    assert "healthy traffic: 0 alarms" in done.stdout
    assert "ALARM accuracy fell from 9" in done.stdout


def test_embedding():
    port = free_port()
    program = subprocess.Popen([sys.executable, ROOT / "examples/embedded.py", str(port)])

    def scrape():
        return Scrape(fetch(f"http://127.0.0.1:{port}/metrics")[1].decode())

    try:
        wait_for(lambda: is_listening(port))
        wait_for(lambda: scrape().value("window_events", window="all") >= 500)
        assert scrape().value("accuracy", window="5m") == pytest.approx(0.9, abs=0.08)
    finally:
        program.kill()
        program.wait()


def printed(example):
    command = [sys.executable, ROOT / "examples" / example]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_cheapest_threshold_costs_what_it_promised():
    costs = re.findall(r"cost ([0-9,]+)", printed("fraud.py"))
    at_first, promised, found = (int(cost.replace(",", "")) for cost in costs)
    assert found == promised < at_first


@pytest.mark.slow
def test_from_indicator_matrices_to_an_alarm_on_one_tag():
    text = printed("tags.py")
    ours, theirs = re.findall(r"(?:macro F1|scikit-learn's) ([0-9.]+)", text)
    assert ours == theirs
    assert "healthy traffic: 0 alarms" in text
    assert re.findall(r"ALARM miss of (\w+)", text) == ["spam"]
