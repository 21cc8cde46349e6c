"""The data of a saved HTML report: every model and window that its reader may choose.

A report is sent to others, so it names its input files without the folders that they were in.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from streameval.engine.snapshot import Snapshot
from streameval.export.page.classes import most_mistaken
from streameval.export.page.fleet import fleet, overview, windows_of
from streameval.export.page.history import History
from streameval.export.page.view import view


def saved_data(
    snapshot: Snapshot, sources: Sequence[str], latest_rejects: Sequence[Mapping[str, object]]
) -> dict[str, Any]:
    names = short_names(sources)

    def shortened(record: Mapping[str, Any]) -> Mapping[str, Any]:
        """Shorten the path in a rejected event, or in an alarm's example."""
        if (path := record.get("file")) is None:
            return record
        return {**record, "file": names.get(path) or PurePath(path).name}

    guessed = {}
    for paths, guesses in snapshot.guessed.items():  # A key may name several files.
        for path in sorted(names, key=len, reverse=True):
            paths = paths.replace(path, names[path])
        guessed[paths] = guesses
    snapshot = replace(snapshot, guessed=guessed)
    histories = {name: History(snapshot, name) for name in snapshot.models}
    views = [
        view(snapshot, name, window, histories[name], most_mistaken(model, window))
        for name, model in snapshot.models.items()
        for window in model.windows
    ]
    for page in views:
        for alarm in (*page["alarms"], *page["segment_alarms"], *page["shifts"]):
            alarm["examples"] = list(map(shortened, alarm["examples"]))
    rejects = list(map(shortened, latest_rejects))
    return {
        **overview(snapshot, [names[path] for path in sources], rejects),
        "fleets": [fleet(snapshot, window) for window in windows_of(snapshot)],
        "views": views,
        "histories": [history.data() for history in histories.values()],
    }


def short_names(paths: Sequence[str]) -> dict[str, str]:
    """Name files without folders, but for those that tell files of one name apart.

    >>> list(short_names(["/data/may/part.csv", "/data/june/part.csv", "/data/x.csv"]).values())
    ['may/part.csv', 'june/part.csv', 'x.csv']
    """
    namesakes: dict[str, dict[str, tuple[str, ...]]] = {}
    for path in paths:
        namesakes.setdefault(PurePath(path).name, {})[path] = PurePath(path).parts
    names: dict[str, str] = {}
    for group in namesakes.values():
        kept = 1
        while len({parts[-kept:] for parts in group.values()}) < len(set(group.values())):
            kept += 1
        names |= {path: PurePath(*parts[-kept:]).as_posix() for path, parts in group.items()}
    return names
