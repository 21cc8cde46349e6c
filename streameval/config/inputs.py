"""Works out which topics are read, under which settings, and which of them are joined.

An *input* is a topic, or the files of a command. Either its events have both a prediction and the
true label, or a *join* pairs them by id. A `[topics.NAME]` table of the config file overrides the
*shared* settings for one topic.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from streameval.config.option import seconds_of
from streameval.config.reading import ReadingConfig, checked_topic
from streameval.errors import UsageError
from streameval.events.events import Route
from streameval.events.raw import AMOUNTS, Column, Field
from streameval.join.spec import DEFAULT_HORIZON

#: These stand in for a topic's name when files are read.
FILES, LABEL_FILES = "", " "
#: For these fields, an empty path means that there is no such field, and none is to be guessed.
_MAY_BE_OFF = (Field.TIME, Field.MODEL, Field.VERSION, Field.WEIGHT, Field.SCORE)
#: Topics that share a topic of labels must agree on the join, and on how those labels are read.
_JOIN_SETTINGS = ("labels_topic", "join_horizon", "join_max_events", "join_time", "default_label")
_LABEL_SETTINGS = (
    "truth_field",
    "labels_id_field",
    "labels_time_field",
    "weight_field",
    "value_field",
)


class Input(NamedTuple):
    """A topic or a group of files, which holds predictions, true labels, or both."""

    reading: ReadingConfig
    #: The name of the join that pairs its predictions and labels by id. None if events have both.
    join: str | None
    has_predictions: bool
    has_labels: bool
    #: If true, `model_name` and `model_version` aren't guessed, as its saved state predates that.
    keeps_names: bool = False

    @property
    def has_versions(self) -> bool:
        """Whether its events may have versions, by a flag or by a guess."""
        path = self.reading.version_field
        return self.has_predictions and (not self.keeps_names if path is None else bool(path))

    def optional_paths(self) -> dict[Column, str]:
        """Return the paths that the user gave for optional fields, such as scores and weights."""
        outputs = Field.SCORE, Field.CONFIDENCE, Field.VERSION, Field.CHALLENGER
        return named_paths(self.reading, *outputs if self.has_predictions else (), *AMOUNTS)

    def route(self) -> Route:
        """Return what the engine must know of this input, to count its events."""
        reading = self.reading
        # Where one topic has both sides of a join, a row without a prediction is a label.
        may_abstain = self.has_predictions and (self.join is None or not self.has_labels)
        return Route(
            join=self.join,
            allows_unlabelled=reading.allow_unlabelled,
            has_versions=self.has_versions,
            challenger=reading.challenger() if self.has_predictions else None,
            counts_abstentions=reading.missing_prediction == "wrong" and may_abstain,
            fields=frozenset(map(str, self.optional_paths())),
        )

    def horizon(self, default: float | None = None) -> float:
        """Return how many seconds apart a prediction and its label may be, or 0 without a join.

        If the user gave no horizon, it is `default`, or else 90 days, and infinite for files.
        """
        if self.join is None:
            return 0
        if self.reading.join_horizon is not None:
            return seconds_of("join_horizon", self.reading.join_horizon)
        return default or (math.inf if self.join == FILES else DEFAULT_HORIZON)


def named_paths(reading: ReadingConfig, *fields: Field) -> dict[Column, str]:
    """Return the paths that the user gave for these fields. An empty one only turns a guess off."""
    paths = reading.paths(*fields).items()
    return {name: path for name, path in paths if path or name not in _MAY_BE_OFF}


def check_table(shared: ReadingConfig, table: Mapping[str, Any]) -> None:
    """Check the values of a `[topics.NAME]` table that are needed before any event is read."""
    reading = replace(shared, **table)
    if reading.join_horizon is not None:
        seconds_of("join_horizon", reading.join_horizon)
    reading.default_model("")
    reading.challenger()
    for name in reading.labels_topic:
        checked_topic(name)


def explain_no_time_range(tallies: str) -> str:
    """Explain why a time range can't be read from a topic of tallies."""
    return (
        f"topic {tallies} has workers' tallies, which can't be cut at a time; "
        "give --topic the topic of events that the workers read"
    )


def inputs_of(shared: ReadingConfig, tables: Mapping[str, Mapping[str, Any]]) -> dict[str, Input]:
    """Return the inputs by topic: first those with predictions, and then those of labels alone."""
    if not (shared.topic or tables):
        if not shared.labels:
            return {FILES: Input(shared, None, has_predictions=True, has_labels=True)}
        labels = Input(replace(shared, where=()), FILES, has_predictions=False, has_labels=True)
        return {FILES: Input(shared, FILES, True, has_labels=False), LABEL_FILES: labels}
    readings = {name: replace(shared, **tables.get(name, {})) for name in (*shared.topic, *tables)}
    # The table of a topic of labels only says how those are read.
    label_topics: set[str] = set()
    for name, reading in readings.items():
        label_topics |= set(reading.labels_topic) - {name}
    inputs: dict[str, Input] = {}
    for name, reading in readings.items():
        if name in shared.topic or name not in label_topics:
            join = min(reading.labels_topic, default=None)
            has_labels = join is None or name in reading.labels_topic
            inputs[name] = Input(reading, join, True, has_labels)
    for name, labels in _label_inputs(inputs, tables).items():
        if inputs.setdefault(name, labels).join != labels.join:
            raise UsageError(f"topic {name} is read for whole pairs and for labels; choose one")
    return {checked_topic(name): source for name, source in inputs.items()}


def _label_inputs(
    predictions: Mapping[str, Input], tables: Mapping[str, Mapping[str, Any]]
) -> dict[str, Input]:
    """Return each topic of labels. It inherits the settings of the first topic that names it."""
    labels: dict[str, Input] = {}
    first_topics: dict[str, str] = {}
    for topic, source in predictions.items():
        for name in source.reading.labels_topic:
            first = first_topics.setdefault(name, topic)
            table = {"where": (), **tables.get(name, {})}
            inherited = [key for key in _LABEL_SETTINGS if key not in table]
            for key in (*_JOIN_SETTINGS, *inherited):
                if getattr(source.reading, key) != getattr(predictions[first].reading, key):
                    raise UsageError(
                        f"[topics.{first}] and [topics.{topic}] share the labels of {name}, and "
                        f"differ in {key.replace('_', '-')}; make that the same"
                    )
            misplaced = [key.replace("_", "-") for key in _JOIN_SETTINGS if key in table]
            if misplaced and name not in predictions:
                advice = f"move {misplaced[0]} to [topics.{topic}]"
                raise UsageError(f"[topics.{name}] has labels; {advice}")
            reading = replace(source.reading, **table)
            labels.setdefault(name, Input(reading, source.join, False, has_labels=True))
    return labels
