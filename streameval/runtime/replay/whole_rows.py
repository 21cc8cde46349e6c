"""Fetches whole events by their places, as an input is read a second time.

A *place* is a number that tells which row or message an event came from.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streameval.arrays import Ints
from streameval.decode.fields import Fields
from streameval.errors import StartError
from streameval.events.places import NOWHERE, WholeRow, source_of
from streameval.events.raw import Field, RawColumns

#: A place, and the event that is there.
Found = tuple[int, WholeRow]


class RowPicker:
    """Picks the events at some places out of batches that have not been validated."""

    def __init__(self, places: Ints) -> None:
        self._places = np.unique(places)
        self._is_found = np.zeros(len(self._places), np.bool_)

    @property
    def is_done(self) -> bool:
        return bool(self._is_found.all())

    def wants(self, source: int) -> bool:
        """Tell whether any wanted event is in the file or partition that has this number."""
        return bool((source_of(self._places) == source).any())

    def pick(
        self, raw: RawColumns, places: Ints, fields: Fields, source: Callable[[int], dict[str, Any]]
    ) -> list[Found]:
        """Return the wanted rows of a batch. `source` tells from a row's origin where it is."""
        at = self._places.searchsorted(places).clip(max=len(self._places) - 1)
        rows = np.flatnonzero((self._places[at] == places) & ~self._is_found[at])
        if not len(rows):
            return []
        assert raw.whole_rows
        self._is_found[at[rows]] = True
        paths = lru_cache(64)(partial(_paths, fields))
        found = zip(
            places[rows].tolist(), raw.origins[rows].tolist(), raw.whole_rows(rows), strict=True
        )
        return [
            (place, WholeRow(event, source(origin), paths(tuple(event)), raw.is_text))
            for place, origin, event in found
        ]

    def check(self) -> None:
        if missing := np.count_nonzero(~self._is_found):
            raise StartError(
                f"{missing:,} events were gone when the input was read a second time, for their "
                "other fields; try again, with a file that stays as it is, or a later --since"
            )


def _paths(fields: Fields, keys: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    plan = fields.plan(keys).items()
    return {
        name if isinstance(name, Field) else str(name): paths[0] for name, paths in plan if paths
    }


def with_labels(places: Ints, fetch: Callable[[Ints], Iterable[Found]]) -> Iterator[Found]:
    """Give the whole event for each column of `Logged.places`, with that column's index.

    They come in the input's order, each with the fields of its label, which wait in memory.
    """
    of_labels = places[1][places[1] != NOWHERE]
    labels = dict(fetch(of_labels)) if len(of_labels) else {}
    order = places[0].argsort(kind="stable")
    in_order = places[0][order]
    for place, row in fetch(places[0]) if places.size else ():
        first, end = in_order.searchsorted([place, place + 1]).tolist()
        for index in order[first:end].tolist():  # Two models may have predicted in one row.
            label = labels.get(places.item(1, index))
            yield index, _joined(row, label) if label else row


def _joined(prediction: WholeRow, label: WholeRow) -> WholeRow:
    """Add a label's fields. One that the prediction has with another value gets a prefix."""
    fields, names = dict(prediction.fields), {}
    truth = label.paths.get(Field.TRUTH, ("",))[0]
    for key, value in label.fields.items():
        held = fields.get(key)
        is_free = held in (None, "") or key == truth or str(held) == str(value)
        names[key] = key if is_free else f"label_{key}"
        if not (is_free and str(held) == str(value)):
            fields[names[key]] = value
    paths = dict(prediction.paths)
    for name, (key, *rest) in label.paths.items():
        is_taken = name in paths and name != Field.TRUTH
        paths[f"label {name}" if is_taken else name] = names.get(key, key), *rest
    source = prediction.source | {f"label_{key}": value for key, value in label.source.items()}
    return WholeRow(fields, source, paths, prediction.is_text and label.is_text)
