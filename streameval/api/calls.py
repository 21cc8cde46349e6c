"""What an evaluator remembers of the calls that have fed it, to tell what looks wrong in them."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streameval.caveat import Caveat
from streameval.diagnostics.batches import date_like_times, lists_as_labels
from streameval.diagnostics.rejects import MAX_REJECTED, many_rejects
from streameval.errors import RejectError, UsageError
from streameval.events.checks.numbers import named_scores
from streameval.events.events import counted
from streameval.events.labels import LabelSpec
from streameval.events.raw import LABELS, Column, Field, RawColumns, Values
from streameval.events.validation import Validated


@dataclass
class Calls:
    """An evaluator's settings for reading its arguments, and the warnings about those so far."""

    #: Whether an event without a prediction counts as wrong, or else is rejected.
    counts_abstentions: bool
    tag_delimiter: str | None = None
    max_rejected: float = MAX_REJECTED
    events: int = 0
    of_last_call: list[Caveat] = field(default_factory=list)
    #: What the columns of a matrix of scores stand for, once labels have shown that.
    score_classes: list[Any] | None = None

    def note(self, raw: RawColumns, checked: Validated, has_tags: bool) -> None:
        self.events += counted(checked.events)
        self.of_last_call = [*(() if has_tags else lists_as_labels(raw)), *date_like_times(raw)]

    def caveats(self, rejected: Mapping[Any, int]) -> Iterator[Caveat]:
        yield from many_rejects(self.events, rejected, {}, self.max_rejected)
        yield from self.of_last_call

    def with_named_scores(
        self, given: Mapping[Column, Values], spec: LabelSpec
    ) -> Mapping[Column, Values]:
        """Name a score matrix's columns in scikit-learn's order, unless the classes tell it.

        They do if they are declared, or are the numbers 0, 1 and so on.
        """
        scores = given.get(Field.SCORE, ())
        if spec.classes or spec.multi_label or not len(scores):
            return given
        width = len(scores[0]) if isinstance(scores[0], list | np.ndarray) else 0
        if width < 2 or isinstance(scores[0][0], dict | list | tuple):
            return given
        labels = _labels(given, spec)
        if self.score_classes is None:
            if labels.keys() <= {spec.class_key(str(number)) for number in range(width)}:
                return given
            self.score_classes = _sorted(labels, width)
        return {**given, Field.SCORE: named_scores(scores, self.score_classes)}


def _labels(given: Mapping[Column, Values], spec: LabelSpec) -> dict[str, Any]:
    """Find the classes among the given labels, with one label of each."""
    found = {}
    for values in (given[name] for name in LABELS if name in given):
        with suppress(TypeError):
            for label in set(values.tolist() if isinstance(values, np.ndarray) else values):
                with suppress(RejectError):
                    found[spec.class_key(spec.rules.key(label))] = label
    return found


def _sorted(labels: Mapping[str, Any], width: int) -> list[Any]:
    if len(labels) == width:
        with suppress(TypeError):
            return sorted(labels.values())
    raise UsageError(
        f"score has {width} columns, and these events have {len(labels)} classes; say which is "
        "which with Evaluator(classes=model.classes_), or give a data frame with their names"
    )
