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

KAFKA, FIELDS, JOIN, FILES = map(FlagGroup, ("kafka", "fields", "join", "files"))
CLASSES, SCORES, BREAKDOWNS = map(FlagGroup, ("classes", "scores", "breakdowns"))


@dataclass(frozen=True, repr=False)  # A repr would show a password in the registry's URL.
class ReadingConfig:
    """The settings that a `[topics.NAME]` table can override, and those for files."""

    topic: tuple[str, ...] = KAFKA("TOPIC", "A topic of events.", ())
    labels_topic: tuple[str, ...] = KAFKA("TOPIC", "A topic of true labels, joined by id.", ())
    schema_registry: str | None = KAFKA("URL", "A Confluent-compatible schema registry.")
    proto: str | None = KAFKA("FILE", "A .proto file, for Protobuf without a registry.")
    proto_message: str | None = KAFKA("NAME", "Which message of that file.")
    truth_field: str | None = FIELDS("PATH", "The field with the true label.")
    prediction_field: str | None = FIELDS("PATH", "The field with the prediction.")
    time_field: str | None = FIELDS("PATH", "The field with the event's time.")
    time_zone: str | None = FIELDS(
        "ZONE", "For days, and times without a zone, such as Europe/Berlin. Default: UTC."
    )
    model_field: str | None = FIELDS("PATH", "The field with the model's name.")
    model: str | None = FIELDS("NAME", "The model of events that name none.")
    version_field: str | None = FIELDS(
        "PATH", "The field with the version. Models become NAME@VERSION."
    )
    challenger_field: str | None = BREAKDOWNS(
        "PATH", "A second prediction, compared as the model NAME/PATH."
    )
    where: tuple[str, ...] = FIELDS(
        "FIELD=VALUE", "Read only these events. FIELD!=VALUE ignores them.", ()
    )
    score_field: str | None = SCORES(
        "PATH", "The field with the predicted probabilities. A number, list, map or p_{class}."
    )
    confidence_field: str | None = SCORES(
        "PATH", "The field with the predicted class's probability."
    )
    weight_field: str | None = FIELDS("PATH", "The field with the event's weight.")
    value_field: str | None = FIELDS("PATH", "The field with the amount at stake.")
    tag_delimiter: str | None = CLASSES(
        "TEXT", "What separates tags. Default: comma, semicolon or bar."
    )
    allow_unlabelled: bool = FIELDS("", "Watch events without a truth for shifts.", False)
    missing_prediction: Literal["reject", "wrong"] = FIELDS(
        "", "How an event without a prediction counts.", "wrong"
    )
    example_field: tuple[str, ...] = FIELDS("PATH", "A field to show in an alarm's examples.", ())
    id_field: str | None = JOIN("PATH", "The field to join on. Default: id.")
    labels_id_field: str | None = JOIN("PATH", "The labels' id, if it differs.")
    labels_time_field: str | None = JOIN("PATH", "The labels' time, if it differs.")
    join_horizon: str | None = JOIN(
        "SPAN", "How long a label may take. Default: 90d; for files, any."
    )
    join_max_events: int = JOIN(
        "N", "Events that the join keeps. The oldest go first.", DEFAULT_MAX_EVENTS
    )
    join_time: Literal["auto", "later", "prediction"] = JOIN(
        "",
        "A pair's time. auto is prediction for a time range or periods, else later.",
        "auto",
    )
    default_label: Label | None = JOIN("CLASS", "The truth if no label comes within the horizon.")
    labels: tuple[str, ...] = FILES("FILE", "A file of true labels, joined by id.", ())
    encoding: str | None = FILES("NAME", "The files' encoding, unless UTF-8, UTF-16 or UTF-32.")
    delimiter: str | None = FILES("CHAR", "The separator, unless comma, semicolon, tab or bar.")
    header: Literal["auto", "yes", "no"] = FILES(
        "", "Whether a table has a header. Without, fields are numbered from 0.", "auto"
    )
    sheet: str | None = FILES("NAME", "The spreadsheet's sheet to read.")
    date_order: Literal["auto", "day-first", "month-first"] = FILES(
        "", "How to read 03/04/2026.", "auto"
    )
    times: bool = FILES("", "Read the files' times. Default: on.", True)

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
