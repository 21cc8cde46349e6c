"""Reads and decodes records, and hands them on once it is sure where they came from.

A topic that is deleted and made again raises no error: a client goes on at its old offset, in the
new topic. So what was read is held back, for some milliseconds, until a survey that began later
shows the same topic ids. Then it waits for its turn in the order of time. Whatever is held can be
dropped and read again at any time, because `Progress` moves only when events are handed on.
"""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from streameval.errors import NotYetError
from streameval.kafka.protocol import Client, KafkaFaultError, Partition, Position, Reader
from streameval.runtime.clock import Clock
from streameval.runtime.reading.condition import readable_topics
from streameval.runtime.reading.decoder import Decoder
from streameval.runtime.reading.notices import ClockLog, Trouble
from streameval.runtime.reading.reader import POLL_SECONDS, RETRY_SECONDS, DecodingReader
from streameval.runtime.reading.survey import Survey, partitions_of
from streameval.runtime.reading.watcher import Watcher
from streameval.runtime.service.moves import Moves
from streameval.runtime.service.ordering import Poll, Release
from streameval.runtime.service.pacing import IDLE_SECONDS, Pacing
from streameval.runtime.service.progress import Progress

LOT_SECONDS = 0.25
#: Partitions are paused only between lots, so lots are smaller while some run far ahead.
_LOT_EVENTS, _SMALL_LOT_EVENTS = 60_000, 20_000
_MAX_LOTS, _LINGER_LOTS = 2, 4


@dataclass
class _Lot:
    #: On the monotonic clock: when it was begun, and then when it was sealed.
    time: float
    polls: list[Poll] = field(default_factory=list)
    work: int = 0
    #: Whether the last poll had to leave messages behind.
    is_busy: bool = False
    #: When it was sealed, by the wall clock.
    read_at: float = 0
    positions: dict[Partition, Position] = field(default_factory=dict)
    stranded: dict[Partition, int | None] = field(default_factory=dict)


class Feed:
    def __init__(
        self,
        client: Client,
        watcher: Watcher,
        progress: Progress,
        moves: Moves,
        decoders: Mapping[str, Decoder],
        clock: Clock,
        lot_seconds: float,
        max_hold: float,
        patience: float = IDLE_SECONDS,
        clock_log: ClockLog | None = None,
    ) -> None:
        """A topic with a wrong clock holds event time back by `max_hold` seconds at most.

        The other partitions wait `patience` seconds for one whose messages don't arrive, and
        a quarter of that for a topic that is known to wait.
        """
        #: The survey that `progress` has been brought in line with.
        self.survey = Survey()
        #: Why all reading fails, while it does.
        self._failure: Trouble | None = None
        self._client = client
        self._watcher = watcher
        self._progress = progress
        self._moves = moves
        self._decoding = DecodingReader(decoders, clock)
        self._clock, self._lot_seconds = clock, lot_seconds
        #: Whether the positions are known to belong to the cluster and topics of `survey`.
        self._in_place = False
        self._max_hold, self._patience = max_hold, patience
        self._clock_log = clock_log or ClockLog()
        self._pacing: Pacing | None = None
        self._reading: dict[Partition, Position] = {}
        self._open = _Lot(self._clock.monotonic())
        self._sealed: deque[_Lot] = deque()
        self._retry_at = self._read_at = 0.0

    @property
    def trouble(self) -> Trouble | None:
        """Why some topics or all can't be read, while that lasts."""
        return self._failure or self._decoding.trouble()

    @property
    def held(self) -> Collection[Partition]:
        """The partitions that wait for slower ones."""
        return self._pacing.held if self._pacing else ()

    def step(self) -> Release:
        """Read for a moment. The caller must count what is returned: `progress` includes it."""
        release = Release()
        try:
            if self._watcher.survey is not self.survey:
                self.survey = self._watcher.survey
                release = self._confirm(self.survey)
            self._read()
        except KafkaFaultError as error:
            if error.topic:
                self._decoding.postpone(error.topic, error)
            else:
                self._pause(f"reading fails, and is retried: {error}", error)
            self.drop()
        except NotYetError as error:
            self._pause(str(error), error)
        return release

    def drop(self) -> None:
        """Forget all that is held. The next step reads on from `progress`."""
        self._decoding.close()
        self._pacing, self._open = None, _Lot(self._clock.monotonic())
        self._sealed.clear()

    def reconfigure(self, decoders: Mapping[str, Decoder], max_hold: float) -> None:
        """For the same topics. What is held was read under the old settings, and is read again."""
        self.drop()
        self._decoding.decoders, self._max_hold = decoders, max_hold

    def _pause(self, text: str, cause: Exception) -> None:
        self._failure = Trouble(text, isinstance(cause, NotYetError), cause=cause)
        self._retry_at = self._clock.monotonic() + RETRY_SECONDS

    def _confirm(self, survey: Survey) -> Release:
        progress = self._progress
        self._in_place = False
        if survey.problem:
            self.drop()
            return Release()
        moved = self._moves.follow(survey)
        self._in_place = True
        replaced = progress.replaced(survey)
        for topic in replaced:
            progress.restart(topic, survey)
        progress.follow(survey)
        is_reassigned = self._readable().keys() != self._reading.keys()
        if moved or replaced or (self._pacing and is_reassigned):
            self.drop()
        return self._release(self._pacing, survey) if self._pacing else Release()

    def _release(self, pacing: Pacing, survey: Survey) -> Release:
        progress, is_busy = self._progress, self._failure is not None
        stranded: dict[Partition, int | None] = {}
        while self._sealed and self._sealed[0].time < survey.asked:
            lot = self._sealed.popleft()
            pacing.add(lot.polls, lot.positions)
            is_busy |= lot.is_busy
            stranded |= lot.stranded
            self._read_at = lot.read_at
        present = self._clock.time() - (self._clock.monotonic() - survey.asked)
        held = self._decoding.held_topics(self._patience / 4)
        release = pacing.release(survey, present, is_busy, held)
        release.held_topics |= self._decoding.decoders.keys() - readable_topics(survey)
        release.held_topics |= {
            p.topic for p in partitions_of(survey.topics) - survey.extents.keys()
        }
        progress.positions |= pacing.positions
        progress.move_bookmarks(release.timestamps)
        progress.last_read |= dict.fromkeys(release.topics, self._read_at)
        if lost := stranded.keys() & survey.extents.keys():
            for partition in lost:
                progress.rescue(partition, stranded[partition], survey.extents[partition])
            self.drop()
        return release

    def _readable(self) -> dict[Partition, Position]:
        topics = readable_topics(self.survey)
        return {
            p: at for p, at in self._progress.readable(self.survey).items() if p.topic in topics
        }

    def _read(self) -> None:
        waits = self._clock.monotonic() < self._retry_at or not self._in_place
        if not self._pacing and not waits:
            self._begin()
        reader, lot = self._decoding.reader, self._open
        if waits or not (reader and self._pacing) or len(self._sealed) >= _MAX_LOTS:
            self._clock.sleep(0.005 if self._sealed else POLL_SECONDS)
            return
        for poll in self._decoding.poll(self._pacing.paused):
            lot.polls.append(poll)
            lot.work += max(poll.delivery.messages, poll.delivery.work)
        lot.is_busy = self._decoding.is_busy
        if self._failure and (lot.polls or not any(self._progress.lags(self.survey).values())):
            self._failure = None
        most = _LOT_EVENTS if self._pacing.is_even else _SMALL_LOT_EVENTS
        if lot.work >= most or self._clock.monotonic() >= lot.time + self._lot_seconds:
            self._seal(reader)

    def _begin(self) -> None:
        self._reading = self._readable()
        if self._reading:
            self._decoding.open(self._client.reader(self._reading))
            linger = _LINGER_LOTS * self._lot_seconds
            self._pacing = Pacing(
                self._reading, self._max_hold, linger, self._clock_log, self._patience
            )

    def _seal(self, reader: Reader) -> None:
        lot, self._open = self._open, _Lot(self._clock.monotonic())
        lot.positions, lot.stranded = self._decoding.positions(), reader.stranded()
        if lot.positions != self._reading or lot.stranded or lot.polls:
            self._reading = lot.positions
            lot.time, lot.read_at = self._clock.monotonic(), self._clock.time()
            self._sealed.append(lot)
            self._watcher.hurry()
