"""Makes Kafka clients, decoders, join stores and a file's dialect from the settings."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from streameval.config.config import Config
from streameval.config.fields import (
    check_topics,
    diagnostics_of,
    fields_of,
    same_ids_of,
    shown_fields,
    source_settings_of,
)
from streameval.config.files.client_file import MergedProperties
from streameval.config.files.proto_file import read_proto
from streameval.decode.messages.extractor import ExampleReader, Extractor
from streameval.decode.messages.framing import Framing
from streameval.engine.engine import Engine
from streameval.errors import StartError, UsageError
from streameval.events.raw import Column
from streameval.files.dialect import Dialect
from streameval.join.spec import JoinSpec
from streameval.kafka.choice import choose_client, has_librdkafka, librdkafka_client
from streameval.kafka.protocol import Client, KafkaClientError
from streameval.kafka.registry import Registry
from streameval.kafka.security.registry import REGISTRY_PREFIXES, registry_properties
from streameval.kafka.security.stores import as_files
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.reading.decoding import EventDecoder
from streameval.state.join_store import SqliteEntryStore, temporary_database


def make_client(config: Config) -> Client:
    return choose_client(config.service.client, *_connection(config))


def make_librdkafka(config: Config, command: str) -> tuple[Client, dict[str, Any]]:
    """Make a client for a command that writes to Kafka, and the properties for its producer."""
    if config.service.client == "kafka-python" or not has_librdkafka():
        raise UsageError(
            f"{command} runs only on librdkafka; install confluent-kafka, and drop --client"
        )
    return librdkafka_client(*_connection(config))


@contextmanager
def explaining_kafka_errors(config: Config) -> Iterator[None]:
    """Turn a client's error into a `StartError` with advice, for commands that don't retry."""
    try:
        yield
    except KafkaClientError as error:
        raise StartError(error.advice(config.service.broker_list())) from None


def _connection(config: Config) -> tuple[str, dict[str, str], tuple[str, ...]]:
    """Give the brokers, the client's properties, and the names of a file's unused properties."""
    given = config.service.kafka
    properties = {key: text for key, text in given.items() if not key.startswith(REGISTRY_PREFIXES)}
    return (
        config.service.broker_list(),
        properties,
        given.ignored if isinstance(given, MergedProperties) else (),
    )


def make_decoders(
    config: Config,
    pipeline: Pipeline,
    forgets: bool = True,
    keep_names: Collection[str] = (),
    blocks: bool = True,
    seen: set[Column] | None = None,
) -> dict[str, EventDecoder]:
    """Make a decoder for each topic. With `forgets`, its warnings go by the latest events only.

    In the topics of `keep_names`, fields called `model_name` or `model_version` are not guessed to
    name the model. With `blocks` false, a decoder never waits for the schema registry. `seen` has
    the fields that were found so far, if files are read too.
    """
    check_topics(config)
    given = config.service.kafka
    given_url = given.get("schema.registry.url")
    shared_url = config.reading.schema_registry or given_url

    @cache
    def registry_at(url: str | None) -> Registry | None:
        """Make a registry's client. Only the shared registry gets the shared credentials."""
        if not url:
            return None
        with as_files(registry_properties(given if shared_url == url else {})) as properties:
            return Registry(url, properties)

    proto_of = cache(read_proto)
    has_alarms = any(model.drift for model in config.engine_spec.every)
    decoders: dict[str, EventDecoder] = {}
    seen, same_ids = set() if seen is None else seen, same_ids_of(config)
    for topic in config.topic_list():
        source = config.inputs[topic]._replace(keeps_names=topic in keep_names)
        reading = source.reading
        registry = registry_at(reading.schema_registry or given_url)
        framing = Framing(registry, topic, proto_of(reading.proto, reading.proto_message), blocks)
        examples = ExampleReader(shown_fields(source.reading), framing) if has_alarms else None
        extractor = Extractor(fields_of(config, source, topic), framing)
        diagnostics = diagnostics_of(config, source, seen, forgets)
        settings = source_settings_of(config, source, topic)._replace(zone=reading.zone())
        decoders[topic] = EventDecoder(
            extractor, pipeline, settings, diagnostics, examples, same_ids.get(topic)
        )
    return decoders


def start_temporary_joins(
    engine: Engine, specs: Mapping[str, JoinSpec], store_names: Mapping[str, str] | None = None
) -> list[SqliteEntryStore]:
    """Start joins on stores in temporary files. By default, a store has its join's name."""
    names = store_names or {join: join for join in specs}
    stores = {join: SqliteEntryStore(temporary_database(), names[join]) for join in specs}
    engine.start_joins({join: (spec, stores[join]) for join, spec in specs.items()})
    return list(stores.values())


def make_dialect(config: Config) -> Dialect:
    spec = config.engine_spec
    named = (key for model in spec.every for key in model.labels.rules.declared)
    has_tags = any(model.labels.multi_label for model in spec.every)
    return Dialect(
        config.reading.encoding,
        "\t" if config.reading.delimiter in ("tab", "\\t") else config.reading.delimiter,
        None if config.reading.date_order == "auto" else config.reading.date_order,
        commas_in_labels=has_tags
        or config.spelling.text_labels
        or any("," in key for key in named),
        sheet=config.reading.sheet,
        header=config.reading.header,
        zone=config.reading.zone(),
    )
