"""Reads files as one stream of validated events, and settles each row's time.

Rows without a time get that of the row before. If the first rows have none, the stream is not
*timed*, and each event's number stands for its time. *Origins* are the events' line numbers.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from streameval.arrays import Floats, Ints
from streameval.caveat import Caveat, Findings
from streameval.config.config import Config
from streameval.config.fields import (
    diagnostics_of,
    fields_of,
    same_ids_of,
    shown_fields,
    source_settings_of,
)
from streameval.config.inputs import FILES
from streameval.config.time_range import in_words
from streameval.decode.fields import SAMPLED_ID
from streameval.decode.suggest import MisreadError, Sample
from streameval.drift.spec import UNTIMED_STEP
from streameval.errors import UsageError
from streameval.events import times
from streameval.events.events import Events
from streameval.events.models import DEFAULT_MODEL
from streameval.events.places import mark, places_of
from streameval.events.raw import ABSENT, Column, Field, RawColumns
from streameval.events.samples import Example, Samples, bounded, sampled_rows
from streameval.files.dates import are_day_numbers, with_dates
from streameval.files.opener import WORKBOOK_MARKS, Opener, shown_name
from streameval.files.reader import read_file
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.sorting import Sorting, if_sorted, in_order, with_examples
from streameval.runtime.replay.source import Rejects
from streameval.runtime.replay.whole_rows import Found, RowPicker
from streameval.runtime.wiring import make_dialect

#: Examples for alarms are picked for each minute. Without times, so many events stand for one.
_UNTIMED_MINUTE = 6 * UNTIMED_STEP
#: Rows that are out of order by less than this, or than --drift-step, need no sorting.
_SLACK_SECONDS = 10
#: Fewer rows without a time than this are accidents.
_SEVERAL = 10
_FIRST_YEAR = 366 * 86_400
_IN_1970 = (
    "its times are small numbers, read as seconds since 1970; if they are none, add --no-times"
)
_NAMES_SHOWN = 3
_FAR_FUTURE = 9e10  # in seconds; any larger number would be read as milliseconds


class FileStream:
    """A `Source` that reads files one after the other, and gives every row a time.

    A batch's first `Events` has each row that is counted. Any others are of other kinds.
    """

    def __init__(
        self,
        config: Config,
        pipeline: Pipeline,
        side: str,
        rejects: Rejects,
        opener: Opener,
        seen: set[Column],
        sorting: Sorting,
    ) -> None:
        #: Whether the first events have times. If not, the events' numbers stand for times.
        self.timed: bool | None = None
        #: What the user should be told, each thing once.
        self.notes: dict[str, None] = {}
        #: The key of these files in `config.inputs`, which tells predictions from labels.
        self.side, source = side, config.inputs[side]
        self._config, self._rejects = config, rejects
        self._fields = fields_of(config, source)
        if source.join is None and any(model.drift for model in config.engine_spec.every):
            self._fields = replace(self._fields, shown=shown_fields(source.reading))
        self._settings = source_settings_of(config, source, DEFAULT_MODEL)
        self._diagnostics = diagnostics_of(config, source, seen, forgets=False)
        self._same_ids = same_ids_of(config).get(side)
        self._caveats: dict[str, Caveat] = {}
        self._first_events: Sequence[Mapping[str, Any]] = ()
        self._opener, self._pipeline, self._sorting = opener, pipeline, sorting
        #: The time of the newest event.
        self.newest = 0.0
        self._last_time: float | None = None
        #: The rows without a time whose place in the file doesn't tell it either.
        self._undated = 0
        self._zone = source.reading.zone()
        #: The times of all rows so far, and how many rows were outside the wanted times.
        self._times, self._unwanted = times.NEVER, 0

    def open(self, paths: Sequence[str], wanted: times.Interval | None = None) -> None:
        """Read up to the `first` events, which settle whether the stream is `timed`.

        Rows outside the `wanted` times are passed over. With those, predictions must have times.
        """
        self._paths = paths
        self._wanted, self.name = wanted, ", ".join(map(shown_name, paths[:_NAMES_SHOWN]))
        batches = self._read(paths)
        first = next(batches)
        self.first, self._unsorted = first.events[0], chain([first], batches)

    def batches(self) -> Iterator[Batch]:
        if self.timed and self._sorting is Sorting.SORT:
            return in_order(self._unsorted)
        if self.timed and self._sorting is Sorting.CHECK:
            return if_sorted(self._unsorted, self._config.counting.step().seconds or _SLACK_SECONDS)
        return self._unsorted

    @property
    def samples(self) -> list[Sample]:
        return [Sample(self._first_events)]

    def findings(self) -> Findings:
        """Give the guesses, and the warnings other than about rejects, once all has been read."""
        found = self._diagnostics.findings(self._caveats.values())
        caveats = [*found.caveats, *(self._same_ids.caveats() if self._same_ids else ())]
        share = self._undated / (self._rejects.valid[self.side] + self._unwanted)
        if self._undated >= _SEVERAL and share > self._config.service.max_rejected:
            text = (
                f"{self._undated:,} rows have no time, and the rows around them don't tell it; "
                "add --no-times to ignore all times, or to give each that of the row before it, "
                f"--max-rejected {min(1, math.ceil(100 * share) / 100):g}"
            )
            caveats.append(Caveat("doubtful_times", text, withholds="all"))
        return found._replace(caveats=caveats)

    def empty_range(self) -> UsageError:
        """Make the error for a time range without events, which tells what times there are."""
        return UsageError(
            f"{self.name}: no row is within --since and --until; "
            f"the times go {in_words(self._times, self._zone)}"
        )

    def read_again(self, picker: RowPicker) -> Iterator[Found]:
        """Give the whole rows that are wanted, and stop after the last of them."""
        fields, dialect = replace(self._fields, whole=True, shown=None), make_dialect(self._config)
        for number, path in enumerate(self._paths):
            if not picker.wants(self._source_number(number)):
                continue
            with self._opener.open(path) as source:
                place = partial(_file_and_row, shown_name(path))
                for raw in read_file(source, fields, dialect, self._opener.advance):
                    yield from picker.pick(raw, self._places_of(number, raw), fields, place)
                    if picker.is_done:
                        return

    def _source_number(self, file: int) -> int:
        assert self._pipeline.places
        return self._pipeline.places.number((self.side, file))

    def _places_of(self, file: int, raw: RawColumns) -> Ints:
        rows = raw.origins if raw.value_numbers is None else raw.value_numbers
        return places_of(self._source_number(file), rows)

    def _marked(self, file: int, raw: RawColumns) -> RawColumns:
        mark(raw, self._places_of(file, raw), Field.PREDICTION in self._fields.labels)
        return raw

    def _read(self, paths: Sequence[str]) -> Iterator[Batch]:
        """Give batches as the rows come, from the first with an event. Having none is an error."""
        dialect = make_dialect(self._config)
        for number, path in enumerate(paths):
            with self._opener.open(path) as source:
                batches = read_file(source, self._fields, dialect, self._opener.advance)
                if self._pipeline.places:
                    batches = map(partial(self._marked, number), batches)
                if self._config.reading.times:
                    are_days = partial(self._are_days, source.head.startswith(WORKBOOK_MARKS))
                    batches = with_dates(batches, are_days, dialect)
                for raw in islice(batches, 1 if self._sorting is Sorting.SAMPLE else None):
                    self._first_events = self._first_events or raw.first_events
                    yield from self._validate(shown_name(path), raw)
        if self._rejects.valid[self.side]:
            return
        names = ", ".join(map(shown_name, paths))
        if self._rejects.rejected_in(self.side):
            lines = [f"{names}: no row is usable", *self._rejects.summary()]
            lines += map(str, self._diagnostics.findings(self._caveats.values()).caveats)
            raise MisreadError("\n".join(lines), self.samples)
        ignored = self._rejects.ignored.total()
        if ignored and self._config.inputs[self.side].reading.where:
            raise UsageError(f"{names}: none of the {ignored:,} rows matches --where")
        if self._unwanted:
            raise self.empty_range()
        raise UsageError(f"{names}: there are no rows, only a header or an empty list")

    def _are_days(self, is_spreadsheet: bool, raw: RawColumns) -> bool:
        """After a file whose times are small numbers, those of the next are seconds too."""
        follows_seconds = (self._last_time or _FIRST_YEAR) < _FIRST_YEAR
        return not follows_seconds and are_day_numbers(self._fields, is_spreadsheet, raw)

    def _validate(self, name: str, raw: RawColumns) -> Iterator[Batch]:
        now = time.time()
        for side in self._fields.labels:  # a prediction may be left to its score
            if side not in raw.columns:
                raw.columns[side] = [ABSENT] * len(raw)
        if not self._config.reading.times:
            raw.columns.pop(Field.TIME, None)
        self._diagnostics.note(raw)
        self._caveats |= {caveat.code: caveat for caveat in raw.caveats}
        before = self._last_time
        seconds = self._fill_times(name, raw, now)
        timed = seconds is not None
        if self._wanted and seconds is not None:
            raw = self._wanted_rows(raw, self._wanted, seconds, before, now)
        elif self._wanted and len(raw) and self.side == FILES:
            raise UsageError(
                "--since and --until need times, and the rows have none; "
                + (
                    "name them with --time-field"
                    if self._config.reading.times
                    else "drop --no-times"
                )
            )
        ids = raw.columns.pop(SAMPLED_ID, None)
        check = partial(self._pipeline.check, settings=self._settings, now=now)
        checked = check(raw)
        if self._same_ids:
            self._same_ids.note(raw, ids, check)
        kinds, origins = checked.events, checked.origins
        earlier = self._rejects.valid[self.side]
        self._rejects.add_rows(self.side, name, checked, raw.advice)
        if not (earlier or len(kinds[0])) or (self._wanted and not len(raw)):
            return
        if not timed:
            kinds = self._numbered(kinds, origins, earlier)
        self.timed, self.newest = timed, float(kinds[0].time.max(initial=self.newest))
        batch = Batch(list(kinds))
        if self._fields.shown:
            self._add_samples(batch, bounded(name), raw, origins)
        yield batch

    def _wanted_rows(
        self,
        raw: RawColumns,
        wanted: times.Interval,
        seconds: Floats,
        before: float | None,
        now: float,
    ) -> RawColumns:
        """Keep the rows of the wanted times. A line without a valid time goes with the row before.

        `before` is the last valid time of the earlier batches.
        """
        is_valid = (seconds >= 0) & (seconds <= now + times.MAX_SECONDS_AHEAD)
        valid, lines = seconds[is_valid], raw.origins[is_valid]
        if len(valid):
            self._times = self._times.including(times.Interval(valid.min(), valid.max()))
        if before is None:
            before = valid[0] if len(valid) else wanted.start
        verdicts = wanted.holds(np.append(before, valid))

        def are_wanted(origins: Any) -> Any:
            return verdicts[lines.searchsorted(origins, "right")]

        # One line of JSON may have several events, so a row goes by its own time if it can.
        is_wanted = wanted.holds(seconds)
        is_wanted[~is_valid] = are_wanted(raw.origins[~is_valid])
        self._unwanted += int(np.count_nonzero(~is_wanted))
        return replace(
            raw if is_wanted.all() else raw.take(np.flatnonzero(is_wanted)),
            invalid=[(line, problem) for line, problem in raw.invalid if are_wanted(line)],
            ignored=list(filter(are_wanted, raw.ignored)),
        )

    def _numbered(self, kinds: list[Events], origins: list[Ints], earlier: int) -> list[Events]:
        """Give the events their numbers as times. One of another kind has that of its row."""
        numbers = [np.arange(1, len(kinds[0]) + 1)]
        numbers += [origins[0].searchsorted(lines, "right") for lines in origins[1:]]
        times = ((earlier + column).astype(np.float64) for column in numbers)
        return [replace(events, time=column) for events, column in zip(kinds, times, strict=True)]

    def _add_samples(self, batch: Batch, file: str, raw: RawColumns, origins: list[Ints]) -> None:
        """Pick some wrong predictions as examples for alarms."""
        for index, (events, lines) in enumerate(zip(batch.events, origins, strict=True)):
            if len(rows := sampled_rows(events, 60 if self.timed else _UNTIMED_MINUTE)):
                describers = [
                    partial(_example, file, raw.describer, row) for row in lines[rows].tolist()
                ]
                if self.timed and self._sorting is Sorting.SORT:
                    batch.events[index] = with_examples(events, rows, describers)
                else:
                    batch.samples.append(Samples(events.take(rows), describers))
                return

    def _fill_times(self, name: str, raw: RawColumns, now: float) -> Floats | None:
        """Give a row without a time that of the row before it. Return the times, if in use."""
        values = raw.columns.pop(Field.TIME, None)
        if values is None:
            seconds = np.full(len(raw), times.MISSING)
        else:
            seconds = np.minimum(times.seconds(values, self._zone), _FAR_FUTURE)
        missing = np.isnan(seconds)
        if self.timed is False and not missing.all():
            self.notes[f"{name}: times are ignored, since the first rows had none"] = None
        if self.timed is False or (self.timed is None and missing.all()):
            return None
        known = np.flatnonzero((seconds >= 0) & (seconds <= now))
        if len(known) and self._sorting is not Sorting.SORT:  # in order, only the last are in doubt
            self._undated = int(missing[known[-1] :].sum())
        else:
            self._undated += int(missing.sum())
        if missing.any():
            self.notes[f"{name}: rows without a time have that of the row before them"] = None
            before = self._last_time or (seconds[known[0]] if len(known) else now)
            known_before = known.searchsorted(np.flatnonzero(missing))
            seconds[missing] = np.append(before, seconds[known])[known_before]
        if len(known):
            self._last_time = float(seconds[known[-1]])
            if self._last_time < _FIRST_YEAR:
                self.notes[f"{name}: {_IN_1970}"] = None
        raw.columns[Field.TIME] = seconds
        if values is not None and len(bad := np.flatnonzero(seconds < 0).tolist()):
            # A bad time gets its text back, so that the reject can quote it.
            raw.columns[Field.TIME] = shown = seconds.tolist()
            for row in bad:
                shown[row] = values[row]
        return seconds


def _example(
    file: str, describer: Callable[[int], Callable[[], Example]] | None, row: int
) -> Example:
    return Example(file=file, row=row) | (describer(row)() if describer else {})


def _file_and_row(file: str, row: int) -> dict[str, Any]:
    return {"file": file, "row": row}
