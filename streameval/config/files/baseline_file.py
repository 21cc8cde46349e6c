"""Reads the file of `--baseline`: test-set results from `streameval evaluate --format json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from streameval.config.files.text_file import read_text
from streameval.counts.windows.span import ALL
from streameval.errors import UsageError, quote
from streameval.export.json_report import REPORT_VERSION
from streameval.metrics.held_out import TestSet

MAX_CHARACTERS = 256 << 20


class _ModelJson(msgspec.Struct):
    windows: dict[str, Any]


class _ReportJson(msgspec.Struct):
    models: dict[str, _ModelJson]
    version: int = 1


def read_test_sets(path: Path) -> dict[str, TestSet]:
    """Return the result of each model in the file."""
    try:
        report = msgspec.json.decode(read_text(path, MAX_CHARACTERS), type=_ReportJson)
    except (msgspec.DecodeError, RecursionError):
        report = _ReportJson({})
    if report.version > REPORT_VERSION:
        raise UsageError(
            f"{path} is from a newer streameval; upgrade, or evaluate the test set again"
        )
    windows = {name: model.windows.get(ALL) for name, model in report.models.items()}
    try:  # A file without models is refused by `TestSet.of(None)`, which says how to make one.
        return {name: TestSet.of(window) for name, window in (windows or {"": None}).items()}
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def pick_test_set(path: Path, test_sets: Mapping[str, TestSet], *names: str) -> TestSet:
    """Pick the result under the first of `names` that the file has, or else its only result."""
    if known := [name for name in names if name in test_sets]:
        return test_sets[known[0]]
    if len(test_sets) > 1:
        raise UsageError(
            f"{path} has several models, and none is {quote(names[0])}; name one of them"
        )
    return next(iter(test_sets.values()))
