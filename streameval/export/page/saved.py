"""The data of a saved HTML report: every model and window that its reader may choose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from streameval.engine.snapshot import Snapshot
from streameval.export.page.classes import most_mistaken
from streameval.export.page.fleet import fleet, overview, windows_of
from streameval.export.page.view import view


def saved_data(
    snapshot: Snapshot, sources: Sequence[str], latest_rejects: Sequence[Mapping[str, object]]
) -> dict[str, Any]:
    names = ShortNames(sources)
    guessed = {names.of_list(paths): fields for paths, fields in snapshot.guessed.items()}
    snapshot = replace(snapshot, guessed=guessed)
    views = [
        view(snapshot, name, window, most_mistaken(model, window))
        for name, model in snapshot.models.items()
        for window in model.windows
    ]
    for page in views:
        for alarm in (*page["alarms"], *page["segment_alarms"], *page["shifts"]):
            alarm["examples"] = list(map(names.in_record, alarm["examples"]))
    rejects = list(map(names.in_record, latest_rejects))
    return {
        **overview(snapshot, list(map(names.of, sources)), rejects),
        "fleets": [fleet(snapshot, window) for window in windows_of(snapshot)],
        "views": views,
    }


class ShortNames:
    """Names files without their folders, since a saved report is sent to others.

    Files of one name keep as many folders as tell them apart.

    >>> names = ShortNames(["/data/may/part.csv", "/data/june/part.csv", "/data/labels.csv"])
    >>> names.of("/data/may/part.csv"), names.of("/data/labels.csv")
    ('may/part.csv', 'labels.csv')
    """

    def __init__(self, paths: Sequence[str]) -> None:
        namesakes: dict[str, set[str]] = {}
        for path in paths:
            namesakes.setdefault(PurePath(path).name, set()).add(path)
        self._short: dict[str, str] = {}
        for group in namesakes.values():
            self._short |= _told_apart(group)

    def of(self, path: str) -> str:
        return self._short.get(path) or PurePath(path).name

    def of_list(self, paths: str) -> str:
        """Shorten each path in a text that has commas between them."""
        for path in sorted(self._short, key=len, reverse=True):
            paths = paths.replace(path, self._short[path])
        return paths

    def in_record(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Shorten the path in a rejected event, or in an alarm's example."""
        return {key: self.of(value) if key == "file" else value for key, value in record.items()}


def _told_apart(paths: set[str]) -> dict[str, str]:
    parts = {path: PurePath(path).parts for path in paths}
    kept = 1
    while len({steps[-kept:] for steps in parts.values()}) < len(set(parts.values())):
        kept += 1
    return {path: PurePath(*steps[-kept:]).as_posix() for path, steps in parts.items()}
