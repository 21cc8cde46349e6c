"""The account of what became of each topic's messages, and the warnings that follow from it."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from streameval.caveat import CLEAN_EVENTS, Caveat, Findings
from streameval.config.config import Config
from streameval.config.inputs import Input
from streameval.decode.receipt import Receipt, Reject
from streameval.diagnostics.rejects import MAX_REJECTED, checked_limit, many_rejects
from streameval.engine.spec import MODEL_LIMIT
from streameval.errors import REASONS, Reason, quote
from streameval.export.guesses import in_words
from streameval.runtime.clock import Clock
from streameval.state.format import SavedQuality

log = logging.getLogger(__name__)
#: Rejects are judged on the last two periods. Each ends at the first of these limits.
_PERIOD_SECONDS, _PERIOD_EVENTS = 300, 50_000
_QUIET_SECONDS, _LOG_INTERVAL = 3600, 30.0
LATEST_REJECTS, _MAX_TOPICS = 50, 1000
#: So many events tell whether a topic is misread.
_ENOUGH = 100
#: These warnings may well show late, and no change in a model can cause them.
_NEVER_THE_MODELS = ("repeated_rows", "two_components")


class Ledger:
    """Counts the messages that this process has read, ignored and rejected, and logs rejects."""

    def __init__(self, topics: Sequence[str], clock: Clock = time) -> None:
        self.quality = TopicQuality(clock.monotonic)
        self.consumed: dict[str, int] = {}
        self.ignored: dict[str, int] = {}
        self.rejected: dict[tuple[str, str], int] = {}
        self.latest: deque[Reject] = deque(maxlen=LATEST_REJECTS)
        self._next_line: dict[tuple[str, str], float] = {}
        self._logged: Counter[tuple[str, str]] = Counter()
        self.follow(topics)

    def follow(self, topics: Sequence[str]) -> None:
        """Keep these topics, and no others."""
        self.consumed = {topic: self.consumed.get(topic, 0) for topic in topics}
        self.ignored = {topic: self.ignored.get(topic, 0) for topic in topics}
        self.rejected = {key: self.rejected.get(key, 0) for key in product(topics, REASONS)}

    def note(self, receipt: Receipt) -> None:
        if receipt.topic not in self.consumed:  # one that workers read
            if len(self.consumed) >= _MAX_TOPICS:
                return
            self.consumed[receipt.topic] = self.ignored[receipt.topic] = 0
            self.rejected |= dict.fromkeys(product([receipt.topic], REASONS), 0)
        self.consumed[receipt.topic] += receipt.messages
        self.ignored[receipt.topic] += receipt.ignored
        for reason, count in receipt.rejected.items():
            self.rejected[receipt.topic, reason] += count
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

    If a topic that was once read cleanly turns to junk, that only warns, and withholds no numbers.
    """

    def __init__(self, monotonic: Callable[[], float], logs: bool = True) -> None:
        self._monotonic, self._logs = monotonic, logs
        self._max_rejected, self._settings = MAX_REJECTED, 0
        self._periods: dict[str, tuple[_Period, _Period]] = {}
        self._examples: dict[str, dict[Reason, str]] = {}
        self._findings: dict[str, Findings] = {}
        #: By topic: the events that this process has counted, and the models that had them.
        self._counted: Counter[str] = Counter()
        self._models: dict[str, set[str]] = {}
        self._read_cleanly: set[str] = set()
        #: A refusal is a warning that withholds numbers. These are an earlier process's, by topic,
        #: and they stand until there are enough new events to judge by.
        self._saved: dict[str, list[Caveat]] = {}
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
        if self._settings != (checksum := config.reading_checksum):
            self.to_read_again |= self._inputs.keys() & {*self._suspect, *uncounted}
            self._saved = {topic: self._refusals(topic) for topic in self.to_read_again}
            self._periods, self._findings, self._settings = {}, {}, checksum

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

    def note_read_again(self, topics: Collection[str], found: "TopicQuality | None" = None) -> None:
        """Replace the refusals of these topics with those `found` in reading them anew."""
        self.to_read_again.difference_update(topics)
        self._read_cleanly.difference_update(topics)
        for topic in topics:
            self._saved[topic], self._counted[topic] = found._refusals(topic) if found else [], 0
        if found:
            self._read_cleanly |= found._read_cleanly
            for topic, models in found._models.items():
                self._models.setdefault(topic, set()).update(models)

    def dump(self) -> SavedQuality:
        return {
            "settings": self._settings,
            "read_cleanly": sorted(self._read_cleanly),
            "refusals": [caveat for caveat in self.caveats() if caveat.withholds],
            "models": {topic: sorted(models) for topic, models in self._models.items()},
            "in_doubt": sorted(self._suspect),
            "to_read_again": sorted(self.to_read_again),
            "misread_models": sorted(self.misread_models),
        }

    def load(self, saved: SavedQuality) -> None:
        """Restore a saved state into a new object. `configure` must follow."""
        self._settings, self._read_cleanly = saved["settings"], set(saved["read_cleanly"])
        self._models = {topic: set(models) for topic, models in saved["models"].items()}
        self._suspect, self.to_read_again = set(saved["in_doubt"]), set(saved["to_read_again"])
        self.misread_models = set(saved["misread_models"])
        for caveat in saved["refusals"]:
            self._saved.setdefault(caveat.topic or "", []).append(caveat)

    def note(self, receipt: Receipt) -> None:
        topic, now = receipt.topic, self._monotonic()
        if found := receipt.findings:
            is_news = found.guessed and not (
                topic in self._findings and self._findings[topic].guessed
            )
            if is_news and self._logs:
                log.info("topic %s: %s", topic, in_words(found.guessed))
            self._findings[topic] = found
            if found.models is not None:
                self._models.setdefault(topic, set()).update(found.models)
        if not (receipt.events or receipt.rejected):
            return
        before, last = self._periods.get(topic) or (_Period(now), _Period(now))
        if (
            now > last.begun + _PERIOD_SECONDS
            or last.counted + last.rejected.total() > _PERIOD_EVENTS
        ):
            before, last = last, _Period(now)
        last.counted += receipt.events
        last.rejected += receipt.rejected
        self._periods[topic] = before, last
        self._examples.setdefault(topic, {}).update(
            (reject.reason, reject.detail) for reject in receipt.examples
        )
        if topic in self.to_read_again:
            return
        self._counted[topic] += receipt.events
        if self._counted[topic] >= _ENOUGH:
            self._saved.pop(topic, None)
        if self._counted[topic] >= CLEAN_EVENTS and topic not in self._read_cleanly:
            is_withheld = any(caveat.withholds for caveat in self._of_topic(topic))
            self._read_cleanly |= set() if is_withheld else {topic}

    def forget_evicted(self, kept: Collection[str]) -> None:
        """Forget all but the `kept` models of each topic that has had very many."""
        for models in self._models.values():
            if len(models) > 2 * MODEL_LIMIT:
                models.intersection_update(kept)

    def models(self) -> dict[str, frozenset[str]]:
        """Give the models that have had each topic's events, or for labels those of its join."""
        models = {topic: frozenset(names) for topic, names in self._models.items()}
        of_joins: dict[str | None, frozenset[str]] = {}
        for topic, source in self._inputs.items():
            named = (
                [source.reading.model] if source.reading.model and source.has_predictions else []
            )
            models[topic] = models.get(topic, frozenset()).union(named)
            of_joins[source.join] = of_joins.get(source.join, frozenset()) | models[topic]
        labels = (each for each in self._inputs.items() if not each[1].has_predictions)
        return models | {topic: of_joins[source.join] for topic, source in labels}

    def guessed(self) -> dict[str, Mapping[str, str]]:
        return {
            topic: found.guessed for topic, found in dict(self._findings).items() if found.guessed
        }

    def caveats(self) -> Iterator[Caveat]:
        """Give all topics' warnings. In a worker, another thread calls `note` meanwhile."""
        for topic in {**self._periods, **self._findings, **self._saved}:
            found = {each.code: each for each in self._of_topic(topic)}
            for caveat in (
                found | {each.code: each for each in self._saved.get(topic, ())}
            ).values():
                is_incident = topic in self._read_cleanly and caveat.withholds == "all"
                is_incident &= caveat.code not in _NEVER_THE_MODELS
                yield replace(
                    caveat, topic=topic, withholds=None if is_incident else caveat.withholds
                )

    def _refusals(self, topic: str) -> list[Caveat]:
        return [caveat for caveat in self.caveats() if caveat.topic == topic and caveat.withholds]

    def _of_topic(self, topic: str) -> Iterator[Caveat]:
        if periods := self._periods.get(topic):
            counted = sum(period.counted for period in periods)
            rejected = sum(
                (Counter(dict(period.rejected)) for period in periods), Counter[Reason]()
            )
            examples = self._examples.get(topic, {})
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
                    yield Caveat(
                        "worker_mismatch", f"{text}; give both one config file", topic=topic
                    )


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
