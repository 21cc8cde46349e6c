"""The Python API for reading the results of one model.

A *challenger* is a second prediction for the same events, and its *champion* is the model that it
is compared with. A *segment* is a field, such as a region, by whose values metrics are broken down.
"""

import json
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import tzinfo
from time import time as wall_clock
from typing import Any

import numpy as np

from streameval.api.arguments import epoch_of
from streameval.caveat import Caveat
from streameval.counts.windows.history import Every
from streameval.counts.windows.span import ALL, window_name
from streameval.drift.alarm import Alarm
from streameval.drift.incident import Incident
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.engine import Engine
from streameval.engine.model_state import State
from streameval.engine.snapshot import ModelSnapshot, Snapshot
from streameval.errors import UsageError, quote
from streameval.events.events import Route
from streameval.events.models import challenger_of, checked_model_name, versioned
from streameval.metrics.report import Report
from streameval.releases.verdict import Comparison

CHALLENGER = "challenger"
_FLAG = re.compile(r"(?<![\w'])--(?:config '?)?([a-z]+(?:-[a-z]+)*)")
#: The arguments of `Evaluator` that are not named like their flags.
_ARGUMENTS = {
    "truth-alias": "truth_aliases",
    "prediction-alias": "prediction_aliases",
    "truth-field": "y_true",
    "prediction-field": "y_pred",
    "segment": "segments",
}


class ModelView:
    """The reports, state and alarms of one model. `Evaluator` is one for its main model."""

    def __init__(self, name: str, main: "ModelView") -> None:
        """Make a view of a version or a challenger, which shares the `main` model's engine."""
        self._name, self._main = name, main
        self._zone: tzinfo = main._zone

    def _counted(self) -> AbstractContextManager[Engine]:
        """Return a context that locks the engine, counts any buffered events, and gives it."""
        return self._main._counted()

    def _source_caveats(self) -> list[Caveat]:
        return self._main._source_caveats()

    def report(self, window: str | int = ALL, *, now: object = None) -> Report:
        """The metrics of one window, as of `now` or else the wall clock.

        It raises `ValueError` if the numbers are withheld because the events may have been misread.
        """
        model, name = self._model(window, now), window_name(window)
        warnings = self._raise_if_withheld(model, name)
        return replace(model.windows[name].report(), warnings=warnings)

    def segment_reports(
        self, segment: str, window: str | int = ALL, *, now: object = None
    ) -> dict[str, Report]:
        """The report of one window for each value of a segment."""
        model, name = self._model(window, now), window_name(window)
        self._raise_if_withheld(model, name)
        if segment not in (counts := model.windows[name]).segments:
            raise UsageError(f"no segment {quote(segment)} is kept")
        return {value: part.report() for value, part in counts.segment(segment).items()}

    def history(self, every: Every = "1d", since: object = None) -> list[dict[str, Any]]:
        """The metrics of each day (`1d`) or hour (`1h`) that ends after `since`, oldest first.

        They are the `periods` of the service's `/api/v1/history`. `since` is a time, or a span back
        from now such as `30d`.
        """
        from streameval.config.time_range import parse_time
        from streameval.export.json_report import render_history

        if every not in ("1h", "1d"):
            raise UsageError(f"every={quote(every)}: the history has '1h' and '1d'")
        now, model = wall_clock(), self._model(ALL, None)
        self._raise_if_withheld(model, ALL)
        if isinstance(since, str):
            start = parse_time("since", since, now, self._zone)
        elif not (start := 0 if since is None else epoch_of(since, self._zone)) >= 0:
            raise UsageError(f"since={quote(since)} is not a time; give a datetime or a span")
        text = render_history(Snapshot(now, {self._name: model}), self._name, every, start)
        return list(json.loads(b"".join(text))["periods"])

    @property
    def state(self) -> State:
        """The model's state at present, as in the service's report."""
        self._model(ALL, None)  # This raises if all events have a version.
        with self._counted() as engine:
            snapshot = engine.snapshot(wall_clock())
        return replace(snapshot, source_caveats=self._source_caveats()).states[self._name].state

    @property
    def incidents(self) -> list[Incident]:
        """The alarms, shifts and segment alarms, grouped where they overlap, oldest first."""
        return list(drift.incidents) if (drift := self._drift()) else []

    @property
    def alarms(self) -> list[Alarm]:
        """The active drift alarms and the last hundred that cleared, oldest first."""
        return list(drift.alarms) if (drift := self._drift()) else []

    @property
    def shifts(self) -> list[Alarm]:
        """The alarms about the model's output alone, which need no labels."""
        return list(drift.shifts) if (drift := self._drift()) else []

    def segment_alarms(self, segment: str) -> dict[str, list[Alarm]]:
        """The drift alarms of each value of a segment that has any."""
        with self._counted() as engine:
            if segment not in engine.spec.default.index.segments:
                raise UsageError(f"no segment {quote(segment)} is kept")
        return drift.by_value(segment) if (drift := self._drift()) else {}

    def relearn_baseline(self) -> None:
        """Learn a new baseline from the events to come. Active alarms end, and stay on record."""
        with self._counted() as engine:
            engine.models[self._name].relearn_baseline()

    @property
    def comparison(self) -> Comparison | None:
        """How this model compares with its champion, or else how its challenger does with it."""
        with self._counted() as engine:
            for name in (self._name, self._challenger_name()):
                if comparison := engine.comparisons.comparison(name):
                    names = name, comparison.champion
                    sides = [engine.models[side].snapshot(0) for side in names]
                    break
            else:
                return None
        for model in sides:
            self._raise_if_withheld(model, ALL, of_scores=False)
        return comparison

    @property
    def challenger(self) -> "ModelView":
        """The model of the second predictions."""
        return self._view(self._challenger_name())

    def _raise_if_withheld(
        self, model: ModelSnapshot, window: str, of_scores: bool = True
    ) -> list[Caveat]:
        """Raise an error if any numbers of a window are withheld. Return its warnings otherwise."""
        of_model = (replace(caveat, model=self._name) for caveat in model.diagnosis.of(window))
        caveats = [*self._source_caveats(), *of_model]
        reasons = [c for c in caveats if c.withholds == "all" or (c.withholds and of_scores)]
        if reasons:
            raise UsageError("\n".join(with_arguments(str(caveat)) for caveat in reasons))
        return caveats

    def _challenger_name(self) -> str:
        return challenger_of(self._name, Route(has_versions=True, challenger=CHALLENGER))

    def _version(self, version: object) -> "ModelView":
        return self._view(versioned(self._name, checked_model_name(version)))

    def _view(self, name: str) -> "ModelView":
        with self._counted() as engine:
            if name not in engine.models:
                raise UsageError(f"{quote(name)} has had no event")
        return ModelView(name, self)

    def _drift(self) -> DriftSnapshot | None:
        with self._counted() as engine:
            detector = engine.models[self._name].detector
            return detector.snapshot() if detector else None

    def _model(self, window: str | int, now: object) -> ModelSnapshot:
        moment = wall_clock() if now is None else epoch_of(now, self._zone)
        if not 0 <= moment < np.inf:
            raise UsageError(f"now={quote(now)} is not a time; give epoch seconds or a datetime")
        with self._counted() as engine:
            model = engine.models[self._name]
            if model.is_empty and len(engine.models) > 1:
                raise UsageError("all events have a version; ask version(...) for the report")
            snapshot = model.snapshot(moment)
        if window_name(window) not in (windows := snapshot.windows):
            raise UsageError(f"no window {quote(window)} is kept; use one of {', '.join(windows)}")
        return snapshot


def with_arguments(advice: str) -> str:
    """Add the names of the arguments that do what the flags in some advice do.

    >>> with_arguments("add --config logits=true, or check --score-field")
    'add --config logits=true, or check --score-field. In Python, the flags are: logits, score'
    """
    flags = dict.fromkeys(_FLAG.findall(advice))
    names = [_ARGUMENTS.get(flag, flag.removesuffix("-field").replace("-", "_")) for flag in flags]
    return f"{advice}. In Python, the flags are: {', '.join(names)}" if names else advice
