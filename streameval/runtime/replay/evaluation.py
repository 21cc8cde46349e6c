"""Makes one report of all the events of an input, counted as the service would count them.

A *replay* is such an input: some files, or a time range of topics. A *refusal* is a warning that
withholds numbers. A *step* is the time, or number of events, that the drift tests take at once.
"""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from functools import partial

from streameval.caveat import Caveat
from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.config.inputs import FILES
from streameval.config.option import flag, parsed, span_of
from streameval.config.targets import make_targets
from streameval.config.time_range import with_join_time
from streameval.counts.windows.calendar import Calendar
from streameval.counts.windows.span import DEFAULT_WINDOWS, Span
from streameval.counts.windows.timeline import Periods
from streameval.decode.suggest import MisreadError, Sample
from streameval.diagnostics.rejects import MAX_REJECTED
from streameval.drift.spec import UNTIMED_STEP
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.engine.spec import DEFAULT_MAX_KEPT_MODELS, EngineSpec, ModelSpec
from streameval.errors import StartError, UsageError, quote
from streameval.events.places import Places
from streameval.files.opener import Opener
from streameval.releases.unpaired import StepSpec
from streameval.runtime.advice import Command, advice
from streameval.runtime.pipeline import Pipeline
from streameval.runtime.replay.event_log import EventLog
from streameval.runtime.replay.files import FileReplay
from streameval.runtime.replay.sorting import Sorting, UnsortedError
from streameval.runtime.replay.source import Replay
from streameval.runtime.replay.topics.label_files import ConfigWithLabelFiles, LabelFiles
from streameval.runtime.replay.topics.topics import ReadTooLittleError, TopicReplay

#: A file may have one model's rows after the other's, so its comparisons keep this many steps open.
_OPEN_STEPS = 500_000
_FILES_TRIED = 20


@dataclass(frozen=True)
class Evaluation:
    """The result of `streameval evaluate`, before it is rendered in some format."""

    snapshot: Snapshot
    replay: Replay
    notes: list[str]
    #: The settings as they applied. A file without times has no time windows.
    config: Config
    #: If numbers are withheld, this suggests commands with which they would not be.
    advice: Sequence[str] = ()
    #: The events that were counted, if they were asked for.
    events: EventLog | None = None


def evaluate_files(
    config: Config,
    paths: Sequence[str],
    advance: Callable[[int], None],
    trend: bool,
    command: Command | None = None,
    keep: ExitStack | None = None,
) -> Evaluation:
    """Evaluate files, and sort their rows by time if they need it.

    `advance` is told of the bytes that are read. With `command`, a refusal comes with advice. With
    `keep`, the result has the events, whose whole rows can be read until that is closed.
    """
    config = with_join_time(config)

    def read() -> Evaluation:
        evaluate = partial(evaluate_replay, config, trend=trend, keep=keep)
        with suppress(UnsortedError):
            return evaluate(FileReplay(config, paths, opener, Sorting.CHECK))
        evaluation = evaluate(FileReplay(config, paths, opener, Sorting.SORT))
        evaluation.notes.append("the rows were not in the order of time, and were sorted")
        return evaluation

    def works(other: Config) -> bool:
        sample = FileReplay(other, paths[:_FILES_TRIED], opener, Sorting.SAMPLE)
        trial = evaluate_replay(other, sample, trend=False)
        return trial.replay.rejects.worst_ratio <= MAX_REJECTED and not trial.snapshot.refusals

    def advised(samples: Sequence[Sample]) -> list[str]:
        read = fields_of(config, config.inputs[FILES])
        return advice(command, read, samples, works) if command else []

    with ExitStack() as stack:
        opener = (keep or stack).enter_context(Opener(advance))
        try:
            evaluation = read()
        except MisreadError as error:
            raise UsageError("\n".join([str(error), *advised(error.samples)])) from None
        samples = evaluation.replay.samples if evaluation.snapshot.refusals else ()
        return replace(evaluation, advice=advised(samples))


def evaluate_topics(
    config: Config, show: Callable[[int, int], None], trend: bool, keep: ExitStack | None = None
) -> Evaluation:
    """Evaluate a time range of topics. `show` is told how many of how many offsets are done."""
    config = with_join_time(config)
    if config.reading.labels and config.has_topics:
        parts = {field.name: getattr(config, field.name) for field in fields(config)}
        config = ConfigWithLabelFiles(**parts)
    with ExitStack() as stack:
        opener = (keep or stack).enter_context(Opener(lambda _: None))
        labels = LabelFiles(config, opener) if config.reading.labels else None
        with suppress(ReadTooLittleError):
            return evaluate_replay(config, TopicReplay(config, show, labels), trend, keep)
        return evaluate_replay(config, TopicReplay(config, show, labels, in_full=True), trend, keep)


def evaluate_replay(
    config: Config, replay: Replay, trend: bool, keep: ExitStack | None = None
) -> Evaluation:
    """Count an input. With `trend`, the window `all` is split into periods even without --every."""
    periods = _periods(config)
    pipeline = Pipeline(_spec_without_eviction(config), replay.rejects)
    engine, notes = pipeline.engine, []
    targets, events = make_targets(config), None
    if keep:
        events = EventLog(keep.enter_context(tempfile.TemporaryFile()), engine.models)  # noqa: SIM115
        pipeline.places, engine.observer = Places(), events.add
    # The source needs the pipeline to read its first events, which show whether there are times.
    is_timed = replay.start(pipeline)
    if not is_timed:
        chosen = config.counting.window != DEFAULT_WINDOWS
        if chosen and any(window.seconds for window in config.windows()):
            notes.append("the events have no times, so there are no time windows")
        config = _without_times(config)
    periods = periods or (_fitted_periods(config, is_timed) if trend else None)
    engine.reconfigure(_replay_spec(config, periods, is_timed), now=0)
    engine.take_warnings()  # nothing was counted under the first settings

    try:
        for batch in replay.batches():
            pipeline.count(batch)
        replay.finish()
    except sqlite3.Error as error:
        raise StartError(f"the join's temporary file fails ({error}); free some space") from None
    if engine.rejected["too_many_models"] and config.service.max_models is None:
        raise UsageError(
            f"only {len(engine.models):,} of the models fit; check --model-field and "
            "--version-field, or raise --max-models and --max-state-size"
        )
    engine.finish()
    notes += [*replay.notes, *engine.take_warnings()]
    about_input = replay.rejects.caveats(config.service.max_rejected)
    warnings = [*replay.gaps, *about_input, *_unused_tables(config, engine)]
    guessed = {name: keys for name, keys in replay.guessed.items() if keys}
    snapshot = replace(
        pipeline.snapshot(replay.end, warnings, guessed, replay.observed),
        time=replay.time_range.end if replay.time_range else replay.end,
        timed=is_timed,
        ignored=replay.rejects.ignored.total(),
        missed_target=targets.missed,
    )
    return Evaluation(snapshot, replay, notes, config, events=events)


def _periods(config: Config) -> Periods | None:
    if (every := config.counting.every) is None:
        return None
    if str(every).strip()[-1:].isalpha():
        parse = partial(Calendar.parse, zone=config.reading.zone())
        return Periods(parsed("every", parse, str(every).strip()))
    return Periods(Calendar(parsed("every", Span.parse, every).events), by_events=True)


def _fitted_periods(config: Config, is_timed: bool) -> Periods:
    """Give periods that begin narrow, and widen to suit the input."""
    narrowest = Calendar(1, zone=config.reading.zone()) if is_timed else Calendar(10)
    return Periods(narrowest, by_events=not is_timed, fitted=True)


def _unused_tables(config: Config, engine: Engine) -> Iterator[Caveat]:
    """Warn if no [models] table of the config file applies. Some may be for other models."""
    tables = config.tables
    if tables.tables and not any(map(tables.keys_of, engine.models)):
        name = quote(next(iter(engine.models), ""))
        yield Caveat(
            "unused_setting",
            f"no [models] table applies to the model {name}; if one should, give its name "
            "with --model",
        )


def _without_times(config: Config) -> Config:
    if config.service.retire_after:
        raise UsageError(
            "--retire-after needs times, and the events have none; name them with --time-field"
        )
    periods, step = _periods(config), span_of("drift_step", config.counting.drift_step)
    by_time = {"every": periods and not periods.by_events, "drift_step": step and step.seconds}
    for name in filter(by_time.get, by_time):
        raise UsageError(
            f"{flag(name)} {getattr(config.counting, name)} needs times, and the events have none; "
            "give a number of events, or name the times with --time-field"
        )
    return replace(config, service=replace(config.service, class_window=None))


def _spec_without_eviction(config: Config) -> EngineSpec:
    """Give a spec that evicts no model, since a replay reports on finished versions too."""
    most = config.service.max_models or DEFAULT_MAX_KEPT_MODELS
    return replace(config.engine_spec, max_models=most, evicts_models=False)


def _replay_spec(config: Config, periods: Periods | None, is_timed: bool) -> EngineSpec:
    """Adapt the spec. Without times there are no time windows, and a step is so many events."""

    def step_of(span: Span) -> Span:
        return span if is_timed or span.events else Span(events=UNTIMED_STEP)

    def changed(model: ModelSpec) -> ModelSpec:
        drift = model.drift and model.drift._replace(
            is_timed=is_timed, step=step_of(model.drift.step)
        )
        windows = tuple(window for window in model.windows if is_timed or window.events)
        zone = model.zone if config.join_specs() else None  # Only a join needs a history here.
        return replace(model, periods=periods, drift=drift, windows=windows, zone=zone)

    spec = _spec_without_eviction(config)
    length = spec.steps.length if is_timed else step_of(config.counting.step()).events
    return replace(spec.mapped(changed), steps=StepSpec(length, is_timed, _OPEN_STEPS))
