"""Whether a worker's settings fit the reader's."""

import math
import zlib

from streameval.counts.windows.time_window import BUCKETS
from streameval.engine.spec import ModelSpec
from streameval.tally.format import ModelTally

COMPARED = (
    *("window", "ignore-case", "text-labels", "aliases"),
    *("classes", "positive", "threshold", "segment", "multi-label"),
    *("exact-labels", "truth-alias", "prediction-alias"),
)


def grain(spec: ModelSpec) -> int:
    """A second, which suits all windows of whole minutes; or less, where one needs it."""
    return math.gcd(BUCKETS, *(window.seconds for window in spec.windows))


def checksums(spec: ModelSpec) -> dict[str, str]:
    """The settings that are compared, as checksums: lists of classes may be long."""
    labels = spec.labels
    values: dict[str, object] = {
        "ignore-case": labels.ignore_case,
        "text-labels": labels.text_labels,
        "aliases": sorted(labels.alias_keys.items()),
        "exact-labels": labels.is_exact,
        "truth-alias": sorted(labels.side_aliases[0].items()),
        "prediction-alias": sorted(labels.side_aliases[1].items()),
        "positive": labels.positive_key,
        "segment": sorted(spec.index.segments),
    }
    # Without declared classes a worker folds none, which suits any reader.
    if labels.classes:
        values["classes"] = sorted(labels.declared)
    if labels.predicts_negatives and labels.negative_key == labels.unnamed_key:
        values["threshold"] = True
    return {name: f"{zlib.crc32(ascii(value).encode()):08x}" for name, value in values.items()}


def can_be_added(tally: ModelTally, spec: ModelSpec) -> bool:
    """Counts of sets and of single labels can't be turned into each other."""
    return tally.multi_label == spec.labels.multi_label


def misfits(tally: ModelTally, spec: ModelSpec, own: dict[str, str]) -> list[str]:
    """`own` is the reader's `checksums`."""
    names = [name for name in COMPARED if tally.settings.get(name) not in (None, own.get(name))]
    names += ["multi-label"] * (not can_be_added(tally, spec))
    return names + ["window"] * any(window.seconds % tally.grain for window in spec.windows)
