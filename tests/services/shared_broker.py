"""One Apache Kafka for all test processes, started by the first that needs it.

It runs in a container where a Docker engine answers, and otherwise from Kafka's own jars. A process
of its own holds it, so that it outlasts the test process that started it.
"""

import fcntl
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from tests.golden import ROOT
from tests.services import broker as jars
from tests.services.waiting import wait_for


@cache
def _docker_answers():
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def can_start():
    return jars.can_start() or _docker_answers()


def address(directory):
    with (directory / "starting").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (directory / "address").exists():
            _start_holder(directory)
    return (directory / "address").read_text()


def remove(directory):
    """Stop the broker if there is one, and delete its files."""
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int((directory / "pid").read_text()), signal.SIGTERM)
        with (directory / "pid").open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)  # until the holder has ended
    shutil.rmtree(directory)


def _start_holder(directory):
    with (directory / "holder.log").open("w") as log:
        command = [sys.executable, "-m", __name__, directory]
        holder = subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log)

    def is_ready():
        assert holder.poll() is None, (directory / "holder.log").read_text()
        return (directory / "address").exists()

    wait_for(is_ready, 300)


@contextmanager
def _in_a_container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer("confluentinc/cp-kafka:7.6.0").with_kraft()
    for name, value in jars.ONE_NODE.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    with container:
        yield container.get_bootstrap_server()


@contextmanager
def _from_jars(directory):
    broker = jars.Broker(directory)
    try:
        yield broker.start().address
    finally:
        broker.stop()


def _hold(directory):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (directory / "pid").open("w") as pid, suppress(KeyboardInterrupt):
        fcntl.flock(pid, fcntl.LOCK_EX)
        print(os.getpid(), file=pid, flush=True)
        with _in_a_container() if _docker_answers() else _from_jars(directory) as found:
            (directory / "draft").write_text(found)
            (directory / "draft").rename(directory / "address")
            signal.pause()


if __name__ == "__main__":
    _hold(Path(sys.argv[1]))
