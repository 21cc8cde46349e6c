"""Loads the settings. A flag beats an environment variable, which beats the config file."""

import difflib
import re
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from streameval.config.config import SETTINGS, Config
from streameval.config.counting import CountingConfig, Threshold
from streameval.config.files.client_file import merged
from streameval.config.files.properties_file import with_secrets
from streameval.config.files.text_file import read_text
from streameval.config.option import flag, table_location
from streameval.config.reading import ReadingConfig
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER_TAGS

#: These settings can be written as text, so each has an environment variable.
DECLARED = {name: field for name, field in SETTINGS.items() if "group" in field.metadata}
#: These are the settings of a `[models.NAME]` table, with their types. Two may be given by class.
BY_MODEL: dict[str, Any] = {
    field.name: field.type
    for field in fields(CountingConfig)
    if field.metadata.get("group") != "files"
} | dict.fromkeys(("min_recall", "min_precision"), float | dict[str, float])
BY_TOPIC: dict[str, Any] = {
    field.name: field.type
    for field in fields(ReadingConfig)
    if field.metadata["group"] != "files" and field.name != "topic"
}
_TABLES = {"models": BY_MODEL, "topics": BY_TOPIC}
_TOP_LEVEL = {name: field.type for name, field in SETTINGS.items()} | _TABLES
MAX_TABLES = 1000
_BASELINE_LENGTH = {"baseline_events", "baseline_period"}
_VARIABLE_PREFIX = "STREAMEVAL_"
#: An error says in these words what a value of each type must be.
_EXPECTED: dict[object, str] = {
    **dict.fromkeys((int, int | None), "a whole number"),
    **dict.fromkeys((float, float | None), "a number, such as 0.9"),
    Threshold: "a number, such as 0.9, or one for each tag, as in spam=0.3",
    bool: "true or false",
    SETTINGS["costs"].type: "like fraud = { ok = 100 }, or { ok = { fixed = 15, per-value = 1 } }",
}
#: A value may have commas too, so these match only a comma that is followed by another `name=`.
_NEXT_CONDITION = r",(?=[^,=]+=)"
_NEXT_PROPERTY = re.compile(r",\s*(?=[a-z][a-z0-9_]*(?:\.[a-z0-9_]+)+=)")


def load(flags: Mapping[str, Any], environment: Mapping[str, str], path: str | None) -> Config:
    """Merge all the sources. `flags` holds only those given: text, tuples of text, or booleans."""
    path = path or environment.get(f"{_VARIABLE_PREFIX}CONFIG")
    layers = [_from_file(Path(path)) if path else {}, _from_variables(environment)]
    layers.append({key: _typed(key, _split(key, text), flag(key)) for key, text in flags.items()})
    values: dict[str, Any] = {}
    for layer in layers:
        if layer.keys() & _BASELINE_LENGTH:  # Either key overrides both in the lower layers.
            values = {name: value for name, value in values.items() if name not in _BASELINE_LENGTH}
        values |= layer
    # Each Kafka property is a separate setting, so the layers merge property by property.
    file = Path(values["kafka_config"]) if values.get("kafka_config") else None
    values["kafka"] = merged(file, [layer.get("kafka", {}) for layer in layers], environment)
    if servers := values["kafka"].brokers:
        values.setdefault("brokers", tuple(_split("brokers", servers)))
    for table in (values, *values.get("topics", {}).values()):
        if url := table.get("schema_registry"):
            table["schema_registry"] = with_secrets(url, environment)
    config = Config.of(**values)
    _check_value_field(config)
    return replace(config, file=str(Path(path))) if path else config


def split_config_flags(texts: Iterable[str]) -> tuple[dict[str, Any], str | None]:
    """Sort the values of --config into `load`'s flags and its path, which is the last file.

    >>> split_config_flags(["logits=true", "a.toml", "truth-alias=NA=", "truth-alias=0=cat"])
    ({'logits': 'true', 'truth_alias': ('NA=', '0=cat')}, 'a.toml')
    """
    flags: dict[str, Any] = {}
    path = None
    for text in texts:
        key, _, value = text.partition("=")
        if not re.match(r"[\w-]+=", text) or text.endswith(".toml"):
            path = text
        elif (name := _name(key)) not in DECLARED:
            raise UsageError(f"--config can't set {quote(key)}; {_advice(name, value, DECLARED)}")
        elif get_origin(DECLARED[name].type) in (tuple, dict):
            flags[name] = (*flags.get(name, ()), value)
        else:
            flags[name] = value
    return flags, path


def _check_value_field(config: Config) -> None:
    """Refuse a cost that goes by the events' values, if no input can have such."""
    fields_by_topic = (table.get("value_field") for table in config.topics.values())
    if config.reading.value_field or any(fields_by_topic) or config.service.tallies_topic:
        return
    for costs in (config.counting.costs, *(t.get("costs", {}) for t in config.models.values())):
        for truth, row in costs.items():
            prices = (price for price in row.values() if isinstance(price, dict))
            if any(price.get("per-value") or price.get("per_value") for price in prices):
                raise UsageError(
                    f"a cost of {quote(truth)} has per-value, but no field is read as the value; "
                    'name it at the top of the config file, as in value-field = "amount"'
                )


def _from_variables(environment: Mapping[str, str]) -> dict[str, Any]:
    values = {}
    for key, text in sorted(environment.items(), reverse=True):
        name = _name(key.removeprefix(_VARIABLE_PREFIX))
        # Others are ignored: Kubernetes sets STREAMEVAL_PORT and more for a service of this name.
        if key.startswith(_VARIABLE_PREFIX) and name in DECLARED and text:
            parts = _NEXT_PROPERTY.split(text) if name == "kafka" else text.strip()
            values[name] = _typed(name, _split(name, parts), key)
    return values


def _from_file(path: Path) -> dict[str, Any]:
    try:
        document = _parse_toml(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    return _read_table(document, _TOP_LEVEL, f"{path}:", path)


def _parse_toml(text: str) -> dict[str, Any]:
    """Parse TOML. `at-fpr` and `at-precision` stay text, since outputs show them as written."""

    def restore_text(table: dict[str, Any], as_written: dict[str, Any]) -> dict[str, Any]:
        for key, value in table.items():
            if isinstance(value, dict):
                restore_text(value, as_written[key])
            elif _name(key) in ("at_fpr", "at_precision"):
                table[key] = as_written[key]
        return table

    return restore_text(tomllib.loads(text), tomllib.loads(text, parse_float=str))


def _read_table(table: Any, types: Mapping[str, Any], location: str, path: Path) -> dict[str, Any]:
    """Read the file's top level, or one table in it. `types` has the settings allowed there."""
    if not isinstance(table, dict):
        raise UsageError(f"{location} must be a table; put that line above its keys")
    values: dict[str, Any] = {}
    for key, value in table.items():
        name = _name(key)
        if name not in types:
            raise UsageError(f"{location} unknown key {quote(key)}; {_advice(name, value, types)}")
        if name in values:
            raise UsageError(f"{location} {quote(key)} is set twice, in two spellings; remove one")
        if name in _TABLES:
            values[name] = _read_named_tables(name, value, path)
        elif value == "" and types is not _TOP_LEVEL and type(None) in get_args(types[name]):
            values[name] = None  # An empty string unsets what the shared settings say.
        else:
            values[name] = _read_value(name, value, types[name], f"{location} {key}", path)
    return values


def _read_named_tables(kind: str, tables: Any, path: Path) -> dict[str, dict[str, Any]]:
    """Return the settings of each `[models.NAME]` or `[topics.NAME]` table, by its name."""
    if not isinstance(tables, dict) or len(tables) > MAX_TABLES:
        raise UsageError(f"{path}: {kind} takes up to {MAX_TABLES} tables, each [{kind}.NAME]")
    return {
        name: _read_table(table, _TABLES[kind], table_location(str(path), kind, name), path)
        for name, table in tables.items()
    }


def _read_value(name: str, value: Any, kind: Any, source: str, path: Path) -> Any:
    """Convert a value of the config file. A relative path in it starts at the file's folder."""
    if name == "kafka" and isinstance(value, dict):
        value = _flattened(value)
    elif name == "kafka" or not isinstance(value, list):
        value = _split(name, value)
    value = _typed(name, value, source, kind)
    if SETTINGS[name].metadata.get("metavar") not in ("FILE", "DIR"):
        return value
    if isinstance(value, tuple):
        return tuple(str(path.parent / Path(file).expanduser()) for file in value)
    return str(path.parent / Path(value).expanduser())


def _name(key: str) -> str:
    """Return the setting that a key or a variable names. `X` stands for `kafka`, as -X does."""
    name = key.lower().replace("-", "_")
    return "kafka" if name == "x" else name


def _advice(name: str, value: Any, known: Collection[str]) -> str:
    if name in SETTINGS:
        homes = [f"in [{kind}.NAME], or " for kind, keys in _TABLES.items() if name in keys]
        return f"it belongs {''.join(homes)}at the top of the file, above all tables"
    if close := difflib.get_close_matches(name, known, 1):
        return f"did you mean {close[0].replace('_', '-')}?"
    if isinstance(value, dict) and "models" not in known:
        return "put a name that has a dot in quotes"
    return "the keys are the flags, and those at the end of --help"


def _flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Join nested keys with dots, since TOML reads `security.protocol` as a table in a table."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


def _split(name: str, value: Any) -> Any:
    """Split lists, which may be repeated or have commas, and Kafka properties' `name=value`."""
    parts = value if isinstance(value, tuple | list) else [value]
    if name == "kafka":
        pairs = [str(part).partition("=") for part in parts]
        if not all(key.strip() and sign for key, sign, _ in pairs):
            raise UsageError("a Kafka property is written name=value, as in -X client.id=eval")
        return {key.strip(): text for key, _, text in pairs}
    if name == "threshold" and isinstance(value, str) and "=" in value:
        by_tag = (part.rpartition("=") for part in value.split(","))
        return {tag.strip() or OTHER_TAGS: _leading_zero(text.strip()) for tag, _, text in by_tag}
    if get_origin(SETTINGS[name].type) is tuple:
        comma = _NEXT_CONDITION if name == "where" else ","
        items = []
        for part in parts:
            items += re.split(comma, part) if isinstance(part, str) else [part]
        return [item.strip() if isinstance(item, str) else item for item in items if item != ""]
    return value


def _leading_zero(number: str) -> str:
    return f"0{number}" if number.startswith(".") else number


def _typed(name: str, value: Any, source: str, kind: Any = None) -> Any:
    """Convert a value to the type `kind`, by default the setting's. An error names `source`."""
    kind = kind or SETTINGS[name].type
    if kind in (float, float | None, Threshold) and isinstance(value, str):
        value = _leading_zero(value)
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        expected = _EXPECTED.get(kind)
        if get_origin(kind) is Literal:
            expected = "one of " + ", ".join(get_args(kind))
        raise UsageError(f"{source}: {f'must be {expected}' if expected else error}") from None
