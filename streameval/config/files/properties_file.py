"""Reads Java's properties files, and fills in the secrets that are kept outside them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from streameval.config.files.text_file import read_text
from streameval.errors import UsageError

if TYPE_CHECKING:
    import javaproperties

MAX_CHARACTERS = 1 << 20
#: The parser's time grows with the square of the number of continued lines.
MAX_CONTINUED_LINES = 1000
#: Java takes any line as a property. This is stricter, since a stray line may be part of a secret,
#: which a message would then show as a property's name.
_ENTRY = re.compile(r"\s*(?:[\w%-]+(?:\.[^\s.]+)+|[\w-]+\s*[=:].*)", re.DOTALL)
#: A NUL or half a surrogate pair can only have come from a mistaken \u escape.
_NO_TEXT = re.compile("[\0\ud800-\udfff]")
_PLACEHOLDER = re.compile(r"\$\{([\w.-]+):([^}]+)\}")


def read_properties(path: Path) -> dict[str, str]:
    """Read a file as Kafka's Java client does: a name's last value counts, and is trimmed."""
    properties = {}
    for number, entry in _entries(path):
        if not (_ENTRY.fullmatch(entry.key) or _ENTRY.fullmatch(entry.source)):
            raise UsageError(
                f"{path}, line {number}: this is not name=value. If it continues the line "
                "above, that one must end in a backslash, with no space after it"
            )
        if _NO_TEXT.search(entry.key + entry.value):
            raise _bad_escape(path, number)
        properties[entry.key] = entry.value.strip()
    return properties


def _entries(path: Path) -> Iterator[tuple[int, "javaproperties.KeyValue"]]:
    """Yield each entry with the number of its first line."""
    import javaproperties  # It is slow to load, and few commands are given such a file.

    text, number = read_text(path, MAX_CHARACTERS), 1
    if text.count("\\\n") > MAX_CONTINUED_LINES:
        raise UsageError(
            f"{path} has over {MAX_CONTINUED_LINES} continued lines; "
            "put its certificates in a file, and name that in ssl.truststore.location"
        )
    try:
        for element in javaproperties.parse(text):
            if isinstance(element, javaproperties.KeyValue):
                yield number, element
            number += element.source.count("\n")
    except javaproperties.InvalidUEscapeError:
        raise _bad_escape(path, number) from None


def _bad_escape(path: Path, number: int) -> UsageError:
    return UsageError(
        f"{path}, line {number}: \\u must begin the code of a character; "
        "in a path or a password, write each backslash twice"
    )


def providers_of(properties: Mapping[str, str]) -> dict[str, str]:
    """Map each of the Java client's `config.providers` to its class's name, without the package."""
    names = [name.strip() for name in properties.get("config.providers", "").split(",")]
    return {
        name: properties.get(f"config.providers.{name}.class", "").rpartition(".")[2]
        for name in names
    }


def with_secrets(
    text: str, environment: Mapping[str, str], providers: Mapping[str, str] | None = None
) -> str:
    """Fill in `${env:NAME}` and `${file:PATH}`, and what Kafka's own `providers` would.

    >>> with_secrets("me:${env:PASSWORD}", {"PASSWORD": "secret"})
    'me:secret'
    """

    def fill(match: re.Match[str]) -> str:
        source, name = match.groups()
        provider = (providers or {}).get(source)
        path, _, key = name.rpartition(":")
        if provider == "FileConfigProvider" and path:
            values = {entry.key: entry.value for _, entry in _entries(Path(path))}
            return _required(values, key, f"the property {key} from {Path(path)}, which lacks it")
        if provider == "DirectoryConfigProvider":
            return read_text(Path(path, key)).rstrip("\n")
        if provider == "EnvVarConfigProvider" or source == "env":
            return _required(environment, name, f"the variable {name}, which is not set")
        if source == "file":
            return read_text(Path(name)).rstrip("\n")
        if provider is not None:
            raise UsageError(
                f"the config provider {source} runs only in Java; give the properties that use "
                "it with -X, and their secrets as ${env:NAME} or ${file:PATH}"
            )
        return match[0]

    return _PLACEHOLDER.sub(fill, text)


def _required(values: Mapping[str, str], key: str, description: str) -> str:
    if key not in values:
        raise UsageError(f"a setting needs {description}")
    return values[key]
