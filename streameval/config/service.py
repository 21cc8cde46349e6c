"""The settings of how the process runs: its cluster, its state, its address and its limits.

Each is declared as `GROUP(placeholder, help, default)`. A command takes the flags of some groups.
"""

import re
import urllib.parse
from dataclasses import dataclass
from typing import Literal

from streameval.config.option import FlagGroup, seconds_of
from streameval.diagnostics.rejects import MAX_REJECTED
from streameval.engine.spec import DEFAULT_MAX_KEPT_MODELS, DEFAULT_MAX_MODELS
from streameval.errors import UsageError
from streameval.export.gauges.budget import DEFAULT_MATRIX_CLASSES, DEFAULT_SERIES_CLASSES

KAFKA, SERVICE, READING, HTTP = map(FlagGroup, ("kafka", "service", "reading", "http"))
STRETCH, LIMITS, TARGETS = map(FlagGroup, ("stretch", "limits", "targets"))
SERIES, LOG = map(FlagGroup, ("series", "log"))
_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?")
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?([kmgt]i?|)b?")
_DECIMAL_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_BYTES = _DECIMAL_UNITS | {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


@dataclass(frozen=True, repr=False)  # A repr would show passwords.
class ServiceConfig:
    """The settings that hold for the whole process, and for no single model or topic."""

    brokers: tuple[str, ...] = KAFKA("HOST:PORT", "Where Kafka is.", ())
    client: Literal["auto", "librdkafka", "kafka-python"] = KAFKA("", "The Kafka client.", "auto")
    kafka: dict[str, str] = KAFKA("PROPERTY=VALUE", "A Kafka client property.", {})
    kafka_config: str | None = KAFKA("FILE", "A file of client properties. -X overrides it.")
    state: bool = SERVICE("", "Save counts, baselines and offsets. Default: on.", True)
    state_dir: str | None = SERVICE(
        "DIR", "Where the state is saved. By default, under $XDG_STATE_HOME/streameval."
    )
    checkpoint_interval: str = SERVICE("SPAN", "How often the state is saved.", "5s")
    resume_by_time: bool = SERVICE(
        "", "On another cluster or topic, keep the state and resume by time.", False
    )
    stall_timeout: str = READING(
        "SPAN", "Without progress for this long, run reconnects and evaluate fails.", "30s"
    )
    tallies_topic: str | None = READING("TOPIC", "Where workers write counts for run to read.")
    group: str | None = READING(
        "GROUP", "The workers' consumer group. run only shows its offsets there."
    )
    start: Literal["window", "earliest", "latest"] = READING(
        "", "Where to begin without saved offsets.", "window"
    )
    since: str | int | None = STRETCH(
        "WHEN", "From when, such as 2d or 2026-04-25T02:00. It goes by the predictions' times."
    )
    until: str | int | None = STRETCH("WHEN", "Until when. Default: the end.")
    max_delay: str | None = STRETCH(
        "SPAN", "How far past --until to look for late events. Default: the end."
    )
    listen: str = HTTP("HOST:PORT", "Where to serve HTTP.", "127.0.0.1:8464")
    max_rejected: float = LIMITS(
        "SHARE", "Past this share of unreadable events, numbers are withheld.", MAX_REJECTED
    )
    max_models: int | None = LIMITS(
        "N",
        "Models at a time. "
        f"Default: {DEFAULT_MAX_MODELS}, and {DEFAULT_MAX_KEPT_MODELS} in evaluate.",
    )
    max_state_size: str | int = LIMITS("SIZE", "Memory for all models' counts.", "640MB")
    retire_after: str | None = LIMITS(
        "SPAN", "Evict a model, class or value that is silent this long."
    )
    max_label_gap: str | None = TARGETS(
        "SPAN", "Alert when labels stop for this long. Default: by their usual rhythm."
    )
    page_url: str | None = TARGETS(
        "URL", "The page's address, for links in alerts. Default: the scraped one."
    )
    alertmanager_url: str | None = TARGETS(
        "URL", "Alertmanager's address, for the page's link to silence alerts."
    )
    max_matrix_classes: int = SERIES(
        "N", "Export matrix cells up to this many classes.", DEFAULT_MATRIX_CLASSES
    )
    max_series_classes: int = SERIES(
        "N", "Past this, per-class series keep to one window.", DEFAULT_SERIES_CLASSES
    )
    class_window: str | int | None = SERIES(
        "SPAN", "The window for --max-series-classes. Default: the longest."
    )
    log_level: Literal["debug", "info", "warning", "error"] = LOG(
        "", "debug includes the Kafka client's log.", "info"
    )

    def broker_list(self) -> str:
        if not self.brokers:
            raise UsageError("say where Kafka is, such as --brokers localhost:9092")
        addresses = [_address(broker, "--brokers", 9092) for broker in self.brokers]
        return ",".join(f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in addresses)

    def listen_address(self) -> tuple[str, int]:
        """Return the host and port. `8464` alone is on loopback, and `:8464` on all interfaces."""
        text = f"127.0.0.1:{self.listen}" if self.listen.isdecimal() else self.listen
        return _address(f"0.0.0.0{text}" if text.startswith(":") else text, "--listen", 8464)

    def checkpoint_seconds(self) -> int:
        return seconds_of("checkpoint_interval", self.checkpoint_interval)

    def state_bytes(self) -> float:
        match = _SIZE.fullmatch(str(self.max_state_size).strip().lower())
        if not match or (size := float(match[1]) * _BYTES[match[2]]) < 1e6:
            raise UsageError("--max-state-size takes a size of 1MB or more, such as 500MB or 2GiB")
        return size

    def retire_seconds(self) -> int | None:
        return None if self.retire_after is None else seconds_of("retire_after", self.retire_after)

    def stall_seconds(self) -> int:
        if not 5 <= (seconds := seconds_of("stall_timeout", self.stall_timeout)) <= 86_400:
            raise UsageError("--stall-timeout must be between 5s and 1d")
        return seconds


def checked_url(flag: str, url: str | None) -> str | None:
    """Check an address for links. It may have no password, since links are shown to everyone."""
    if url is None:
        return None
    if not re.fullmatch(r"https?://[^#@/]+(/[^#]*)?", url) or not url.isprintable():
        raise UsageError(f"{flag} takes a page's http:// or https:// address, without a # or user")
    # This escapes braces too, which Prometheus would otherwise run as a template.
    return urllib.parse.quote(url, safe="%/:?@[]!$&'()*+,;=")


def _address(text: str, flag: str, default_port: int) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(re.sub("^(PLAINTEXT|SSL|SASL_SSL|SASL_PLAINTEXT)://", "", text))
    if not match or not (match["v6"] or match["host"]) or int(match["port"] or 0) > 65535:
        # The text is not repeated: people paste URLs that have passwords in them.
        raise UsageError(f"{flag} takes HOST:PORT, such as localhost:{default_port}")
    return match["v6"] or match["host"], int(match["port"] or default_port)
