"""What came of some rows of a file."""

from collections.abc import Sequence
from typing import NamedTuple

from streameval.events.events import Events
from streameval.events.samples import Samples


class Lot(NamedTuple):
    #: Every event that is counted. And of the same rows, those of other kinds.
    events: Events
    others: list[Events]
    samples: list[Samples]
    #: Where those are among its pairs, unless it has been sorted.
    sampled_rows: Sequence[int] = ()
