"""The settings of how a topic or file is read: where its fields are, and how labels are joined.

Each is declared as `GROUP(placeholder, help, default)`. A command takes the flags of some groups.
"""

import re
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from streameval.config.option import FlagGroup, Label
from streameval.errors import UsageError, quote
from streameval.events.models import checked_model_name
from streameval.events.raw import Column, Field
from streameval.join.spec import DEFAULT_MAX_EVENTS

KAFKA, EVENTS, JOIN, FILES = map(FlagGroup, ("kafka", "events", "join", "files"))


@dataclass(frozen=True, repr=False)  # A repr would show a password in the registry's URL.
class ReadingConfig:
    """The settings that a `[topics.NAME]` table can override, and those for files."""

    topic: tuple[str, ...] = KAFKA("TOPIC", "A topic of events.", ())
    labels_topic: tuple[str, ...] = KAFKA(
        "TOPIC", "A topic of true labels, to join with the predictions by id.", ()
    )
    schema_registry: str | None = KAFKA(
        "URL", "A Confluent-compatible registry, for Avro, Protobuf and JSON Schema."
    )
    proto: str | None = KAFKA("FILE", "A .proto file, for Protobuf messages without a registry.")
    proto_message: str | None = KAFKA("NAME", "The message in that file, if it has several.")
    truth_field: str | None = EVENTS("PATH", "The field with the true label.")
    prediction_field: str | None = EVENTS("PATH", "The field with the prediction.")
    time_field: str | None = EVENTS("PATH", "The field with the event's time.")
    time_zone: str | None = EVENTS(
        "ZONE", "Where days begin, and times without a zone are, as in Europe/Berlin. Default: UTC."
    )
    model_field: str | None = EVENTS("PATH", "The field with the model's name.")
    model: str | None = EVENTS("NAME", "The model of events that name none.")
    version_field: str | None = EVENTS(
        "PATH", "The field with the model's version. Each is a model, NAME@VERSION."
    )
    challenger_field: str | None = EVENTS(
        "PATH", "A second prediction, to compare. It is the model NAME/PATH."
    )
    where: tuple[str, ...] = EVENTS(
        "FIELD=VALUE", "Ignore all other events. FIELD!=VALUE ignores these.", ()
    )
    score_field: str | None = EVENTS(
        "PATH", "The positive class's probability; or each class's, as a list, a map or p_{class}."
    )
    confidence_field: str | None = EVENTS(
        "PATH", "The field with the predicted class's probability."
    )
    weight_field: str | None = EVENTS("PATH", "The field with the event's weight.")
    value_field: str | None = EVENTS(
        "PATH", "The field with what is at stake, such as a payment's amount."
    )
    tag_delimiter: str | None = EVENTS(
        "TEXT", "What separates tags in text. Default: a comma, semicolon or bar."
    )
    allow_unlabelled: bool = EVENTS(
        "", "Count an event without a truth as a prediction, and watch it for shifts.", False
    )
    missing_prediction: Literal["reject", "wrong"] = EVENTS(
        "", "What becomes of an event without a prediction.", "wrong"
    )
    example_field: tuple[str, ...] = EVENTS("PATH", "A field to show in an alarm's examples.", ())
    id_field: str | None = JOIN("PATH", "The field to join on. Default: id.")
    labels_id_field: str | None = JOIN("PATH", "The labels' id, if it differs.")
    labels_time_field: str | None = JOIN("PATH", "The labels' time, if it differs.")
    join_horizon: str | None = JOIN(
        "SPAN", "How far apart a prediction and its label may be. Default: 90d; for files, any."
    )
    join_max_events: int = JOIN(
        "N", "Events in the join's store. Past this, the oldest go.", DEFAULT_MAX_EVENTS
    )
    join_time: Literal["auto", "later", "prediction"] = JOIN(
        "",
        "A pair's time: the later of its two, or the prediction's. "
        "auto is prediction with --since, --until or --every, and else later.",
        "auto",
    )
    default_label: Label | None = JOIN(
        "CLASS", "The truth of a prediction that got no label within --join-horizon."
    )
    labels: tuple[str, ...] = FILES(
        "FILE", "A file of true labels, to join with the predictions by id.", ()
    )
    encoding: str | None = FILES(
        "NAME", "The files' encoding, if it is not UTF-8, UTF-16 or UTF-32."
    )
    delimiter: str | None = FILES(
        "CHAR", "The separator, if it is not a comma, semicolon, tab or bar."
    )
    header: Literal["auto", "yes", "no"] = FILES(
        "", "Whether a table has a header. Without one, its fields are 0, 1, ...", "auto"
    )
    sheet: str | None = FILES("NAME", "The sheet to read, if several would do.")
    date_order: Literal["auto", "day-first", "month-first"] = FILES(
        "", "How to read 03/04/2026. auto takes it from the file's other dates.", "auto"
    )
    times: bool = FILES("", "Read the files' times. --no-times ignores them.", True)

    def paths(self, *fields: Field) -> dict[Column, str]:
        """Return the paths of those of the fields that the user has named."""
        paths = {field: getattr(self, f"{field}_field") for field in fields}
        return {field: path for field, path in paths.items() if path is not None}

    def zone(self) -> tzinfo:
        if self.time_zone in (None, "UTC"):
            return UTC
        try:
            return ZoneInfo(str(self.time_zone))
        except (KeyError, ValueError, OSError):
            raise UsageError(
                f"--time-zone {quote(self.time_zone)} is unknown; give a name such as Europe/Berlin"
            ) from None

    def challenger(self) -> str | None:
        """Return SUFFIX, where NAME/SUFFIX is the model of an event's second prediction."""
        if (path := self.challenger_field) and not (path.isprintable() and len(path) <= 100):
            raise UsageError("--challenger-field takes up to 100 printable characters")
        return path.replace("@", "") if path else None

    def default_model(self, fallback: str) -> str:
        return fallback if self.model is None else checked_model_name(self.model)


def checked_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise UsageError(f"--topic {quote(name)}: use letters, digits, '.', '_' and '-'")
    return name
