"""A throwaway Apicurio schema registry on loopback. It keeps its schemas in memory."""

import subprocess
import tarfile
from pathlib import Path

from tests.services.maven import JAVA, can_run, fetched
from tests.services.waiting import free_port, wait_for


def can_start():
    return can_run("apicurio")


class Apicurio:
    def __init__(self, directory):
        self._directory = Path(directory)
        self._port = free_port()
        self._process = None
        #: The base of the routes that it shares with Confluent's registry.
        self.url = f"http://127.0.0.1:{self._port}/apis/ccompat/v6"
        self.log = self._directory / "apicurio.log"

    def start(self):
        (archive,) = fetched("apicurio").glob("*.tar.gz")
        with tarfile.open(archive) as files:
            files.extractall(self._directory, filter="data")
        (jar,) = self._directory.glob("*-runner.jar")
        settings = [
            "-Dquarkus.http.host=127.0.0.1",
            f"-Dquarkus.http.port={self._port}",
            "-Dquarkus.oidc.tenant-enabled=false",
        ]
        with self.log.open("w") as log:
            command = [*JAVA, "-Xmx384m", *settings, "-jar", jar]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self._directory)
        wait_for(self._started, 120, self.log.read_text)
        return self

    def _started(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"Apicurio stopped:\n{self.log.read_text()[-3000:]}")
        return "Listening on" in self.log.read_text()

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
