"""The time range that `evaluate` takes of its input: `--since`, `--until` and `--max-delay`."""

import math
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from streameval.config.config import Config
from streameval.config.option import flag, seconds_of
from streameval.errors import UsageError, quote
from streameval.events.times import Interval, compact_date, one_time

#: A smaller number is far more likely a span without its unit than a time before March 1973.
_SMALLEST_EPOCH = 1e8
_YEAR_10000 = 253_402_300_800
#: Windows end this much before `--until`, so that a bucket which begins there is in none.
_INSTANT = 1e-6


@dataclass(frozen=True)
class TimeRange:
    """The events from `since` on and before `until`, by event time. All values are in seconds."""

    since: float
    until: float = math.inf
    #: An event may have been written to Kafka this long after its event time.
    max_delay: float = math.inf

    @classmethod
    def of(cls, config: Config, now: float) -> "TimeRange":
        service, zone = config.service, config.reading.zone()
        if service.since is None and config.has_topics:
            raise UsageError("say where the stretch begins, such as --since 2d; 0 takes all")
        since = parse_time("since", 0 if service.since is None else service.since, now, zone)
        until = math.inf if service.until is None else parse_time("until", service.until, now, zone)
        if since > now:
            raise UsageError(
                f"--since {shown(since, zone)} is in the future: it is {shown(now, zone)} now. "
                f"A time without a zone is in {zone}; give yours with --time-zone"
            )
        if since >= until:
            raise UsageError(
                f"--since {shown(since, zone)} must be before --until {shown(until, zone)}"
            )
        if service.max_delay is None:
            return cls(since, until)
        if service.until is None:
            raise UsageError("--max-delay has no effect without --until")
        return cls(since, until, seconds_of("max_delay", service.max_delay))

    @property
    def times(self) -> Interval:
        return Interval(self.since, self.until)

    def up_to(self, now: float) -> Interval:
        """Give the part of the range that has passed."""
        return Interval(self.since, min(self.until, now))

    def last_moment(self, now: float) -> float:
        """Give the time at which the time windows end."""
        return self.until - _INSTANT if self.until <= now else now


def has_time_range(config: Config) -> bool:
    return config.service.since is not None or config.service.until is not None


def with_join_time(config: Config) -> Config:
    """Make `--join-time auto` the prediction's time, if the report is of a range or has periods."""
    if not has_time_range(config) and config.counting.every is None:
        return config
    timed = {"join_time": "prediction"}
    topics = {
        name: {**table, **timed} if table.get("join_time") == "auto" else table
        for name, table in config.topics.items()
    }
    reading = config.reading
    if reading.join_time == "auto":
        reading = replace(reading, join_time="prediction")
    return replace(config, reading=reading, topics=topics)


def shown(time: float, zone: tzinfo = UTC) -> str:
    return datetime.fromtimestamp(time, zone).isoformat("T", "seconds").replace("+00:00", "Z")


def in_words(times: Interval, zone: tzinfo) -> str:
    return f"from {shown(times.start, zone)} to {shown(times.end, zone)}"


def parse_time(name: str, value: str | int, now: float, zone: tzinfo = UTC) -> float:
    """Parse a span back from now, a date and time, or an epoch number, to epoch seconds.

    >>> [parse_time("since", when, 1767312000) for when in ("1d", "2026-01-01", 1767225600000)]
    [1767225600, 1767225600.0, 1767225600.0]
    """
    text = str(value).strip()
    if re.fullmatch(r"(?:[0-9]+[wdhms])+", text):
        return max(0, now - seconds_of(name, text))
    time = one_time(compact_date(text) or text, zone)
    if time != 0 and not _SMALLEST_EPOCH <= time < _YEAR_10000:
        raise UsageError(
            f"{flag(name)} {quote(text)}: write a span back from now, such as 2d or 90m; a time, "
            f"such as 2026-04-25, 2026-04-25T02:00 (both {zone}) or "
            "2026-04-25T02:00+02:00; or an epoch number"
        )
    return time
