"""What a CUSUM bank needs from whatever it watches.

A signal is x bad events of n in each step, with a rate that is normal for it. A source has many
signals, by number. The bank tests them all alike, and knows nothing of what they mean.
"""

import math
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, padded
from streameval.drift.alarm import SignalKind


class SomeSteps(Protocol):
    """Closed steps, in whatever form their source needs."""

    @property
    def starts(self) -> Floats:
        """By step, the clock at its first event."""

    @property
    def ends(self) -> Floats:
        """By step, the clock at its last event."""

    @property
    def events(self) -> Floats:
        """By step, how many it has."""

    def __len__(self) -> int: ...

    def part(self, start: int, end: int) -> Self: ...


S = TypeVar("S", bound=SomeSteps)


class Signal(NamedTuple):
    """What an alarm says of its signal. The fields are as in `Alarm`."""

    kind: SignalKind
    class_name: str | None = None
    segment: tuple[str, str] | None = None
    below: float | None = None
    #: A fall is tested as a rise of the other events, and is shown as the fall.
    is_fall: bool = False


#: A rate, and of how many events.
Share = tuple[float, float]


class Tolerance(NamedTuple):
    """By signal, how much it takes before a rise is an alarm."""

    #: The least rise that matters: whatever the rate, and as a share of it.
    floor: Floats
    relative: Floats
    #: How many standard errors the normal rate may be off by.
    doubt: Floats
    #: How far healthy rates wander, and how far they have crept up without an alarm.
    wander: Floats
    creep: Floats
    #: How much the events of one step err together.
    correlation: Floats
    #: The signal's share of the false alarms.
    share: Floats


class Observed(NamedTuple):
    """By step and signal. A signal that isn't watched has no events."""

    bad: Floats
    n: Floats
    #: The normal rate, and its standard error.
    rate: Floats
    standard_error: Floats
    #: The usual `n`.
    typical: Floats
    #: The chance that such a step has any of the signal's events, if they still come as they did.
    presence: Floats
    tolerance: Tolerance
    #: Where it isn't NaN: the worst rate that is normal at this hour, in place of the whole day's.
    hourly: Floats | None = None
    #: Whether the output that the signal is about has stopped varying.
    is_frozen: Bools | None = None
    #: By step, quantity and signal: what `SignalSource.confirms` needs.
    context: Floats | None = None
    #: While a week is learned, from its second day: the highest rate that a weekend could explain.
    ceiling: Floats | None = None


class SignalSource(ABC, Generic[S]):
    @property
    @abstractmethod
    def is_provisional(self) -> bool:
        """Whether it is still learning what is normal."""

    @abstractmethod
    def prepare(self, steps: S) -> int:
        """Tell how many of these can pass before what is normal may change. At least one."""

    @abstractmethod
    def observe(self, steps: S) -> Observed | None:
        """None while it can't tell what is normal."""

    @abstractmethod
    def learn(self, steps: S, calm: Bools, has_paged: bool) -> None:
        """This follows each `observe`. `calm` tells the steps that had no alarm.

        `has_paged` tells whether any of the others had an alarm that isn't provisional.
        """

    @abstractmethod
    def signal(self, number: int) -> Signal: ...

    def group(self, number: int) -> range:
        """The signals that share one alarm with this one."""
        return range(number, number + 1)

    def confirms(self, sums: Floats) -> Bools:
        """Whether evidence is enough for an alarm.

        Each row has the sums since the onset: `Evidence.totals`, and then `Observed.context`.
        """
        return np.ones(len(sums), np.bool_)

    def cause(self, number: int, steps: S, length: int) -> tuple[str, str] | None:
        """What lies behind a signal's last `length` steps, of which these are the newest."""
        return None


def effective(seen: Floats, n: Floats, squares: Floats, watched: Floats) -> tuple[Floats, ...]:
    """What turns weights into effective events, the usual number of those in a step, and `seen`.

    That has three rows by signal, of all steps so far: weights, their squares, and steps. A small
    step's own scale would undo its weights.
    """
    sums = np.empty((len(n), 3, n.shape[1]))
    sums[:, 0], sums[:, 1], sums[:, 2] = n, squares, watched
    sums[0] += padded(seen, sums.shape[1:])
    if len(sums) > 1:
        np.cumsum(sums, axis=0, out=sums)
    scale = sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], 1)
    return scale, sums[:, 0] * scale / np.maximum(sums[:, 2], 1), sums[-1].copy()


def is_no_worse(own: Share, usual: Share, min_change: float | None) -> bool:
    """Whether a rate is, with 95% confidence, within the least change that matters of another."""
    error = math.sqrt(sum(rate * (1 - rate) / max(events, 1) for rate, events in (own, usual)))
    matters = max(min_change or 0.005, 0.1 * min(usual[0], 1 - usual[0]), 3 * error)
    return own[0] + 1.645 * error <= usual[0] + matters
