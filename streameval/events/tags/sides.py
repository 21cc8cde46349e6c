"""Reading the sides of a batch in which some rows have sets of tags."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Ints, groups
from streameval.errors import RejectError
from streameval.events.checks.names import LabelReader, Models, blame_blanks
from streameval.events.checks.scores import Given, Outputs, ScoreReader, reaches
from streameval.events.checks.sides import Sides
from streameval.events.raw import Fault, Faults, Field, RawColumns, Values, taken
from streameval.events.spec import LabelSpec
from streameval.events.tags.labels import SetLabels
from streameval.events.tags.sets import Sets
from streameval.events.tags.text import MAX_TAGS
from streameval.events.tags.values import SET_TYPES, raw_sets
from streameval.events.vectors import Vectors
from streameval.events.vocabulary import BAD

#: Sets are numbered from here on until the batch is finished, since plain labels may yet come.
_FIRST_SET = 1 << 30
_NO_ORDER = RejectError(
    "invalid_label", "looks like a 0 or 1 for each tag; list as many tags in --classes, in order"
)
_NO_THRESHOLD = RejectError("invalid_score", "stands for tags only with a --threshold, such as 0.5")
_ONE_SCORE = RejectError("invalid_score", "is one number, and not a map with one for each tag")
_NO_PROBABILITY = RejectError("invalid_score", "is no probability; for logits, add --logits")
#: By place among some rows: why it has no set, or None if it is blank.
_Lacking = dict[int, RejectError | None]


class Tagging(NamedTuple):
    """Which rows of a batch have sets, and how those are read."""

    is_tagged: Bools
    #: By a model's code. A join's label has a negative one.
    spec_of: Callable[[int], LabelSpec]
    delimiter: str | None


def tagged_rows(raw: RawColumns, models: Models, spec_of: Callable[[int], LabelSpec]) -> Bools:
    """Where a label's model isn't known, text is left for that to split."""
    is_tagged = np.zeros(len(raw), np.bool_)
    for code, rows in groups(models.codes):
        if spec_of(code).multi_label:
            is_tagged[rows] = True
        elif code < 0:
            is_tagged[:] = [isinstance(own, SET_TYPES) for own in raw.columns[Field.TRUTH]]
    return is_tagged


class TaggedSides(Sides):
    def __init__(
        self,
        raw: RawColumns,
        models: Models,
        labels: LabelReader,
        scores: ScoreReader,
        tagging: Tagging,
    ) -> None:
        super().__init__(raw, models, labels, scores)
        self._is_tagged, self._spec_of, self._delimiter = tagging
        self._rows = np.flatnonzero(self._is_tagged)
        self._is_mixed = len(self._rows) < len(raw)
        self._sets: list[Sets] = [Sets.of([])]

    def read(self, field: Field, faults: Faults, may_be_blank: bool = False) -> Ints:
        values, codes = self._raw.columns[field], np.full(len(self._raw), BAD, np.int32)
        if self._is_mixed:
            codes[:] = self._labels.read(self._of_others(values), field, self._models, faults, True)
        own = taken(values, self._rows) if self._is_mixed else values
        sets, lacking = self._read_sets(own, field)
        if rows_as_tags := self._indicated(sets, lacking):
            sets, more = self._read_sets(
                [rows_as_tags.get(*pair) for pair in enumerate(own)], field
            )
            lacking |= more
        self._put(codes, self._rows, sets, lacking, field, faults)
        if not may_be_blank:
            blame_blanks(values, field, codes, faults)
        return codes

    def finished(self, *columns: Ints) -> Sequence[str]:
        labels = SetLabels(self._labels.labels.names, Sets.joined(self._sets))
        for codes in columns:
            if codes.max(initial=0) >= _FIRST_SET:
                codes -= (codes >= _FIRST_SET) * np.int32(_FIRST_SET - labels.first)
        return labels

    def _read_scores(self, values: Values, prediction: Ints, faults: Faults) -> Given:
        """A multi-label model's scores only stand for the predictions that are blank."""
        is_wanted = self._is_tagged & (prediction == BAD)
        is_wanted[list(faults)] = False
        if len(rows := np.flatnonzero(is_wanted)):
            own = values if is_wanted.all() else taken(values, rows)
            self._put(prediction, rows, *self._predicted(own, rows), Field.SCORE, faults)
        if not self._is_mixed:
            return Given()
        return super()._read_scores(self._of_others(values), prediction, faults)

    def _of_others(self, values: Values) -> Values:
        pairs = zip(self._is_tagged.tolist(), values, strict=True)
        return [None if is_tagged else own for is_tagged, own in pairs]

    def _read_sets(self, values: Values, field: Field) -> tuple[Sets, _Lacking]:
        sizes, tags, lacking = raw_sets(values, self._delimiter)
        models = Models(self._models.codes[self._rows].repeat(sizes), self._models.names)
        of_tags: Faults = {}
        sets = Sets(sizes, self._labels.read(tags, field, models, of_tags))
        for item, fault in of_tags.items():
            error = RejectError("invalid_label", f"has a tag that {fault.detail}")
            lacking.setdefault(sets.rows.item(item), error)
        return (sets.where(sets.items != BAD) if of_tags else sets), lacking

    def _indicated(self, sets: Sets, lacking: _Lacking) -> dict[int, list[str]]:
        """The tags of the rows that have a 0 or 1 for each declared one."""
        zero, one = map(self._labels.labels.find, "01")
        if not (is_flag := (sets.items == zero) | (sets.items == one)).any():
            return {}
        found, are_flags = {}, (sets.where(is_flag).sizes == sets.sizes) & (sets.sizes > 1)
        for row in set(np.flatnonzero(are_flags).tolist()) - lacking.keys():
            declared = self._spec_of(self._models.codes.item(self._rows[row])).declared
            flags = [code == one for code in sets.item(row)]
            may_be_a_set = len(set(flags)) == len(flags)
            if len(flags) == len(declared) and not (may_be_a_set and {"0", "1"} == set(declared)):
                found[row] = list(compress(declared, flags))
            elif not may_be_a_set:
                lacking[row] = _NO_ORDER
        return found

    def _predicted(self, values: Values, rows: Ints) -> tuple[Sets, _Lacking]:
        """The tags whose scores reach their thresholds."""
        models, blank = self._models.codes[rows], np.full(len(rows), BAD)
        outputs = Outputs(models, self._models.names, blank, self._labels.labels)
        single, vectors, bad = self._scores.checked(values, outputs)
        vectors = Vectors.blank(len(rows)) if vectors is None else vectors
        lacking: _Lacking = {}
        for row in np.flatnonzero(vectors.sizes == 0).tolist():
            if isinstance(values[row], dict | list) and not values[row]:
                continue  # no tag has a score
            if row in bad:
                lacking[row] = RejectError(bad[row].reason, bad[row].detail)
            else:
                lacking[row] = None if np.isnan(single[row]) else _ONE_SCORE
        names = [name for heading in vectors.headings for name in heading]
        headings = Sets(vectors.widths, np.arange(len(names)))[vectors.heading]
        is_reached = np.zeros(len(vectors.scores), np.bool_)
        for code, own in groups(models):
            spec, places = self._spec_of(code), np.arange(len(rows))[own]
            if spec.threshold is None:
                lacking = dict.fromkeys(places.tolist(), _NO_THRESHOLD) | lacking
                continue
            thresholds = np.array(list(map(spec.threshold_of, names)))
            items = Sets(vectors.sizes, np.arange(len(is_reached)))[own].items
            scores, needed = vectors.scores[items], thresholds.take(headings.items[items])
            is_reached[items] = reaches(scores, needed, spec.logits)
            if not spec.logits:  # a threshold such as 0.5 is then meant for probabilities
                is_odd = (abs(scores - 0.5) > 0.501) & (needed > 0) & (needed < 1)
                lacking |= dict.fromkeys(headings.rows[items[is_odd]].tolist(), _NO_PROBABILITY)
        codes = np.fromiter(map(self._labels.labels.code, names), np.int32, len(names))
        return headings.where(is_reached).mapped(codes), lacking

    def _put(
        self, codes: Ints, rows: Ints, sets: Sets, lacking: _Lacking, field: Field, faults: Faults
    ) -> None:
        """Give these rows the codes of their sets, or else their faults."""
        for place in np.flatnonzero(sets.sizes > MAX_TAGS).tolist():
            detail = f"gives {sets.sizes[place]:,} tags, over the limit of {MAX_TAGS}"
            lacking.setdefault(place, RejectError("too_large", detail))
        codes[rows] = _FIRST_SET + sum(map(len, self._sets)) + np.arange(len(sets))
        self._sets.append(sets)
        for place, error in lacking.items():
            codes[rows[place]] = BAD
            if error:
                faults.setdefault(rows.item(place), Fault.of(error, field))
