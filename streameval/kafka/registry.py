"""A client of a Confluent-compatible Schema Registry.

A *context*, such as `:.name:`, is the registry's namespace for subjects and schema ids. Where a
look-up fails, `RejectError` skips the Kafka message, and `RegistryDownError` makes the reader wait.
"""

import base64
import http.client
import re
import ssl
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

import msgspec

from streameval.errors import NotYetError, RejectError, UsageError

MAX_SCHEMA_BYTES = 4 << 20
MAX_REFERENCES = 200
#: In seconds: the socket time-out of one request, and the limit on a look-up with its references.
_TIMEOUT, _DEADLINE = 3.0, 15.0
#: This many look-ups may run at a time, counting overdue ones that nobody waits for any more.
_MAX_CALLS = 64
#: These are the registry's error codes for an unknown subject, version or schema.
_UNKNOWN = range(40400, 40500)
#: After one of these statuses, asking again would get the same answer.
_PERMANENT = (400, 403, 422)
#: URLs are split only at a comma before `http`, since a password may have a comma too.
_NEXT_URL = re.compile(r",(?=\s*https?://)")
_CONTEXT = re.compile(r"(?:subject=(:\.[\w.-]*:))?")


class RegistryDownError(NotYetError):
    """The registry can't answer now. That says nothing about the message, so the caller waits."""

    def __init__(self, url: str, cause: object) -> None:
        super().__init__(
            f"can't use the schema registry at {url} ({cause}); check --schema-registry "
            "and its credentials"
        )


class _RefusedError(RegistryDownError):
    """A lasting refusal. `_root` may ask again without a subject; otherwise the caller waits."""


class SchemaReference(msgspec.Struct):
    """One schema's reference to a version of another subject."""

    subject: str
    version: int
    #: In Protobuf, this is the path by which the schema is imported.
    name: str = ""


class RegistrySchema(msgspec.Struct, rename="camel"):
    """A schema, as the registry's REST API returns it."""

    schema: str
    schema_type: str | None = None
    references: list[SchemaReference] | None = None
    subject: str | None = None


#: A schema, and the (name, text) of each schema that it refers to, directly or not.
_Resolved = tuple[RegistrySchema, list[tuple[str, str]]]


class _ErrorBody(msgspec.Struct):
    error_code: int


class _UnknownError(RejectError):
    """The registry itself says that it has no such schema, so the Kafka message is rejected."""


class _RegistryServer(NamedTuple):
    #: The password is left out, so that the URL can be shown.
    url: str
    user_info: str
    #: This is empty for the default context.
    context: str

    @classmethod
    def parse(cls, url: str) -> "_RegistryServer":
        try:
            parts = urllib.parse.urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UsageError("--schema-registry takes a URL, such as http://localhost:8081")
        if not (context := _CONTEXT.fullmatch(urllib.parse.unquote(parts.query))):
            raise UsageError("--schema-registry takes no query but a context: ?subject=:.NAME:")
        user_info, _, host = parts.netloc.rpartition("@")
        shown = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        return cls(shown, urllib.parse.unquote(user_info), context[1] or "")


class Registry:
    """Fetches schemas from the servers of one registry, and fails over between them."""

    def __init__(self, urls: str, properties: Mapping[str, str]) -> None:
        """`urls` are of one registry's servers, with commas between them.

        `properties` may have `basic.auth.user.info` and `ssl.*.location`.
        """
        self._servers = list(map(_RegistryServer.parse, _NEXT_URL.split(urls)))
        self._calls = threading.Semaphore(_MAX_CALLS)
        self._context = next((server.context for server in self._servers if server.context), "")
        self._user_info = properties.get("basic.auth.user.info")
        is_secure = any(server.url.startswith("https") for server in self._servers)
        has_files = any(key.startswith("ssl.") for key in properties)
        self._tls = _tls(properties) if is_secure or has_files else None

    def schema(self, path: str, subject: str) -> _Resolved:
        """Fetch the schema at `ids/7` or `guids/...`, and the names and texts of its references.

        The deepest reference comes first. `subject` is a serializer's default, as `orders-value`.
        `RejectError` rejects the Kafka message: its schema is unknown or exceeds a `MAX_` limit.
        """
        for server in self._servers:
            answer = Future[_Resolved]()
            if self._calls.acquire(timeout=_DEADLINE):
                arguments = answer, server, path, subject
                threading.Thread(target=self._call, args=arguments, daemon=True).start()
            else:
                answer.set_exception(TimeoutError())
            try:
                return answer.result(_DEADLINE)
            except (TimeoutError, RegistryDownError) as error:
                is_slow = isinstance(error, TimeoutError)
                problem = RegistryDownError(server.url, "too slow") if is_slow else error
                self._servers = sorted(self._servers, key=server.__eq__)  # It is now asked last.
        raise problem

    def _call(self, answer: Future[Any], server: _RegistryServer, path: str, subject: str) -> None:
        """Run one look-up. It has its own thread, so that `schema` can stop waiting for it."""
        try:
            answer.set_result(self._resolve(server, path, subject))
        except Exception as error:
            answer.set_exception(error)
        self._calls.release()

    def _resolve(self, server: _RegistryServer, path: str, subject: str) -> _Resolved:
        root = self._root(server, f"/schemas/{path}", subject)
        context = self._context or _context_of(root.subject or "")
        seen: set[tuple[str, str, int]] = set()
        ordered: list[tuple[str, str]] = []

        def follow(schema: RegistrySchema) -> None:
            for reference in schema.references or ():
                key = reference.name, reference.subject, reference.version
                if key in seen:
                    continue
                if len(seen) >= MAX_REFERENCES:
                    raise RejectError("malformed", f"has over {MAX_REFERENCES} schema references")
                seen.add(key)
                prefix = "" if _context_of(reference.subject) else context
                versions = f"/subjects/{_escaped(prefix + reference.subject)}/versions"
                # Old messages still need a version that has since been soft-deleted.
                referenced = self._get(server, f"{versions}/{reference.version}?deleted=true")
                follow(referenced)
                ordered.append((reference.name, referenced.schema))

        if root.schema_type != "JSON":  # JSON is decoded without its schema or references.
            follow(root)
        return root, ordered

    def _root(self, server: _RegistryServer, path: str, subject: str) -> RegistrySchema:
        """Ask with the topic's subject first, since each context numbers its schemas itself."""
        if self._context:
            return self._get(server, f"{path}?subject={_escaped(self._context)}")
        try:
            return self._get(server, f"{path}?subject={_escaped(subject)}")
        except (_UnknownError, _RefusedError):
            return self._get(server, path)

    def _get(self, server: _RegistryServer, path: str) -> RegistrySchema:
        request = urllib.request.Request(server.url + path)
        if user_info := self._user_info or server.user_info:
            # The password must not follow a redirect to another host.
            token = base64.b64encode(user_info.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            with urllib.request.urlopen(request, timeout=_TIMEOUT, context=self._tls) as answer:
                body: Any = answer.read(MAX_SCHEMA_BYTES + 1)
            if len(body) > MAX_SCHEMA_BYTES and body.lstrip().startswith(b"{"):
                raise RejectError("too_large", "has a schema of over 4 MiB")
            return msgspec.json.decode(body, type=RegistrySchema)
        except urllib.error.HTTPError as error:
            if error.code == 404 and _says_unknown(error):
                detail = (
                    f"needs {path}, which {server.url} lacks; "
                    "if it is in a context, add ?subject=:.NAME: to --schema-registry"
                )
                raise _UnknownError("malformed", detail) from None
            kind = _RefusedError if error.code in _PERMANENT else RegistryDownError
            raise kind(server.url, f"HTTP {error.code}") from None
        except (OSError, http.client.HTTPException) as error:
            raise RegistryDownError(server.url, getattr(error, "reason", error)) from None
        except ValueError:
            raise RegistryDownError(server.url, "its answer is not a schema") from None


def _tls(properties: Mapping[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=properties.get("ssl.ca.location"))
        if certificate := properties.get("ssl.certificate.location"):
            key, password = properties.get("ssl.key.location"), properties.get("ssl.key.password")
            context.load_cert_chain(certificate, key, password or "")
    except OSError as error:
        raise UsageError(f"can't use the schema.registry.ssl.* files: {error}") from None
    return context


def _context_of(subject: str) -> str:
    """Return the `:.name:` of `:.name:orders-value`, or "" for a subject without a context."""
    return subject[: subject.find(":", 1) + 1] if subject.startswith(":.") else ""


def _escaped(subject: str) -> str:
    return urllib.parse.quote(subject, safe="")


def _says_unknown(answer: urllib.error.HTTPError) -> bool:
    """Tell whether a 404 is the registry's own, and not from a proxy or a wrong base path."""
    try:
        return msgspec.json.decode(answer.read(1 << 16), type=_ErrorBody).error_code in _UNKNOWN
    except (OSError, http.client.HTTPException, ValueError):
        return False
