"""The series of a version, and of a challenger against its champion."""

from collections.abc import Iterator

from streameval.engine.snapshot import Version
from streameval.export.catalogue import Sample
from streameval.releases.verdict import VERDICTS, Comparison

_NUMBERS = (
    *("paired", "wins", "losses", "events", "accuracy_difference"),
    *("accuracy_difference_lower_bound", "accuracy_difference_upper_bound"),
)


def version_samples(model: str, version: Version) -> Iterator[Sample]:
    yield "model_info", (model, version.name, version.version), 1
    yield "version_serving", (model,), int(version.is_serving)


def comparison_samples(model: str, comparison: Comparison) -> Iterator[Sample]:
    labels = model, comparison.champion
    for name in _NUMBERS:
        if (value := getattr(comparison, name)) is not None:
            yield f"comparison_{name}", labels, int(value) if isinstance(value, bool) else value
    for verdict in VERDICTS:
        yield "comparison_verdict", (*labels, verdict), int(verdict == comparison.verdict)
    for own in comparison.classes:
        yield "comparison_class_recall_difference", (*labels, own.class_name), own.recall_difference
