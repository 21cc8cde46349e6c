"""Kafka Connect's own JSON converter, in one Java process that serves many calls.

A column's type is one of Connect's own, in lower case ("string", "int32", "float64", "boolean"),
"date", "time", "timestamp", or what one of the functions here returns. Every column is optional.
"""

import base64
import json
import subprocess
from pathlib import Path

from tests.services.maven import JAVA, can_run, classpath


def can_start():
    return can_run("connect")


def _type(kind):
    return {"kind": kind} if isinstance(kind, str) else kind


def decimal(scale):
    return {"kind": "decimal", "scale": scale}


def array_of(items):
    return {"kind": "array", "items": _type(items)}


def map_of(values, keys="string"):
    return {"kind": "map", "keys": _type(keys), "values": _type(values)}


def struct(**columns):
    return {"kind": "struct", "fields": {name: _type(kind) for name, kind in columns.items()}}


def with_default(kind, default):
    return {**_type(kind), "default": default}


def _text(value):
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


class JsonConverter:
    def __init__(self):
        source = Path(__file__).with_name("Convert.java")
        command = [*JAVA, "-Xmx256m", "-cp", classpath("connect"), source]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def write(self, columns, rows, schemas=True, decimal_format="BASE64", null_is_default=True):
        """A message's value for each row. The defaults are Connect's own.

        A row is a dict, and may hold a `Decimal`, a `date`, a `time` or a `datetime` with a zone.
        """
        settings = {
            "schemas.enable": schemas,
            "decimal.format": decimal_format,
            "replace.null.with.default": null_is_default,
        }
        return self._ask({"settings": settings, "type": struct(**columns), "rows": list(rows)})

    def write_avro(self, columns, rows):
        """The schema and the values that Apicurio's Avro converter makes, by default."""
        request = {"avro": True, "settings": {}, "type": struct(**columns), "rows": list(rows)}
        schema, *values = self._ask(request)
        return json.loads(schema), values

    def _ask(self, request):
        self._process.stdin.write(json.dumps(request, default=_text).encode() + b"\n")
        self._process.stdin.flush()
        answer = json.loads(self._process.stdout.readline() or '{"error": "Java has stopped"}')
        if "error" in answer:
            raise RuntimeError(f"the converter wrote nothing: {answer['error']}")
        return [base64.b64decode(message) for message in answer["messages"]]

    def stop(self):
        self._process.kill()
        self._process.communicate()
