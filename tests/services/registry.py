"""A mock of the Schema Registry's read routes, on loopback."""

import io
import json
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

_DELETED = "?deleted=true"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mock = self.server
        mock.requests.append(self.path)
        mock.awake.wait()
        time.sleep(mock.delay)
        # What is there is also found by one who would take it even if it were soft-deleted.
        found = mock.routes.get(self.path) or mock.routes.get(self.path.removesuffix(_DELETED))
        allowed = mock.authorization in (None, self.headers["Authorization"])
        status = 401 if not allowed else 200 if found else 404
        body = json.dumps(found or {"error_code": 40403}).encode()
        status, body = mock.failure or (status, body)
        self.send_response(status)
        self.end_headers()
        for start in range(0, len(body), step := 1 if mock.drip else len(body) + 1):
            time.sleep(mock.drip)
            self.wfile.write(body[start : start + step])

    def log_message(self, *_):
        pass


class MockRegistry(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.routes, self.requests = {}, []
        #: An HTTP status and a body to answer everything with, and the header that is required.
        self.failure = self.authorization = None
        #: Seconds between the bytes of an answer.
        self.drip = 0
        #: Seconds before an answer. There is none until it is awake.
        self.delay, self.awake = 0, threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def register(self, schema, **more):
        """The prefix of a value under this schema."""
        number = len(self.routes) + 1
        entry = {"schema": json.dumps(schema), **more}
        self.routes[f"/schemas/ids/{number}"] = entry
        self.routes[f"/schemas/guids/{uuid.UUID(int=number)}"] = entry
        return b"\0" + number.to_bytes(4)

    def register_proto(self, text, **more):
        """The prefix of a value, but for the message's place in the file."""
        prefix = self.register(None, schemaType="PROTOBUF", **more)
        self.routes[f"/schemas/ids/{int.from_bytes(prefix)}"]["schema"] = text
        return prefix

    def writer(self, schema):
        prefix, parsed = self.register(schema), fastavro.parse_schema(schema)
        return lambda event: prefix + avro(parsed, event)


def avro(schema, event):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, schema, event)
    return stream.getvalue()


def record(name="Event", /, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}
