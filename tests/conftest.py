import gc
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from streameval.runtime.memory import tune_memory
from tests.services import apicurio, connect, data, shared_broker
from tests.services import broker as jars
from tests.services.cluster import Cluster
from tests.services.program import Program
from tests.services.prometheus import Prometheus
from tests.services.registry import MockRegistry
from tests.services.topics import Topics

pytest_plugins = ["tests.evaluating"]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SERVICE_FIXTURES = {
    "kafka",
    "own_broker",
    "cluster",
    "real_registry",
    "json_converter",
    "prometheus",
    "alertmanager",
    "promtool",
    "browser",
    "launch",
}


LONGEST = ("tests/runtime/worker", "tests/cluster", "tests/engine", "tests/released", "tests/test_")
BROKER_DIRECTORY = pytest.StashKey[Path]()


def pytest_configure(config):
    """The first process owns the shared broker, whichever of its workers starts that."""
    tune_memory()
    if hasattr(config, "workerinput"):
        config.stash[BROKER_DIRECTORY] = Path(config.workerinput["broker_directory"])
    else:
        config.stash[BROKER_DIRECTORY] = directory = Path(tempfile.mkdtemp(prefix="kafka-"))
        config.add_cleanup(lambda: shared_broker.remove(directory))


def pytest_configure_node(node):
    node.workerinput["broker_directory"] = str(node.config.stash[BROKER_DIRECTORY])


def pytest_xdist_auto_num_workers(config):
    """Tests with services mostly wait for those, so several of them can share a core."""
    return os.cpu_count() if "not services" in config.option.markexpr else os.cpu_count() + 4


def pytest_collection_finish():
    gc.freeze()  # or else each collection of garbage would go through all the libraries


def pytest_collection_modifyitems(items):
    """The files that take longest start first, so that no core is idle at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))
    for item in items:
        if SERVICE_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.services)


def require(available, what):
    """A missing real part is a skip on a laptop, and a failure in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session", autouse=True)
def _no_state_at_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("states"))


@pytest.fixture
def state_home(tmp_path, monkeypatch):
    """The folder of one test's default states. The programs that it starts use this too."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "streameval"


@pytest.fixture(scope="session")
def kafka(request):
    """Apache Kafka. All test processes share it, so each test takes topics of its own."""
    require(shared_broker.can_start(), f"Docker, or {jars.NEEDS}")
    return Topics(shared_broker.address(request.config.stash[BROKER_DIRECTORY]))


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    """Starts a broker that a test may stop, with settings of its own. It comes from the jars."""
    require(jars.can_start(), jars.NEEDS)
    brokers = []

    def start(settings=None):
        brokers.append(jars.Broker(tmp_path_factory.mktemp("broker"), settings=settings))
        return brokers[-1].start()

    yield start
    for broker in brokers:
        broker.stop()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Three brokers with an authorizer, from the jars."""
    require(jars.can_start(), jars.NEEDS)
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def registry():
    with MockRegistry() as mock:
        yield mock


@pytest.fixture(scope="session")
def real_registry(tmp_path_factory):
    """Apicurio, from its jars. Tests share it, so each takes subjects of its own."""
    require(apicurio.can_start(), jars.NEEDS)
    server = apicurio.Apicurio(tmp_path_factory.mktemp("apicurio"))
    try:
        yield server.start()
    finally:
        server.stop()


@pytest.fixture(scope="session")
def json_converter():
    """Kafka Connect's own converter, from its jars."""
    require(connect.can_start(), jars.NEEDS)
    converter = connect.JsonConverter()
    yield converter
    converter.stop()


@pytest.fixture(params=["librdkafka", "kafka-python"])
def client(request):
    """For what each client does in its own way. `tests/kafka/test_clients.py` has the most."""
    return request.param


@pytest.fixture
def launch(tmp_path, state_home):
    """Starts `streameval ARGUMENTS --listen ...`."""
    programs, numbers = [], itertools.count()

    def start(*arguments, **more):
        programs.append(Program(tmp_path / f"log-{next(numbers)}", *arguments, **more))
        return programs[-1]

    yield start
    for program in programs:
        program.process.kill()
        program.process.wait()


@pytest.fixture
def service(launch, kafka):
    """Starts `streameval run` on a topic of the real broker."""

    def start(topic, *arguments, **more):
        return launch("run", "--brokers", kafka.address, "--topic", topic, *arguments, **more)

    return start


@pytest.fixture
def promtool():
    require(shutil.which("promtool"), "promtool (Debian: apt-get install prometheus)")

    def run(*arguments, **more):
        done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **more)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


@pytest.fixture
def prometheus(tmp_path):
    """Starts a Prometheus that scrapes the given programs."""
    require(shutil.which("prometheus"), "Prometheus (Debian: apt-get install prometheus)")
    servers = []

    def start(*programs, **config):
        targets = [f"127.0.0.1:{program.port}" for program in programs]
        servers.append(Prometheus(tmp_path / f"prometheus-{len(servers)}", targets, **config))
        return servers[-1].ready()

    yield start
    for server in servers:
        server.process.kill()
        server.process.wait()


@pytest.fixture(scope="session")
def real_file():
    """The path of a file of real predictions. These are not part of the repository."""

    def path(name):
        if not data.DATA.exists():
            pytest.skip("needs the real predictions in ../shared/data")
        return data.path_of(name)

    return path


@pytest.fixture(scope="session")
def real_data(real_file):
    """Such a file, as columns of text."""
    return lambda name: real_file(name) and data.columns_of(name)
