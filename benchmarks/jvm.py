"""What a Java team would write instead: a plain consumer loop, or a Kafka Streams job.

The sources are in `java/`. They need a JDK, 17 or later, and Maven.
"""

import subprocess
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.payloads import PAYLOADS
from benchmarks.sizes import sized
from tests.services.maven import classpath

SOURCES = sorted(Path(__file__).with_name("java").glob("*.java"))
#: The JIT has its default tiers. The serial collector is the one that spends the least CPU.
OPTIONS = ["-XX:+UseSerialGC", "-Xms1g", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
TIMEOUT = 1800
RIVALS = {"consumer": "a plain Java consumer", "streams": "Kafka Streams"}
#: The JIT's work is spread over the events, so fewer of them would be unfair to a new JVM.
CASES = (
    ("plain JSON", 3_000_000, ("consumer", "streams")),
    ("JSON, 90 features flat", 1_000_000, ("consumer",)),
)


def rates(name, address, topic, events, passes):
    """Events per CPU-second of the whole JVM, for the rival `consumer` or `streams`.

    One JVM reads the topic several times. This gives the first pass, which pays for the JIT's
    work, and the best. The start of the JVM and of the client is never counted.
    """
    jars = classpath("streams")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", folder, *SOURCES], check=True)
        java = ["java", *OPTIONS, f"-Djava.io.tmpdir={folder}", "-cp", f"{folder}:{jars}"]
        command = [*java, "Rival", name, address, topic, str(events), str(passes)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stderr[-3000:]
    results = [line.split() for line in done.stdout.splitlines()]
    counts = [int(counted) for counted, _ in results]
    assert counts == [events] * passes, f"{name} counted {counts} of {events} events"
    found = [events / float(seconds) for _, seconds in results]
    return found[0], max(found)


def run(bench):
    for payload, full_size, rivals in CASES:
        topic, events = bench.kafka.create(partitions=4), sized(full_size)
        bench.fill(topic, PAYLOADS[payload].make(events, None))
        ours, theirs = [bench.service_rate(topic, events)], {}
        for rival in rivals:
            theirs[rival] = rates(rival, bench.kafka.address, topic, events, sized(3, 1))
            ours.append(bench.service_rate(topic, events))
        for rival, (first, best) in theirs.items():
            target = 1 if rival == "consumer" else None
            measure = f"{payload}, against {RIVALS[rival]}, newly started"
            bench.timed(measure, median(ours) / first, "x", at_least=target)
            bench.timed("... once its JIT has warmed up", median(ours) / best, "x", at_least=target)
        bench.kafka.delete(topic)
