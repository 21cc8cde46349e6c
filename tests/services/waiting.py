"""Waiting for conditions, and finding ports."""

import os
import socket
import time
from contextlib import suppress
from itertools import cycle
from random import Random

#: A run without workers has a number of its own, since one goes on beside the workers in CI.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw15").removeprefix("gw"))
#: Each test process has ports of its own, so that no other takes one before it is bound.
_PORTS = cycle(Random().sample(range(10_000 + _WORKER % 16, 30_000, 16), 1200))
_MOST_SLOWDOWN = 3


def _slowdown():
    """How many times longer work takes now, while other processes want the cores too."""
    return min(max(1, os.getloadavg()[0] / os.cpu_count()), _MOST_SLOWDOWN)


def wait_for(condition, timeout=30.0, what=None, is_promised=False):
    """Poll until `condition()` is truthy, and return that value.

    It asks less often as it goes on, since asking takes time from what it waits for. The timeout is
    for an idle machine, and grows with the load, unless it `is_promised` to users.
    """
    start, pause = time.monotonic(), 0.02
    while not (value := condition()):
        limit = timeout if is_promised else timeout * _slowdown()
        if time.monotonic() > start + limit:
            raise TimeoutError(f"not within {limit:.0f} s: {what() if what else condition}")
        time.sleep(pause := min(1.2 * pause, 0.25))
    return value


def free_port():
    """From below the ports that the system gives to connections, which might take it meanwhile."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := next(_PORTS)))
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
