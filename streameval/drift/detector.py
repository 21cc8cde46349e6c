"""One model's drift detector: it routes the model's events to monitors, and collects their alarms.

A `Monitor` tests some rates, its *signals*, against their normal values, its *baseline*, in short
tumbling windows called *steps*. There is one monitor for each of these:

- the *mistakes* in *pairs*, which are predictions with their true labels;
- the error rates of each *segment*, a field such as `region`;
- the *outputs*, which are predictions alone. An alarm about those is a *shift*.

An *abstention* is an event without a prediction.
"""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.bucket import Counts, deep_size, dense
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.windows.cohorts import FrozenCohorts
from streameval.counts.windows.label_delay import PROMPT_SECONDS, LabelDelay
from streameval.drift.alarm import Alarm, with_examples
from streameval.drift.corrections import Corrections
from streameval.drift.days.alarms import accepted_days, judge
from streameval.drift.days.baseline import DayBaseline
from streameval.drift.days.rates import Days, given_rates
from streameval.drift.late_labels import NO_DAYS, LateLabels, SavedLateLabels
from streameval.drift.mistakes.baseline import Baseline, origin_of, source_and_tag
from streameval.drift.mistakes.classes import Mistakes, SavedMistakes
from streameval.drift.mistakes.tags import SavedTagMistakes, TagMistakes
from streameval.drift.monitor import Monitor, SavedMonitor
from streameval.drift.outputs import TABLES, SavedShifts, Shifts, only_abstentions, with_abstentions
from streameval.drift.prompt_labels import PromptLabels
from streameval.drift.segments import SavedSegmentErrors, SegmentErrors
from streameval.drift.snapshot import DriftSnapshot, active
from streameval.drift.sortedness import Sortedness
from streameval.drift.spec import MONITORED_CLASSES, DriftSpec
from streameval.events.labels import MISSING
from streameval.events.samples import Samples
from streameval.events.times import Interval
from streameval.metrics.families.confusion import PREDICTED, SUMS
from streameval.metrics.held_out import TestSet
from streameval.parts import Part

#: A baseline is learned from labelled pairs or from outputs. In a join, outputs begin far earlier.
Stage = Literal["pairs", "outputs"]
#: An alarm comes some steps after its onset, so this many wrong events are kept as its examples.
_KEPT_SAMPLES = 200
#: The baselines of so many earlier tags are kept.
KEPT_TAGS = 5
_AnyMistakes = Mistakes | TagMistakes
_ByClass = TypeVar("_ByClass", bound=_AnyMistakes | Shifts)


class SavedDetector(TypedDict):
    """The stored form of a `Detector`."""

    #: The classes by index. The model has seen the first `met`. Only the baseline has the rest.
    names: list[str]
    met: int
    #: A multi-label model has `tags` in place of the next three.
    tags: SavedMonitor[SavedTagMistakes] | None
    baseline: Part[Baseline] | None
    #: The baseline that is being learned while `baseline` is inherited from an earlier version.
    own_baseline: Part[Baseline] | None
    mistakes: SavedMonitor[SavedMistakes] | None
    #: This is None in an older checkpoint, which was written before shifts were monitored.
    shifts: SavedMonitor[SavedShifts] | None
    segments: dict[str, SavedMonitor[SavedSegmentErrors]]
    judges_abstentions: NotRequired[bool]
    late_labels: NotRequired[SavedLateLabels | None]
    #: The baselines of earlier tags, by their places from the newest on.
    kept: NotRequired[dict[int, "SavedKept"]]


class SavedKept(TypedDict):
    """The stored form of an earlier tag's baselines, with the values of the segments then."""

    detector: SavedDetector
    values: dict[str, list[str]]
    days_since: float


class Detector:
    """Raises one model's drift alarms, with one `Monitor` for each set of signals.

    It uses the model's class indices, and further ones for classes that only its baseline has.
    """

    def __init__(self, spec: DriftSpec, index: Index, test_set: TestSet | None) -> None:
        self._classes, self._values = index.classes, index.values
        #: The model's classes when the monitors were last renumbered: their version and number.
        self._classes_version: object = None
        self._class_count = 1
        #: A cache, and the versions of the monitors that it shows.
        self._snapshot: DriftSnapshot | None = None
        self._snapshot_versions: list[object] = []
        kind = TagMistakes if index.classes.spec.multi_label else Mistakes
        mistakes = kind.first(spec, origin_of(spec.tag, test_set), test_set, index.classes)
        self._mistakes: Monitor[_AnyMistakes] = Monitor(mistakes)
        self._shifts = Monitor(Shifts(spec, self._mistakes.signals.names))
        self._segments: dict[str, Monitor[SegmentErrors]] = {}
        #: The latest wrong events. They aren't saved, unless an alarm has taken them as examples.
        self._samples: deque[Samples] = deque()
        #: Whether events without a prediction count as mistakes, as they did in the baseline.
        self._counts_abstentions = test_set is None or MISSING in test_set.classes
        #: This looks for a sorted test set, until times show that the events are a log.
        self._sortedness: Sortedness | None = Sortedness()
        #: This is there from the first pair of a join on.
        self._late: LateLabels | None = None
        #: The detectors of earlier tags, newest first, each with the time at which its days began.
        self._kept: list[tuple[Detector, float]] = []
        self._follow_segments(spec)

    @property
    def origin(self) -> str:
        """A text that identifies the settings that the baseline was made under."""
        return self._mistakes.signals.origin

    @property
    def tag(self) -> str:
        """The baseline tag that the present baseline was made under."""
        return source_and_tag(self.origin)[1]

    @property
    def earlier_tags(self) -> list[str]:
        """The tags whose baselines can be restored, newest first. One may be the empty text."""
        return [kept.tag for kept, _ in self._kept]

    @property
    def accepted_at(self) -> float:
        """In a join, when the present tag accepted a level, if it did."""
        return self._late.accepted_at if self._late else -np.inf

    @property
    def nbytes(self) -> int:
        late = self._late.corrections.nbytes + deep_size(self._late.fixed) if self._late else 0
        kept = sum(each.nbytes for each, _ in self._kept)
        return late + kept + sum(monitor.nbytes for monitor in self._monitors())

    def add_pairs(self, pairs: IndexedEvents, counts: Counts | None, in_order: bool) -> None:
        """Add labelled events, with their total `counts` if known. `in_order` means by time."""
        self._follow_classes()
        if pairs.labelled_at is not None:
            prompt, in_order = self._prompt_pairs(pairs), True
            pairs, counts = prompt, counts if len(prompt) == len(pairs) else None
            if not len(pairs):
                return
        self._note_times(pairs)
        if self._sortedness:
            self._sortedness.add_truths(pairs)
        if ignored := self._ignored_class():
            rows, classes = pairs.predicted
            abstentions = np.arange(len(pairs))[rows][classes == ignored]
            pairs, counts = pairs.take(np.delete(np.arange(len(pairs)), abstentions)), None
        if not len(pairs):
            return
        for monitor in self._segments.values():
            monitor.add(pairs, counts, in_order)
        if folding := self._folding():
            pairs = folding.events(pairs)
            counts = counts and folding.counts(self._mistakes.signals.select(counts))
        self._mistakes.add(pairs, counts, in_order)

    def correct(self, before: IndexedEvents, after: IndexedEvents) -> None:
        """Note that some pairs of a join have got other labels."""
        if not (late := self._late) or before.labelled_at is None:
            return
        rows = np.flatnonzero(before.labelled_at - before.prediction_times <= PROMPT_SECONDS)
        if len(rows):
            self._follow_classes()
            names = self._mistakes.signals.names
            late.corrections.add(before.take(rows), after.take(rows), names, self._values)
            late.corrections.limit(chain(*(each.bank.alarms() for each in self._of_pairs())))

    def judge_days(
        self, cohorts: FrozenCohorts, delay: LabelDelay, earlier: tuple[str, DayBaseline] | None
    ) -> DayBaseline | None:
        """Judge whole days, if labels are late. Return the baseline that a later version inherits.

        `earlier` has the name and the baseline of the version before this one.
        """
        self._follow_classes()
        late, mistakes = self._late_labels(), self._mistakes.signals
        late.delay, late.days, self._snapshot = delay, NO_DAYS, None
        if delay.is_late or earlier:
            names = tuple(mistakes.names)
            inherited = earlier[1].inherited(earlier[0], names) if earlier else None
            inherited = late.fixed.inherited("", names) if late.fixed else inherited
            given = given_rates(self._step_snapshot().confusion) if self._is_given else None
            days = Days(cohorts, delay, len(names))
            found = judge(days, names, self._values, mistakes.spec, given, inherited)
            late.days = found._replace(alarms=list(map(self._with_day_examples, found.alarms)))
        return late.days.baseline

    def note_abstentions(self, are_counted: bool) -> None:
        """Note whether abstentions count as wrong. If not, the baseline is learned without them."""
        signals = self._mistakes.signals
        if not are_counted:
            if signals.is_provisional and self._classes.find(MISSING) in (None, 0):
                self._counts_abstentions = False
        elif not (self._counts_abstentions or signals.is_given) and self._mistakes.has_accepted:
            self._counts_abstentions = True  # The accepted level lacks them, so it can't be used.
            for monitor in self._of_pairs():
                monitor.switch_to(monitor.signals.blank(), None)

    def add_outputs(self, events: IndexedEvents | None, abstentions: Floats) -> None:
        """Add predictions as they are made, and the times of the events that had none."""
        self._follow_classes()
        if events is None:
            outputs = only_abstentions(abstentions, self._class_count)
        else:
            self._note_times(events)
            if self._sortedness:
                self._sortedness.add_predictions(events, self._values)
            outputs = with_abstentions(events, self._classes.find(MISSING), abstentions)
        self._shifts.add(outputs, None, in_order=True)

    def add_slice(self, counts: Counts, times: Interval) -> None:
        """Hold a `tally` worker's counts of a short time range until the watermark reaches them."""
        self._follow_classes()
        if (ignored := self._ignored_class()) and SUMS in counts.tables:
            predicted = np.flatnonzero(dense(counts.tables[SUMS])[PREDICTED]).tolist()
            if predicted == [ignored]:  # A worker counts abstentions apart from other events.
                counts = counts.only(TABLES)
        for segment in self._segments.values():
            segment.add_slice(counts, times)
        counts = folding.counts(counts) if (folding := self._folding()) else counts
        self._mistakes.add_slice(counts, times)
        self._shifts.add_slice(counts, times)

    def add_samples(self, samples: Samples) -> None:
        """Keep some wrong events as examples for alarms. Call `add_pairs` with them first."""
        if (labelled_at := samples.pairs.extras.labelled_at) is not None:
            samples = samples._replace(pairs=replace(samples.pairs, time=labelled_at))
        self._samples.append(samples)
        self._give_examples([samples])
        room, kept = _KEPT_SAMPLES, deque[Samples]()
        while self._samples and room > 0:
            kept.appendleft(self._samples.pop().last(room))
            room -= len(kept[0].pairs)
        self._samples = kept

    def advance(self, watermark: float) -> bool:
        """Test the steps that the watermark has completed, and return whether anything changed."""
        self._follow_classes()
        changes = [monitor.advance(watermark) for monitor in self._monitors()]
        if any(changes):
            self._give_examples(self._samples)
        return any(changes)

    def take_overflow(self) -> bool:
        """Whether workers' counts have been tested ahead of the watermark since the last call."""
        has_overflowed = any(monitor.has_overflowed for monitor in self._monitors())
        for monitor in self._monitors():
            monitor.has_overflowed = False
        return has_overflowed

    def stop_monitoring(self, classes: Ints) -> None:
        """End the alarms of classes that are about to be evicted."""
        self._follow_classes()
        monitored = classes[classes < self._class_count]
        self._mistakes.stop(monitored)
        self._shifts.stop(monitored)

    def finish(self) -> None:
        """Close the open steps, as at the end of a file."""
        self._follow_classes()
        for monitor in self._monitors():
            monitor.close_step()
        self._give_examples(self._samples)

    def take_news(self) -> list[Alarm]:
        """Return the alarms that have started, escalated or cleared since the last call."""
        news = [alarm for monitor in self._of_pairs() for alarm in monitor.bank.news]
        if self._late:
            news = self._late.news(news, self._step_seconds, self.snapshot())
        news += self._shifts.bank.news
        for monitor in self._monitors():
            monitor.bank.news.clear()
        return [] if news and self._is_sorted else news

    def take_over(self, earlier: "Detector") -> None:
        """Keep the alarms of a detector whose baseline is given up. Its active ones end."""
        self._sortedness = None
        self._mistakes.take_over(earlier._mistakes)
        self._shifts.take_over(earlier._shifts)
        for name in self._segments.keys() & earlier._segments.keys():
            self._segments[name].take_over(earlier._segments[name])
        self._take_over_days(earlier._late)

    def change_tag(
        self, spec: DriftSpec, index: Index, remap: Remap, cohorts: FrozenCohorts | None
    ) -> float:
        """Put the baselines aside, and restore those of the new tag or accept the present level.

        Like `reconfigure`, it takes new settings. Return the time from which days are judged.
        """
        origin = origin_of(spec.tag, None).replace("traffic", source_and_tag(self.origin)[0], 1)
        aside, since = self._put_aside(), cohorts.since if cohorts else -np.inf
        kept = {each.origin: (each, days_since) for each, days_since in self._kept}
        wanted = kept.pop(origin, None)
        if any(each.signals.events for each in aside._monitors()) or aside._late:
            kept = {aside.origin: (aside, since), **kept}
        self._kept = list(kept.values())[:KEPT_TAGS]
        self.reconfigure(spec, index, remap)
        self._sortedness = self._snapshot = None
        if wanted:
            self._restore(wanted[0], spec, index)
        else:
            since = self._accept(cohorts)
        for bank in self._mistakes.banks:
            bank.signals.origin = origin
            if isinstance(bank.signals, Mistakes):  # A checkpoint must write it again.
                bank.signals.baseline_version = object()
        return wanted[1] if wanted else since

    def _accept(self, cohorts: FrozenCohorts | None) -> float:
        """Take the level of the open incident, or else the recent one, as normal."""
        alarms = active([*chain(*(monitor.bank.alarms() for monitor in self._monitors()))])
        overall = [alarm for alarm in alarms if alarm.signal == "error" and not alarm.segment]
        onset = max((alarm.onset for alarm in overall or alarms), default=-np.inf)
        _, onset = self._mistakes.signals.recent.present(
            onset, 1
        )  # The errors may have risen twice.
        for monitor in self._monitors():
            monitor.accept(onset)
        self._counts_abstentions |= not self._mistakes.has_accepted
        late = self._late
        self._take_over_days(late)
        if not (cohorts and late):
            return -np.inf
        names = tuple(self._mistakes.signals.names)
        days = Days(cohorts, late.delay, len(names))
        since, self._late_labels().fixed = accepted_days(days, late.days, names)
        self._late_labels().accepted_at = late.delay.now
        return max(since, cohorts.since)

    def _put_aside(self) -> "Detector":
        """Return a copy of the baselines, whose classes and values are known by name alone."""
        self._follow_classes()
        left_out: dict[int, Any] = {
            id(self._kept): [],
            id(self._samples): deque(),
            id(self._late): None,
        }
        aside = deepcopy(self, left_out | {id(self._classes): self._classes})
        aside._class_count, aside._snapshot = 1, None
        for monitor in aside._monitors():
            monitor.put_aside()
        if (late := self._late) and (days := late.days.baseline):
            is_own = days.is_complete and not days.inherited_from
            fixed = days if is_own else late.fixed
            aside._late = LateLabels(PromptLabels(), Corrections(), fixed, late.accepted_at)
        return aside

    def _restore(self, kept: "Detector", spec: DriftSpec, index: Index) -> None:
        """Use the baselines that were put aside. A segment that they lack keeps the present one."""
        segments, shared = {}, kept._segments.keys() & self._segments.keys()
        for name in shared:
            places = {value: place for place, value in enumerate(index.values[name])}
            targets = [places.get(value, 0) for value in kept._values[name]]
            segments[name] = IndexMap(np.array(targets), len(places))
        kept._classes, kept._classes_version = index.classes, None
        same = IndexMap(np.arange(self._class_count), self._class_count)
        kept.reconfigure(spec, index, Remap(same, segments))
        self._take_over_days(self._late)
        known, unseen = range(self._class_count), kept._mistakes.signals.names[self._class_count :]
        targets = [*known, *self._renumber(known, unseen)]
        _move(kept._mistakes, targets, self._mistakes.signals.names)
        _move(kept._shifts, targets, self._mistakes.signals.names)
        self._mistakes.switch_to(kept._mistakes.signals, kept._mistakes.successor)
        self._shifts.switch_to(kept._shifts.signals, kept._shifts.successor)
        for name in shared:
            theirs = kept._segments[name]
            self._segments[name].switch_to(theirs.signals, theirs.successor)
        self._counts_abstentions = kept._counts_abstentions
        if kept._late:
            late = self._late_labels()
            late.fixed, late.accepted_at = kept._late.fixed, kept._late.accepted_at

    def _take_over_days(self, earlier: LateLabels | None) -> None:
        """Keep the alarms of the days that another baseline has judged. The active ones end."""
        if not earlier:
            return
        for alarm in earlier.days.alarms:
            monitor = self._segments.get(alarm.segment[0]) if alarm.segment else self._mistakes
            if monitor:
                ended = replace(alarm, cleared=earlier.delay.now, ending="relearned")
                monitor.bank.keep([alarm if alarm.cleared else ended])
        # Labels are flowing already, so there is no warm-up.
        self._late = LateLabels(earlier.prompt.after_warm_up(), earlier.corrections)

    def rank_for_inheritance(self, stage: Stage) -> tuple[bool, float]:
        """Rank this baseline for a new version to inherit: whether it is usable, and how recent.

        An unfinished baseline has learned nothing since an active alarm began, so that time counts.
        """
        monitor = self._monitor_of(stage)
        alarms = active(monitor.bank.alarms()) if monitor.signals.is_provisional else []
        onsets = (alarm.onset for alarm in alarms)
        return monitor.signals.is_usable, min([monitor.now, *onsets])

    def first_waiting(self, stage: Stage) -> float:
        """Return the time of the oldest counts that wait for the watermark."""
        return min(self._monitor_of(stage).pending.slots, default=np.inf)

    def inherit(self, earlier: "Detector", name: str, stage: Stage) -> None:
        """Use the baseline of the model version `name`, unless this one has a test set."""
        self._follow_classes()
        earlier._follow_classes()
        if stage == "outputs":
            self._shifts.inherit(earlier._shifts, name, self._adopt)
            return
        if earlier._late:
            self._late_labels().prompt.warm_up = earlier._late.prompt.warm_up
        origin, monitor = self.origin, self._mistakes
        if monitor.signals.is_provisional and monitor.inherit(earlier._mistakes, name, self._adopt):
            monitor.signals.origin = origin
            self._counts_abstentions = earlier._counts_abstentions
        if self._counts_abstentions == earlier._counts_abstentions:
            for segment in self._segments.keys() & earlier._segments.keys():
                errors = self._segments[segment]
                errors.inherit(earlier._segments[segment], name, errors.signals.adopt)

    def snapshot(self) -> DriftSnapshot:
        """Return the alarms and the baseline, as the same object for as long as nothing changes."""
        self._follow_classes()
        classes = len(self._mistakes.signals.names)
        versions = [classes, *(monitor.version for monitor in self._monitors())]
        versions += [self._late.corrections.version] if self._late else []
        if not self._snapshot or self._snapshot_versions != versions:
            self._snapshot, self._snapshot_versions = self._step_snapshot(), versions
            if self._late:
                self._snapshot = self._late.shown(
                    self._snapshot, self._step_seconds, self._is_given
                )
        if self._is_sorted:
            scores = 0 * self._snapshot.scores
            return replace(self._snapshot, alarms=(), shifts=(), segment_alarms={}, scores=scores)
        return self._snapshot

    def reconfigure(self, spec: DriftSpec, index: Index, remap: Remap) -> None:
        """Go on under other settings, and with the model's new index."""
        self._follow_classes()
        self._classes, self._values = index.classes, index.values
        self._renumber(remap.classes.targets[: self._class_count].tolist())
        self._follow_segments(spec)
        for name, monitor in self._segments.items():
            if (values := remap.segments.get(name)) and not values.is_identity():
                folded = np.flatnonzero(values.targets == 0)  # Index 0 is `__other__` itself.
                monitor.stop(folded[folded > 0])
                monitor.remap(remap, values, {})
        for monitor in self._monitors():
            monitor.configure(spec)

    def dump(self) -> SavedDetector:
        baselines = [
            Part(bank.signals.baseline_version, bank.signals.baseline)
            for bank in self._mistakes.banks
            if isinstance(bank.signals, Mistakes)
        ]
        return {
            "names": list(self._mistakes.signals.names),
            "met": self._class_count,
            "tags": None if baselines else self._mistakes.dump(),
            "baseline": baselines[0] if baselines else None,
            "own_baseline": baselines[1] if len(baselines) > 1 else None,
            "mistakes": self._mistakes.dump() if baselines else None,
            "shifts": self._shifts.dump(),
            "segments": {name: monitor.dump() for name, monitor in self._segments.items()},
            "judges_abstentions": self._counts_abstentions,
            "late_labels": self._late.dump() if self._late else None,
            "kept": {
                place: {
                    "detector": kept.dump(),
                    "values": {name: list(values) for name, values in kept._values.items()},
                    "days_since": since,
                }
                for place, (kept, since) in enumerate(self._kept)
            },
        }

    def load(self, saved: SavedDetector, index: Index) -> None:
        """Restore a new detector. Its model must number the classes as it did when it was saved."""
        self._mistakes.signals.names, self._class_count = saved["names"], saved["met"]
        if monitor := saved["mistakes"] or saved["tags"]:
            self._mistakes.load(monitor)
        baselines = saved["baseline"], saved["own_baseline"]
        for bank, baseline in zip(self._mistakes.banks, baselines, strict=False):
            if baseline and isinstance(bank.signals, Mistakes):
                bank.signals.set_baseline(baseline.read())
        self._shifts.signals.names = saved["names"]
        if saved["shifts"]:
            self._shifts.load(saved["shifts"])
        for name, segment in saved["segments"].items():
            self._segments[name].load(segment)
        if self._mistakes.signals.events or self._mistakes.now > -np.inf:
            self._counts_abstentions = saved.get("judges_abstentions", True)
        if late := saved.get("late_labels"):
            self._late = LateLabels.load(late)
        for each in saved.get("kept", {}).values():
            kept = Detector(spec := DriftSpec(), index, None)
            kept._values = each["values"]
            kept._follow_segments(spec)
            kept.load(each["detector"], index)
            self._kept.append((kept, each["days_since"]))
        self._sortedness = None

    @property
    def _is_sorted(self) -> bool:
        """Whether its events are a sorted test set, in which nothing is an incident."""
        return self._sortedness is not None and self._sortedness.is_sorted

    @property
    def _is_given(self) -> bool:
        """Whether a test set gives the rates, and no other level has been accepted since."""
        return self._mistakes.signals.is_given and not self._mistakes.signals.level

    @property
    def _step_seconds(self) -> int:
        return self._mistakes.signals.spec.step.seconds or 1

    def _late_labels(self) -> LateLabels:
        if not self._late:
            has_had_pairs = self._mistakes.now > -np.inf
            self._late = LateLabels(PromptLabels(first=-np.inf if has_had_pairs else np.nan))
        return self._late

    def _prompt_pairs(self, pairs: IndexedEvents) -> IndexedEvents:
        """Return those of a join's pairs that are tested in steps, at the times of their labels."""
        assert pairs.labelled_at is not None
        late, times = self._late_labels(), pairs.labelled_at
        is_picked, starts_over = late.prompt.pick(
            times, times - pairs.prediction_times, pairs.right
        )
        for monitor in self._of_pairs() if starts_over else ():
            monitor.start_over()
        pairs = replace(pairs, time=times)
        is_whole = is_picked.all() or late.keeps_older_baseline
        return pairs if is_whole else pairs.take(np.flatnonzero(is_picked))

    def _with_day_examples(self, alarm: Alarm) -> Alarm:
        recent = [
            samples._replace(pairs=replace(samples.pairs, time=times))
            for samples in self._samples
            if (times := samples.pairs.extras.predicted_at) is not None
        ]
        return with_examples(alarm, alarm.until or np.inf, recent, self._classes)

    def _of_pairs(self) -> tuple[Monitor[Any], ...]:
        return self._mistakes, *self._segments.values()

    def _note_times(self, events: IndexedEvents) -> None:
        """Stop looking for a sorted test set once events have had more than one time."""
        if self._sortedness and self._shifts.signals.spec.is_timed:
            times = events.interval
            if times.start < times.end or self._shifts.now not in (times.end, -np.inf):
                if self._is_sorted:  # The alarms so far came from the order of the rows.
                    for monitor in self._monitors():
                        monitor.restart(monitor.signals)
                self._sortedness = None

    def _ignored_class(self) -> int | None:
        """Return the class of the abstentions, if they don't count as mistakes."""
        return None if self._counts_abstentions else self._classes.find(MISSING)

    def _monitors(self) -> tuple[Monitor[Any], ...]:
        return *self._of_pairs(), self._shifts

    def _monitor_of(self, stage: Stage) -> Monitor[_AnyMistakes] | Monitor[Shifts]:
        return self._mistakes if stage == "pairs" else self._shifts

    def _adopt(self, signals: _AnyMistakes | Shifts) -> None:
        """Move another version's signals to these class indices, adding the classes that it has."""
        occurs = np.flatnonzero(signals.occurs | signals.is_provisional)
        targets = np.zeros(len(signals.names), np.int64)
        names = [signals.names[index] for index in occurs.tolist()]
        targets[occurs] = self._renumber(range(self._class_count), names)
        signals.names = self._mistakes.signals.names
        signals.remap(IndexMap(targets, len(signals.names)))

    def _step_snapshot(self) -> DriftSnapshot:
        mistakes, successor = self._mistakes.signals, self._mistakes.successor
        names, (sums, sets) = tuple(mistakes.names), mistakes.baseline_tables()
        return DriftSnapshot(
            alarms=self._mistakes.bank.alarms(),
            shifts=self._shifts.bank.alarms(),
            segment_alarms={name: errors.bank.alarms() for name, errors in self._segments.items()},
            classes=names,
            scores=padded(self._mistakes.bank.scores, (1 + 2 * len(names),)),
            complete=not mistakes.is_provisional,
            events=int(mistakes.events),
            sums=sums,
            sets=sets,
            are_declared=bool(self._classes.spec.classes),
            inherited_from=(successor and successor.inherited_from) or None,
            tag=self.tag,
            earlier_tags=tuple(self.earlier_tags),
        )

    def _give_examples(self, samples: Sequence[Samples]) -> None:
        """Update the examples of the alarms that have been active since these samples began."""
        if samples:
            since = min(float(sample.pairs.time.min()) for sample in samples)
            give = partial(with_examples, recent=self._samples, classes=self._classes)
            for monitor in self._monitors():
                if monitor is not self._shifts and monitor.bank.amend(give, since):
                    monitor.changed()

    def _folding(self) -> Remap | None:
        """Return the remapping that folds the classes past the limit into `__other__`, if any."""
        if len(self._classes) <= MONITORED_CLASSES:
            return None
        indices = np.arange(len(self._classes))
        return Remap(IndexMap(np.where(indices < MONITORED_CLASSES, indices, 0), MONITORED_CLASSES))

    def _follow_segments(self, spec: DriftSpec) -> None:
        """Have a monitor for each of the model's segments, and for no other."""
        earlier, count = self._segments, len(self._values)
        self._segments = {}
        for name, values in self._values.items():
            monitor = earlier.get(name) or Monitor(SegmentErrors(spec, name, values, count))
            self._segments[name] = monitor
            for bank in monitor.banks:
                bank.signals.follow(values, count)

    def _follow_classes(self) -> None:
        """Make room for the classes that the model has added."""
        if self._classes_version is not self._classes.version:
            self._renumber(range(self._class_count))

    def _renumber(self, moved_to: Sequence[int], more: Sequence[str] = ()) -> list[int]:
        """Move the model's former class i to `moved_to[i]`, or to `__other__` if past the limit.

        The classes that only a baseline has follow the model's. `more` are further such classes,
        whose indices are returned.
        """
        classes, before = self._classes, self._mistakes.signals.names
        count = min(len(classes), MONITORED_CLASSES)
        names = list(map(classes.name, range(count)))
        targets = [index if index < count else 0 for index in moved_to]
        unseen: dict[str, int] = {}
        for name in (*before[self._class_count :], *more):
            if (index := classes.find(name)) is not None or len(unseen) >= MONITORED_CLASSES:
                targets.append(index if index and index < count else 0)
                continue
            if (key := classes.key_of(name)) not in unseen:
                unseen[key] = len(names)
                names.append(classes.spec.class_key(name))
            targets.append(unseen[key])
        _move(self._mistakes, targets[: len(before)], names)
        _move(self._shifts, targets[: len(before)], names)
        self._class_count, self._classes_version = count, classes.version
        return targets[len(before) :]


def _move(monitor: Monitor[_ByClass], targets: list[int], names: Sequence[str]) -> None:
    """Give a monitor's classes these new indices and names."""
    before = monitor.signals.names
    for bank in monitor.banks:
        bank.signals.names = names
    moves = IndexMap(np.array(targets), len(names))
    if not moves.is_identity() or names[: len(before)] != before:
        renamed = {old: names[target] for old, target in zip(before, targets, strict=True)}
        monitor.remap(Remap(moves), moves, renamed)
