"""Throwaway databases on loopback, which a scenario's changes are written to."""

import json
import os
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path

from tests.services.maven import classpath
from tests.services.waiting import free_port, is_listening, wait_for


def _sql(value):
    if value is None:
        return "NULL"
    return f"$${json.dumps(value) if isinstance(value, dict) else value}$$"


class Postgres:
    jars = "debezium"
    #: What Debezium logs once it follows the changes.
    streaming = "Processing messages"

    def __init__(self, directory):
        found = max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb")
        )
        if not found:
            raise SystemExit("This needs PostgreSQL (Debian: apt-get install postgresql).")
        self._bin = Path(found).resolve().parent
        self._port = free_port()
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        if user:
            shutil.chown(directory, user)
        quiet = {"user": user, "cwd": directory, "stdout": subprocess.DEVNULL}
        create = ["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([self._bin / "initdb", *create], check=True, **quiet)
        serve = ["-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", ""]
        settings = ["--wal_level=logical", "--max_replication_slots=100", "--timezone=UTC"]
        command = [self._bin / "postgres", *serve, *settings, "--log_min_messages=panic"]
        self._process = subprocess.Popen(command, **quiet)
        self._address = ["-h", "127.0.0.1", "-p", str(self._port), "-U", "postgres"]
        wait_for(lambda: not subprocess.call([self._bin / "pg_isready", "-q", *self._address]))

    def _run(self, *statements):
        options = [f"--command={statement}" for statement in statements]
        command = [self._bin / "psql", "-qX", "-v", "ON_ERROR_STOP=1", *self._address, *options]
        subprocess.run(command, check=True)

    def prepare(self, name, scenario):
        """Makes the table anew, and returns the connector's settings."""
        self._run(
            "SET client_min_messages TO warning",
            "DROP TABLE IF EXISTS predictions",
            f"CREATE TABLE predictions ({scenario.columns})",
            f"ALTER TABLE predictions {scenario.alter}",
        )
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": self._port,
            "database.user": "postgres",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": name,
        }

    def write(self, changes):
        for op, row in changes:
            names, values = ", ".join(row), ", ".join(map(_sql, row.values()))
            where = f"WHERE id = {row['id']}"
            if op == "d":
                self._run(f"DELETE FROM predictions {where}")
            elif op == "u":
                self._run(f"UPDATE predictions SET ({names}) = ({values}) {where}")
            else:
                self._run(f"INSERT INTO predictions ({names}) VALUES ({values})")

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()


def _extended_json(moment: datetime):
    return {"$date": moment.isoformat(timespec="milliseconds")}


class MongoDB:
    jars = "debezium-mongodb"
    streaming = "Starting streaming"

    def __init__(self, directory):
        if not shutil.which("mongod"):
            raise SystemExit("This needs mongod on the PATH (conda-forge: mongodb).")
        port = free_port()
        self._url = f"mongodb://127.0.0.1:{port}/?directConnection=true"
        serve = ["--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
        command = ["mongod", *serve, "--dbpath", directory, "--replSet", "simulated"]
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: is_listening(port), 60)
        members = [{"_id": 0, "host": f"127.0.0.1:{port}"}]
        self._run("admin", {"replSetInitiate": {"_id": "simulated", "members": members}})
        self._url = f"mongodb://127.0.0.1:{port}/?replicaSet=simulated"

    def _run(self, database, *commands):
        java = [
            "java",
            "-cp",
            classpath(self.jars),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]
        texts = [json.dumps(command, default=_extended_json) for command in commands]
        source = Path(__file__).with_name("Mongo.java")
        subprocess.run([*java, source, self._url, database, *texts], check=True)

    def prepare(self, name, scenario):
        self._run("shop", {"drop": "predictions"})
        return {
            "connector.class": "io.debezium.connector.mongodb.MongoDbConnector",
            "mongodb.connection.string": self._url,
            "collection.include.list": "shop.predictions",
        }

    def write(self, changes):
        self._run("shop", *(self._command(op, dict(row)) for op, row in changes))

    def _command(self, op, row):
        key = {"_id": row.pop("id")}
        if op == "d":
            return {"delete": "predictions", "deletes": [{"q": key, "limit": 1}]}
        if op == "u":
            return {"update": "predictions", "updates": [{"q": key, "u": {"$set": row}}]}
        return {"insert": "predictions", "documents": [key | row]}

    def stop(self):
        self._process.kill()
        self._process.wait()
