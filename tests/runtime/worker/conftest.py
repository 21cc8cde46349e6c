import pytest

QUICK = ["-X", "session.timeout.ms=6000", "-X", "heartbeat.interval.ms=500"]


@pytest.fixture
def worker(launch, kafka):
    def start(topic, *flags, address=kafka.address, **more):
        where = ["--brokers", address, "--topic", topic, "--tallies-topic", f"{topic}-tallies"]
        return launch("tally", *where, "--group", topic, *QUICK, *flags, **more).listening()

    return start


@pytest.fixture
def reader(launch, kafka):
    def start(topic, *flags):
        where = ["--brokers", kafka.address, "--tallies-topic", f"{topic}-tallies"]
        return launch("run", *where, *flags)

    return start
