"""Reads whole rows with the readers of `evaluate`, which otherwise give only what it counts."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import timedelta, timezone
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.config.inputs import FILES, Input
from streameval.decode.combine import combine_columns
from streameval.decode.fields import CANDIDATE, Fields, Path, Plan, find, is_class_score
from streameval.decode.messages.json_text import parse_json
from streameval.decode.suggest import MisreadError
from streameval.errors import RejectError
from streameval.events.raw import Attribute, Coded, Field, InvalidEvent, RawColumns, Unit
from streameval.files.dates import are_day_numbers, with_dates
from streameval.files.opener import MAX_LINE, TOO_LARGE, WORKBOOK_MARKS, Opener
from streameval.files.reader import read_file
from streameval.runtime.wiring import make_dialect

#: For a JSON file, this column has each value twice: parsed, and as it is written.
_JSON = Attribute("JSON", "send")
#: This stands in `Attribute.flag` for a table's own columns.
_CELL = "cell"
#: Without --time-zone, this marks the times that name no zone, which the service reads in its own.
UNKNOWN_ZONE = timezone(timedelta(), "unknown")


class _WholeRows(Fields):
    """Has a reader give every named column besides the fields, with classes' scores as numbers."""

    def plan(self, keys: Collection[str]) -> Plan:
        plan = super().plan(keys)
        scores = [paths for name, paths in plan.items() if is_class_score(name)]
        plan |= {Attribute(paths[0][0], CANDIDATE): paths for paths in scores}
        return plan | {Attribute(key, _CELL): ((key,),) for key in keys if key}


class RowReader:
    """Reads one file of pairs, predictions or labels. It is an error if it can't begin to."""

    def __init__(self, config: Config, opener: Opener, path: str) -> None:
        self._reading, self._opener, self._path = config.reading, opener, path
        self.zone = config.reading.zone() if config.reading.time_zone else UNKNOWN_ZONE
        self._dialect = replace(make_dialect(config), zone=self.zone)
        self._fields = self._fitting_fields(config)
        self._plan = lru_cache(64)(self._fields.plan)

    def paths(self, event: object, field: Field) -> tuple[Path, ...]:
        """Return the paths at which an event may have a field."""
        return self._plan(tuple(event)).get(field, ()) if isinstance(event, dict) else ()

    def batches(self) -> Iterator[RawColumns]:
        """Give batches for `events`, whose column of times is read as `evaluate` reads it."""
        with self._opener.open(self._path) as source:
            read = read_file(source, self._fields, self._dialect, self._opener.advance)
            batches: Iterator[RawColumns] = map(self._parse_json, read)
            if self._reading.times:
                is_spreadsheet = source.head.startswith(WORKBOOK_MARKS)
                are_days = partial(are_day_numbers, self._fields, is_spreadsheet)
                yield from with_dates(batches, are_days, self._dialect)
            else:
                for raw in batches:
                    raw.columns.pop(Field.TIME, None)
                    yield raw

    def events(self, raw: RawColumns) -> Iterator[tuple[Any, bytes | None]]:
        """Give each row with all its keys, and with its text if the file is JSON.

        A table's cells stay text, so `007` is not 7. In the fields, decimal commas become points.
        """
        if _JSON in raw.columns:
            yield from raw.columns[_JSON]
            return
        cells = {name.name: values for name, values in raw.columns.items() if name.flag == _CELL}
        for name, paths in self._plan(tuple(cells)).items():
            is_converted = name.flag != _CELL and name not in (Field.ID, Field.TIME)
            if is_converted and isinstance(values := raw.columns.get(name), Coded):
                cells |= {path[0]: values for path in paths[:1] if len(path) == 1}
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
        yield from zip(rows, repeat(None))

    def _fitting_fields(self, config: Config) -> Fields:
        """Try the file as pairs, as labels and as predictions, since that decides its header line.

        If it has none of them under the names that are known here, its widest line is the header.
        """
        names: list[str] = []
        for side in ((None, True, True), (FILES, False, True), (FILES, True, False)):
            try:
                return self._tried(fields_of(config, Input(self._reading, *side)))
            except MisreadError as error:
                events = (event for sample in error.samples[:1] for event in sample.events)
                names = names or list(next(events, ()))
        reading, given = self._reading, self._reading.paths(Field.TRUTH, Field.PREDICTION)
        if path := reading.labels_id_field:
            given[Field.ID] = path
        if path := reading.labels_time_field or reading.time_field:
            given[Field.TIME] = path
        columns: Any = tuple(Attribute(name, _CELL) for name in names)
        return self._tried(Fields(given, needed=columns))

    def _tried(self, fields: Fields) -> Fields:
        """Add the id and all columns to some fields. Raise `MisreadError` unless the file fits."""
        given = {**self._reading.paths(Field.ID), **fields.given}
        guessed = tuple(dict.fromkeys((*fields.guessed, Field.ID)))
        fields = _WholeRows(**vars(replace(fields, given=given, guessed=guessed)))
        with self._opener.open(self._path) as source:
            raw = next(read_file(source, fields, self._dialect, lambda _: None), None)
        for event in raw.first_events[:1] if raw else ():  # The reader of JSON doesn't test this.
            if not all(map(fields.plan(event).get, fields.needed)):
                raise MisreadError("its first event lacks a field", [])
        return fields

    def _parse_json(self, raw: RawColumns) -> RawColumns:
        """Give a row for each value of a JSON file, even if that value holds several events."""
        if raw.json_values is None:
            return raw
        lines, rows, invalid = [], [], []
        for line, text in raw.json_values:
            try:
                if len(text) > MAX_LINE:
                    raise RejectError("too_large", TOO_LARGE.detail)
                if not isinstance(event := parse_json(text), dict | list):
                    raise RejectError("malformed", 'is not an object such as {"id": 7, "label": 1}')
            except RejectError as error:
                invalid.append((line, InvalidEvent.of(error, Unit.ROW)))
            else:
                lines.append(line)
                rows.append((event, text))
        parsed = RawColumns({_JSON: rows}, np.array(lines), invalid, first_events=raw.first_events)
        for name in (Field.TIME, Field.DATE):
            parsed.columns[name] = [find(event, self.paths(event, name)) for event, _ in rows]
        combine_columns(parsed)
        return parsed
