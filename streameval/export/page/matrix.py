"""The confusion matrix at a size that can be read."""

from typing import Any

from streameval.export.confusions import worst_confusions
from streameval.metrics.report import Report

MAX_GRID_CLASSES = 20
WORST_CONFUSIONS = 20


def matrix(report: Report, cell_limit: int) -> dict[str, Any]:
    """All `cells` for few classes, the `worst` for many, and neither where cells aren't kept."""
    cells = report.confusion
    if cells is None:
        return {"cell_limit": cell_limit}
    if len(cells) <= MAX_GRID_CLASSES:
        return {"cells": cells.tolist()}
    keys = "truth", "prediction", "count"  # classes are given by their place in the report
    worst = worst_confusions(cells, WORST_CONFUSIONS)
    return {"worst": [dict(zip(keys, cell, strict=True)) for cell in worst]}
