"""Diagnostics of a model's classes: placeholders, unsplit sets of tags, and cardinality limits.

A `refusal` withholds all metrics, and says why. `pairs` counts labelled predictions.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from streameval.caveat import FEW, Caveat, refusal
from streameval.counts.bucket import dense
from streameval.counts.index import CLASS_LIMIT, IndexSpec
from streameval.counts.tables import CLASSES, EVENTS
from streameval.counts.view import CountsView
from streameval.errors import quote
from streameval.events.labels import OTHER, PADDING, LabelSpec
from streameval.events.tags.parsing import tags_in
from streameval.metrics.families.confusion import PREDICTED, SUMS, TRUE, placeholder_labels
from streameval.metrics.families.predictions import PREDICTIONS

_SHOWN = 3
_A_SET = re.compile(r"[\[({].*[\])}]", re.DOTALL)
_A_DELIMITER = re.compile("[,;|]")


def odd_names(counts: CountsView, spec: LabelSpec) -> Iterator[Caveat]:
    """Refuse if many truths look like placeholders, such as `N/A`, or like sets of tags."""
    if spec.classes or spec.multi_label or not counts.pairs:
        return
    names = "".join(counts.classes)  # a quick look, since most models have no odd name
    has_punctuation = any(mark in names for mark in "[({,;|")
    if not (has_punctuation or placeholder_labels(counts) or PADDING in counts.classes):
        return
    right, true, predicted = counts.get_or_zeros(SUMS)
    shares = dict(zip(counts.classes, (true / (true.sum() or 1)).tolist(), strict=True))
    sets = _like_sets([name for name, share in shares.items() if share])
    if sum(map(shares.__getitem__, sets)) > FEW:
        yield refusal(
            "looks_multi_label",
            f"the truths look like sets of tags: {listed(sets)}. If they are, add --multi-label; "
            "if each is one class, add --config exact-labels=true",
        )
    blanks = [name for name in placeholder_labels(counts) if shares[name]]
    if PADDING in shares and not np.allclose(right, true):
        at = counts.classes.index(PADDING)  # -100 is padding if both sides always agree on it
        if right[at] == true[at] == predicted[at]:
            blanks.append(PADDING)
    if (share := sum(map(shares.__getitem__, blanks))) > FEW:
        flags = " ".join("--config " + shlex.quote(f"truth-alias={name}=") for name in blanks)
        yield refusal(
            "missing_as_class",
            f"{share:.0%} of the truths are {listed(blanks)}, which may stand for no label. If so, "
            f"add {flags}; if that is a class, add --config exact-labels=true",
        )


def misjudged(total: CountsView, pairs: int) -> Iterator[Caveat]:
    """Refuse if many events were counted with two spellings as one class, which proved wrong."""
    if pairs > FEW * total.pairs:
        yield refusal(
            "disjoint_classes",
            f"{pairs:,} events were counted with two spellings as one class, which later events "
            "have told apart; count them again with --config exact-labels=true, "
            "or with both in --classes",
        )


def _like_sets(names: Sequence[str]) -> list[str]:
    """Return the names that look like lists, or like several other classes with delimiters."""
    lists = [name for name in names if _A_SET.fullmatch(name)]
    if 2 * len(lists) > len(names) and any(re.search(r"^.['\"]|^\[\]$", name) for name in lists):
        return lists
    split = {name: tags_in(name) for name in names if _A_DELIMITER.search(name)}
    # A hierarchy such as "a|b" has delimiters too, but its "b" never comes first or alone.
    firsts = {*names, *(tags[0] for name, tags in split.items() if tags and "," not in name)}
    return [name for name, tags in split.items() if len(tags) > 1 and firsts.issuperset(tags)]


def classes_folded(counts: CountsView, spec: IndexSpec, is_closed: bool) -> Iterator[Caveat]:
    """Warn of classes or segment values that a cardinality limit has folded into `__other__`.

    Averages are withheld if many truths fold at `CLASS_LIMIT`. `is_closed` means memory is full.
    """

    def caveat(what: str, limit: str) -> Caveat:
        limit = "--max-state-size" if is_closed else limit
        return Caveat("classes_folded", f"{what} fold into {OTHER}, past {limit}; raise that")

    evicted = counts.layout.evicted
    is_full = is_closed or CLASSES in evicted or len(counts.classes) > spec.max_classes
    if is_full and not spec.labels.classes and counts.classes[-1:] == [OTHER]:
        # These are the events by class, and the last class is `__other__`.
        true, predicted = counts.get_or_zeros(SUMS)[[TRUE, PREDICTED]]
        sides = true, predicted, counts.get_or_zeros(PREDICTIONS)
        share = max((side[-1] / side.sum() for side in sides if side.any()), default=0)
        what = f"the classes of {100 * share:.3g}% of the events"
        if share and spec.max_classes == CLASS_LIMIT and true[-1] > FEW * true.sum():
            text = (
                f"{what} fold into {OTHER}, past the memory for classes. Check the label fields, "
                "or raise --max-state-size; with --max-classes N, averages are of the first N"
            )
            yield Caveat("classes_folded", text, withholds="averages")
        elif share:
            yield caveat(what, f"--max-classes {spec.max_classes}")
    for name, values in counts.layout.values.items():
        # A segment's first value is `__other__`. That and `__missing__` are beyond the limit.
        is_full = is_closed or name in evicted or len(values) >= spec.max_segment_values + 2
        table = counts.counts.tables.get(EVENTS.by(name)) if is_full else None
        if table is not None and (events := int(dense(table)[0, 0])):
            what = f"the values of {quote(name)} in {events:,} events"
            yield caveat(what, f"--max-segment-values {spec.max_segment_values}")


def listed(names: Sequence[str]) -> str:
    text = ", ".join(quote(name, 30) for name in names[:_SHOWN])
    return f"{text}, ..." if len(names) > _SHOWN else text
