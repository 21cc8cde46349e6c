"""A throwaway Apache Kafka broker on loopback, from Kafka's own jars.

`python -m tests.services.broker PORT` runs one in the foreground.
"""

import base64
import fcntl
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from signal import SIGKILL, SIGTERM

from tests.services.maven import JAVA, NEEDS, can_run, classpath, fetched
from tests.services.waiting import free_port, is_listening, wait_for

#: For a broker from the jars or in a container. Kafka's own defaults need three nodes.
ONE_NODE = {
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "message.max.bytes": 2**24,
    # A transaction that was left open holds up readers until this check finds it.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 2000,
}


def can_start():
    return can_run("kafka")


def new_cluster_id():
    """Sixteen bytes in base64, of which the first keeps it from starting like a flag."""
    return base64.urlsafe_b64encode(b"s" + os.urandom(15)).decode().rstrip("=")


def _class_archive():
    """Kafka's classes as Java holds them in memory, which halves the work of each start.

    The first call makes it, from one run of a broker. Java ignores an archive that is missing, or
    that is from another version of Java.
    """
    archive = fetched("kafka") / "classes.jsa"
    with archive.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not archive.exists():
            draft = archive.with_suffix(".draft")  # so that an interrupted one is never used
            with tempfile.TemporaryDirectory() as directory:
                broker = Broker(directory, java_options=[])
                broker.java_options = [f"-XX:ArchiveClassesAtExit={draft}"]
                try:
                    broker.start()
                finally:
                    broker.stop(SIGTERM)
            draft.touch()  # if this Java can't make one, that is not tried again
            draft.rename(archive)
    return archive


class Broker:
    """One node with both roles. It keeps its data across `stop` and `start`."""

    def __init__(
        self,
        directory,
        port=None,
        settings=None,
        cluster_id=None,
        controller=None,
        java_options=None,
    ):
        if java_options is None:
            java_options = [f"-XX:SharedArchiveFile={_class_archive()}"]
        self.java_options = java_options
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = Path(directory) / "broker.log"
        self._file = Path(directory) / "server.properties"
        self._process = None
        controller = controller or f"127.0.0.1:{free_port()}"
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "log.dirs": Path(directory) / "data",
            "share.coordinator.state.topic.replication.factor": 1,
            "share.coordinator.state.topic.min.isr": 1,
            "log.cleaner.dedupe.buffer.size": 2**21,
            **ONE_NODE,
            **(settings or {}),
        }
        standard = [f"PLAINTEXT://{self.address}", f"CONTROLLER://{controller}"]
        properties["listeners"] = ",".join(standard + properties.get("listeners", []))
        self._file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        storage = ["format", "--cluster-id", cluster_id or new_cluster_id(), "--config", self._file]
        if self._java("kafka.tools.StorageTool", *storage).wait():
            raise RuntimeError(f"Kafka needs {NEEDS}. It said:\n{self.log.read_text()[-2000:]}")

    def _java(self, *arguments):
        options = ["-Xms256m", "-Xmx512m", *self.java_options]
        with self.log.open("a") as log:
            command = [*JAVA, *options, "-cp", classpath("kafka"), *arguments]
            return subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def start(self):
        self.log.write_text("")
        self._process = self._java("kafka.Kafka", self._file)
        wait_for(self._started, 90, self.log.read_text)
        return self

    def _started(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Kafka stopped:\n{self.log.read_text()[-3000:]}")
        return "Kafka Server started" in self.log.read_text()

    def signal(self, number):
        self._process.send_signal(number)

    def stop(self, how=SIGKILL):
        if self._process:
            self.signal(how)
            self._process.wait()


def main(port):
    if not can_start():
        sys.exit(f"A real broker needs {NEEDS}.")
    if is_listening(port):
        sys.exit(f"Port {port} is in use. Choose another: make kafka KAFKA_PORT={port + 1}")
    for number in (SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as directory:
        broker = Broker(directory, port)
        try:
            broker.start()
            print(f"Kafka is ready at {broker.address}. Ctrl-C stops it and deletes its data.")
            sys.stdout.flush()
            signal.pause()
        except KeyboardInterrupt:
            pass
        finally:
            broker.stop()


if __name__ == "__main__":
    main(int(sys.argv[1]))
