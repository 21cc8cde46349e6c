"""Makes the service's snapshots: the frozen counts, with the warnings about its topics.

A *review* of a snapshot logs the warnings and guessed settings that are new. With --tallies-topic,
the service reads no events, and a `TallyAdder` adds up the counts that workers have written.
"""

import logging
import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from streameval.caveat import Caveat
from streameval.config.config import Config
from streameval.config.explain_command import explain_flags
from streameval.config.inputs import named_paths
from streameval.config.service import checked_url
from streameval.diagnostics.rejects import only_rejects
from streameval.engine.snapshot import Snapshot
from streameval.events.raw import AMOUNTS, LABELS, Field
from streameval.events.times import Interval
from streameval.export.guesses import model_lines
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.reading.ledger import WarningLog
from streameval.runtime.service.progress import Progress
from streameval.tally.adder import TallyAdder

log = logging.getLogger(__name__)
#: Working out warnings is slow, so reviews are this many seconds apart for each model.
_REVIEW_SECONDS = 0.1
#: A service that adds up tallies warns if its workers read these from other fields.
_NAMING_FIELDS = Field.MODEL, Field.VERSION, Field.CHALLENGER
_COMPARED_FIELDS = *LABELS, Field.TIME, *_NAMING_FIELDS, Field.SCORE, Field.CONFIDENCE, *AMOUNTS


class Reporter:
    """Makes and reviews the service's snapshots."""

    def __init__(self, pipeline: Pipeline, progress: Progress, adder: TallyAdder | None) -> None:
        #: When the last review was, on the monotonic clock.
        self.reviewed_at = -math.inf
        self._pipeline, self._progress, self._adder = pipeline, progress, adder
        self._warning_log, self._logged_guesses = WarningLog(), set[str]()
        #: For each model, how many events this process had counted, and when that last changed.
        self._counts: dict[str, int] = {}
        self._arrivals: dict[str, float] = {}

    def snapshot(
        self, config: Config, topics: Collection[str], now: float, observed: Interval | None = None
    ) -> Snapshot:
        quality, warnings = self._progress.quality, self._warnings(config, topics)
        snapshot = self._pipeline.snapshot(now, warnings, quality.guessed(), observed)
        self._note_arrivals(snapshot)
        ignored = self._pipeline.ledger.ignored.total()
        return replace(
            snapshot,
            arrivals=self._arrivals,
            ignored=ignored,
            models_of=quality.models(),
            explain_flags=explain_flags(config),
            page_url=checked_url("page-url", config.service.page_url),
            alertmanager_url=checked_url("alertmanager-url", config.service.alertmanager_url),
        )

    def is_review_due(self, snapshot: Snapshot, monotonic: float) -> bool:
        return monotonic >= self.reviewed_at + _REVIEW_SECONDS * len(snapshot.counted)

    def review(self, snapshot: Snapshot, monotonic: float) -> None:
        """Log the new warnings and guesses, and remember which topics look misread."""
        self.reviewed_at = monotonic
        self._warning_log.note(snapshot.caveats, monotonic)
        self._progress.quality.note_caveats(snapshot.caveats)
        for line in sorted(set(model_lines(snapshot)) - self._logged_guesses):
            self._logged_guesses.add(line)
            log.info("%s", line)

    def _note_arrivals(self, snapshot: Snapshot) -> None:
        """Note when each model last had an event counted. It is 0 until this process counts one."""
        counts, arrivals = {}, {}  # New dicts, since earlier snapshots share the last ones.
        for name, model in snapshot.counted.items():
            counts[name] = model.evaluated + model.predicted
            is_unchanged = counts[name] == self._counts.get(name, 0)
            arrivals[name] = self._arrivals.get(name, 0) if is_unchanged else snapshot.time
        self._counts, self._arrivals = counts, arrivals

    def _warnings(self, config: Config, topics: Collection[str]) -> Iterator[Caveat]:
        def named(topic: str) -> dict[str, str]:
            reading = config.inputs[topic].reading if topic in config.inputs else config.reading
            paths = named_paths(reading, *_COMPARED_FIELDS)
            return {str(name): path for name, path in paths.items()}

        quality = self._progress.quality
        recent = list(quality.caveats())
        yield from recent
        rejecting = {caveat.topic for caveat in recent if caveat.code == "many_rejects"}
        for topic in sorted(set(topics) - rejecting - quality.to_read_again):
            if self._progress.has_counted.get(topic) is False:
                yield only_rejects(topic)
        if self._adder:
            yield from quality.mismatches(named)
            yield from self._adder.caveats.values()
