"""Certificates and keys: translates Java's stores and inline PEM to librdkafka's properties.

TLS needs up to three *parts*: the trusted authorities ("ca"), and the client's certificate and key.
Java keeps the first in a truststore and the others in a keystore. librdkafka has
`ssl.PART.location` for a PEM file, and `ssl.PART.pem` for its text.
"""

import os
import re
import shlex
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from streameval.errors import UsageError

_PARTS = ("ca", "certificate", "key")
#: Both map a property to the `_PARTS` that it supplies. `_SUPPLIES` adds Java's properties.
PEM_PROPERTIES = {f"ssl.{part}.{form}": (part,) for part in _PARTS for form in ("location", "pem")}
_SUPPLIES = {
    "ssl.truststore.location": ("ca",),
    "ssl.truststore.certificates": ("ca",),
    "ssl.keystore.location": ("certificate", "key"),
    "ssl.keystore.certificate.chain": ("certificate",),
    "ssl.keystore.key": ("key",),
    **PEM_PROPERTIES,
}
_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)
_JKS_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")
#: PKCS #12 begins with a DER sequence whose length takes two or three bytes, or is left open.
_PKCS12_MAGIC = (b"\x30\x80", b"\x30\x82", b"\x30\x83")


def translate_stores(
    properties: Mapping[str, str], takes_pkcs12: bool, prefix: str = ""
) -> dict[str, str]:
    """Translate the stores' properties. Where two supply the same part, the later one counts.

    Errors put `prefix` before the name of a property.
    """
    standard = {key: text for key, text in properties.items() if key not in _SUPPLIES}
    sources = {part: key for key in properties for part in _SUPPLIES.get(key, ())}
    store_password = standard.pop("ssl.keystore.password", None)
    if store_password:
        standard.setdefault("ssl.key.password", store_password)
    for part, key in sources.items():
        text = properties[key]
        if not key.endswith(".location"):
            standard[f"ssl.{part}.pem"] = _wrapped_pem(text, prefix + key)
        elif "store" not in key or (kind := _store_format(text, prefix + key)) == "PEM":
            standard[f"ssl.{part}.location"] = text
        elif part != "ca" and kind == "PKCS #12" and takes_pkcs12:
            standard |= {key: text, "ssl.keystore.password": store_password or ""}
        else:
            raise UsageError(_how_to_convert(prefix + key, text, kind))
    if {"ssl.ca.location", "ssl.ca.pem"} <= properties.keys() and "ssl.ca." in sources["ca"]:
        standard["ssl.ca.location"] = properties["ssl.ca.location"]  # librdkafka trusts both.
        standard["ssl.ca.pem"] = _wrapped_pem(properties["ssl.ca.pem"], prefix + "ssl.ca.pem")
    if "key" in sources and "certificate" not in sources:
        raise UsageError(
            f"{prefix}{sources['key']} needs its certificate; set {prefix}ssl.certificate.location "
            f"or {prefix}ssl.keystore.certificate.chain"
        )
    return standard


def _wrapped_pem(text: str, name: str) -> str:
    """Break PEM into the lines that OpenSSL needs. Java also accepts it all on one line."""
    blocks = []
    for label, body in _PEM_BLOCK.findall(text.replace("\\n", "\n")):
        has_headers = "Proc-Type:" in body  # An encrypted key's header lines must stay whole.
        lines = [body.strip()] if has_headers else textwrap.wrap("".join(body.split()), 64)
        blocks += [f"-----BEGIN {label}-----", *lines, f"-----END {label}-----"]
    if not blocks or text.count("-----BEGIN ") != text.count("-----END "):
        raise UsageError(
            f"{name} must be PEM text, from -----BEGIN to -----END; "
            "in a file, end each of its lines but the last in a backslash"
        )
    return "\n".join(blocks) + "\n"


def _store_format(location: str, name: str) -> str:
    if Path(location).is_dir():
        return "PEM"
    try:
        with Path(location).open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise UsageError(f"can't read {name}, {location}: {error.strerror}") from None
    if start in _JKS_MAGIC:
        return "JKS"
    return "PKCS #12" if start.startswith(_PKCS12_MAGIC) else "PEM"


def _how_to_convert(name: str, location: str, kind: str) -> str:
    store = shlex.quote(location)
    stem = {"schema": "registry", "sasl": "oauth"}.get(name.partition(".")[0], "kafka")
    if "truststore" in name:
        target = f"{stem}-ca.pem"
        commands = [f"keytool -list -rfc -keystore {store} > {target}"]
    else:
        target, commands = f"{stem}-client.pem", []
        if kind == "JKS":
            commands.append(
                f"keytool -importkeystore -srckeystore {store} -destkeystore {stem}-client.p12 "
                "-deststoretype PKCS12"
            )
            store = f"{stem}-client.p12"
        commands.append(f"openssl pkcs12 -nodes -in {store} -out {target}")
    steps = " and ".join(f"`{command}`" for command in commands)
    last = f"name {target} there" if stem == "oauth" else f"add -X {name}={target}"
    return f"{name} is a {kind} store, and must be PEM. Run {steps}, then {last}"


@contextmanager
def as_files(properties: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Turn each `.pem` into a `.location`, since Python's `ssl` reads keys only from files."""
    with ExitStack() as files:
        located = dict(properties)
        for part in _PARTS:
            location = f"ssl.{part}.location"
            if location not in located and (text := located.pop(f"ssl.{part}.pem", None)):
                located[location] = files.enter_context(_temporary_file(text))
        yield located


@contextmanager
def _temporary_file(text: str) -> Iterator[str]:
    """Yield the path of a file with this text. On Linux it is in memory, and needs no disk."""
    if hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("pem"), "w") as file:
            file.write(text)
            file.flush()
            yield f"/proc/self/fd/{file.fileno()}"
    else:
        with tempfile.TemporaryDirectory() as directory:
            Path(directory, "pem").write_text(text)
            yield str(Path(directory, "pem"))
