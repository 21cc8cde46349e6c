"""What the lists of labels in some messages are: batches of events, one-hot rows, or sets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from streameval.caveat import FEW, Caveat
from streameval.diagnostics.columns import multi_label
from streameval.events.one_hot import hot_place

#: A longer list is a batch.
_MOST_TAGS = 64
_REMEMBERED = 2000
#: Of batches of binary events, no more than half are one-hot by chance.
_NEARLY_ALL = 0.9


def is_list_of_lists(value: Any) -> bool:
    """That is a batch of events even for a multi-label model."""
    return isinstance(value, list) and bool(value) and isinstance(value[0], list)


class Lists:
    """The evidence of a topic or a file. Older messages count for less and less."""

    def __init__(self) -> None:
        self._seen: Counter[str] = Counter()
        self._labels: set[object] = set()

    def note(self, sides: Sequence[list[Any]], may_be_one_hot: bool) -> bool:
        """Note the truth's and the prediction's list, and tell whether both are one-hot."""
        seen, first, last = self._seen, sides[0], sides[-1]
        has_hot_truth = may_be_one_hot and hot_place(first) is not None
        is_hot = has_hot_truth and hot_place(last) is not None
        seen["lists"] += 1
        seen["hot_truths"] += has_hot_truth
        seen["hot"] += is_hot
        if is_hot or not all(map(_may_be_set, sides)):
            seen["no_sets"] += 1
            return is_hot
        # Where no list has a label twice, a batch would hardly have one in two places either.
        places = {label: place for place, label in enumerate(last)}
        has_moved = any(places.get(label, place) != place for place, label in enumerate(first))
        seen["unaligned"] += has_moved or len(first) != len(last)
        seen["pairs"] += len(first) * (len(first) - 1) // 2
        if len(self._labels) < _REMEMBERED:
            self._labels.update(map(hash, first))
        return False

    @property
    def are_one_hot(self) -> bool:
        return self._seen["hot"] >= _NEARLY_ALL * self._seen["lists"]

    def note_read(self, messages: int = 0, as_one_hot: int = 0, in_batches: int = 0) -> None:
        """Note some messages of any kind, or the events that lists have given either way."""
        self._seen["messages"] += messages
        self._seen["as_one_hot"] += as_one_hot
        self._seen["in_batches"] += in_batches
        if messages and self._seen["messages"] > 100 * _REMEMBERED:
            self._seen = Counter({name: count // 2 for name, count in self._seen.items()})

    def caveats(self) -> Iterator[Caveat]:
        seen, lists = self._seen, self._seen["lists"]
        if lists <= FEW * seen["messages"]:
            return
        # In batches, so many pairs of labels would have had far more repeats by chance.
        by_chance = seen["pairs"] / (len(self._labels) or 1)
        lack_repeats = by_chance > 20 * (1 + seen["no_sets"]) and len(self._labels) < _REMEMBERED
        are_unaligned = lists > 1 and seen["unaligned"] > 0.02 * lists
        if seen["no_sets"] <= FEW * lists and (are_unaligned or lack_repeats):
            yield multi_label(f"{lists:,} messages have lists, hardly any with a label twice")
        fewer, more = sorted((seen["as_one_hot"], seen["in_batches"]))
        has_hot_truths = lists >= 20 and seen["hot_truths"] >= _NEARLY_ALL * lists
        if fewer > FEW * more or (has_hot_truths and seen["in_batches"] > seen["as_one_hot"]):
            yield multi_label(f"of {lists:,} messages with lists, only {seen['hot']:,} are one-hot")


def _may_be_set(labels: list[Any]) -> bool:
    is_plain = len(labels) <= _MOST_TAGS and not any(isinstance(own, list | dict) for own in labels)
    return is_plain and len(set(labels)) == len(labels)
