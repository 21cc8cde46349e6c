"""What a model's classes tell of a misreading."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from streameval.arrays import Bools
from streameval.caveat import Caveat
from streameval.counts.index import IndexSpec
from streameval.counts.storage import dense
from streameval.counts.tables import EVENTS
from streameval.counts.view import View
from streameval.errors import FREE_PLACES, quote
from streameval.events.events import MISSING
from streameval.events.labels import DECIMAL, OTHER
from streameval.events.tags.text import tags_in
from streameval.measures.families.confusion import CELLS, PREDICTED, SUMS, TRUE
from streameval.measures.families.predictions import PREDICTIONS

_SHOWN = 3
#: So many events make a word that only one side uses more than chance.
_ENOUGH = 20
_MOST_MATRIX_CLASSES = 100
_FOR_NOTHING = {"NA", "<NA>", "N/A", "#N/A", "None", "null", "NULL", "\\N"}
_A_SET = re.compile(r"[\[({].*[\])}]", re.DOTALL)
_A_MARK = re.compile("[,;|]")
_MEND = "map one to the other with aliases in the config file, or check the fields"


def disjoint_classes(counts: View) -> Iterator[Caveat]:
    is_true, is_predicted = _sides(counts)
    sizes, names = (int(is_true.sum()), int(is_predicted.sum())), counts.classes
    if sizes[0] and not sizes[1] and counts.pairs >= _ENOUGH and MISSING in names:
        text = "no event has had a prediction: it is always null or empty; check --prediction-field"
        yield Caveat("field_never_found", text, withholds="all")
    if not all(sizes):
        return
    if (is_true & is_predicted).any():
        yield from _renamed_class(counts)
        return
    words = _among(names, is_true), _among(names, is_predicted)
    if min(sizes) > 1:  # a few events of many classes may miss each other by chance
        is_sure = counts.pairs >= 2 * max(sizes) or min(sizes) >= 2 * _ENOUGH
    else:  # and a few of one class may all be wrong
        are_numbers = max(sizes) == 1 and all(DECIMAL.fullmatch(own[0]) for own in words)
        is_sure = counts.pairs >= _ENOUGH and not (
            are_numbers or _have_met(counts, is_true, is_predicted)
        )
    if is_sure:
        truths, predictions = map(_listed, words)
        text = (
            f"no class is on both sides: the truths are {truths}, and the predictions {predictions}"
        )
        yield Caveat("disjoint_classes", f"{text}; {_MEND}")


def _have_met(counts: View, is_true: Bools, is_predicted: Bools) -> bool:
    """Whether the model has at other times predicted these truths, or had these as truths."""
    ever_true, ever_predicted = _sides(counts.all_time())
    return bool((is_true & ever_predicted).any() or (is_predicted & ever_true).any())


def _renamed_class(counts: View) -> Iterator[Caveat]:
    """A class that is never predicted is mostly taken for one that is never true."""
    if len(counts.classes) > _MOST_MATRIX_CLASSES or (cells := counts.get(CELLS)) is None:
        return
    ever_true, ever_predicted = _sides(counts.all_time())
    weight = cells.sum() / counts.pairs
    odd = cells * ~ever_predicted[:, None] * (~ever_true & ever_predicted)
    is_most = (odd > 0.6 * cells.sum(axis=1, keepdims=True)) & (odd > 0.6 * cells.sum(axis=0))
    for truth, prediction in np.argwhere(is_most & (odd >= _ENOUGH * weight))[:1].tolist():
        first, second = quote(counts.classes[truth]), quote(counts.classes[prediction])
        text = f"{first} is never predicted, and mostly taken for {second}, which is never true"
        yield Caveat("disjoint_classes", f"{text}; {_MEND}")


def odd_names(counts: View, spec: IndexSpec) -> Iterator[Caveat]:
    if spec.labels.classes:
        return
    is_true, is_predicted = _sides(counts)
    names = _among(counts.classes, is_true | is_predicted)
    if not spec.labels.multi_label and (sets := _like_sets(names)):
        text = f"the classes look like sets of tags: {_listed(sets)}. Each counts as one class"
        yield Caveat("looks_multi_label", f"{text}; add --multi-label, or list them in --classes")
    if odd := _FOR_NOTHING.intersection(names):
        ever_true, ever_predicted = _sides(counts.all_time())
        one_sided = _among(counts.classes, ever_true != ever_predicted)
        for name in sorted(odd.intersection(one_sided))[:1]:
            yield Caveat(
                "missing_as_class",
                f"{quote(name)} is counted as a class, and is only on one side; if it stands for "
                f"no value, leave it out with --where 'FIELD!={name}', or list it in --classes",
            )


def _like_sets(names: Sequence[str]) -> list[str]:
    """Those that are written as lists, or else as several other classes with marks between."""
    lists = [name for name in names if _A_SET.fullmatch(name)]
    if 2 * len(lists) > len(names) and any(re.search(r"^.['\"]|^\[\]$", name) for name in lists):
        return lists
    known = set(names)
    split = ((name, tags_in(name)) for name in names if _A_MARK.search(name))
    joined = [name for name, tags in split if len(tags) > 1 and known.issuperset(tags)]
    return joined if len(joined) > 1 else []


def classes_folded(counts: View, spec: IndexSpec, is_closed: bool) -> Iterator[Caveat]:
    def caveat(what: str, limit: str) -> Caveat:
        limit = "--max-state-size" if is_closed else limit
        return Caveat("classes_folded", f"{what} fold into {OTHER}, past {limit}; {FREE_PLACES}")

    is_full = not spec.labels.classes and (is_closed or len(counts.classes) > spec.max_classes)
    if is_full and counts.classes[-1:] == [OTHER]:
        made = counts.get_or_zeros(PREDICTIONS)
        sides = [*counts.get_or_zeros(SUMS)[[TRUE, PREDICTED]], made]
        if share := max((own[-1] / own.sum() for own in sides if own.any()), default=0):
            what = f"the classes of {100 * share:.3g}% of the events"
            yield caveat(what, f"--max-classes {spec.max_classes}")
    for name, values in counts.layout.values.items():
        is_full = is_closed or len(values) >= spec.max_segment_values + 2
        table = counts.counts.tables.get(EVENTS.by(name)) if is_full else None
        if table is not None and (events := int(dense(table)[0, 0])):
            what = f"the values of {quote(name)} in {events:,} events"
            yield caveat(what, f"--max-segment-values {spec.max_segment_values}")


def _sides(counts: View) -> tuple[Bools, Bools]:
    """By class: whether it is a truth, and whether a prediction. An abstention is neither."""
    is_true, is_predicted = counts.get_or_zeros(SUMS)[[TRUE, PREDICTED]] > 0
    if MISSING in counts.classes:
        is_predicted[counts.classes.index(MISSING)] = False
    return is_true, is_predicted


def _among(names: Sequence[str], wanted: Bools) -> list[str]:
    return [names[place] for place in np.flatnonzero(wanted).tolist()]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(quote(name, 30) for name in names[:_SHOWN]) + ", ..." * (len(names) > _SHOWN)
