"""The whole configuration: how events are read, how models are counted, how the service runs.

A *spec* is the checked form of some settings, which the engine takes. A *join* pairs predictions
with labels that come separately, at most its *horizon* apart. *Tallies* are workers' counts.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

from streameval.config.counting import CountingConfig
from streameval.config.files.text_file import read_text
from streameval.config.inputs import FILES, Input, check_table, explain_no_time_range, inputs_of
from streameval.config.models import ModelTables
from streameval.config.option import blame_keys, table_location
from streameval.config.reading import ReadingConfig
from streameval.config.service import ServiceConfig
from streameval.counts.windows.span import ALL, Span, window_name
from streameval.engine.spec import DEFAULT_MAX_MODELS, EngineSpec
from streameval.errors import UsageError, quote
from streameval.events.labels import LabelRules, LabelSpec, least_merging
from streameval.events.models import checked_model_name
from streameval.events.raw import Column
from streameval.export.gauges.budget import SeriesBudget
from streameval.join.spec import DEFAULT_HORIZON, JoinSpec
from streameval.parts import checksum
from streameval.releases.unpaired import KEPT_STEPS, StepSpec

_PARTS = ReadingConfig, CountingConfig, ServiceConfig
#: The dataclass field of each setting, by name. A name is unique across the three parts.
SETTINGS = {setting.name: setting for part in _PARTS for setting in fields(part)}


@dataclass(frozen=True)
class Config:
    """All the settings of one command, and the specs of the engine that follow from them.

    `load` reads it from flags, variables and a TOML file. Most values are checked only when a spec
    is made from them, so a command refuses only the settings that it uses.
    """

    reading: ReadingConfig
    counting: CountingConfig
    service: ServiceConfig
    #: The `[models.NAME]` tables override `counting` for the models of a name or a glob.
    models: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: The `[topics.NAME]` tables override `reading` for one topic each.
    topics: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    #: Errors about those tables name this file.
    file: str = "the config file"

    @classmethod
    def of(cls, **settings: Any) -> "Config":
        """Sort settings into their parts.

        >>> Config.of(topic=("predictions",), max_classes=5).counting.max_classes
        5
        """
        models, topics = settings.pop("models", {}), settings.pop("topics", {})
        reading = ReadingConfig(**_pop_settings(settings, ReadingConfig))
        counting = CountingConfig(**_pop_settings(settings, CountingConfig))
        named = {checked_model_name(name): table for name, table in models.items()}
        topics = {topic: _turn_guesses_off(table, reading) for topic, table in topics.items()}
        return cls(reading, counting, ServiceConfig(**settings), named, topics)

    def for_files(self, topic: str | None) -> "Config":
        """Return the settings for reading files, with those of `topic`'s table if it is given."""
        if topic is not None and topic not in (*self.topics, *self.reading.topic):
            raise UsageError(f"--topic {quote(topic)}: the config file has no such topic")
        reading = replace(self.reading, **self.topics.get(topic or "", {}))
        if topic is not None:
            reading = replace(reading, model=reading.default_model(topic))
        return replace(self, reading=replace(reading, topic=(), labels_topic=()), topics={})

    def for_time_range(self, only_named: bool) -> "Config":
        """Return the settings for a time range of events, which never come from tallies.

        With `only_named`, only the topics of `--topic` and their labels are read.
        """
        tallies, tables = self.service.tallies_topic, self.topics
        if tallies is not None and (tallies in self.inputs or not self.has_topics):
            raise UsageError(explain_no_time_range(tallies))
        if only_named:
            wanted = set(self.reading.topic)
            for topic in self.reading.topic:
                wanted.update(self.inputs[topic].reading.labels_topic)
            tables = {name: table for name, table in tables.items() if name in wanted}
        return replace(self, service=replace(self.service, tallies_topic=None), topics=tables)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """The topics to read, by name. Without topics, the files are under the name `FILES`."""
        for topic, table in self.topics.items():
            location = table_location(self.file, "topics", topic)
            blame_keys(location, table, partial(check_table, self.reading))
        try:
            return inputs_of(self.reading, self.topics)
        except UsageError as error:
            raise UsageError(f"{self.file}: {error}" if self.topics else str(error)) from None

    @property
    def has_topics(self) -> bool:
        return FILES not in self.inputs

    def topic_list(self) -> list[str]:
        """List the topics of predictions and of labels."""
        if not self.has_topics:
            raise UsageError("say which topic to read, such as --topic predictions")
        return list(self.inputs)

    @property
    def has_versions(self) -> bool:
        """Whether events may name a model's version. With tallies, they always may."""
        reads_tallies = self.service.tallies_topic is not None
        return any(source.has_versions for source in self.inputs.values()) or reads_tallies

    @cached_property
    def tables(self) -> ModelTables:
        challengers = {source.reading.challenger() or "" for source in self.inputs.values()} - {""}
        more = self.has_versions, challengers, self.reading.zone()
        return ModelTables(self.counting, self.models, self.file, *more)

    @cached_property
    def engine_spec(self) -> EngineSpec:
        tables = self.tables
        default = tables.default()
        table_specs = tuple(map(tables.checked, tables.order))
        names = tables.known()
        for source in self._prediction_inputs():
            if source.reading.model is not None:
                names.append(checked_model_name(source.reading.model))
        most_models = self.service.max_models
        return EngineSpec(
            default=default,
            named={name: tables.spec_of(name) for name in names},
            lookup=tables.spec_of if names or table_specs else None,
            kinds=table_specs,
            max_models=DEFAULT_MAX_MODELS if most_models is None else most_models,
            routes=frozenset(source.route() for source in self._prediction_inputs()),
            has_versions=self.has_versions,
            steps=self._comparison_steps(),
            budget=self.service.state_bytes(),
            retire_after=self.service.retire_seconds(),
        )

    @cached_property
    def reading_checksum(self) -> int:
        """A checksum of the settings that decide how events are read.

        Checkpoints store it, so the names, order and values of what goes into it must not change.
        """
        service, labels = self.service, [spec.labels for spec in self.engine_spec.every]
        limits = service.max_rejected, service.state_bytes(), self.counting.max_classes
        paths = sorted({source.reading.proto or "" for source in self.inputs.values()})
        schemas = [read_text(Path(path)) for path in paths if path and Path(path).is_file()]
        registry = service.kafka.get("schema.registry.url")
        settings = vars(self.reading), self.topics, labels, limits, schemas, registry
        return checksum(settings)

    def windows(self) -> set[Span]:
        """Return the windows that any model has."""
        return {window for model in self.engine_spec.every for window in model.windows}

    def attributes(self) -> dict[Column, str]:
        """Return the path of each --segment field, by which some model's metrics are split."""
        paths = self.counting.attributes()
        for key in self.models:
            paths |= self.tables.counting([key]).attributes()
        return paths

    @property
    def spelling(self) -> LabelRules:
        """The rules for spelling a label whose model isn't known."""
        return least_merging([spec.labels for spec in self.engine_spec.every])

    def horizon(self, default: float | None = None) -> float:
        """Return the longest `Input.horizon` of any join in seconds, or 0 without a join."""
        return max(source.horizon(default) for source in self.inputs.values())

    def join_specs(self) -> dict[str, JoinSpec]:
        joined = [source for source in self._prediction_inputs() if source.join is not None]
        if self.reading.default_label is not None and not joined:
            raise UsageError("--default-label needs a join; add --labels-topic, or --labels FILE")
        return {source.join or "": self.join_spec(source) for source in joined}

    def join_spec(self, predictions: Input) -> JoinSpec:
        reading, default = predictions.reading, predictions.reading.default_label
        if reading.example_field:
            raise UsageError(
                "a join keeps no content, so its examples have only ids; drop --example-field"
            )
        if reading.allow_unlabelled:
            raise UsageError(
                "a join watches its unlabelled predictions anyway; drop --allow-unlabelled"
            )
        if reading.join_max_events < 1:
            raise UsageError("--join-max-events must be at least 1")
        if default is not None and reading.join_horizon is None:
            raise UsageError(
                "--default-label needs --join-horizon, the time after which no label will come, "
                "such as --join-horizon 30d"
            )
        spelling = self.spelling
        labels = LabelSpec(ignore_case=spelling.ignore_case, text_labels=spelling.text_labels)
        return JoinSpec(
            horizon=predictions.horizon(),
            max_events=reading.join_max_events,
            default_label=None if default is None else labels.key(default),
            at_prediction=reading.join_time == "prediction",
            has_rows=predictions.has_labels,
        )

    def budget(self) -> SeriesBudget:
        """Return the limits on how many Prometheus series a model's classes get."""
        service, spec, tables = self.service, self.engine_spec, self.tables
        chosen = window_name(service.class_window) if service.class_window else None
        in_order = (window.name for model in spec.every for window in model.windows)
        names = [*dict.fromkeys(in_order), ALL]
        if chosen is not None and chosen not in names:
            raise UsageError(f"--class-window must be one of the windows: {', '.join(names)}")

        @lru_cache(4096)
        def watched_classes(model: str) -> frozenset[str]:
            labels = tables.counting(tables.keys_of(model)).watch_class
            return frozenset(map(spec.of(model).labels.shown, labels))

        for model in ("", *self.models):  # This refuses a bad --watch-class at start-up.
            watched_classes(model)
        limits = service.max_matrix_classes, service.max_series_classes
        return SeriesBudget(*limits, chosen, watched_classes)

    def _prediction_inputs(self) -> list[Input]:
        return [source for source in self.inputs.values() if source.has_predictions]

    def _comparison_steps(self) -> StepSpec:
        """Size the time buckets in which models are compared, so that all span two horizons.

        The second is for correcting default labels. The default horizon has none, and needs one.
        """
        span = 2 * self.horizon(default=DEFAULT_HORIZON / 2)
        step = self.counting.step().seconds or StepSpec().length
        return StepSpec(step * max(1, math.ceil(span / KEPT_STEPS / step)))


def _turn_guesses_off(table: Mapping[str, Any], shared: ReadingConfig) -> dict[str, Any]:
    """Turn None into "" for the fields that a topic's table unsets, so that they aren't guessed.

    The exception is a shared `model-field`: once that is unset, the model's field is still guessed.
    """
    keys = ["version_field", "weight_field", "score_field"]
    keys += ["model_field"] if shared.model_field is None else []
    return {**table, **{key: "" for key in keys if table.get(key, "") is None}}


def _pop_settings(settings: dict[str, Any], part: type) -> dict[str, Any]:
    names = [setting.name for setting in fields(part)]
    return {name: settings.pop(name) for name in names if name in settings}
