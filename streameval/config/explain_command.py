"""Writes the settings by which the service reads its events as flags for `streameval explain`.

The flags are spelled out, wherever the service got them from, so that the command also runs on a
machine without the service's config file and variables. Everyone who gets an alert sees the
command, so it has no secrets.
"""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from streameval.config.config import SETTINGS, Config
from streameval.config.option import EVENT_GROUPS, WITHOUT_FLAG, flag, key_of

_GROUPS = "kafka", *EVENT_GROUPS, "join"
#: These settings of those groups don't change what is read, or are written in another way.
_LEFT_OUT = {
    *("kafka", "client", "model", "example_field", "segment", "max_segment_values"),
    *("at_fpr", "at_precision", "champion", "compare_by", "retire_after", "max_state_size"),
}
#: Only these Kafka properties are known to be no secrets.
_PUBLIC = "security.protocol", "sasl.mechanism", "sasl.mechanisms", "ssl.ca.location"


def explain_flags(config: Config) -> tuple[str, ...]:
    """Return the flags and their values. There are none if only workers know the topics."""
    if not config.has_topics or config.service.tallies_topic in config.inputs:
        return ()
    unset = _values(Config.of())
    settings = {
        name: value
        for name, value in _values(config).items()
        if SETTINGS[name].metadata.get("group") in _GROUPS and name not in _LEFT_OUT
        if value != unset[name]
    }
    if config.topics:  # Once a topic is named, only the named ones are read.
        settings["topic"] = tuple(n for n, each in config.inputs.items() if each.has_predictions)
    spelled = {name: value for name, value in settings.items() if _fits_a_flag(name, value)}
    words = [word for name, value in spelled.items() for word in _words(name, value)]
    properties = config.service.kafka
    for key in _PUBLIC:
        words += ["-X", f"{key}={properties[key]}"] if key in properties else []
    model_keys = {key for table in config.models.values() for key in table} - _LEFT_OUT
    needs_file = (
        spelled != settings
        or config.topics
        or config.counting.aliases
        or properties.keys() - _PUBLIC
        or any(SETTINGS[key].metadata.get("group", "classes") in _GROUPS for key in model_keys)
    )
    if needs_file and config.file != Config.file:
        words += ["--config", str(Path(config.file).absolute())]
    return tuple(words)


def _values(config: Config) -> dict[str, Any]:
    parts = config.service, config.reading, config.counting
    return {field.name: getattr(part, field.name) for part in parts for field in fields(part)}


def _fits_a_flag(name: str, value: Any) -> bool:
    """Tell whether a value can be written: a URL may have a secret, and a comma splits a list."""
    if name == "schema_registry":
        return "@" not in value and "?" not in value
    return name == "where" or not (isinstance(value, tuple) and "," in "".join(map(str, value)))


def _words(name: str, value: Any) -> Iterator[str]:
    if SETTINGS[name].type is bool and name not in WITHOUT_FLAG:
        yield flag(name if value else f"no_{name}")
        return
    if isinstance(value, dict):  # These are the thresholds of tags.
        value = ",".join(f"{tag}={threshold}" for tag, threshold in value.items())
    elif SETTINGS[name].metadata["metavar"] == "FILE":
        value = Path(value).absolute()
    for item in value if isinstance(value, tuple) else [value]:
        text = str(item).lower() if isinstance(item, bool) else str(item)
        is_key = name in WITHOUT_FLAG
        yield from ("--config", f"{key_of(name)}={text}") if is_key else (flag(name), text)
