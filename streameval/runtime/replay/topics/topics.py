"""A stretch of topics as the source of an evaluation. It joins no group, and stores nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from streameval.caveat import Caveat, Code
from streameval.config.config import Config
from streameval.config.stretch import Stretch, shown
from streameval.diagnostics.rejects import many_rejects, rejected_ratio
from streameval.engine.engine import Engine
from streameval.errors import StartError, UsageError
from streameval.events.findings import Findings
from streameval.events.intake import MAX_SECONDS_AHEAD
from streameval.events.times import NEVER, Interval
from streameval.join.activity import SIDES, JoinActivity
from streameval.join.stretch import StretchJoins
from streameval.kafka.protocol import Client, KafkaFaultError, Partition
from streameval.runtime.clock import Clock
from streameval.runtime.replay.rejects import Rejects, line_of
from streameval.runtime.replay.source import Account, join_summary
from streameval.runtime.replay.topics.bounds import (
    Wanted,
    find_bounds,
    held_back,
    look,
    require_readable,
)
from streameval.runtime.replay.topics.reading import Reading
from streameval.runtime.service.ordering import Release
from streameval.runtime.wiring import make_client, make_decoders
from streameval.state.join_store import SqliteEntryStore, temporary_database

_INCOMPLETE: Code = "incomplete_stretch"
#: Windows end this much before `--until`, so that a bucket which begins there is in none.
_INSTANT = 1e-6
_EVENTS_PER_MODEL, _GATHERED_EVENTS = 20_000, 500_000
_PARTITIONS_SHOWN = 12


class Topics:
    """A `Source`. `show` is told how many offsets are done, and how many there are."""

    def __init__(
        self,
        config: Config,
        show: Callable[[int, int], None],
        connect: Callable[[Config], Client] = make_client,
        clock: Clock = time,
    ) -> None:
        self._config, self._show, self._connect, self._clock = config, show, connect, clock
        self._stretch = Stretch.of(config.service, clock.time())
        self._wanted = {
            topic: Wanted.of(self._stretch, config.inputs[topic]) for topic in config.topic_list()
        }
        self._joins, self._timeout = config.join_specs(), config.service.stall_seconds()
        self._rejects, self._ignored = Rejects("event"), 0
        #: By topic.
        self._events: Counter[str] = Counter()
        self._findings: dict[str, Findings] = {}

    def start(self, engine: Engine) -> bool:
        decoders = make_decoders(self._config, engine, forgets=False)
        client, names = self._connect(self._config), list(self._wanted)
        with self._faults(), closing(client.cluster()) as cluster:
            survey = look(cluster, names)
            require_readable(survey, names)
            self._bounds = find_bounds(cluster, survey, self._wanted, self._clock.time())
        self._reading = Reading(
            client, self._clock, self._bounds, decoders, self._wanted, self._stretch.max_delay
        )
        self._times = Interval(self._stretch.since, min(self._stretch.until, self._bounds.time))
        return True  # a record has a time, if its event has none

    def count(self, engine: Engine) -> Account:
        engine.joins = StretchJoins(self._times)
        stores = {name: SqliteEntryStore(temporary_database(), name) for name in self._joins}
        engine.start_joins({name: (spec, stores[name]) for name, spec in self._joins.items()})
        with self._faults():
            for release in _gathered(self._reading.releases(self._timeout, self._show), engine):
                self._count(release, engine)
            activity = engine.joins.activity()
            gaps = list(self._gaps(activity))
        if all(model.is_empty for model in engine.models.values()):
            raise UsageError("\n".join(self._why_empty(gaps)))
        return self._account(activity, gaps)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except KafkaFaultError as error:
            raise StartError(error.advice(self._config.service.broker_list())) from None

    def _count(self, release: Release, engine: Engine) -> None:
        if release.reached is None:
            return
        batches = release.batches() if len(engine.models) > 1 else release.events
        engine.feed(batches, reached=release.reached)
        engine.add_samples(release.samples)
        # Only the joins follow the clock. A step that it closed would depend on the lots' sizes.
        engine.finish_join(release.reached)
        for receipt in release.receipts:
            self._rejects.add(receipt)
            self._events[receipt.topic] += receipt.events
            self._ignored += receipt.ignored
            if receipt.findings:
                self._findings[receipt.topic] = receipt.findings

    @property
    def _in_words(self) -> str:
        return f"from {shown(self._times.start)} to {shown(self._times.end)}"

    def _account(self, activity: JoinActivity | None, gaps: list[Caveat]) -> Account:
        names, (since, until) = list(self._wanted), self._times
        notes = [f"read {', '.join(names)} {self._in_words}"]
        if activity:
            notes += self._join_notes(activity)
        if self._ignored:
            notes.append(f"ignored by --where, or for having no event: {self._ignored:,}")
        silent = [
            f"topic {own} has no event in the stretch" for own in names if self._is_silent(own)
        ]
        rejected = self._rejects.by_topic
        held_from = min(until, max([since, *self._bounds.shortened.values()]))
        return Account(
            names=names,
            end=until - _INSTANT if until == self._stretch.until else until,
            rejects=self._rejects,
            rejected_ratio=max(rejected_ratio(self._events[own], rejected[own]) for own in names),
            ignored=self._ignored,
            join=activity,
            notes=notes + silent,
            caveats=[*gaps, *self._doubts()],
            guessed={topic: own.guessed for topic, own in self._findings.items() if own.guessed},
            stretch=self._times,
            observed=Interval(held_from, until),
            objections=silent,
        )

    def _is_silent(self, topic: str) -> bool:
        """Labels may all lie around the stretch. With none at all, every default would be given."""
        if self._config.inputs[topic].has_predictions:
            return not self._reading.sieves[topic].has_events
        return not self._events[topic]

    def _join_notes(self, activity: JoinActivity) -> Iterator[str]:
        yield join_summary(activity, has_all_predictions=False)
        if not any(own.matches or own.defaults for own in activity.models.values()):
            yield (
                "no pair falls in the stretch. --join-time prediction takes labels from after it "
                "too, and `streameval check` shows the ids of both sides"
            )

    def _doubts(self) -> Iterator[Caveat]:
        for topic, findings in self._findings.items():
            examples = (own for own in self._rejects.examples if vars(own).get("topic") == topic)
            details = {own.reason: own.detail for own in examples}
            limit, rejected = self._config.service.max_rejected, self._rejects.by_topic[topic]
            rejects = many_rejects(self._events[topic], rejected, details, limit)
            yield from (replace(own, topic=topic) for own in (*rejects, *findings.caveats))

    def _gaps(self, activity: JoinActivity | None) -> Iterator[Caveat]:
        """Each reason to think that the stretch had more events than were counted."""
        shortened, skipped = self._bounds.shortened, self._reading.progress.skipped
        service = self._config.service
        seeing = replace(service, kafka=service.kafka | {"isolation.level": "read_uncommitted"})
        uncommitted = self._connect(replace(self._config, service=seeing))
        hidden = list(held_back(uncommitted, self._bounds, self._reading.last, self._wanted))
        for topic, sieve in self._reading.sieves.items():
            texts = []
            if own := [each for each in shortened if each.topic == topic]:
                oldest = max(shortened[each] for each in own)
                what = "the stretch" if oldest >= self._times.start else "the join's horizon"
                text = (
                    f"retention has deleted the older records of {_listed(own)}, so part of "
                    f"{what} may be gone; the topic is whole only from {shown(oldest)} on"
                )
                if oldest >= self._times.start and self._has_default_label(topic):
                    text += ". Deleted labels would count as --default-label; give a later --since"
                    yield Caveat(_INCOMPLETE, text, topic=topic, withholds="all")
                else:
                    texts.append(text)
            if own := [each for each in +skipped if each.topic == topic]:
                texts.append(f"retention has overtaken the reading of {_listed(own)}")
            if own := [each for each in hidden if each.topic == topic]:
                texts.append(
                    f"an open transaction hides the later records of {_listed(own)}; "
                    "try again once it has ended"
                )
            if sieve.ahead > MAX_SECONDS_AHEAD and self._skips_records(topic):
                texts.append(
                    f"some events are {sieve.ahead:,.0f} s ahead of their records, so the first "
                    "ones may be missed; check the producer's clock and time zone"
                )
            yield from (Caveat(_INCOMPLETE, text, topic=topic) for text in texts)
        if activity and (lost := sum(activity.dropped[side, "capacity"] for side in SIDES)):
            text = f"the join's store was full, and lost {lost:,} events; raise --join-max-events"
            yield Caveat(_INCOMPLETE, text, withholds="all")

    def _has_default_label(self, topic: str) -> bool:
        """Tell whether a prediction counts even if its label in this topic is gone."""
        source = self._config.inputs[topic]
        join = self._joins.get(source.join or "")
        return source.has_labels and join is not None and join.default_label is not None

    def _skips_records(self, topic: str) -> bool:
        survey = self._bounds.survey
        starts = (pair for pair in survey.starts.items() if pair[0].topic == topic)
        return any(start.offset > survey.extents[each].low for each, start in starts)

    def _why_empty(self, gaps: list[Caveat]) -> Iterator[str]:
        names = ", ".join(self._wanted)
        if self._rejects.counts:
            yield f"{names}: no event {self._in_words} is usable"
            yield from self._rejects.summary()
        elif self._ignored:
            yield (
                f"{names}: all {self._ignored:,} messages {self._in_words} are left out by "
                "--where, or have no event"
            )
        else:
            yield f"{names}: there is no event {self._in_words}"
            yield from self._instead()
        for findings in self._findings.values():
            yield from map(str, findings.caveats)
        yield from map(str, gaps)

    def _instead(self) -> Iterator[str]:
        """What the topics have around an empty stretch."""
        for topic, sieve in self._reading.sieves.items():
            if sieve.times != NEVER:
                oldest, newest = map(shown, sieve.times)
                yield f"  those read of {topic} have their own times from {oldest} to {newest}"
            elif sieve.reject:
                yield f"  nothing later in {topic} is usable, such as\n{line_of(sieve.reject)}"
            elif self._skips_records(topic):
                yield f"  all records of {topic} are older"


def _gathered(releases: Iterable[Release], engine: Engine) -> Iterator[Release]:
    """Each model has a cost for each batch, so many models get larger ones."""
    due = Release()
    for release in releases:
        due.add(release)
        models = len(engine.models)
        if models <= 1 or not 0 < due.size < min(_GATHERED_EVENTS, _EVENTS_PER_MODEL * models):
            yield due
            due = Release()
    yield due


def _listed(partitions: list[Partition]) -> str:
    numbers = sorted(partition.number for partition in partitions)
    more = len(numbers) - _PARTITIONS_SHOWN
    text = ", ".join(map(str, numbers[:_PARTITIONS_SHOWN])) + f" and {more} more" * (more > 0)
    return f"partition{'s' * (len(numbers) > 1)} {text}"
