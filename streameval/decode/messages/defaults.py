"""Whether Kafka Connect's converter may be writing a class where a label is null."""

from collections.abc import Iterator

from streameval.caveat import Caveat
from streameval.decode.schemas.connect import StandIn
from streameval.errors import quote
from streameval.events.raw import Column


class Defaults:
    """A label whose null may have a stand-in is in doubt until it has once been null."""

    def __init__(self) -> None:
        self.in_doubt: dict[Column, StandIn] = {}
        self._has_been_null: set[Column] = set()

    def note_schema(self, label: Column, stand_in: StandIn | None) -> None:
        if stand_in and label not in self._has_been_null:
            self.in_doubt[label] = stand_in

    def note_null(self, label: Column) -> None:
        self._has_been_null.add(label)
        self.in_doubt.pop(label, None)

    def caveats(self) -> Iterator[Caveat]:
        for label, (value, setting) in list(self.in_doubt.items())[:1]:
            yield Caveat(
                "default_as_label",
                f"the {label} has never been null, and Connect's converter may be writing "
                f"{quote(value)} in its place, which would count as a class; set the converter's "
                f"{setting}, or add --exact-labels if no row lacks its {label}",
                withholds="all",
            )
