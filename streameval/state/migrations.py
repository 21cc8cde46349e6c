"""Upgrades the rows of a state that an earlier release has saved to the current format.

A state maps keys to compressed MessagePack rows, and the row `HEAD` refers to others by key. A
migration works on plain dicts, so that it stays right when the classes change: the keys that it
writes are the fields of the `Saved...` TypedDicts. The file changes with the next checkpoint.
"""

import math
import zlib
from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np

from streameval.arrays import Floats
from streameval.releases.cells import Cells
from streameval.releases.paired import Paired
from streameval.releases.unpaired import NO_CELLS, StepSpec, shared_cells
from streameval.state.format import HEAD, pack, unpack

_Rows = dict[str, bytes]
_ADDED_TO_ALARMS: dict[str, Any] = {
    **dict.fromkeys(("count", "events", "segment", "below")),
    "examples": (),
    "frozen": False,
}
_TABLES_OF_A_STEP = ("events", "sums", "cells", "squares")


def migrated(rows: _Rows, version: int) -> _Rows:
    if version == 4:
        rows = _from_format_4(dict(rows))
    if version <= 8:
        rows = _from_format_8(dict(rows))
    return _from_format_11(dict(rows)) if version <= 11 else rows


def _from_format_11(rows: _Rows) -> _Rows:
    """Upgrade format 11, whose comparisons had only totals by class: no steps and no predictions.

    Those totals go on as one period that is closed. They can't be priced.
    """

    def array(stored: Any) -> Floats:
        return unpack(pack(stored), np.ndarray)

    comparisons, cells_of = _plain(rows[HEAD])["engine"]["contest"], {}
    for name, key in comparisons["tracks"].items():
        series = _plain(rows[key])
        totals, (_, weight, _, squares) = series.pop("classes"), array(series["sums"]).sum(axis=1)
        events, missed = array(totals["sums"])
        weights, right = np.array([missed, events - missed]), np.array([[False, True]])
        squared = weights * (squares / weight if weight > 0 else 1)
        cells_of[name] = Cells.of_totals(totals["names"], right, weights, squared)
        rows[key] = pack(series | {"cells": NO_CELLS})
    for name, key in comparisons["duels"].items():
        state = _plain(rows[key])
        sides = (state["paired"][side] for side in ("champion", "challenger"))
        by_class = ((side["names"], array(side["sums"])) for side in sides)
        paired = Paired.of_totals(array(state["paired"]["sums"]), *by_class)
        theirs, ours = (cells_of.get(model, NO_CELLS) for model in (state["champion"], name))
        closed = shared_cells(StepSpec(), theirs, ours)
        rows[key] = pack(state | {"paired": paired, "folded_cells": closed})
    return rows


def _from_format_8(rows: _Rows) -> _Rows:
    """Upgrade format 8, which withheld no metrics and by default rejected abstentions."""
    head = _plain(rows[HEAD])
    progress = head["progress"]
    progress["quality"] = {"settings": 0, "read_cleanly": [], "refusals": [], "models": {}}
    progress["quality"] |= {"in_doubt": [], "to_read_again": [], "misread_models": []}
    # Format 8 has only a total of rejected messages, which is usable if there is a single topic.
    topics = progress["topics"] if len(progress["topic_ids"]) == 1 else []
    progress["rejected"] = dict.fromkeys(topics, head["engine"]["rejected"])
    # The best guess at the time of the first unread message is when the last one was read.
    progress["bookmarks"] = [
        (topic, number, int(1000 * progress["last_read"].get(topic, head["time"])), 0)
        for topic, number, *_ in progress["positions"]
    ]
    progress["first_offsets"] = []
    progress["keep_names"] = [topic for topic, has in progress["has_counted"].items() if has]
    rows[HEAD] = pack(head)
    for key in head["engine"]["models"].values():
        model = _plain(rows[key])
        model["index"] |= {"truth_aliases": {}, "prediction_aliases": {}}
        model["index"] |= {"spellings": [], "misjudged": 0}
        if model["detector"]:
            classes = model["index"]["names"]["classes"]
            model["detector"]["judges_abstentions"] = "__missing__" in classes
        rows[key] = pack(model)
    return rows


def _from_format_4(rows: _Rows) -> _Rows:
    """Upgrade format 4 to 8. Its head has all models, with parts under WINDOW/BUCKET/MODEL."""
    head = _plain(rows[HEAD])
    models = {name: f"model {name}" for name in head["models"]}
    for name, key in models.items():
        rows[key] = pack(_model(name, head["models"][name], rows))
    engine = {
        "models": models,
        "rejected": head["rejected"],
        # Format 4 doesn't record --join-time, so its counts are taken to match the current one.
        "timings": {"": {"at_prediction": None, "changes": {}}},
        "contest": {"step": None, "tracks": {}, "duels": {}},
        "first_number": 0,
        "time": -math.inf,
    }
    rows[HEAD] = pack({"time": head["time"], "engine": engine, "progress": _progress(head)})
    return rows


def _progress(head: dict[str, Any]) -> dict[str, Any]:
    """Build a `SavedProgress`, guessing what format 4 lacks, such as when each topic was read."""
    read = [topic for topic, _, offset, _ in head["positions"] if offset]
    counted = dict.fromkeys(read, True)
    if any(head["rejected"].values()) and not head["models"]:
        counted = dict.fromkeys(head["topics"], False)
    return {
        **{key: head[key] for key in ("topics", "topic_ids", "positions", "complete_since")},
        "cluster_id": None,
        "of_tallies": False,
        "last_read": dict.fromkeys(read, head["time"]),
        "has_counted": counted,
        "joins": dict.fromkeys(head["topic_ids"], ""),
    }


def _model(name: str, old: dict[str, Any], rows: _Rows) -> dict[str, Any]:
    names = {key: old[key] for key in ("classes", "has_other", "segments", "positive")}
    labels = zip(("ignore_case", "text_labels", "aliases"), old["label_settings"], strict=True)
    return {
        **{key: old[key] for key in ("oldest", "newest", "fingerprint")},
        "index": {"names": names | {"costs": ""}, **dict(labels), "multi_label": False},
        "tenure": {"seen": {}, "since": {}, "era": 0},
        "windows": _windows(name, old, rows),
        "detector": _detector(name, old, rows) if old["drift"] else None,
        "last_seen": math.nan,
        "last_output": old["newest"],
        "may_inherit": [],
        "first_number": 0,
        "correctable_from": old["amendable_from"],
        "order": {},
    }


def _windows(name: str, old: dict[str, Any], rows: _Rows) -> dict[str, Any]:
    def bucket(window: str, number: int) -> str:
        key = f"{window}/{number}/{name}"
        rows[key] = pack(_counts(_plain(rows[key]), old["segments"]))
        return key

    windows: dict[str, Any] = {"all": {"buckets": {0: bucket("all", 0)}}}
    for window, numbers in old["buckets"].items():
        buckets = {number: bucket(window, number) for number in numbers}
        windows[window] = {"buckets": buckets, "kept_since": old["kept_since"][window]}
    for window, added in old["added"].items():
        windows[window] = {"added": added, "pairs": f"{window}/0/{name}"}
    return windows


def _counts(old: dict[str, Any], segments: Collection[str]) -> dict[str, Any]:
    """Upgrade a bucket. Format 4 marked a dropped table as "NAME!", but just omitted "cells"."""
    dropped = [name.removesuffix("!") for name in old if name.endswith("!")]
    if "sums" in old and "cells" not in old:
        dropped.append("cells")
    if "predictions" in old:  # format 4 didn't split these tables by segment
        dropped += [f"{name}/{table}" for name in segments for table in ("predictions", "labelled")]
    tables = {name: table for name, table in old.items() if not name.endswith("!")}
    return {"tables": tables, "dropped": dropped}


def _detector(name: str, old: dict[str, Any], rows: _Rows) -> dict[str, Any]:
    """Upgrade a drift detector, which watched only mistakes and keeps its whole-day baseline."""
    classes, clock = old["drift"]
    step, baseline, judge = (f"drift/{number}/{name}" for number in range(3))
    tables = {key: table for key, table in _plain(rows[step]).items() if key in _TABLES_OF_A_STEP}
    rows[step] = pack({"tables": tables, "dropped": []})
    rows[judge] = pack(_judge(_plain(rows[judge])))
    times = {"last_end": -math.inf, "woke": -math.inf, "quiet_since": None}
    stepper = {**clock, **times, "open": step, "pending": {}}
    return {
        # Format 4's detector had its own class indices, so classes are matched again by name.
        "names": classes,
        "met": 1,
        "baseline": baseline,
        "mistakes": {"stepper": stepper, "judge": judge, "trial": None},
        **dict.fromkeys(("own_baseline", "shifts", "tags")),
        "segments": {},
    }


def _judge(old: dict[str, Any]) -> dict[str, Any]:
    learner = {key: old["learner"].pop(key) for key in ("block", "totals")}
    source = {"seen": old["seen"], "recent": old["recent"], "hours": None, "is_calm": True}
    for episode in old["active"].values():
        alarm = episode["alarm"] | _ADDED_TO_ALARMS | {"ending": None}
        episode |= {"alarm": alarm, "silence": 0, "is_fall": False}
    cleared = [alarm | _ADDED_TO_ALARMS | {"ending": "recovered"} for alarm in old["cleared"]]
    bank = {key: old[key] for key in ("cusums", "scores", "active")}
    return {
        "source": source | {"learner": learner | {"blocks": old["learner"]}},
        "bank": bank | {"cleared": cleared, "steps": 0, "resting": {}},
    }


def _plain(data: bytes) -> Any:
    return msgspec.msgpack.decode(zlib.decompress(data))
