"""Validating the truths and predictions of a batch in which some models are multi-label.

Such a label is a set of classes, called *tags*. Each set gets an integer code, or `BAD` for none.
`lacking` maps each row without a set to its error, or to None if the row is only blank.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from streameval.arrays import Bools, Ints, groups
from streameval.errors import RejectError
from streameval.events.checks.scores import ScoreReader, reaches
from streameval.events.labels import SpecOf, reject_blanks
from streameval.events.raw import BAD, Field, InvalidRows, RawColumns, Values, Vocabulary, taken
from streameval.events.tags.parsing import MAX_TAGS, SET_TYPES, NoSet, raw_sets
from streameval.events.tags.sets import SetLabels, Sets
from streameval.events.vectors import Vectors

#: Sets are numbered from here until the batch is finished, since new single labels may yet come.
_FIRST_SET = 1 << 30
_NO_ORDER = RejectError(
    "invalid_label", "looks like a 0 or 1 for each tag; list as many tags in --classes, in order"
)
_NO_THRESHOLD = RejectError("invalid_score", "stands for tags only with a --threshold, such as 0.5")
_ONE_SCORE = RejectError("invalid_score", "is one number, and not a map with one for each tag")
_NO_PROBABILITY = RejectError(
    "invalid_score", "is no probability; for logits, add --config logits=true"
)


def tagged_rows(raw: RawColumns, models: Ints, spec_of: SpecOf) -> Bools:
    """Tell which rows have sets of tags. A label that awaits a join has no model (code -1) yet.

    Such a label counts as a set only if it is a list or the like. Text is split after the join.
    """
    is_tagged = np.zeros(len(raw), np.bool_)
    for code, rows in groups(models):
        if spec_of(code).multi_label:
            is_tagged[rows] = True
        elif code < 0:
            is_tagged[:] = [isinstance(truth, SET_TYPES) for truth in raw.columns[Field.TRUTH]]
    return is_tagged


class TagReader:
    """Reads the label columns of one batch, in which the rows marked `is_tagged` have sets."""

    def __init__(
        self,
        is_tagged: Bools,
        models: Ints,
        spec_of: SpecOf,
        vocabulary: Vocabulary,
        read_plain: Callable[..., Ints],
        delimiter: str | None,
    ) -> None:
        """`read_plain` reads single labels, and so also single tags, into `vocabulary`."""
        self._is_tagged, self._models, self._spec_of = is_tagged, models, spec_of
        self._vocabulary, self._read_plain, self._delimiter = vocabulary, read_plain, delimiter
        self._rows = np.flatnonzero(is_tagged)
        self._is_mixed = len(self._rows) < len(is_tagged)
        self._sets: list[Sets] = [Sets.of([])]

    def read(
        self, values: Values, field: Field, invalid: InvalidRows, may_be_blank: bool = False
    ) -> Ints:
        """Return a code for each row, or `BAD`. Sets have temporary codes until `finish`."""
        codes = np.full(len(self._is_tagged), BAD, np.int32)
        if self._is_mixed:
            codes[:] = self._read_plain(self._untagged(values), field, invalid, True)
        tagged = taken(values, self._rows) if self._is_mixed else values
        sets, lacking = self._read_sets(tagged, field)
        if tags_by_row := self._read_indicators(sets, lacking):
            rewritten = [tags_by_row.get(row, value) for row, value in enumerate(tagged)]
            sets, more = self._read_sets(rewritten, field)
            lacking |= more
        self._assign_codes(codes, self._rows, sets, lacking, field, invalid)
        if not may_be_blank:
            reject_blanks(values, field, codes, invalid)
        return codes

    def predict(
        self, scores: Values, prediction: Ints, reader: ScoreReader, invalid: InvalidRows
    ) -> Values | None:
        """Fill in blank predictions from their scores, and return any single-label rows' scores."""
        is_wanted = self._is_tagged & (prediction == BAD)
        is_wanted[list(invalid)] = False
        if len(rows := np.flatnonzero(is_wanted)):
            wanted = scores if is_wanted.all() else taken(scores, rows)
            sets, lacking = self._predicted(wanted, rows, reader)
            self._assign_codes(prediction, rows, sets, lacking, Field.SCORE, invalid)
        return self._untagged(scores) if self._is_mixed else None

    def finish(self, *columns: Ints | None) -> Sequence[str]:
        """Make the codes in these columns final, in place, and return what they stand for."""
        labels = SetLabels(self._vocabulary.names, Sets.joined(self._sets))
        for codes in columns:
            if codes is not None and codes.max(initial=0) >= _FIRST_SET:
                codes -= (codes >= _FIRST_SET) * np.int32(_FIRST_SET - labels.first)
        return labels

    def _untagged(self, values: Values) -> Values:
        pairs = zip(self._is_tagged.tolist(), values, strict=True)
        return [None if is_tagged else value for is_tagged, value in pairs]

    def _read_sets(self, values: Values, field: Field) -> tuple[Sets, NoSet]:
        sizes, tags, lacking = raw_sets(values, self._delimiter)
        models, bad_tags = self._models[self._rows].repeat(sizes), InvalidRows()
        sets = Sets(sizes, self._read_plain(tags, field, bad_tags, models=models))
        for item, problem in bad_tags.items():
            error = RejectError("invalid_label", f"has a tag that {problem.detail}")
            lacking.setdefault(sets.rows.item(item), error)
        return (sets.where(sets.items != BAD) if bad_tags else sets), lacking

    def _read_indicators(self, sets: Sets, lacking: NoSet) -> dict[int, list[str]]:
        """Return the tags of rows like `[1, 0, 1]`, which have a 0 or 1 for each declared tag.

        A row of another length is added to `lacking`, unless it can be the set of tags 0 and 1.
        """
        zero, one = map(self._vocabulary.find, "01")
        if not (is_flag := (sets.items == zero) | (sets.items == one)).any():
            return {}
        tags_by_row = {}
        has_only_flags = (sets.where(is_flag).sizes == sets.sizes) & (sets.sizes > 1)
        for row in set(np.flatnonzero(has_only_flags).tolist()) - lacking.keys():
            declared = self._spec_of(self._models.item(self._rows[row])).declared
            flags = [code == one for code in sets.item(row)]
            may_be_a_set = len(set(flags)) == len(flags)
            if len(flags) == len(declared) and not (may_be_a_set and {"0", "1"} == set(declared)):
                tags_by_row[row] = list(compress(declared, flags))
            elif not may_be_a_set:
                lacking[row] = _NO_ORDER
        return tags_by_row

    def _predicted(self, values: Values, rows: Ints, reader: ScoreReader) -> tuple[Sets, NoSet]:
        """Return for each row the tags whose scores reach their thresholds."""
        models, blank = self._models[rows], np.full(len(rows), BAD)
        single, vectors, bad = replace(reader, models=models, predictions=blank).parse(values)
        vectors = Vectors.blank(len(rows)) if vectors is None else vectors
        lacking: NoSet = {}
        for row in np.flatnonzero(vectors.sizes == 0).tolist():
            if isinstance(values[row], dict | list) and not values[row]:
                continue  # no tag has a score
            if row in bad:
                lacking[row] = RejectError(bad[row].reason, bad[row].detail)
            else:
                lacking[row] = None if np.isnan(single[row]) else _ONE_SCORE
        names = [name for heading in vectors.headings for name in heading]
        # For each row: the index in `names` of each score's tag, and each score's own index.
        tags = Sets(vectors.widths, np.arange(len(names)))[vectors.heading]
        score_indices = Sets(vectors.sizes, np.arange(len(vectors.scores)))
        is_reached = np.zeros(len(vectors.scores), np.bool_)
        for code, group in groups(models):
            spec = self._spec_of(code)
            if spec.threshold is None:
                of_model = np.arange(len(rows))[group].tolist()
                lacking = dict.fromkeys(of_model, _NO_THRESHOLD) | lacking
                continue
            indices = score_indices[group].items
            scores = vectors.scores[indices]
            thresholds = np.array(list(map(spec.threshold_of, names))).take(tags.items[indices])
            is_reached[indices] = reaches(scores, thresholds, spec.logits)
            if not spec.logits:  # a threshold between 0 and 1 is then meant for probabilities
                is_outside = abs(scores - 0.5) > 0.501  # outside 0 to 1, by more than rounding
                is_odd = is_outside & (thresholds > 0) & (thresholds < 1)
                lacking |= dict.fromkeys(tags.rows[indices[is_odd]].tolist(), _NO_PROBABILITY)
        codes = np.fromiter(map(self._vocabulary.code, names), np.int32, len(names))
        return tags.where(is_reached).mapped(codes), lacking

    def _assign_codes(
        self,
        codes: Ints,
        rows: Ints,
        sets: Sets,
        lacking: NoSet,
        field: Field,
        invalid: InvalidRows,
    ) -> None:
        """Give these rows the codes of their sets, and reject those with no set or a huge one."""
        for index in np.flatnonzero(sets.sizes > MAX_TAGS).tolist():
            detail = f"gives {sets.sizes[index]:,} tags, over the limit of {MAX_TAGS}"
            lacking.setdefault(index, RejectError("too_large", detail))
        codes[rows] = _FIRST_SET + sum(map(len, self._sets)) + np.arange(len(sets))
        self._sets.append(sets)
        for index, error in lacking.items():
            codes[rows[index]] = BAD
            if error:
                invalid.reject(rows.item(index), field, error)
