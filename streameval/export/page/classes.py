"""What the page shows of single classes: the history of each, and what it is confused with."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streameval.arrays import Floats
from streameval.counts.windows.span import ALL, SETTLED
from streameval.drift.alarm import MISTAKE_KINDS
from streameval.engine.model_state import gravest
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.export import terms
from streameval.export.page.history import History
from streameval.export.page.trend import MAX_POINTS, merged, timeline

#: A saved report has the details of at most this many classes for each window.
MAX_DETAILED = 1000
#: The classes' history charts share `_POINTS` points, but each may have `_FEWEST_POINTS`.
_POINTS, _FEWEST_POINTS = 10_000, 12
#: The most classes that are listed as confused with one, and that get a chart for their alarms.
_CONFUSIONS, _AT_FAULT = 10, 2
_WORST_CLASSES = 3


def worst_classes(columns: Mapping[str, list[Any]], has_baseline: bool) -> list[dict[str, Any]]:
    """List the classes or tags whose recall has fallen most, and then those with the lowest.

    Both go by the upper end of the recall's interval, so that a rare class doesn't lead by chance.
    """
    if not columns["name"]:
        return []
    upper = np.array(columns["recall_upper_bound"], float)
    baseline = np.array(columns["baseline_recall"], float) + (0 if has_baseline else np.nan)
    order = np.lexsort((upper, -np.fmax(baseline - upper, 0)))
    missed = order[np.array(columns["fn"])[order] > 0]
    return [
        {
            "name": columns["name"][at],
            "recall": columns["recall"][at],
            "baseline": baseline.item(at),
        }
        for at in missed[:_WORST_CLASSES].tolist()
    ]


def at_fault(model: ModelSnapshot) -> list[dict[str, Any]]:
    """List the classes that the worst alarms are about. `signal` is the kind of their mistakes."""
    signals: dict[str, str] = {}
    findings = model.drift.findings if model.drift else ()
    for alarm in gravest([a for a in findings if a.signal in MISTAKE_KINDS and not a.segment]):
        name = alarm.class_name or (alarm.cause and alarm.cause[0])
        if name and name in model.windows[ALL].view.classes:
            signals.setdefault(name, "miss" if alarm.signal == "error" else alarm.signal)
    return [{"name": name, "signal": signal} for name, signal in list(signals.items())[:_AT_FAULT]]


def details(
    model: ModelSnapshot, window: str, snapshot: Snapshot, history: History, names: Sequence[str]
) -> dict[str, Any]:
    """Give these classes' histories and confusions. The more classes, the coarser a history."""
    index_of = {name: index for index, name in enumerate(model.windows[ALL].view.classes)}
    indices = [index_of[name] for name in names]
    most = min(MAX_POINTS, max(_FEWEST_POINTS, _POINTS // len(names)))
    if window == SETTLED or (history.is_late and history.periods):
        # Late labels come in no fair order, so only the time of prediction gives a true picture.
        periods = merged(history.periods, most)
        summaries, end = history.confusions(periods), periods[-1].end if periods else None
        axis: dict[str, Any] = {
            "by_prediction": True,
            "timed": True,
            "fits_alarms": True,
            "end": end,
        }
    else:
        axis, periods, summaries = timeline(model, window, snapshot, most)
    # For each count, arrays by class and period. Only these classes: there may be 100,000.
    arrays = {term.key: [np.zeros((len(names), 0))] for term in terms.COUNTS}
    for summary in summaries:
        for key, parts in arrays.items():
            parts.append(getattr(summary, key)[indices])
    counts = {key: np.hstack(parts).tolist() for key, parts in arrays.items()}
    cells_window, cells = _cells(model, window)
    classes = [
        {
            "name": names[row],
            **{key: _short(rows[row]) for key, rows in counts.items()},
            "taken_for": None if cells is None else _largest(cells[index], index),
            "taken_from": None if cells is None else _largest(cells[:, index], index),
        }
        for row, index in enumerate(indices)
    ]
    points = [{"start": float(period.start), "end": float(period.end)} for period in periods]
    return {"trend": axis | {"points": points}, "cells_window": cells_window, "classes": classes}


def most_mistaken(model: ModelSnapshot, window: str) -> list[str]:
    """List the classes with the most mistakes, as many as a saved report has room for."""
    summary = model.windows[window].confusion(brief=0)
    order = np.argsort(-(summary.fn + summary.fp), kind="stable")[:MAX_DETAILED]
    return [summary.classes[index] for index in order.tolist()]


def _cells(model: ModelSnapshot, window: str) -> tuple[str, Floats | None]:
    """Return a window's name and confusion matrix, or those of `all` if the window keeps none."""
    for name in (window, ALL):
        counts = model.windows[name]
        if (cells := counts.confusion(brief=len(counts.view.classes)).cells) is not None:
            return name, cells
    return window, None


def _largest(line: Floats, index: int) -> dict[str, Any]:
    """Find the largest mistakes in a class's row or column. Classes are given by their index."""
    others = line.nonzero()[0]
    counts = dict(zip(others.tolist(), line[others].tolist(), strict=True))
    counts.pop(index, None)
    places = sorted(counts, key=counts.__getitem__, reverse=True)[:_CONFUSIONS]
    return {
        "total": line.sum().item(),
        "places": places,
        "counts": _short([counts[place] for place in places]),
        "more": len(counts) - len(places),
    }


def _short(counts: list[float]) -> Sequence[float]:
    """Write counts as whole numbers if they are, since those take less room in JSON."""
    return list(map(int, counts)) if all(map(float.is_integer, counts)) else counts
