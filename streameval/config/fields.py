"""Works out from the settings which fields a decoder reads from an input (a topic or files).

A field is *given* if a flag has its path, and *guessed* if it is looked for under common names. A
*tried* path is used where it exists. An event without a *needed* field is rejected. With a *join*,
predictions and true labels come as separate events, which are paired by id.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from streameval.config.config import Config
from streameval.config.inputs import FILES, Input, named_paths
from streameval.config.option import blame_keys, flag, table_location
from streameval.config.reading import ReadingConfig
from streameval.decode.diagnostics import ExpectedFields, InputDiagnostics
from streameval.decode.fields import SAMPLED_ID, Fields, MultiLabelModels, loose
from streameval.decode.same_ids import SameIds
from streameval.engine.spec import EngineSpec
from streameval.errors import RejectError, UsageError
from streameval.events.checks.filter import Filter
from streameval.events.models import DEFAULT_MODEL, model_name
from streameval.events.raw import AMOUNTS, LABELS, Attribute, Column, Field
from streameval.events.samples import MAX_FIELDS
from streameval.events.validation import SourceSettings

#: A flag can name these fields, besides the labels and the id.
_BY_FLAG = (Field.TIME, Field.MODEL, Field.VERSION, Field.SCORE, Field.CONFIDENCE, *AMOUNTS)
_MODEL_NAME_FIELDS = {loose("model_name"), loose("model_version")}


def source_settings_of(config: Config, source: Input, model: str) -> SourceSettings:
    """Say how an input's events are routed. `model` is the fallback for those that name none."""
    reading, where = source.reading, _filter(config, source)
    model = reading.default_model(model)
    return SourceSettings(model, source.route(), where, reading.tag_delimiter)


def fields_of(config: Config, source: Input, model: str = DEFAULT_MODEL) -> Fields:
    """Say which fields to read from an input. `model` is the fallback for events that name none."""
    if not any(other.reading.score_field for other in config.inputs.values()):
        for name in ("threshold", "at_fpr", "at_precision"):
            if getattr(config.counting, name) not in (None, ()):
                raise UsageError(f"{flag(name)} needs the scores; name them with --score-field")
    given = source.optional_paths()
    tried = config.attributes()
    if where := _filter(config, source):
        given |= {column: column.name for column in where.columns}
    fields = _core_fields(source)
    if source.join is None:
        given |= config.counting.attributes()
    else:  # A weight or a value may come with either the prediction or the label.
        tried |= {name: given.pop(name) for name in AMOUNTS if name in given}
    if _may_be_paired(config, source):
        tried[SAMPLED_ID] = source.reading.id_field or SAMPLED_ID.name
    guessed = (*fields.guessed, *_optional_guesses(config, source))
    turned_off = {name for name, path in source.reading.paths(*_BY_FLAG).items() if not path}
    # A field that the user has made a segment is not guessed to name a model or a version.
    unguessed = {loose(column.name) for column in config.attributes()} & _MODEL_NAME_FIELDS
    return replace(
        fields,
        guessed=tuple(name for name in guessed if name not in turned_off),
        unguessed=_MODEL_NAME_FIELDS if source.keeps_names else unguessed,
        given={**fields.given, **given},
        tried={**fields.tried, **tried},
        multi_label=_multi_label_models(config.engine_spec, source.reading, model),
        exact_labels=config.engine_spec.of(source.reading.default_model(model)).labels.is_exact,
    )


def _core_fields(source: Input) -> Fields:
    """Return the truth, prediction, id, time and model, as far as this kind of input has them."""
    reading = source.reading
    # From a score, the prediction can be derived.
    output = Field.SCORE if reading.score_field else Field.PREDICTION
    if source.join is None:
        needed = (output,) if reading.allow_unlabelled else (Field.TRUTH, output)
        return Fields(named_paths(reading, *LABELS, Field.TIME, Field.MODEL), needed)
    if source.has_predictions:  # The topic of a join's predictions may have the labels too.
        labels = LABELS if source.has_labels else (Field.PREDICTION,)
        guessed = (*labels, Field.ID, Field.TIME, Field.MODEL)
        needed = (Field.ID,) if source.has_labels else (output, Field.ID)
        return Fields(named_paths(reading, *guessed), needed, guessed)
    given = reading.paths(Field.TRUTH, Field.ID)
    overrides = {Field.ID: reading.labels_id_field, Field.TIME: reading.labels_time_field}
    given |= {field: path for field, path in overrides.items() if path is not None}
    needed = (Field.TRUTH, Field.ID)
    return Fields(given, needed, (*needed, Field.TIME), tried=named_paths(reading, Field.TIME))


def diagnostics_of(
    config: Config, source: Input, seen: set[Column], forgets: bool
) -> InputDiagnostics:
    """Make the diagnostics of an input's fields, which warn of one that is named and missing.

    A segment, weight or value may be in any input, so all share `seen`, the fields found so far.
    With `forgets`, the warnings go by the latest events only.
    """
    fields, shared = fields_of(config, source), config.counting.attributes()
    if source.join is not None:
        shared |= named_paths(source.reading, *AMOUNTS)
    given = {column: path for column, path in fields.given.items() if column not in shared}
    if not source.reading.times and not config.has_topics:
        given.pop(Field.TIME, None)
    # Each input of a join notes in `seen` that its side, truth or prediction, has been read.
    sides = {} if source.join is None else {side: Attribute(source.join, side) for side in LABELS}
    # In a join of files, only the labels' input reports a missing shared field. With topics, either
    # input may be read last, so both do.
    misses_shared = source.has_labels or config.has_topics
    named = source.reading.paths(*_BY_FLAG)
    expected = ExpectedFields(given, shared, seen, misses_shared, sides, decided=named)
    return InputDiagnostics(fields, expected, forgets)


def same_ids_of(config: Config) -> dict[str, SameIds]:
    """Make the check for shared ids of each input whose models a join might pair."""

    def check(name: str, fix: str) -> SameIds:
        for setting in ("allow_unlabelled", "example_field"):  # A join refuses these.
            if getattr(config.inputs[name].reading, setting):
                fix += f", and drop {flag(setting)}"
        return SameIds(config.engine_spec, fix)

    names = [name for name, source in config.inputs.items() if _may_be_paired(config, source)]
    if config.topics or not names:
        in_table = 'put labels-topic = ["{0}"] in the config file under [topics."{0}"]'
        return {name: check(name, in_table.format(name)) for name in names}
    # A flag applies to all topics, and the versions may be on one each.
    fix = "add " + " ".join(f"--labels-topic {name}" for name in names)
    fix = "give each file again with --labels" if names == [FILES] else fix
    return dict.fromkeys(names, check(names[0], fix))


def _may_be_paired(config: Config, source: Input) -> bool:
    """Tell whether an input has a champion and no join. Workers can't have a join."""
    has_champion = any(model.champion for model in config.engine_spec.every)
    return has_champion and source.join is None and config.service.tallies_topic is None


def shown_fields(reading: ReadingConfig) -> Fields:
    """Return the fields to show of the example events that come with a drift alarm."""
    paths = reading.example_field
    if len(paths) > MAX_FIELDS:
        raise UsageError(f"use --example-field up to {MAX_FIELDS} times")
    given: dict[Column, str] = {Attribute(path, "--example-field"): path for path in paths}
    return Fields({**reading.paths(Field.ID), **given}, needed=(), guessed=(Field.ID,))


def check_topics(config: Config) -> None:
    """Check each `[topics.NAME]` table. An error names the table and the key."""
    for topic, table in config.topics.items():
        location = table_location(config.file, "topics", topic)
        blame_keys(location, table, partial(_check_topic, config, topic))


def _check_topic(config: Config, topic: str, table: Mapping[str, Any]) -> None:
    source = config.inputs[topic]
    reading = replace(config.reading, **table)
    source = source._replace(reading=reading, join=source.join if reading.labels_topic else None)
    fields_of(config, source)
    source_settings_of(config, source, topic)
    shown_fields(reading)
    if source.has_predictions and source.join is not None:
        config.join_spec(source)
    elif table.get("default_label") is not None:
        raise UsageError("--default-label needs a join; add --labels-topic")


def _optional_guesses(config: Config, source: Input) -> list[Field]:
    """List the optional fields to guess. Scores are guessed only if they can be probabilities."""
    names = [Field.WEIGHT]
    if source.has_predictions:
        names.append(Field.VERSION)
        specs = config.engine_spec.every
        has_other_scores = any(spec.labels.multi_label or spec.labels.logits for spec in specs)
        if not (source.reading.confidence_field or has_other_scores):
            names.append(Field.SCORE)
    return [name for name in names if not source.reading.paths(name)]


def _multi_label_models(
    spec: EngineSpec, reading: ReadingConfig, model: str
) -> MultiLabelModels | None:
    """Tell a decoder which models are multi-label, or return None if none is."""
    are_multi_label = [model_spec.labels.multi_label for model_spec in spec.every]
    if not any(are_multi_label):
        if reading.tag_delimiter is not None:
            raise UsageError("--tag-delimiter is for sets of tags; add --multi-label")
        return None
    if all(are_multi_label):
        return MultiLabelModels()
    by_default = spec.of(reading.default_model(model)).labels.multi_label

    def is_multi_label(raw_model: Any) -> bool:
        try:
            return spec.of(model_name(raw_model)).labels.multi_label
        except RejectError:  # The event's model field is no valid name.
            return by_default and not isinstance(raw_model, list)

    return MultiLabelModels(is_multi_label, of_labels=by_default or reading.model is None)


def _filter(config: Config, source: Input) -> Filter | None:
    texts = source.reading.where
    return Filter(texts, config.engine_spec.default.labels.spelling) if texts else None
