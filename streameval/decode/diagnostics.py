"""Diagnostics of the input: which fields were guessed, and warnings that it may be misread.

A field is guessed when no flag names it and a common key, such as `y_true`, is used. A `Caveat` is
a warning, which may withhold (hide) the metrics. `FEW` is a share small enough to ignore. With late
labels, predictions and labels come separately, and are the two sides of a join.
"""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import repeat
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.caveat import FEW, Caveat, Findings, Withheld
from streameval.decode.combine import ProbabilityGuess
from streameval.decode.fields import GUESSES, Fields, flattened, loose, nearest
from streameval.decode.schemas.connect import NullDefault
from streameval.diagnostics import batches as checks
from streameval.errors import encodable, quote
from streameval.events import times
from streameval.events.labels import hot_place, is_missing
from streameval.events.raw import AMOUNTS, LABELS, Attribute, Coded, Column, Field, RawColumns
from streameval.kafka.records import Records

#: A field may be rare, so it is reported as missing only after so many events of a topic.
_GRACE_EVENTS = 100
#: A warning lists so many of the paths in the first events, of which so many are remembered.
_KEYS_SHOWN, _MAX_PATHS = 12, 1000
#: If one of these fields is missing, some metrics are absent, but the others are still right.
_DISPENSABLE = (Field.TRUTH, Field.SCORE, Field.CONFIDENCE, Field.CHALLENGER)
_DISPENSABLE_FLAGS = {*(name.flag for name in _DISPENSABLE), "--segment"}
#: Unused keys that match these patterns are only pointed out, since they may be model features.
_POSSIBLE_KEYS = {
    Field.MODEL: "model(name|id)",
    Field.VERSION: "(model)?version",
    Field.WEIGHT: "(sample|case|instance|example)?weights?",
    Field.SCORE: "(y|pred|prediction)?(scores?|prob|probs|probas?|probability|probabilities)",
    Field.CONFIDENCE: "confidence",
    Field.VALUE: "amount",
}
#: A list of more labels than this is no set of tags.
_MOST_TAGS = 64
#: `LabelLists` remembers so many distinct labels, and halves its counts after so many messages.
_MAX_LABELS, _MAX_MESSAGES = 2000, 200_000
#: Lists count as one-hot if this share of them look it. By chance, at most half would.
_NEARLY_ALL = 0.9
#: When a `HashSample` holds more items than this, it drops half of its keys.
MAX_SAMPLE = 10_000
#: This matches a row's column `id`, but not the id of a transaction, which has a colon.
_ROW_ID = re.compile(rb'"id": ?([^,:}]{1,100}+)[,}]')
_Item = TypeVar("_Item")


class ExpectedFields(NamedTuple):
    """The fields that the user has named, with their paths. This source needs the required ones."""

    required: Mapping[Column, str]
    #: A shared field need only be in one source. All sources add what they find to one `seen`.
    shared: Mapping[Column, str]
    seen: set[Column]
    #: This tells whether this source is the one that warns of a missing shared field.
    misses_shared: bool = True
    #: For a join's truth and prediction, the marker to put in `seen` once that side has been read.
    sides: Mapping[Field, Attribute] = {}
    #: The user has named these fields or turned their guessing off, so no key is suggested.
    decided: Collection[Column] = ()


class InputDiagnostics:
    """Watches the raw columns of one topic or file for missing fields and suspicious values.

    If it `forgets`, its warnings follow the latest batch. Otherwise the first ones stay.
    """

    def __init__(self, fields: Fields, expected: ExpectedFields, forgets: bool) -> None:
        self._fields, self._expected, self._forgets = fields, expected, forgets
        #: These are the required fields for which some event has had a value.
        self._seen_here: set[Column] = set()
        #: The report says under which key each field was read, and which keys seem to be unused.
        self._named = {str(n): path for n, path in fields.given.items() if isinstance(n, Field)}
        self._guessed: dict[str, str] = {}
        self._unused: dict[Field, str] = {}
        self._probabilities = ProbabilityGuess()
        self._paths: dict[str, None] = {}
        self._latest_keys: list[str] | None = None
        self._events = 0
        self._value_warnings: list[Caveat] = []

    @property
    def wants_first_events(self) -> bool:
        return self._events < _GRACE_EVENTS

    @property
    def has_ruled_out_scores(self) -> bool:
        """Whether the latest batch had keys such as `p_a` that need not have been read."""
        return self._probabilities.are_features

    @property
    def _has_enough_events(self) -> bool:
        return self._events >= (_GRACE_EVENTS if self._forgets else 1)

    def note(self, raw: RawColumns) -> None:
        """Look at a batch before validation, and turn columns of probabilities into its scores."""
        if Field.SCORE in self._fields.guessed:
            has_attributes = not all(isinstance(name, Field) for name in raw.columns)
            if has_attributes or self._probabilities.is_undecided:
                self._probabilities.apply(raw)
        if not len(raw):
            return
        self._events += len(raw)
        expected, columns = self._expected, raw.columns
        for wanted, seen in (expected.required, self._seen_here), (expected.shared, expected.seen):
            seen.update(name for name in wanted.keys() - seen if _has_value(columns.get(name)))
        for side, marker in expected.sides.items() if self._has_enough_events else ():
            names = [side] if side is Field.TRUTH else [side, Field.SCORE]
            if marker not in expected.seen and any(map(_has_value, map(columns.get, names))):
                expected.seen.add(marker)
        for event in raw.first_events if len(self._paths) < _MAX_PATHS else ():
            self._note_keys(event)
        for name in (Field.VERSION, Field.WEIGHT):  # These may be absent from the first events.
            if name in columns and name in self._fields.guessed:
                self._guessed = {str(name): GUESSES[name][0]} | self._guessed
        if Field.TIME in columns and (unit := times.unit_of(columns[Field.TIME][0])):
            self._guessed["time_unit"] = unit
        may_be_one_hot = not (self._fields.multi_label or self._fields.exact_labels)
        first_labels = (columns[name][0] for name in LABELS if name in columns)
        if may_be_one_hot and any(hot_place(label) is not None for label in first_labels):
            self._guessed["labels"] = "one-hot"
        latest = [] if self._fields.multi_label else list(checks.lists_as_labels(raw))
        latest += checks.date_like_times(raw)
        latest += checks.encoded_decimals(raw, self._fields.exact_labels)
        if self._forgets:  # A file may well count its seconds from zero.
            latest += checks.day_like_times(raw)
        self._value_warnings = latest if self._forgets else self._value_warnings or latest

    def findings(self, more: Iterable[Caveat] = ()) -> Findings:
        """Return the guessed fields and the warnings so far, with `more` from the decoder."""
        by_code = {caveat.code: caveat for caveat in (*self._value_warnings, *more)}.values()
        caveats = [*self._missing_field_warnings(), *by_code]
        guessed = dict(self._guessed)
        if self._probabilities.template:
            guessed[str(Field.SCORE)] = encodable(self._probabilities.template)
        if unused := [flag for name, flag in self._unused.items() if name not in guessed]:
            guessed["unused"] = " ".join(unused)
        return Findings(caveats, guessed, self._named)

    def _note_keys(self, event: Mapping[str, Any]) -> None:
        self._paths |= dict.fromkeys([*event, *(".".join(path) for path, _ in flattened(event))])
        if list(event) == self._latest_keys:  # They would give the same guesses again.
            return
        self._latest_keys = list(event)
        plan = self._fields.plan(event)
        for name, paths in plan.items():
            if paths and name in self._fields.guessed and name not in self._fields.given:
                self._guessed = {str(name): encodable(".".join(paths[0]))} | self._guessed
        used = {paths[0][0] for paths in plan.values() if paths}
        for name, pattern in _POSSIBLE_KEYS.items():
            is_read_here = Field.PREDICTION in self._fields.labels or name in AMOUNTS
            if is_read_here and name not in self._expected.decided:
                for key in event:
                    if key not in used and re.fullmatch(pattern, loose(key)):
                        self._unused.setdefault(name, f"{name.flag} {quote(key)}")

    def _missing_field_warnings(self) -> Iterator[Caveat]:
        expected = self._expected
        has_both_sides = expected.seen.issuperset(expected.sides.values())
        # A topic that has both sides of a join may begin with nothing but labels.
        if not self._has_enough_events or (self._fields.labels == LABELS and not has_both_sides):
            return
        missed = {n: path for n, path in expected.required.items() if n not in self._seen_here}
        if expected.misses_shared and has_both_sides:
            missed |= {n: path for n, path in expected.shared.items() if n not in expected.seen}
        for name, path in missed.items():
            text = f"no event has had a value for {name.flag} {encodable(path)}".rstrip()
            # A filter may well ask for a field that is there to be empty.
            is_empty_filter = name.flag == "--where" and path in self._paths
            is_harmless = is_empty_filter or name.flag in _DISPENSABLE_FLAGS
            withholds: Withheld | None = None if is_harmless else "all"
            yield Caveat("field_never_found", f"{text}; {self._advice(path)}", withholds=withholds)

    def _advice(self, path: str) -> str:
        if path in self._paths:
            return "it is there, and always empty"
        if close := nearest(path, self._paths):
            return f"the nearest name is {quote(close)}"
        shown = ", ".join(quote(key, 30) for key in list(self._paths)[:_KEYS_SHOWN])
        return f"the fields are {shown}" if shown else "check its name"


def _has_value(values: Any) -> bool:
    if isinstance(values, Coded):
        values = values.distinct
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.dtype.kind != "f" or not np.isnan(values).all()
    return values is not None and any(
        not is_missing(value) and not (isinstance(value, str) and not value) for value in values
    )


@dataclass
class LabelLists:
    """Weighs whether lists of labels are several events, one-hot vectors, or sets of tags.

    The counts are halved now and then, so that older messages count for less.
    """

    messages: int = 0
    #: So many events had lists for labels. The next four count some of those.
    lists: int = 0
    one_hot_truths: int = 0
    both_one_hot: int = 0
    #: These can't be sets: they are one-hot, too long or nested, or they repeat a label.
    no_sets: int = 0
    #: In these, the truth and the prediction differ in length or in the position of a label.
    unaligned: int = 0
    #: A list of n labels adds n (n - 1) / 2, each of which is a chance to repeat a label.
    label_pairs: int = 0
    #: The decoder counts how many events it has read as one-hot, and how many by splitting lists.
    one_hot_events: int = 0
    split_events: int = 0

    def __post_init__(self) -> None:
        self._label_hashes: set[int] = set()

    def note(self, sides: Sequence[list[Any]], may_be_one_hot: bool) -> bool:
        """Note the truth's and the prediction's list, and tell whether both are one-hot."""
        truth, prediction = sides[0], sides[-1]  # One side of a join has only one of them.
        has_hot_truth = may_be_one_hot and hot_place(truth) is not None
        is_hot = has_hot_truth and hot_place(prediction) is not None
        self.lists += 1
        self.one_hot_truths += int(has_hot_truth)
        self.both_one_hot += int(is_hot)
        if is_hot or not all(map(_may_be_set, sides)):
            self.no_sets += 1
            return is_hot
        positions = {label: at for at, label in enumerate(prediction)}
        has_moved = any(positions.get(label, at) != at for at, label in enumerate(truth))
        self.unaligned += int(has_moved or len(truth) != len(prediction))
        self.label_pairs += math.comb(len(truth), 2)
        if len(self._label_hashes) < _MAX_LABELS:
            self._label_hashes.update(map(hash, truth))
        return False

    @property
    def are_one_hot(self) -> bool:
        return self.both_one_hot >= _NEARLY_ALL * self.lists

    def count_messages(self, messages: int) -> None:
        self.messages += messages
        if messages and self.messages > _MAX_MESSAGES:
            for name, count in asdict(self).items():
                setattr(self, name, count // 2)

    def caveats(self) -> Iterator[Caveat]:
        lists, labels = self.lists, len(self._label_hashes)
        if lists <= FEW * self.messages:
            return
        # Lists of several events would be aligned, and would repeat a label about this often.
        by_chance = self.label_pairs / (labels or 1)
        lack_repeats = by_chance > 20 * (1 + self.no_sets) and labels < _MAX_LABELS
        are_unaligned = lists > 1 and self.unaligned > 0.02 * lists
        if self.no_sets <= FEW * lists and (are_unaligned or lack_repeats):
            evidence = f"{lists:,} messages have lists, hardly any with a label twice"
            yield checks.multi_label(evidence)
        # Lists that are read in two ways, or are split despite one-hot truths, may be 0/1 tags.
        fewer, more = sorted((self.one_hot_events, self.split_events))
        has_hot_truths = lists >= 20 and self.one_hot_truths >= _NEARLY_ALL * lists
        if fewer > FEW * more or (has_hot_truths and self.split_events > self.one_hot_events):
            evidence = f"of {lists:,} messages with lists, only {self.both_one_hot:,} are one-hot"
            yield checks.multi_label(evidence)


def _may_be_set(labels: list[Any]) -> bool:
    is_plain = len(labels) <= _MOST_TAGS and not any(isinstance(tag, list | dict) for tag in labels)
    return is_plain and len(set(labels)) == len(labels)


class NullDefaults:
    """Warns that Kafka Connect may write a default for a null label, until a null is seen."""

    def __init__(self) -> None:
        self.suspected: dict[Column, NullDefault] = {}
        self._has_been_null: set[Column] = set()

    def note_schema(self, label: Column, default: NullDefault | None) -> None:
        if default and label not in self._has_been_null:
            self.suspected[label] = default

    def note_null(self, label: Column) -> None:
        self._has_been_null.add(label)
        self.suspected.pop(label, None)

    def caveats(self) -> Iterator[Caveat]:
        for label, (value, setting) in list(self.suspected.items())[:1]:
            yield Caveat(
                "default_as_label",
                f"the {label} has never been null, and Connect's converter may be writing "
                f"{quote(value)} in its place, which would count as a class; set the converter's "
                f"{setting}, or add --config exact-labels=true if no row lacks its {label}",
                withholds="all",
            )


class HashSample(Generic[_Item]):
    """A bounded sample that has all the items of some keys, which are chosen by their hashes."""

    def __init__(self) -> None:
        #: Each item, with its key's hash. An item that is read again adds nothing.
        self.items: dict[_Item, int] = {}
        self._every = 1

    def takes(self, hashes: Ints) -> Bools:
        return np.equal(hashes % self._every, 0)

    def add(self, items: Mapping[_Item, int]) -> None:
        self.items.update(items)
        while len(self.items) > MAX_SAMPLE and self._every < 2**62:
            self._every *= 2
            self.items = {item: key for item, key in self.items.items() if key % self._every == 0}


class RepeatedRows:
    """Warns if Debezium reports a table's rows again, from a sample of the rows' changes."""

    def __init__(self) -> None:
        self._changes = HashSample[int]()

    def note(self, records: Records, origins: Ints) -> None:
        """Note the messages that have given events, whose indices in `records` are `origins`."""
        keys = list(map(records.get.key, records.messages))
        if not all(keys) and None in keys:  # As in a file, the row's id stands in for the key.
            keys = _keys_or_row_ids(keys, records.values)
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys))[origins]
        changes = {}
        for index in origins[self._changes.takes(hashes)].tolist():
            if keys[index] is not None:
                row = hash(keys[index])
                changes[hash((row, records.place(index), records.values[index]))] = row
        self._changes.add(changes)

    def caveats(self) -> Iterator[Caveat]:
        rows = self._changes.items.values()
        if rows and (share := 1 - len(set(rows)) / len(rows)) > FEW:
            yield Caveat(
                "repeated_rows",
                f"{share:.0%} of the events are updates or snapshots of rows that were counted "
                "before; to count each row once, with its latest label, give the topic as "
                "--labels-topic too (a file as --labels), and name the row's key with --id-field",
                withholds="all",
            )


def _keys_or_row_ids(keys: list[bytes | None], values: list[Any]) -> list[bytes | None]:
    """Give each message that has no key the first `id` in its JSON, if there is one."""
    # Connect's schema is most of a message, and is the same in most, so it is searched only once.
    schema, payload_key, _ = (values[0] or b"").partition(b'"payload":')
    texts: Iterable[bytes] = values if all(values) else [value or b"" for value in values]
    if payload_key and b'"id":' not in schema:
        texts = map(bytes.removeprefix, texts, repeat(schema + payload_key))
    matches = map(_ROW_ID.search, texts)
    return [key or (match and match[1]) for key, match in zip(keys, matches, strict=True)]
