"""When to evict at a cardinality limit, and what. Models, classes and segment values share this.

A name is *rare* if it has had hardly any events, and *gone* after a silence: an hour if it is rare,
or else 8-35 days. A newcomer that finds the limit reached joins a waitlist, and may bring about a
review. Every review evicts the gone names. A frequent newcomer also evicts all rare names, as in
TinyLFU (Einziger et al. 2017). A flood of rare newcomers, or a new model version, evicts the older
half of them. Only the events' order and times decide this, not how they are cut into batches.
"""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats, Ints

#: A name is rare with up to `RARE` events, and frequent with at least `FREQUENT`.
RARE, FREQUENT = 2, 10
HOUR = 3600
#: A name that isn't rare is gone after a silence of 3 times the mean gap between its events,
#: clipped to 8-35 days. The gap is computed as if it had had at most `FREQUENT` events.
_GONE_GAPS, _LEAST_GONE_HOURS, _MOST_GONE_HOURS = 3, 8 * 24, 35 * 24
#: A *flood* is `_FLOOD` waiting names that are all rare. The waitlist holds up to `_MAX_WAITING`.
_FLOOD, _MAX_WAITING = 1000, 5000
#: Reviews are slow, so a token bucket of size `_TOKENS` limits them. It regains one token every
#: `_TOKEN_SECONDS`. Floods and versions may use `_FLOOD_TOKENS`; the rest is for frequent names.
_TOKEN_SECONDS, _TOKENS, _FLOOD_TOKENS = 900, 128, 96
#: A review costs one token. More names take longer, so one that a flood causes costs another token
#: for every `_NAMES_PER_TOKEN` names that are held (not waiting).
_NAMES_PER_TOKEN = 1000

#: What brings about a review: a frequent newcomer, a flood, a new version, or the passing hour.
Cause = Literal["frequent", "flood", "version", "hourly"]


class Sightings(NamedTuple):
    """How many events have had each name, and the event times of the first and the last of them.

    Of a frequent name, it matters only that it is frequent, and in which hour it was last seen.
    """

    events: Floats
    first: Floats
    last: Floats

    @classmethod
    def at(cls, time: float, events: Floats) -> "Sightings":
        return cls(events, *np.full((2, len(events)), time))

    def add(self, indices: Ints, other: "Sightings") -> None:
        """Add the sightings of other names, which have these indices here."""
        np.add.at(self.events, indices, other.events)
        np.fmin.at(self.first, indices, other.first)
        np.fmax.at(self.last, indices, other.last)

    def spare(self, indices: list[int], now: float) -> None:
        """Count names that must not be evicted as frequent and just seen."""
        self.events[indices] = np.maximum(self.events[indices], FREQUENT)
        self.last[indices] = now

    def date_unknown(self, now: float) -> None:
        """Take the names whose last time is unknown to have been seen now."""
        self.last[np.isnan(self.last)] = now

    def are_rare(self) -> Bools:
        """A name that has come back after an hour is not rare, however few events it has."""
        return (self.events <= RARE) & ~(self.last - self.first >= HOUR)

    def are_gone(self, now: float) -> Bools:
        return np.where(self.are_rare(), now - self.last >= HOUR, self._are_silent_for_days(now))

    def are_junk(self, now: float) -> Bools:
        """Mark the names that are rare or gone."""
        return self.are_rare() | self._are_silent_for_days(now)

    def _are_silent_for_days(self, now: float) -> Bools:
        last_hour = np.floor(self.last / HOUR)
        silence = now / HOUR - last_hour
        is_silent: Bools = silence >= _LEAST_GONE_HOURS
        if is_silent.any():
            gap = (last_hour - np.floor(self.first / HOUR)) / (self.events.clip(2, FREQUENT) - 1)
            is_silent &= silence >= np.nan_to_num(_GONE_GAPS * gap).clip(max=_MOST_GONE_HOURS)
        return is_silent


@dataclass
class Waitlist:
    """The names that one full limit has turned away. Its fields are stored in checkpoints."""

    #: The number of events so far of each waiting name.
    waiting: dict[str, float] = field(default_factory=dict)
    has_only_rare: bool = True
    next_review: float = -math.inf
    #: When the token bucket will be full again.
    refilled_at: float = -math.inf
    #: The time of the last eviction that was logged, which happens at most once an hour.
    evicted_at: float = -math.inf

    def is_idle(self, now: float) -> bool:
        """Tell whether no newcomer can bring about a review up to this time."""
        return now < self.next_review and not self.has_token(now)

    def add(
        self, name: str, now: float, events: float = 1, is_version: bool = False
    ) -> Cause | None:
        """Note a newcomer's events. If a review is due, tell why.

        A new version of a model (`is_version`) may bring about a review without a flood.
        """
        if self.has_token(now):
            if len(self.waiting) >= _MAX_WAITING:  # the frequent ones survive (Misra & Gries 1982)
                self.waiting = {other: n - 1 for other, n in self.waiting.items() if n > 1}
            events = self.waiting[name] = self.waiting.get(name, 0) + events
            self.has_only_rare &= events <= RARE
            if events >= FREQUENT:
                return "frequent"
            if self.has_only_rare and self.has_token(now, _FLOOD_TOKENS):
                if len(self.waiting) >= _FLOOD:
                    return "flood"
                if is_version:
                    return "version"
        return "hourly" if now >= self.next_review else None

    def review(self, cause: Cause, seen: Sightings, now: float) -> Bools:
        """Return a mask of the names to evict. `seen` has the held names in order of arrival."""
        victims, rare = seen.are_gone(now), np.flatnonzero(seen.are_rare())
        if cause == "frequent":
            victims[rare] = True
            self.waiting, self.has_only_rare = {}, True
        elif cause != "hourly":  # spare the newer half: real names start out rare too
            victims[rare[: math.ceil(len(rare) / 2)]] = True
        self.next_review = now + HOUR
        self.spend(now, 1 + len(victims) // _NAMES_PER_TOKEN if cause == "flood" else 1)
        return victims

    def note_eviction(self, now: float) -> bool:
        """Note an eviction, and return whether to log it, which is done once an hour."""
        if is_news := now >= self.evicted_at + HOUR:
            self.evicted_at = now
        return is_news

    def has_token(self, now: float, among: int = _TOKENS) -> bool:
        """Tell whether a token is left for a caller that may use only `among` of the bucket's."""
        return self.refilled_at <= now + (among - 1) * _TOKEN_SECONDS

    def spend(self, now: float, tokens: int) -> None:
        refilled_at = max(self.refilled_at, now) + tokens * _TOKEN_SECONDS
        self.refilled_at = min(refilled_at, now + (_TOKENS + tokens) * _TOKEN_SECONDS)
