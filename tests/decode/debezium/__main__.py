"""Records the fixtures: Debezium 3.7 on PostgreSQL, and Debezium 3.2 on MongoDB."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.decode.debezium import SCENARIOS, file_of
from tests.decode.debezium.databases import MongoDB, Postgres
from tests.services.maven import classpath
from tests.services.waiting import wait_for

SETTINGS = {
    "name": "simulated",
    "topic.prefix": "shop",
    "offset.storage": "org.apache.kafka.connect.storage.MemoryOffsetBackingStore",
    # These are the defaults of a Connect worker.
    "converter.schemas.enable": "true",
    "converter.replace.null.with.default": "true",
}


def record(name, database, directory):
    scenario = SCENARIOS[name]
    file, log, output = (directory / part for part in ("settings", "log", "messages"))
    settings = SETTINGS | database.prepare(name, scenario) | scenario.settings
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    database.write([change for change in scenario.changes if change[0] == "r"])
    java = ["java", "-XX:TieredStopAtLevel=1", "-cp", classpath(database.jars)]
    command = [*java, Path(__file__).with_name("Capture.java"), file]
    with output.open("w") as messages, log.open("w") as errors:
        debezium = subprocess.Popen(command, stdout=messages, stderr=errors)
    try:
        wait_for(lambda: database.streaming in log.read_text(), 90, log.read_text)
        database.write([change for change in scenario.changes if change[0] != "r"])
        expected = len(list(scenario.causes()))
        wait_for(lambda: output.read_text().count("\n") == expected, 60, log.read_text)
    finally:
        debezium.kill()
        debezium.wait()
    file_of(name).write_bytes(output.read_bytes())
    print(f"{name}: {expected} messages", flush=True)


def main(names):
    if unknown := set(names) - SCENARIOS.keys():
        sys.exit(f"There is no scenario {min(unknown)}. Choose from: {', '.join(SCENARIOS)}")
    in_sql = [name for name in names if SCENARIOS[name].columns]
    for kind, chosen in (Postgres, in_sql), (MongoDB, [n for n in names if n not in in_sql]):
        if not chosen:
            continue
        with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as directory:
            database = kind(data)
            try:
                for name in chosen:
                    record(name, database, Path(directory))
            finally:
                database.stop()


if __name__ == "__main__":
    main(sys.argv[1:] or list(SCENARIOS))
