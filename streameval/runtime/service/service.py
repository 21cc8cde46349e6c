"""The service's loop. One thread owns all state, and publishes a frozen status twice a second."""

import logging
import math
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streameval.caveat import Caveat
from streameval.config.config import Config
from streameval.config.inputs import named_paths
from streameval.config.reload import check_reloadable
from streameval.config.tallies import shown_group, tallies_topic
from streameval.config.targets import make_targets
from streameval.decode.receipt import Receipt, all_rejected
from streameval.diagnostics.rejects import only_rejects
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.engine.watermark import BEHIND_SECONDS
from streameval.errors import StartError, UsageError
from streameval.events.raw import AMOUNTS, LABELS, Field
from streameval.events.times import Interval
from streameval.export.alarm_text import log_news
from streameval.export.catalogue import Sample
from streameval.export.gauges.budget import Budget
from streameval.export.guesses import model_lines
from streameval.export.rules.targets import Targets
from streameval.export.status import Status
from streameval.join.spec import JoinSpec
from streameval.kafka.protocol import Client
from streameval.runtime.clock import Clock
from streameval.runtime.logs import set_level
from streameval.runtime.reading.condition import Condition
from streameval.runtime.reading.decoder import Decoder, TallyDecoder
from streameval.runtime.reading.ledger import Ledger
from streameval.runtime.reading.notices import ClockLog
from streameval.runtime.reading.pipeline import pipeline_of
from streameval.runtime.reading.quality import CaveatLog
from streameval.runtime.reading.reader import POLL_SECONDS
from streameval.runtime.reading.rewind import first_rewind
from streameval.runtime.reading.watcher import Watcher
from streameval.runtime.service.arrivals import Arrivals
from streameval.runtime.service.checkpoints import Checkpoints
from streameval.runtime.service.default_state import DefaultState
from streameval.runtime.service.feed import LOT_SECONDS, Feed
from streameval.runtime.service.group import GroupOffsets
from streameval.runtime.service.moves import Moves
from streameval.runtime.service.ordering import Release
from streameval.runtime.service.progress import Progress
from streameval.runtime.service.rereading import Rereading
from streameval.runtime.service.stores import STORE_FAILED, Stores
from streameval.runtime.wiring import make_decoders
from streameval.state.store import Store
from streameval.tally.adder import TallyAdder

log = logging.getLogger(__name__)
_PUBLISH_SECONDS, _GATHER_SECONDS = 0.5, 1.5
_EVENTS_PER_MODEL, _GATHERED_EVENTS, _BACKLOG_MESSAGES = 20_000, 500_000, 10_000
#: For each model.
_JUDGE_SECONDS = 0.1
_COMPARED_FIELDS = (
    *LABELS,
    Field.TIME,
    Field.MODEL,
    Field.VERSION,
    Field.CHALLENGER,
    Field.SCORE,
    Field.CONFIDENCE,
    *AMOUNTS,
)
#: Each gives new settings. Appending takes no lock, so a signal's handler may do it.
Reloads = deque[Callable[[], Config]]


class _Plan(NamedTuple):
    """All that follows from the settings. Making it changes nothing, and refuses bad ones."""

    config: Config
    topics: list[str]
    joins: dict[str, JoinSpec]
    decoders: Mapping[str, Decoder]
    budget: Budget
    checkpoint_seconds: int
    targets: Targets

    @classmethod
    def of(cls, config: Config, engine: Engine, keep_names: Collection[str] = ()) -> "_Plan":
        tallies = tallies_topic(config)
        decoders = (
            {tallies: TallyDecoder()}
            if tallies
            else make_decoders(config, engine, keep_names=keep_names, blocks=False)
        )
        joins, seconds = config.join_specs(), config.service.checkpoint_seconds()
        return cls(
            config, list(decoders), joins, decoders, config.budget(), seconds, make_targets(config)
        )

    @property
    def max_hold(self) -> float:
        return self.config.horizon or BEHIND_SECONDS


class Service:
    def __init__(
        self,
        config: Config,
        client: Client,
        clock: Clock = time,
        lot_seconds: float = LOT_SECONDS,
        cluster_id: str | None = None,
    ) -> None:
        """Events gather for `lot_seconds` before they are counted.

        `cluster_id` is that of an `OtherStateError`, which `step` may raise once.
        """
        service = config.service
        self.engine = Engine(config.engine_spec)
        self._plan = plan = _Plan.of(config, self.engine)
        self.ledger = Ledger(self.topics, clock)
        self.progress = Progress(self.ledger.quality)
        self._client, self._clock, self._lot_seconds = client, clock, lot_seconds
        self._stall_timeout = service.stall_seconds()

        self._default_state: DefaultState | None = None
        self._store: Store | None = None
        if service.state and service.state_dir:
            self._store = Store(Path(service.state_dir))
        elif service.state:
            self._default_state = DefaultState(config, cluster_id)
            self._store = self._default_state.store
        self._group = GroupOffsets(client, shown_group(config), self.topics)
        self.checkpoints = Checkpoints(
            self._store, self.engine, self.progress, self._group.offer, clock
        )
        if self._default_state and self.progress.positions and service.start != "window":
            log.info("--start applies only to topics that are new to it; --no-state begins anew")
        # The first plan has refused bad settings before the state was touched.
        if keep_names := self.progress.pass_on_names(self.topics):
            self._plan = plan = _Plan.of(config, self.engine, keep_names)
        moves = self._moves(plan)
        self._stores = Stores(self._store, self.engine, self.progress, clock)
        self._start_joins()
        self._adder = TallyAdder(self.engine) if service.tallies_topic else None
        self._workers_log = ClockLog()
        self.rereading = Rereading(client, self.engine, self.progress, self._stores, clock)
        self.rereading.configure(config)
        self._caveat_log, self._judged_at, self._guesses = CaveatLog(), -math.inf, set[str]()
        self._arrivals = Arrivals()
        self._start_reading(moves)
        self._recoveries, self._recovered_at = 0, -math.inf
        self._is_running, self._due, self._publish_every = False, Release(), _PUBLISH_SECONDS
        self.reloads = Reloads(maxlen=1)
        self._is_reloaded, self._loaded_at = True, clock.time()
        self.publish()

    @property
    def config(self) -> Config:
        return self._plan.config

    @property
    def state_directory(self) -> Path | None:
        return self._store.directory if self._store else None

    @property
    def topics(self) -> list[str]:
        return self._plan.topics

    def _moves(self, plan: _Plan) -> Moves:
        service = plan.config.service
        # Only a state that the user has named can be swapped for another. So no other stops.
        may_resume = service.resume_by_time or not (service.state and service.state_dir)
        of_tallies = service.tallies_topic is not None
        return Moves(self._client, self.progress, plan.topics, of_tallies, may_resume, self._clock)

    def _start_joins(self) -> None:
        self._stores.start(self.config, self._plan.joins)
        self.checkpoints.flush_join = self._stores.flush if self._stores.opened else None

    def _start_reading(self, moves: Moves) -> None:
        plan, client, clock = self._plan, self._client, self._clock
        self.watcher = Watcher(client, plan.topics, first_rewind(plan.config, clock.time()), clock)
        self._feed = Feed(
            *(client, self.watcher, self.progress, moves, plan.decoders),
            *(clock, self._lot_seconds, plan.max_hold),
        )
        self._judge_health_anew()

    def _judge_health_anew(self) -> None:
        brokers = self.config.service.broker_list()
        self._condition = Condition(brokers, self.topics, self._stall_timeout, self._clock)

    def _reload(self, read: Callable[[], Config]) -> None:
        """Go on as a restart with these settings would. If they are refused, nothing changes."""
        before = self._plan
        try:
            config = read()
            check_reloadable(before.config, config)
            plan = _Plan.of(config, self.engine, self.progress.keep_names)
            moves = self._moves(plan) if set(plan.topics) != set(before.topics) else None
        except UsageError as error:
            log.error("the reload is refused, and the old settings stay: %s", error)
            self._is_reloaded = False
            return
        self.checkpoints.wait()
        self._plan, self._is_reloaded, self._loaded_at = plan, True, self._clock.time()
        self.rereading.configure(config)
        self._feed.reconfigure(plan.decoders, plan.max_hold)
        self.engine.reconfigure(config.engine_spec, self._loaded_at)
        self._start_joins()
        if moves:
            self.watcher.stop()
            self._group.topics = plan.topics
            self.ledger.follow(plan.topics)
            self._start_reading(moves)
            if self._is_running:
                self.watcher.start()
        if config.service.log_level != before.config.service.log_level:
            set_level(config.service.log_level)
        log.info("reloaded the settings; reading %s", ", ".join(plan.topics))

    def run(self, stop: threading.Event) -> None:
        self._is_running = True
        self.watcher.start()
        try:
            while not stop.is_set():
                self.step()
            self.close()  # not after an error: the counts might then be half-way through a batch
        except sqlite3.Error as error:
            raise StartError(STORE_FAILED % error) from None

    def step(self) -> None:
        """Read and count for a moment, and do what has become due."""
        if self.reloads:
            self._count_due()
            self._judge(self._snapshot(self._clock.time()))
            self._reload(self.reloads.pop())
            self.publish()
        if self._default_state:
            self._default_state.follow(self.config, self.watcher.survey)
        if self._is_waiting:
            self._clock.sleep(POLL_SECONDS)
        else:
            self._due.add(self._feed.step())
        if self._may_gather():
            return
        self._count_due()
        if self.rereading.topics:
            self._read_again()
        self.checkpoints.save_every(self._plan.checkpoint_seconds)
        if (begun := self._clock.monotonic()) >= self.status.published + self._publish_every:
            self.publish()
            # With very many classes it takes long, and must leave most of the time to counting.
            self._publish_every = min(max(_PUBLISH_SECONDS, 3 * (self.status.published - begun)), 5)
            self._recover()

    def close(self) -> None:
        self._count_due()
        self._feed.drop()
        self.rereading.cancel()
        self._judge(self._snapshot(self._clock.time()))
        saved = self.checkpoints.close()
        self._group.close()
        self.watcher.stop()
        if not saved:
            raise StartError("the last checkpoint failed; a restart resumes at the one before")

    @property
    def _is_waiting(self) -> bool:
        return self.rereading.holds_up or bool(self._store and not self._store.may_write)

    def _read_again(self) -> None:
        self.checkpoints.wait()
        if self.rereading.step(self._feed.survey, self.status.snapshot):
            self._feed.drop()
            self._start_joins()
            self._judge_health_anew()
            self._judged_at = -math.inf
            self.publish()

    def _may_gather(self) -> bool:
        """Each model has a cost for each batch. So on a backlog, many models get larger ones."""
        models, size = len(self.engine.models), self._due.size
        return (
            models > 1
            and 0 < size < min(_GATHERED_EVENTS, _EVENTS_PER_MODEL * models)
            and self._clock.monotonic() < self.status.published + _GATHER_SECONDS
            and sum(self.progress.lags(self._feed.survey).values()) > _BACKLOG_MESSAGES
        )

    def _count_due(self) -> None:
        """Until this is done, `progress` is ahead of the counts: nothing may be saved or told."""
        release, self._due = self._due, Release()
        if release.reached is None:
            return
        batches = release.batches() if len(self.engine.models) > 1 else release.events
        if self._stores.opened:
            self.checkpoints.wait()  # the join's store shares the checkpoint's transaction
        now, receipts = self._clock.time(), release.receipts
        if self._adder:
            receipts += self._adder.add(release.tallies, now)
            self._workers_log.note(self._adder.workers.clock, {})
        self._hold(release.held_topics)
        self.engine.feed(batches, all_rejected(receipts), now, release.reached)
        self.engine.add_samples(release.samples)
        if not self._adder:  # a reader's clock is that of the workers' topics
            self._advance(release.reached, now)
        receipts += _of_refusals(self.engine.take_refused(), receipts, self.topics[0])
        for receipt in receipts:
            self.ledger.note(receipt)
            if not self._adder:
                self.progress.note(receipt)
        self.ledger.quality.forget_evicted(self.engine.models)

    def _hold(self, topics: Collection[str]) -> None:
        inputs, models = self._plan.config.inputs, self.ledger.quality.models() if topics else {}
        self.engine.held_joins = {inputs[topic].join for topic in topics if topic in inputs}
        self.engine.held_models = {name for topic in topics for name in models.get(topic, ())}

    def _advance(self, reached: float, now: float) -> None:
        joins, deadline = (
            self.engine.joins.joiners.values(),
            self._clock.monotonic() + _PUBLISH_SECONDS,
        )

        def is_patient() -> bool:
            return self._clock.monotonic() < deadline or any(own.fullness > 1 for own in joins)

        self.engine.advance(reached, now, self._stores.settled_ends(), is_patient)

    def _recover(self) -> None:
        """A client may go on answering, and yet never fetch some partition again."""
        now = self._clock.monotonic()
        if self._condition.is_stuck and now >= self._recovered_at + self._stall_timeout:
            log.error("no progress for %d s; reading on with a new client", self._condition.stalled)
            self._feed.drop()
            self._recoveries, self._recovered_at = self._recoveries + 1, now

    def publish(self) -> None:
        self._count_due()
        log_news(self.engine)
        now = self._clock.time()  # first, so that a service that has caught up covers all of it
        progress, condition = self.progress, self._condition
        offsets = {p: at.offset for p, at in progress.positions.items() if p.topic in self.topics}
        workers = self._adder.workers if self._adder else None
        feed = self._feed
        survey, held = (
            (self.watcher.survey, offsets) if self._is_waiting else (feed.survey, feed.held)
        )
        condition.update(survey, offsets, self._feed.trouble, held, workers)
        complete_until = max(self.engine.newest, condition.complete_until)
        observed = Interval(progress.complete_since, complete_until)
        pipeline = pipeline_of(self._client, condition, self.ledger, offsets, progress.skipped)
        pipeline = replace(
            pipeline,
            lag={**pipeline.lag, **(workers.lags() if workers else {})},
            recoveries=self._recoveries,
            latest_rejects=[vars(reject) for reject in self.ledger.latest],
            last_checkpoint=self.checkpoints.last_success if self._store else None,
            checkpoint_failures=self.checkpoints.failures,
            is_saving_failed=self.checkpoints.has_failed,
            more=[
                ("config_last_reload_successful", (), int(self._is_reloaded)),
                ("config_last_reload_success_timestamp_seconds", (), self._loaded_at),
                *(_reader_samples(self._adder, now) if self._adder else ()),
            ],
        )
        if topics := self.rereading.topics:
            again = f"reading {', '.join(sorted(topics))} again, under the new settings"
            pipeline = replace(pipeline, not_ready=pipeline.not_ready or again)
        snapshot = self._snapshot(now, observed)
        # With many models, working out their caveats takes too long to do it each time.
        if self._clock.monotonic() >= self._judged_at + _JUDGE_SECONDS * len(snapshot.counted):
            self._judge(snapshot)
        #: Replaced whole, so any thread may read it.
        self.status: Status = Status(snapshot, pipeline, self._clock.monotonic(), self._plan.budget)

    def _snapshot(self, now: float, observed: Interval | None = None) -> Snapshot:
        snapshot = self.engine.snapshot(now, observed)
        return replace(
            snapshot,
            arrivals=self._arrivals.note(snapshot),
            missed_target=self._plan.targets.missed,
            ignored=sum(self.ledger.ignored.values()),
            source_caveats=list(self._source_caveats()),
            models_of=self.ledger.quality.models(),
            guessed=self.ledger.quality.guessed(),
        )

    def _source_caveats(self) -> Iterator[Caveat]:
        config = self.config

        def named(topic: str) -> dict[str, str]:
            reading = config.inputs[topic].reading if topic in config.inputs else config.reading
            return {
                str(name): path for name, path in named_paths(reading, *_COMPARED_FIELDS).items()
            }

        recent = list(self.ledger.quality.caveats())
        yield from recent
        rejecting = {own.topic for own in recent if own.code == "many_rejects"}
        for topic in sorted(set(self.topics) - rejecting - self.rereading.topics):
            if self.progress.has_counted.get(topic) is False:
                yield only_rejects(topic)
        if self._adder:
            yield from self.ledger.quality.mismatches(named)
            yield from self._adder.caveats.values()

    def _judge(self, snapshot: Snapshot) -> None:
        """Log what is new among the caveats and guesses, and remember what is in doubt."""
        self._judged_at = self._clock.monotonic()
        self._caveat_log.note(snapshot.caveats, self._judged_at)
        self.ledger.quality.note_caveats(snapshot.caveats)
        for line in sorted(set(model_lines(snapshot)) - self._guesses):
            self._guesses.add(line)
            log.info("%s", line)


def _reader_samples(adder: TallyAdder, now: float) -> Iterator[Sample]:
    for setting, count in adder.misfits.items():
        yield "tally_mismatches_total", (setting,), count
    if adder.workers.ends:
        yield "tally_silence_seconds", (), round(max(0.0, now - adder.workers.heard_at), 1)


def _of_refusals(refused: Counter[str], receipts: list[Receipt], other: str) -> list[Receipt]:
    """Charge each refused model's events to a topic that has had them, or else to `other`."""
    found = []
    for receipt in receipts if refused else ():
        models = (receipt.findings and receipt.findings.models) or ()
        found.append((receipt.topic, sum(map(refused.pop, refused.keys() & models))))
    found.append((other, refused.total()))
    return [Receipt(topic, rejected=Counter({"too_many_models": n})) for topic, n in found if n]
