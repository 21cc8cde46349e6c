"""Test-set results, as `streameval evaluate --format json` writes them."""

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


class _Model(msgspec.Struct):
    windows: dict[str, Any]


class _Report(msgspec.Struct):
    models: dict[str, _Model]
    version: int = 1


def read_test_sets(path: Path) -> dict[str, TestSet]:
    """By model."""
    try:
        report = msgspec.json.decode(read_text(path, MAX_CHARACTERS), type=_Report)
    except (msgspec.DecodeError, RecursionError):
        report = _Report({})
    if report.version > REPORT_VERSION:
        raise UsageError(
            f"{path} is from a newer streameval; upgrade, or evaluate the test set again"
        )
    models = report.models
    windows = {name: model.windows.get(ALL) for name, model in models.items()} or {"": None}
    try:
        return {name: TestSet.of(window) for name, window in windows.items()}
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def pick_test_set(path: Path, found: Mapping[str, TestSet], *names: str) -> TestSet:
    """From a file that was named for one model, whatever the file itself calls it."""
    if known := [name for name in names if name in found]:
        return found[known[0]]
    if len(found) > 1:
        raise UsageError(
            f"{path} has several models, and none is {quote(names[0])}; name one of them"
        )
    return next(iter(found.values()))
