"""What the reader of a topic or a file has to say besides its events."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streameval.caveat import Caveat


class Findings(NamedTuple):
    caveats: Sequence[Caveat]
    #: By field, the key that it was found under; and `time_unit`.
    guessed: Mapping[str, str]
    #: By field, the path that the user has given.
    named: Mapping[str, str]
    #: The models that have had its events. None if it has only labels, which may be any model's.
    models: Collection[str] | None = None
