"""Raw columns: the values of some events' fields as a format has read them, not yet checked."""

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from streameval.arrays import Array, Floats, Ints
from streameval.caveat import Caveat
from streameval.errors import Reason, RejectError

if TYPE_CHECKING:
    from streameval.events.samples import Example

Values = Sequence[Any] | Array
BAD = -1
#: Past this many entries a vocabulary should be replaced, so that junk can't fill memory.
CROWDED = 30_000
_MAX_REMEMBERED_TEXT = 300


class Field(StrEnum):
    """A part of an event that has a meaning of its own."""

    TRUTH = "truth"
    PREDICTION = "prediction"
    MODEL = "model"
    VERSION = "version"
    #: A second prediction for the same event.
    CHALLENGER = "challenger"
    TIME = "time"
    #: The day, where the time's own field has only the time of day.
    DATE = "date"
    ID = "id"
    #: Among several events that share an id: the place of this one, and how many there are.
    POSITION = "position"
    SCORE = "score"
    CONFIDENCE = "confidence"
    WEIGHT = "weight"
    #: What is at stake, such as a payment's amount.
    VALUE = "value"

    @property
    def flag(self) -> str:
        return f"--{self}-field"


class Attribute(NamedTuple):
    """A field that is read as text and carried along, such as a region."""

    name: str
    #: The flag with which the user has named it.
    flag: str

    def __str__(self) -> str:
        return f"{self.flag.lstrip('-')} {self.name}"


Column = Field | Attribute
LABELS = (Field.TRUTH, Field.PREDICTION)
MAY_BE_SETS = (*LABELS, Field.CHALLENGER)
#: In a join, either side may have these.
AMOUNTS = (Field.WEIGHT, Field.VALUE)


class _Absent:
    def __reduce__(self) -> str:
        return "ABSENT"  # so that it is still itself after pickling


#: Stands for a field that an event doesn't have. `None` is a field that is present but null.
ABSENT: Final[object] = _Absent()


class Coded(Sequence[Any]):
    """A column with few distinct values, so that each needs reading only once."""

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


class Grid(Sequence[Any]):
    """A column in which every row is a map of numbers with the same keys, or a list as long."""

    def __init__(self, numbers: Floats, keys: Sequence[str] | None) -> None:
        #: By row and key. Lists have no keys.
        self.numbers, self.keys = numbers, keys

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return Grid(self.numbers[row], self.keys)
        own = self.numbers[row].tolist()
        return own if self.keys is None else dict(zip(self.keys, own, strict=True))


class Unit(StrEnum):
    """What an event was to be read from."""

    MESSAGE = "message"
    ROW = "row"


class Fault(NamedTuple):
    """Why an event is rejected."""

    reason: Reason
    #: The field that is at fault, or else the whole message or row.
    subject: Field | Unit
    #: The rest of a sentence about the subject, such as "is null".
    detail: str
    #: Whether it looks as if the field were somewhere else in the event.
    misplaced: bool = False

    @classmethod
    def of(cls, error: RejectError, subject: Field | Unit) -> "Fault":
        return cls(error.reason, subject, error.detail, error.misplaced)

    def lacks(self, *fields: Field) -> bool:
        """Tell whether the event is invalid only because one of these fields is missing."""
        return self.reason == "missing_field" and self.subject in fields


#: By row. The first fault found in a row is the one that it is rejected for.
Faults = dict[int, Fault]


@dataclass
class RawColumns:
    """Every format gives these. The columns are of one length, and may hold anything."""

    columns: dict[Column, Values]
    #: For each row, where it came from: a message's index, or a file's line.
    origins: Ints
    #: By origin, what gave no row.
    faults: list[tuple[int, Fault]] = field(default_factory=list)
    #: The origins that rightly carry no event.
    ignored: list[int] = field(default_factory=list)
    #: By field, what to tell the user where it is misplaced.
    advice: dict[Column, str] = field(default_factory=dict)
    #: Gives a time for each row, to be used where an event has none of its own.
    default_times: Callable[[], Floats] | None = None

    #: For files: the first few events as they are written, with all their fields.
    specimens: Sequence[Mapping[str, Any]] = ()
    #: For files: what their reader has noticed so far.
    caveats: Sequence[Caveat] = ()
    #: From an origin in a file to what tells the id and the fields that an example would show.
    teller: Callable[[int], Callable[[], "Example"]] | None = None

    def __len__(self) -> int:
        return len(self.origins)

    def take(self, rows: Ints) -> "RawColumns":
        columns = {name: taken(values, rows) for name, values in self.columns.items()}
        times = self.default_times
        return replace(
            self,
            columns=columns,
            origins=self.origins[rows],
            default_times=(lambda: times()[rows]) if times else None,
        )


def taken(values: Values, rows: Ints) -> Values:
    if isinstance(values, Coded):
        return Coded(values.codes[rows], values.distinct)
    if isinstance(values, Grid):
        return Grid(values.numbers[rows], values.keys)
    if isinstance(values, np.ndarray):
        return values[rows]
    return list(map(values.__getitem__, rows.tolist()))


class Vocabulary:
    """Remembers the code of each raw value. Values with one key share a code.

    `names` only grows, so codes that were handed out stay good.
    """

    def __init__(self, key: Callable[[object], str]) -> None:
        self.names: list[str] = []
        self._key = key
        self._codes: dict[str, int] = {}
        self._seen: dict[object, int] = {None: BAD, ABSENT: BAD}

    def sibling(self, key: Callable[[object], str]) -> "Vocabulary":
        """It finds its keys in another way, and has the same codes for them."""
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
        """`BAD` if it has no code yet."""
        return self._codes.get(key, BAD)

    def encode(self, values: Values) -> Ints:
        """One code per value; `BAD` where the value is refused."""
        if isinstance(values, Coded):
            return self.encode(values.distinct).take(values.codes)
        if isinstance(values, np.ndarray):
            if values.dtype.kind in "biuf" and len(values):
                return self._encode_numbers(values)
            values = values.tolist()
        if len(values) < 2:  # itemgetter would not give a tuple
            return self._array([self._learn(value) for value in values])
        try:
            return self._array(itemgetter(*values)(self._seen))
        except (KeyError, TypeError):  # a new value, or one that can't be a key, such as a list
            return self._array(list(map(self._learn, values)))

    def _encode_numbers(self, values: Ints) -> Ints:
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

    @staticmethod
    def _array(codes: Sequence[int]) -> Ints:
        # Twice as fast as any of numpy's own ways to read a list.
        return np.frombuffer(struct.pack(f"{len(codes)}i", *codes), np.intc).copy()


def bad_rows(codes: Ints) -> list[int]:
    return np.flatnonzero(codes == BAD).tolist() if len(codes) and codes.min() == BAD else []
