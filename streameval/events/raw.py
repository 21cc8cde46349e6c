"""Raw columns: field values as a decoder has read them, before validation, and their encoding.

A decoder gives `RawColumns`. Validation turns text columns into integer codes with a `Vocabulary`,
and describes each row that it rejects with an `InvalidEvent`.
"""

import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from enum import StrEnum
from operator import countOf, itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from streameval.arrays import Array, Bools, Floats, Ints
from streameval.caveat import Caveat
from streameval.errors import Reason, RejectError

if TYPE_CHECKING:
    from streameval.events.samples import Example

Values = Sequence[Any] | Array
#: The code of a value that is missing or invalid.
BAD = -1
#: Past this many entries a vocabulary should be replaced, so that junk can't fill memory.
CROWDED = 30_000
#: A longer raw text is not cached, which bounds the memory of each entry.
_MAX_REMEMBERED_TEXT = 300


class Field(StrEnum):
    """A field of an event that streameval interprets, such as its true label or its time."""

    TRUTH = "truth"
    PREDICTION = "prediction"
    MODEL = "model"
    VERSION = "version"
    #: A second prediction for the same event.
    CHALLENGER = "challenger"
    TIME = "time"
    #: The date, where the time field has only the time of day.
    DATE = "date"
    ID = "id"
    #: For one of several events that share an id: its index, and how many there are.
    POSITION = "position"
    SCORE = "score"
    CONFIDENCE = "confidence"
    WEIGHT = "weight"
    #: The amount at stake, such as that of a payment.
    VALUE = "value"

    @property
    def flag(self) -> str:
        return f"--{self}-field"


class Attribute(NamedTuple):
    """Any other field that the user has named, such as a region. It is read as text."""

    name: str
    #: The flag with which the user has named it.
    flag: str

    def __str__(self) -> str:
        return f"{self.flag.lstrip('-')} {self.name}"


Column = Field | Attribute
LABELS = (Field.TRUTH, Field.PREDICTION)
#: For a multi-label model, each of these fields holds a set of classes.
MAY_BE_SETS = (*LABELS, Field.CHALLENGER)
#: In a join, either the prediction or the label may carry these fields.
AMOUNTS = (Field.WEIGHT, Field.VALUE)


class _Absent:
    """The type of `ABSENT`."""

    def __reduce__(self) -> str:
        return "ABSENT"  # so that it is still itself after pickling


#: Stands for a field that an event doesn't have. `None` is a field that is present but null.
ABSENT: Final[object] = _Absent()


class Coded(Sequence[Any]):
    """A dictionary-encoded column: each row is an index into a list of distinct values."""

    def __init__(self, codes: Ints, distinct: Sequence[Any]) -> None:
        self.codes, self.distinct = codes, distinct

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Coded(self.codes[row], self.distinct)
        return self.distinct[self.codes[row]]

    def __iter__(self) -> Iterator[Any]:
        return map(self.distinct.__getitem__, self.codes.tolist())


class NumberMatrix(Sequence[Any]):
    """A column of equally long lists of numbers, or maps with the same keys, held as a matrix."""

    def __init__(self, numbers: Floats, keys: Sequence[str] | None) -> None:
        #: `numbers` has a column for each of the `keys`, which are None for lists.
        self.numbers, self.keys = numbers, keys

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return NumberMatrix(self.numbers[row], self.keys)
        numbers = self.numbers[row].tolist()
        return numbers if self.keys is None else dict(zip(self.keys, numbers, strict=True))


class Unit(StrEnum):
    """The container of an event: a Kafka message, or a row of a file."""

    MESSAGE = "message"
    ROW = "row"


class InvalidEvent(NamedTuple):
    """The reason why an event is rejected."""

    reason: Reason
    #: The field that is wrong, or else the whole message or row.
    subject: Field | Unit
    #: The rest of a sentence about the subject, such as "is null".
    detail: str
    #: Whether the field's path seems wrong, as when it is absent or leads to an object.
    misplaced: bool = False

    @classmethod
    def of(cls, error: RejectError, subject: Field | Unit) -> "InvalidEvent":
        return cls(error.reason, subject, error.detail, error.misplaced)

    def lacks(self, *fields: Field) -> bool:
        """Tell whether the event is invalid only because one of these fields is missing."""
        return self.reason == "missing_field" and self.subject in fields


class InvalidRows(dict[int, InvalidEvent]):
    """The rejected rows of a batch, each with the first problem that was found in it."""

    def reject(self, row: int, field: Field, error: RejectError) -> None:
        self.setdefault(row, InvalidEvent.of(error, field))

    def reject_all(self, rows: Iterable[int], field: Field, error: RejectError) -> None:
        self.update(dict.fromkeys(rows, InvalidEvent.of(error, field)) | self)

    def lacking(self, field: Field) -> list[int]:
        """Return the rows that are rejected because this field is missing."""
        return [row for row, problem in self.items() if problem.lacks(field)]

    def valid_rows(self, size: int) -> Ints:
        return np.delete(np.arange(size), list(self))


@dataclass
class RawColumns:
    """A batch of decoded events that are not yet validated, as columns of equal length."""

    columns: dict[Column, Values]
    #: Each row's *origin*: its message's index in the batch, or its line in a file.
    origins: Ints
    #: The messages or lines that could not be decoded, each with its origin.
    invalid: list[tuple[int, InvalidEvent]] = field(default_factory=list)
    #: The origins that carry no event and are no error.
    ignored: list[int] = field(default_factory=list)
    #: For each field, the advice to give if it seems to be elsewhere in the event.
    advice: dict[Column, str] = field(default_factory=dict)
    #: Gives a time for each row, to be used where an event has none of its own.
    default_times: Callable[[], Floats] | None = None
    #: The zone of the times that are written without one.
    zone: tzinfo = UTC

    #: For files: the first few events as they are written, with all their fields.
    first_events: Sequence[Mapping[str, Any]] = ()
    #: For JSON files: each value as it is written, with its line.
    json_values: Sequence[tuple[int, bytes]] | None = None
    #: For JSON files: for each row as it was read, the number of its value in the file.
    value_numbers: Ints | None = None
    #: With `Fields.whole`: gives some rows with all their keys, by their indices as read.
    whole_rows: Callable[[Ints], list[dict[str, Any]]] | None = None
    #: Whether those are a table's cells, in which a number is text too.
    is_text: bool = False
    #: For files: the warnings and refusals that their reader has raised so far.
    caveats: Sequence[Caveat] = ()
    #: For files: maps an origin to a function that reads its id and fields for an alarm's example.
    describer: Callable[[int], Callable[[], "Example"]] | None = None

    def __len__(self) -> int:
        return len(self.origins)

    def take(self, rows: Ints) -> "RawColumns":
        columns = {name: taken(values, rows) for name, values in self.columns.items()}
        all_times = self.default_times
        times = (lambda: all_times()[rows]) if all_times else None
        return replace(self, columns=columns, origins=self.origins[rows], default_times=times)


def taken(values: Values, rows: Ints) -> Values:
    """Return these rows of a column, in the same form as the column."""
    if isinstance(values, Coded):
        return Coded(values.codes[rows], values.distinct)
    if isinstance(values, NumberMatrix):
        return NumberMatrix(values.numbers[rows], values.keys)
    if isinstance(values, np.ndarray):
        return values[rows]
    return list(map(values.__getitem__, rows.tolist()))


def are_blank(values: Values) -> Bools:
    """Tell for each row whether its value is absent or null."""
    if isinstance(values, Coded):
        return are_blank(values.distinct).take(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return np.zeros(len(values), np.bool_)
    return np.frombuffer(bytes([value is ABSENT or value is None for value in values]), np.bool_)


def is_all_absent(values: Values) -> bool:
    return isinstance(values, list) and countOf(map(id, values), id(ABSENT)) == len(values)


class Vocabulary:
    """Encodes raw values as small integers, and caches the code of each value that it has seen.

    `key` normalises a value to text, and values with the same key share a code. `names[code]` is
    that key. `names` only grows, so codes that were handed out stay valid.
    """

    def __init__(self, key: Callable[[object], str]) -> None:
        self.names: list[str] = []
        self._key = key
        self._codes: dict[str, int] = {}
        self._seen: dict[object, int] = {None: BAD, ABSENT: BAD}

    def sibling(self, key: Callable[[object], str]) -> "Vocabulary":
        """Return a vocabulary that normalises with another function, and shares these codes."""
        other = Vocabulary(key)
        other.names, other._codes = self.names, self._codes
        return other

    @property
    def crowded(self) -> bool:
        return max(len(self._seen), len(self.names)) > CROWDED

    def code(self, key: str) -> int:
        code = self._codes.setdefault(key, len(self.names))
        if code == len(self.names):
            self.names.append(key)
        return code

    def find(self, key: str) -> int:
        """Return the code of a key, or `BAD` if it has none yet."""
        return self._codes.get(key, BAD)

    def encode(self, values: Values) -> Ints:
        """Return a code for each value, or `BAD` where the key function rejects the value."""
        if isinstance(values, Coded):
            return self.encode(values.distinct).take(values.codes)
        if isinstance(values, np.ndarray):
            if values.dtype.kind in "biuf" and len(values):
                return self._encode_numbers(values)
            values = values.tolist()
        try:
            # With fewer than two values, itemgetter would not give a tuple.
            codes = itemgetter(*values)(self._seen) if len(values) > 1 else map(self._learn, values)
        except (KeyError, TypeError):  # a new value, or one that can't be a key, such as a list
            codes = map(self._learn, values)
        # struct is twice as fast as any of numpy's own ways to read a list.
        return np.frombuffer(struct.pack(f"{len(values)}i", *codes), np.intc).copy()

    def _encode_numbers(self, values: Ints) -> Ints:
        """Encode each distinct number once. Integers of a small range need no sorting for that."""
        if np.can_cast(values.dtype, np.int64):
            low, high = int(values.min()), int(values.max())
            if high - low < min(len(values), CROWDED // 2):
                offsets = values.astype(np.int64, copy=False) - low if low else values
                return self.encode(range(low, high + 1)).astype(np.int64).take(offsets)
        distinct, inverse = np.unique(values, return_inverse=True)
        return self.encode(list(distinct)).take(inverse)

    def _learn(self, value: object) -> int:
        try:
            return self._seen[value]
        except KeyError:
            remember = not (isinstance(value, str) and len(value) > _MAX_REMEMBERED_TEXT)
        except TypeError:
            remember = False
        try:
            code = self.code(self._key(value))
        except RejectError:
            return BAD
        if remember:
            self._seen[value] = code
        return code


def bad_rows(codes: Ints) -> list[int]:
    return np.flatnonzero(codes == BAD).tolist() if len(codes) and codes.min() == BAD else []
