"""Judges how well each live topic is read, and logs its rejected messages and its warnings.

A *receipt* says how many of some messages were valid, ignored or rejected. A *caveat* is a warning,
and a *refusal* is one that withholds numbers from the reports. A topic is *misread* if the settings
don't fit it, as when --truth-field names the wrong key. Once they are changed, it is read again.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from streameval.caveat import CLEAN_EVENTS, Caveat, Findings
from streameval.config.config import Config
from streameval.config.inputs import Input
from streameval.decode.receipt import Receipt, Reject
from streameval.diagnostics.rejects import MAX_REJECTED, checked_limit, many_rejects
from streameval.engine.spec import MODEL_LIMIT
from streameval.errors import Reason, quote
from streameval.export.guesses import in_words
from streameval.runtime.clock import Clock
from streameval.runtime.pipeline import Ledger
from streameval.state.format import SavedQuality

log = logging.getLogger(__name__)
#: The share of rejects is that of the last two periods. Each ends at the first of these limits.
_PERIOD_SECONDS, _PERIOD_EVENTS = 300, 50_000
_QUIET_SECONDS, _LOG_INTERVAL = 3600, 30.0
LATEST_REJECTS, _MAX_TOPICS = 50, 1000
#: So many events tell whether a topic is misread.
_ENOUGH_EVENTS = 100
#: So many rejects with no valid event after them explain why a model has no events.
_REJECTS_IN_A_ROW = 10
#: These refusals may first show long after a start, and a model's behaviour can't cause them.
_NEVER_INCIDENTS = ("repeated_rows", "two_components")


class LiveLedger(Ledger):
    """The ledger of a service or a worker. It also logs rejects, and feeds a `TopicQuality`."""

    def __init__(self, topics: Sequence[str], clock: Clock = time) -> None:
        super().__init__()
        self.quality = TopicQuality(clock.monotonic)
        self.latest: deque[Reject] = deque(maxlen=LATEST_REJECTS)
        #: By topic and reason: when the next log line is due, and the rejects up to the last one.
        self._next_line: dict[tuple[str, Reason], float] = {}
        self._logged: Counter[tuple[str, Reason]] = Counter()
        self.keep_only(topics)

    def keep_only(self, topics: Sequence[str]) -> None:
        self.consumed = Counter({topic: self.consumed[topic] for topic in topics})
        self.ignored = Counter({topic: self.ignored[topic] for topic in topics})
        self.rejected = Counter({key: n for key, n in self.rejected.items() if key[0] in topics})

    def add(self, receipt: Receipt) -> None:
        # Workers report on topics that no setting here names, so their number needs a limit.
        if receipt.topic in self.consumed or len(self.consumed) < _MAX_TOPICS:
            super().add(receipt)
            self.quality.note(receipt)
            self.latest += receipt.examples
            for reject in receipt.examples:
                self._log(reject)

    def _log(self, reject: Reject) -> None:
        """Log a reject, but at most one in 30 seconds for each topic and reason."""
        key, now = (reject.topic, reject.reason), time.monotonic()
        if now >= self._next_line.get(key, now):
            others = self.rejected[key] - self._logged[key] - 1
            self._next_line[key], self._logged[key] = now + _LOG_INTERVAL, self.rejected[key]
            log.warning(
                "rejected topic %s partition %d offset %d (%s): %s%s",
                *(reject.topic, reject.partition, reject.offset, reject.reason, reject.detail),
                f" [and {others} more {reject.reason}]" if others else "",
            )


@dataclass
class _Period:
    begun: float
    counted: int = 0
    rejected: Counter[Reason] = field(default_factory=Counter)


class TopicQuality:
    """Works out each topic's warnings from its recent receipts, and which topics were misread.

    If a topic that was once read cleanly turns to junk, the settings are not to blame. That is an
    *incident*: it warns, and withholds no numbers.
    """

    def __init__(self, monotonic: Callable[[], float], logs: bool = True) -> None:
        self._monotonic, self._logs = monotonic, logs
        self._max_rejected, self._checksum = MAX_REJECTED, 0
        self._periods: dict[str, tuple[_Period, _Period]] = {}
        self._examples: dict[str, dict[Reason, str]] = {}
        #: By topic, the rejects since its last valid event.
        self._rejects_in_a_row: dict[str, Counter[Reason]] = {}
        self._findings: dict[str, Findings] = {}
        #: By topic: the events that this process has counted, and the models that had them.
        self._counted: Counter[str] = Counter()
        self._models: dict[str, set[str]] = {}
        self._read_cleanly: set[str] = set()
        #: Refusals from before a restart or a reload. They stand until new events can be judged.
        self._standing: dict[str, list[Caveat]] = {}
        #: The topics that look misread under the present settings.
        self._suspect: set[str] = set()
        #: The topics that earlier settings misread, and the models that have suffered from that.
        self.to_read_again: set[str] = set()
        self.misread_models: set[str] = set()
        self._inputs: Mapping[str, Input] = {}

    def configure(self, config: Config, uncounted: Collection[str] = ()) -> None:
        """Take settings, which may have mended how the topics are read.

        If they differ from the last, the misread topics and the `uncounted` ones are to be read
        again, and their refusals stand until then. A reader of tallies can only forget those.
        """
        self._max_rejected = checked_limit(config.service.max_rejected)
        self._inputs = {} if config.service.tallies_topic else config.inputs
        self.to_read_again.intersection_update(self._inputs)
        if self._checksum != (checksum := config.reading_checksum):
            self.to_read_again |= self._inputs.keys() & {*self._suspect, *uncounted}
            self._standing = {topic: self._refusals(topic) for topic in self.to_read_again}
            self._periods, self._findings, self._checksum = {}, {}, checksum

    def note_caveats(self, caveats: Iterable[Caveat]) -> None:
        """Remember which topics and models look misread, by all the warnings of a snapshot."""
        self._suspect, models_of = set(), self.models()
        if not self.to_read_again:
            self.misread_models = set()
        for caveat in caveats:
            was_clean = caveat.topic in self._read_cleanly
            if caveat.withholds or (caveat.is_grave and not was_clean):
                sources = (topic for topic, models in models_of.items() if caveat.model in models)
                self._suspect.update([caveat.topic] if caveat.topic else sources)
            if caveat.withholds == "all" and not was_clean:
                of_topic = models_of.get(caveat.topic or "", ())
                self.misread_models.update([caveat.model] if caveat.model else of_topic)

    def note_read_again(self, topics: Collection[str], recount: "TopicQuality") -> None:
        """Replace the judgement of these topics with the one that reading them again has given."""
        self.to_read_again.difference_update(topics)
        self._read_cleanly = self._read_cleanly.difference(topics) | recount._read_cleanly
        for topic in topics:
            self._standing[topic] = recount._refusals(topic)
            self._counted[topic] = 0
        for topic, models in recount._models.items():
            self._models.setdefault(topic, set()).update(models)

    def dump(self) -> SavedQuality:
        return {
            "settings": self._checksum,
            "read_cleanly": sorted(self._read_cleanly),
            "refusals": [caveat for caveat in self.caveats() if caveat.withholds],
            "models": {topic: sorted(models) for topic, models in self._models.items()},
            "in_doubt": sorted(self._suspect),
            "to_read_again": sorted(self.to_read_again),
            "misread_models": sorted(self.misread_models),
        }

    def load(self, saved: SavedQuality) -> None:
        """Restore a saved state into a new object. `configure` must follow."""
        self._checksum, self._read_cleanly = saved["settings"], set(saved["read_cleanly"])
        self._models = {topic: set(models) for topic, models in saved["models"].items()}
        self._suspect, self.to_read_again = set(saved["in_doubt"]), set(saved["to_read_again"])
        self.misread_models = set(saved["misread_models"])
        for caveat in saved["refusals"]:
            self._standing.setdefault(caveat.topic or "", []).append(caveat)

    def note(self, receipt: Receipt) -> None:
        topic, now = receipt.topic, self._monotonic()
        if findings := receipt.findings:
            earlier = self._findings.get(topic)
            if self._logs and findings.guessed and not (earlier and earlier.guessed):
                log.info("topic %s: %s", topic, in_words(findings.guessed))
            self._findings[topic] = findings
            if findings.models is not None:
                self._models.setdefault(topic, set()).update(findings.models)
        if not (receipt.events or receipt.rejected):
            return
        before, last = self._periods.get(topic) or (_Period(now), _Period(now))
        events = last.counted + last.rejected.total()
        if now > last.begun + _PERIOD_SECONDS or events > _PERIOD_EVENTS:
            before, last = last, _Period(now)
        last.counted += receipt.events
        last.rejected += receipt.rejected
        self._periods[topic] = before, last
        in_a_row = self._rejects_in_a_row.get(topic, Counter()) + receipt.rejected
        self._rejects_in_a_row[topic] = Counter() if receipt.events else in_a_row
        for reject in receipt.examples:
            self._examples.setdefault(topic, {})[reject.reason] = reject.detail
        if topic in self.to_read_again:
            return
        self._counted[topic] += receipt.events
        if self._counted[topic] >= _ENOUGH_EVENTS:
            self._standing.pop(topic, None)
        is_candidate = self._counted[topic] >= CLEAN_EVENTS and topic not in self._read_cleanly
        if is_candidate and not any(caveat.withholds for caveat in self._recent_caveats(topic)):
            self._read_cleanly.add(topic)

    def forget_evicted(self, kept: Collection[str]) -> None:
        """Forget all but the `kept` models of each topic that has had very many."""
        for models in self._models.values():
            if len(models) > 2 * MODEL_LIMIT:
                models.intersection_update(kept)

    def models(self) -> dict[str, frozenset[str]]:
        """Give the models that have had each topic's events, or for labels those of its join."""
        models = {topic: frozenset(names) for topic, names in self._models.items()}
        by_join: dict[str | None, frozenset[str]] = {}
        for topic, source in self._inputs.items():
            models.setdefault(topic, frozenset())
            if source.reading.model and source.has_predictions:
                models[topic] |= {source.reading.model}
            by_join[source.join] = by_join.get(source.join, frozenset()) | models[topic]
        for topic, source in self._inputs.items():
            if not source.has_predictions:
                models[topic] = by_join[source.join]
        return models

    def all_rejected(self) -> dict[str, str]:
        """Describe, by topic, why none of its latest events is counted."""
        return {
            topic: f"topic {topic} has had no valid event lately: {caveat.message}"
            for topic, rejects in self._rejects_in_a_row.items()
            if rejects.total() >= _REJECTS_IN_A_ROW
            for caveat in many_rejects(0, rejects, self._examples.get(topic, {}), limit=1)
        }

    def guessed(self) -> dict[str, Mapping[str, str]]:
        """Give the keys that were guessed for fields which the user didn't name, by topic."""
        return {topic: seen.guessed for topic, seen in self._findings.items() if seen.guessed}

    def caveats(self) -> Iterator[Caveat]:
        """Give all topics' warnings. In a worker, another thread calls `note` meanwhile."""
        for topic in {**self._periods, **self._findings, **self._standing}:
            caveats = *self._recent_caveats(topic), *self._standing.get(topic, ())
            for code, caveat in {caveat.code: caveat for caveat in caveats}.items():
                is_incident = topic in self._read_cleanly and code not in _NEVER_INCIDENTS
                withholds = None if is_incident and caveat.withholds == "all" else caveat.withholds
                yield replace(caveat, topic=topic, withholds=withholds)

    def _refusals(self, topic: str) -> list[Caveat]:
        return [caveat for caveat in self.caveats() if caveat.topic == topic and caveat.withholds]

    def _recent_caveats(self, topic: str) -> Iterator[Caveat]:
        if topic in self._periods:
            before, last = self._periods[topic]
            counted, examples = before.counted + last.counted, self._examples.get(topic, {})
            rejected = before.rejected + last.rejected.copy()  # `note` may change it meanwhile
            yield from many_rejects(counted, rejected, examples, self._max_rejected)
        if findings := self._findings.get(topic):
            yield from findings.caveats

    def mismatches(self, named: Callable[[str], Mapping[str, str]]) -> Iterator[Caveat]:
        """Warn where a worker reads other fields than those `named` here for its topic."""
        for topic, findings in self._findings.items():
            for name, path in named(topic).items():
                if (theirs := findings.named.get(name, findings.guessed.get(name))) != path:
                    instead = "none" if theirs is None else quote(theirs)
                    text = f"this service has --{name}-field {quote(path)}, and a worker {instead}"
                    text += "; give both one config file"
                    yield Caveat("worker_mismatch", text, topic=topic)


class WarningLog:
    """Logs each warning once, and again only if it returns after an hour without it."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, str | None, str | None], float] = {}

    def note(self, caveats: Iterable[Caveat], now: float) -> None:
        self._seen = {key: at for key, at in self._seen.items() if now < at + _QUIET_SECONDS}
        known = set(self._seen)
        for caveat in caveats:
            if (key := (caveat.code, caveat.model, caveat.topic)) not in known:
                if caveat.withholds:
                    log.error("numbers are withheld: %s", caveat)
                else:
                    log.warning("%s", caveat)
            self._seen[key] = now
