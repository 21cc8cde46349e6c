"""Waiting for conditions, and finding ports."""

import os
import socket
import time
from contextlib import suppress
from itertools import cycle
from random import Random

_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
#: Each test process has ports of its own, so that no other takes one before it is bound.
_PORTS = cycle(Random().sample(range(10_000 + _WORKER % 16, 30_000, 16), 1200))


def wait_for(condition, timeout=30.0, what=None):
    """Poll until `condition()` is truthy, and return that value.

    It asks less often as it goes on, since asking takes time from what it waits for.
    """
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"not within {timeout} s: {what() if what else condition}")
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
