"""The page's data about versions, and about each challenger (a new model) against its champion.

Working out a verdict takes milliseconds, so only those that a page shows are asked for.
"""

from collections.abc import Iterable
from typing import Any

from streameval.counts.windows.span import ALL
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export.comparison_text import comparison_rows
from streameval.export.terms import VERDICT_TONES
from streameval.metrics.percent import percent

_MAX_COMPARISONS = 10


def is_replaced(model: ModelSnapshot) -> bool:
    return bool(model.version and not model.version.is_serving)


def verdicts(snapshot: Snapshot, names: Iterable[str]) -> list[dict[str, Any]]:
    """List these models' verdicts, worst first. Versions that others have replaced come last."""
    rows = [
        {"model": name, "is_replaced": is_replaced(snapshot.models[name])}
        | {"champion": result.champion, "verdict": result.verdict, "reason": result.reason}
        for name in names
        if (result := snapshot.models[name].comparison)
    ]
    return sorted(
        rows, key=lambda row: (row["is_replaced"], [*VERDICT_TONES].index(row["verdict"]))
    )


def comparisons(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    """List a model's comparison with its champion, and then those of its newest challengers."""
    models = snapshot.models
    names = [
        key for key, each in models.items() if each.compared and each.compared.champion == name
    ]
    names.sort(key=lambda key: -(models[key].last_event or 0))
    rows = [*verdicts(snapshot, [name]), *verdicts(snapshot, names[:_MAX_COMPARISONS])]
    for row in rows:
        result = models[row["model"]].comparison
        assert result
        measures = comparison_rows(result, percent, places=1, in_points=True)
        row["measures"] = [each._asdict() for each in measures]
        row["wins"], row["losses"] = result.wins, result.losses
    return rows


def versions(snapshot: Snapshot, name: str) -> list[dict[str, Any]]:
    """List all versions of a model. `changed` is the class that differs most from the champion."""
    if not (version := snapshot.models[name].version):
        return []
    return [
        {
            "model": model,
            "serving": other.version.is_serving,
            "events": other.windows[ALL].view.pairs,
            "accuracy": other.windows[ALL].confusion(brief=0).accuracy,
            "last_event": other.last_event,
            "inherited_from": other.drift.inherited_from if other.drift else None,
            "comparison": next(iter(verdicts(snapshot, [model])), None),
            "changed": next(iter(other.comparison.classes), None) if other.comparison else None,
        }
        for model, other in snapshot.models.items()
        if other.version and other.version.name == version.name
    ]
