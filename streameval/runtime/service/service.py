"""The service's loop. One thread owns all state, and publishes a frozen status twice a second.

The *watermark* is the event time up to which all has been read. With --tallies-topic, the topic has
*tallies* in place of events: counts that workers have made, which the service only adds up.
"""

import logging
import math
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from streameval.config.config import Config
from streameval.config.reload import check_reloadable
from streameval.config.tallies import shown_group, tallies_topic
from streameval.config.targets import make_targets
from streameval.decode.receipt import Receipt
from streameval.engine.watermark import BEHIND_SECONDS
from streameval.errors import StartError, UsageError
from streameval.events.times import Interval
from streameval.export.alarm_text import log_news
from streameval.export.catalogue import Sample
from streameval.export.status import Status
from streameval.kafka.protocol import Client
from streameval.runtime.clock import Clock
from streameval.runtime.logs import set_level
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.reading.decoding import POLL_SECONDS, TallyDecoder, TopicDecoder
from streameval.runtime.reading.health import Health
from streameval.runtime.reading.ledger import LiveLedger
from streameval.runtime.reading.metadata import MetadataWatcher
from streameval.runtime.reading.ordering import BATCH_SECONDS, OrderedReader
from streameval.runtime.service.checkpoints import Checkpoints, GroupOffsets
from streameval.runtime.service.default_state import DefaultState
from streameval.runtime.service.join_stores import STORE_FAILED
from streameval.runtime.service.live import LiveTopics, WatermarkLog
from streameval.runtime.service.mirrors import MirrorGuard
from streameval.runtime.service.progress import Progress
from streameval.runtime.service.reporting import Reporter
from streameval.runtime.service.rereading import Rereading
from streameval.runtime.wiring import make_decoders
from streameval.state.store import Store
from streameval.tally.adder import TallyAdder

log = logging.getLogger(__name__)
_PUBLISH_SECONDS = 0.5
#: On a backlog, batches are gathered for so long after publishing.
_GATHER_SECONDS = 1.5
#: Unless a join's horizon is given, a topic that is behind holds the watermark back by this much.
_JOIN_HOLD_SECONDS = 7 * 86_400
#: The alert on silent workers waits as long.
_SILENT_WORKERS_SECONDS = 180
_SILENT_WORKERS = "no worker has written tallies lately; check that `streameval tally` is running"
#: Functions that read new settings. Appending takes no lock, so a signal's handler may do it.
Reloads = deque[Callable[[], Config]]


class _Setup:
    """All that follows from the settings. Making it changes nothing, and refuses bad ones."""

    def __init__(self, config: Config, pipeline: Pipeline, keep_names: Collection[str]) -> None:
        self.decoders: Mapping[str, TopicDecoder]
        if tallies := tallies_topic(config):
            self.decoders = {tallies: TallyDecoder()}
        else:
            self.decoders = make_decoders(config, pipeline, keep_names=keep_names, blocks=False)
        self.config, self.topics, self.joins = config, list(self.decoders), config.join_specs()
        self.checkpoint_seconds = config.service.checkpoint_seconds()
        self.budget, self.targets = config.budget(), make_targets(config)
        #: A topic with a wrong clock holds the watermark back by so many seconds at most.
        self.max_hold = config.horizon(default=_JOIN_HOLD_SECONDS) or BEHIND_SECONDS


class Service:
    """`streameval run`: counts live topics, saves checkpoints, and publishes its `status`.

    Each `step` reads from `LiveTopics` for a moment, gives the batch to the `Pipeline`, and does
    what has become due: a reload, reading a topic again, a checkpoint, or a new status.
    """

    def __init__(
        self,
        config: Config,
        client: Client,
        clock: Clock = time,
        batch_seconds: float = BATCH_SECONDS,
        cluster_id: str | None = None,
    ) -> None:
        """Events gather for `batch_seconds` before they are counted.

        `cluster_id` is that of an `OtherStateError`, which `step` may raise once.
        """
        service = config.service
        self.ledger = LiveLedger((), clock)
        self._pipeline = Pipeline(config.engine_spec, self.ledger)
        self.engine, self.progress = self._pipeline.engine, Progress(self.ledger.quality)
        self._setup = _Setup(config, self._pipeline, keep_names=())
        self._client, self._clock, self._batch_seconds = client, clock, batch_seconds
        self._stall_timeout = service.stall_seconds()

        self._default: DefaultState | None = None
        self._store: Store | None = None
        if service.state and service.state_dir:
            self._store = Store(Path(service.state_dir))
        elif service.state:
            self._default = DefaultState(config, cluster_id)
            self._store = self._default.store
        self._group = GroupOffsets(client, shown_group(config), self.topics)
        self.checkpoints = Checkpoints(
            self._store, self._default, self.engine, self.progress, self._group, clock
        )
        self._stores = self.checkpoints.joins
        if self._default and self.progress.positions and service.start != "window":
            log.info("--start applies only to topics that are new to it; --no-state begins anew")
        self.progress.pass_on_keep_names(self.topics)
        # The first setup has refused bad settings before the state was touched.
        if self.progress.keep_names:
            self._setup = _Setup(config, self._pipeline, self.progress.keep_names)
        mirrors = MirrorGuard(client, self.progress, self.topics, config, clock)
        self._stores.start(self.config, self._setup.joins)
        self._adder = TallyAdder(self.engine) if service.tallies_topic else None
        self._workers_log = WatermarkLog()
        self.rereading = Rereading(client, self.engine, self.progress, self.checkpoints, clock)
        self.rereading.configure(config)
        self._reporter = Reporter(self._pipeline, self.progress, self._adder)
        self._start_reading(mirrors)
        self._recoveries, self._recovered_at = 0, -math.inf
        self._is_running, self._publish_every = False, _PUBLISH_SECONDS
        #: The batches that `progress` includes, and that are not counted yet.
        self._due: list[Batch] = []
        self.reloads = Reloads(maxlen=1)
        self._is_reloaded, self._loaded_at = True, clock.time()
        self.publish()

    @property
    def config(self) -> Config:
        return self._setup.config

    @property
    def state_directory(self) -> Path | None:
        return self._store.directory if self._store else None

    @property
    def topics(self) -> list[str]:
        return self._setup.topics

    def _start_reading(self, mirrors: MirrorGuard) -> None:
        setup, client, clock = self._setup, self._client, self._clock
        self._group.topics = setup.topics
        self.ledger.keep_only(setup.topics)
        self.watcher = MetadataWatcher(client, setup.topics, setup.config, clock)
        self._reader = OrderedReader(
            client, self.progress, setup.decoders, clock, setup.max_hold, self._batch_seconds
        )
        self._source = LiveTopics(self._reader, self.watcher, self.progress, mirrors)
        self._reset_health()

    def _reset_health(self) -> None:
        brokers = self.config.service.broker_list()
        self._health = Health(brokers, self.topics, self._stall_timeout, self._clock)

    def _reload(self, read: Callable[[], Config]) -> None:
        """Go on as a restart with these settings would. If they are refused, nothing changes."""
        before = self._setup
        try:
            config = read()
            check_reloadable(before.config, config)
            setup = _Setup(config, self._pipeline, self.progress.keep_names)
            mirrors = None
            if set(setup.topics) != set(before.topics):
                mirrors = MirrorGuard(
                    self._client, self.progress, setup.topics, config, self._clock
                )
        except UsageError as error:
            log.error("the reload is refused, and the old settings stay: %s", error)
            self._is_reloaded = False
            return
        self.checkpoints.wait()
        self._setup, self._is_reloaded, self._loaded_at = setup, True, self._clock.time()
        self.rereading.configure(config)
        self._reader.drop()  # what it holds was read under the old settings
        self._reader.decoding.decoders, self._reader.max_hold = setup.decoders, setup.max_hold
        self.engine.reconfigure(config.engine_spec, self._loaded_at)
        self._stores.start(self.config, self._setup.joins)
        if mirrors:
            self.watcher.stop()
            self._start_reading(mirrors)
            if self._is_running:
                self.watcher.start()
        if config.service.log_level != before.config.service.log_level:
            set_level(config.service.log_level)
        log.info("reloaded the settings; reading %s", ", ".join(setup.topics))

    def run(self, stop: threading.Event) -> None:
        self._is_running = True
        self.watcher.start()
        try:
            while not stop.is_set():
                self.step(deadline=self.status.published + self._publish_every)
            self.close()  # not after an error: the counts might then be half-way through a batch
        except sqlite3.Error as error:
            raise StartError(STORE_FAILED % error) from None

    def step(self, deadline: float | None = None) -> None:
        """Read and count for a moment, and do what has become due.

        Events may be gathered up to a `deadline`, before which no status would show them anyway.
        """
        if self.reloads:
            self._count_due()
            self._review()
            self._reload(self.reloads.pop())
            self.publish()
        if self._default:
            self._default.claim(self.config, self.watcher.metadata)
        if self._is_waiting:
            self._clock.sleep(POLL_SECONDS)
        else:
            self._due += self._source.batches(deadline)
        if self._may_gather():
            return
        self._count_due()
        if self.ledger.quality.to_read_again:
            self._read_again()
        self.checkpoints.save_every(self._setup.checkpoint_seconds, self._source.has_backlog)
        if (begun := self._clock.monotonic()) >= self.status.published + self._publish_every:
            self.publish()
            # With very many classes publishing is slow, and must leave most time to counting.
            self._publish_every = min(max(_PUBLISH_SECONDS, 3 * (self.status.published - begun)), 5)
            self._recover()

    def close(self) -> None:
        self._count_due()
        self._reader.drop()
        self.rereading.cancel()
        self._review()
        saved = self.checkpoints.close()
        self.watcher.stop()
        if not saved:
            raise StartError("the last checkpoint failed; a restart resumes at the one before")

    @property
    def _is_waiting(self) -> bool:
        """Whether nothing may be read for now."""
        return self.rereading.holds_up or bool(self._default and not self._default.is_claimed)

    def _read_again(self) -> None:
        if self.rereading.step(self._source.metadata, self.status.snapshot):
            self._reader.drop()
            self._stores.start(self.config, self._setup.joins)
            self._reset_health()
            self._reporter.reviewed_at = -math.inf
            self.publish()

    def _may_gather(self) -> bool:
        """Tell whether the batches may wait for more, to be counted together on a backlog."""
        return (
            self._pipeline.wants_more(self._due)
            and self._clock.monotonic() < self.status.published + _GATHER_SECONDS
            and self._source.has_backlog
        )

    def _count_due(self) -> None:
        """Count the waiting batches. Until then, nothing may be saved or published."""
        if not self._due:
            return
        batch, self._due = Batch.joined(self._due), []
        if self._stores.opened:
            self.checkpoints.wait()  # the join's store shares the checkpoint's transaction
        now = self._clock.time()
        if self._adder:
            batch.receipts += self._adder.add(batch.tallies, now)
            self._workers_log.note(self._adder.workers.clock, {})
        self._stop_time_for(batch.held_topics)
        self._pipeline.count(batch, now)
        if not self._adder:  # with tallies, the watermark is that of the workers' topics
            self._advance(batch.watermark, now)
        over_limit = _as_receipts(self.engine.take_refused(), batch.receipts, self.topics[0])
        self._pipeline.record(Batch(receipts=over_limit))
        if not self._adder:
            for receipt in (*batch.receipts, *over_limit):
                self.progress.note(receipt)
        self.ledger.quality.forget_evicted(self.engine.models)

    def _stop_time_for(self, topics: Collection[str]) -> None:
        """Stop time for the joins and models of topics that can't be read for now."""
        inputs = self.config.inputs
        models = self.ledger.quality.models() if topics else {}
        self.engine.held_joins = {inputs[topic].join for topic in topics if topic in inputs}
        self.engine.held_models = {name for topic in topics for name in models.get(topic, ())}

    def _advance(self, watermark: float, now: float) -> None:
        """Move the engine's watermark. Unless a join is over its limit, stop in time to publish."""
        joins = self.engine.joins.joiners.values()
        deadline = self._clock.monotonic() + _PUBLISH_SECONDS

        def is_patient() -> bool:
            return self._clock.monotonic() < deadline or any(join.fullness > 1 for join in joins)

        settled_ends = self._stores.settled_ends() if joins else {}
        self.engine.advance(watermark, now, settled_ends, is_patient)

    def _recover(self) -> None:
        """Replace a stuck client. One may go on answering, and never fetch a partition again."""
        now = self._clock.monotonic()
        if self._health.is_stuck and now >= self._recovered_at + self._stall_timeout:
            log.error("no progress for %d s; reading on with a new client", self._health.stalled)
            self._reader.drop()
            self._recoveries, self._recovered_at = self._recoveries + 1, now

    def publish(self) -> None:
        self._count_due()
        log_news(self.engine, self.config.reading.zone())
        now = self._clock.time()  # first, so that a service that has caught up covers all of it
        progress = self.progress
        offsets = progress.offsets_of(p for p in progress.positions if p.topic in self.topics)
        workers = self._adder.workers if self._adder else None
        metadata, held = self._source.metadata, self._reader.held
        if self._is_waiting:
            # Nothing follows the metadata meanwhile, so a new partition has no position yet.
            metadata = self.watcher.metadata
            held = offsets = metadata.first_offsets() | offsets
        self._health.update(metadata, offsets, self._reader.trouble, held, workers)
        complete_until = max(self.engine.newest, self._health.complete_until)
        observed = Interval(progress.complete_since, complete_until)
        health = self._health.report(self._client, self.ledger, offsets, progress.skipped)
        health = replace(
            health,
            lag={**health.lag, **(workers.lags() if workers else {})},
            recoveries=self._recoveries,
            latest_rejects=[vars(reject) for reject in self.ledger.latest],
            last_checkpoint=self.checkpoints.last_success if self._store else None,
            checkpoint_failures=self.checkpoints.failures,
            is_saving_failed=self.checkpoints.has_failed,
            more=[
                ("config_last_reload_successful", (), int(self._is_reloaded)),
                ("config_last_reload_success_timestamp_seconds", (), self._loaded_at),
                *(_tally_gauges(self._adder, now) if self._adder else ()),
            ],
        )
        if topics := self.rereading.topics:
            again = f"reading {', '.join(sorted(topics))} again, under the new settings"
            health = replace(health, not_ready=health.not_ready or again)
        snapshot = self._reporter.snapshot(self.config, self.topics, now, observed)
        obstacles = progress.quality.all_rejected() | self._health.obstacles
        if workers and now - workers.heard_at > _SILENT_WORKERS_SECONDS:
            obstacles = {self.topics[0]: _SILENT_WORKERS} | obstacles
        snapshot = replace(snapshot, missed_target=self._setup.targets.missed, obstacles=obstacles)
        if self._reporter.is_review_due(snapshot, self._clock.monotonic()):
            self._reporter.review(snapshot, self._clock.monotonic())
        #: It is replaced whole, so any thread may read it.
        self.status: Status = Status(snapshot, health, self._clock.monotonic(), self._setup.budget)

    def _review(self) -> None:
        snapshot = self._reporter.snapshot(self.config, self.topics, self._clock.time())
        self._reporter.review(snapshot, self._clock.monotonic())


def _tally_gauges(adder: TallyAdder, now: float) -> Iterator[Sample]:
    for setting, count in adder.mismatches.items():
        yield "tally_mismatches_total", (setting,), count
    if adder.workers.ends:
        yield "tally_silence_seconds", (), round(max(0.0, now - adder.workers.heard_at), 1)


def _as_receipts(refused: Counter[str], receipts: list[Receipt], other: str) -> list[Receipt]:
    """Reject the events of models that were `refused`, since there are too many models.

    Each model is charged to the first of the receipts' topics that had it, or else to `other`.
    """
    charges = []
    for receipt in receipts:
        if refused and receipt.findings:
            models = refused.keys() & (receipt.findings.models or ())
            charges.append((receipt.topic, sum(refused.pop(model) for model in models)))
    charges.append((other, refused.total()))
    return [Receipt(topic, rejected=Counter({"too_many_models": n})) for topic, n in charges if n]
