"""Telling whether keys such as `prob_cat` and `prob_dog` hold the classes' probabilities."""

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.decode.assembly import by_class
from streameval.decode.fields import CANDIDATE, CLASS, PROBABILITY
from streameval.events.checks.numbers import numbers
from streameval.events.labels import LabelRules
from streameval.events.raw import Attribute, Field, RawColumns, Values
from streameval.events.vocabulary import BAD, Vocabulary

#: So many predictions settle the guess.
_ENOUGH = 100
#: How far from 1 the sum of rounded probabilities may be.
_ROUNDING = 0.021
#: The shares of events that may have no proper probabilities, and that a threshold may give
#: another class than their likeliest.
_IMPROPER, _OVERRULED = 0.01, 0.2


class ProbabilityGuess:
    """The first events of a file or a topic decide, so that all later ones are read alike.

    Their values must add up to 1, and their predictions be among the classes, mostly the likeliest.
    """

    def __init__(self) -> None:
        #: What `--score-field` would say for the same reading.
        self.template: str | None = None
        self._predictions = 0
        #: By template, how many events have had its keys, proper values, and another prediction.
        self._evidence: dict[str, Ints] = {}

    def apply(self, raw: RawColumns) -> None:
        """Take the candidates out of the columns, and put in the scores that they make."""
        groups: dict[str, dict[str, Values]] = {}
        for column in sorted(own for own in raw.columns if isinstance(own, Attribute)):
            if column.flag == CANDIDATE and (match := PROBABILITY.fullmatch(column.name)):
                groups.setdefault(match[1] + CLASS, {})[match[2]] = raw.columns.pop(column)
        is_open = self._predictions < _ENOUGH
        if Field.PREDICTION not in raw.columns or not (is_open or self.template in groups):
            return
        labels = Vocabulary(LabelRules().spell)
        predicted = labels.encode(raw.columns[Field.PREDICTION])
        self._predictions += int(np.count_nonzero(predicted != BAD))
        for template, columns in groups.items():
            scores = np.column_stack([numbers(values) for values in columns.values()])
            classes = labels.encode(list(columns))
            is_predicted = (predicted[:, None] == classes) & (classes != BAD)
            is_proper = _are_probabilities(scores) & is_predicted.any(axis=1)
            if is_open and self.template in (None, template):
                are_distinct = len(set(classes.tolist())) == len(classes)
                does_fit = self._weigh(template, scores, is_predicted, is_proper)
                self.template = template if are_distinct and does_fit else None
            if self.template == template and Field.SCORE not in raw.columns:
                scores[~is_proper] = np.nan  # or else they would stand in for a prediction
                raw.columns[Field.SCORE] = by_class(scores, list(columns))

    def _weigh(self, template: str, scores: Floats, is_predicted: Bools, is_proper: Bools) -> bool:
        """Add some events to the evidence, and tell whether all of it speaks for the template."""
        is_likeliest = scores == np.fmax.reduce(scores, axis=1, keepdims=True)
        is_overruled = is_proper & ~(is_likeliest & is_predicted).any(axis=1)
        counts = np.sum([~np.isnan(scores).all(axis=1), is_proper, is_overruled], axis=1)
        self._evidence[template] = counts + self._evidence.get(template, 0)
        events, proper, overruled = self._evidence[template].tolist()
        are_proper = events - proper < min(proper, 2 + _IMPROPER * events)
        return bool(are_proper and overruled < _OVERRULED * events + events**0.5)


def _are_probabilities(scores: Floats) -> Bools:
    """A class whose cell is blank has none."""
    known = np.nan_to_num(scores).clip(-1, 2)
    is_whole = abs(known.sum(axis=1) - 1) <= _ROUNDING
    return is_whole & ((known >= 0) & (known <= 1)).all(axis=1)  # type: ignore[no-any-return]
