"""The time range that `evaluate` reads from topics: `--since`, `--until` and `--max-delay`."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from streameval.config.option import flag, seconds_of
from streameval.config.service import ServiceConfig
from streameval.errors import UsageError, quote
from streameval.events.times import compact_date, one_time

#: A smaller number is far more likely a span without its unit than a time before March 1973.
_SMALLEST_EPOCH = 1e8
_YEAR_10000 = 253_402_300_800


@dataclass(frozen=True)
class TimeRange:
    """The events from `since` on and before `until`, by event time. All values are in seconds."""

    since: float
    until: float = math.inf
    #: An event may have been written to Kafka this long after its event time.
    max_delay: float = math.inf

    @classmethod
    def of(cls, service: ServiceConfig, now: float) -> "TimeRange":
        if service.since is None:
            raise UsageError("say where the stretch begins, such as --since 2d; 0 takes all")
        since = parse_time("since", service.since, now)
        until = math.inf if service.until is None else parse_time("until", service.until, now)
        if since > now:
            raise UsageError(
                f"--since {shown(since)} is in the future: it is {shown(now)} now. "
                "A time without a zone is in UTC; add yours, as in 2026-04-25T02:00+02:00"
            )
        if since >= until:
            raise UsageError(f"--since {shown(since)} must be before --until {shown(until)}")
        if service.max_delay is None:
            return cls(since, until)
        if service.until is None:
            raise UsageError("--max-delay has no effect without --until")
        return cls(since, until, seconds_of("max_delay", service.max_delay))


def shown(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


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
            "such as 2026-04-25, 2026-04-25T02:00 (both UTC) or 2026-04-25T02:00+02:00; "
            "or an epoch number"
        )
    return time
