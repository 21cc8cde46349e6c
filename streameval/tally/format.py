"""A tally, as JSON. Any change here needs a new `VERSION`, and a fixture of it in the tests.

A tally of an earlier format lacks some of the keys that have a default here.
"""

import math
from typing import Annotated, cast

import msgspec
import numpy as np
from msgspec import Meta

from streameval.caveat import CODES, Caveat, Code, Withheld
from streameval.counts.index import CLASS_LIMIT, Names
from streameval.counts.spellings import MAX_SPELLINGS, Group, Spelling
from streameval.counts.storage import Sparse, Table, filled
from streameval.engine.spec import MODEL_LIMIT
from streameval.errors import Reason
from streameval.events.findings import Findings
from streameval.events.labels import MAX_LABEL_LENGTH
from streameval.events.samples import MAX_FIELDS, MAX_TEXT, bounded
from streameval.releases.outcomes import MAX_CLASSES, ByClass
from streameval.releases.paired import SUMS, Paired

VERSION = 4
#: Such a table is quicker to add as an array, however empty it is.
_FEW_CELLS = 512
MAX_PARTITIONS = 100_000
MAX_WRONG = 8
MAX_NAME = MAX_LABEL_LENGTH + 4

Count = Annotated[int, Meta(ge=0, le=2**53)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
_Names = Annotated[list[Name], Meta(min_length=1, max_length=CLASS_LIMIT + 1)]
Time = Annotated[float, Meta(ge=0)]
_Weight = Annotated[float, Meta(ge=0, le=1e80)]
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_Sentence = Annotated[str, Meta(max_length=2000)]
_MAX_FINDINGS = 50
_Texts = Annotated[dict[_Text, _Text], Meta(max_length=_MAX_FINDINGS)]


class TallyTable(msgspec.Struct):
    """The entries that aren't zero, by their place in row-major order."""

    shape: tuple[int, ...]
    places: list[Count]
    values: list[_Weight]

    @classmethod
    def of(cls, table: Table) -> "TallyTable":
        shape, places, values = filled(table)
        whole = values.max(initial=0) < 2**53 and (values == values.round()).all()
        return cls(shape, places.tolist(), (values.astype(np.int64) if whole else values).tolist())

    def read(self) -> Table:
        if len(self.places) != len(self.values):
            raise ValueError("a table has more places or more values")
        size, entries = math.prod(self.shape), len(self.places)
        places = np.fromiter(self.places, np.int64, entries)
        values = np.fromiter(self.values, np.float64, entries)
        if entries and places.max() >= size:
            raise ValueError("a place lies outside its table")
        if size <= _FEW_CELLS:
            return np.bincount(places, values, size).astype(np.float64).reshape(self.shape)
        return Sparse(self.shape, places, values)


class TallySlice(msgspec.Struct):
    """Events that are close enough in time to share every window's bucket."""

    oldest: Time
    newest: Time
    tables: dict[str, TallyTable]


class WrongEvent(msgspec.Struct, omit_defaults=True):
    """It may become an example of an alarm."""

    time: Time
    true_class: Name
    predicted_class: Name
    topic: Name
    partition: Count
    offset: Count
    id: _Text | None = None
    fields: Annotated[dict[_Text, _Text], Meta(max_length=MAX_FIELDS)] = {}
    #: Its value of each segment.
    segments: dict[str, Name] = {}


class TallySpelling(msgspec.Struct):
    """`counts/spellings.py` says what these are."""

    name: Name
    agreed: Count
    only_true: Count
    only_predicted: Count
    is_apart: bool

    @classmethod
    def of(cls, own: Spelling) -> "TallySpelling":
        return cls(own.name, own.agreed, own.only_true, own.only_predicted, own.is_apart)

    def read(self) -> Spelling:
        counts = self.agreed, self.only_true, self.only_predicted
        return Spelling(self.name, *counts, status="apart" if self.is_apart else "merged")


class ModelTally(msgspec.Struct):
    name: Name
    #: By index in the tables. These and each segment's values start with `__other__`.
    classes: _Names
    has_other: bool
    segments: dict[str, _Names]
    positive: Name
    #: Of the worker, for the reader to compare with its own.
    settings: dict[str, str]
    #: No slice crosses a multiple of this many sixtieths of a second.
    grain: Annotated[int, Meta(ge=1)]
    slices: list[TallySlice]
    wrong: Annotated[list[WrongEvent], Meta(max_length=MAX_WRONG)] = []
    #: The checksum of the worker's costs, if it has any.
    costs: _Text = ""
    multi_label: bool = False
    #: Whether pairs without a prediction count as wrong. They then have slices of their own.
    counts_abstentions: bool = False
    #: Whether the worker has turned logits into probabilities. The reader needn't be set alike.
    logits: bool = False
    #: For each class that came in several spellings, how often each was true and predicted.
    spellings: list[
        Annotated[list[TallySpelling], Meta(min_length=2, max_length=MAX_SPELLINGS)]
    ] = []

    def groups(self) -> list[Group]:
        return [[each.read() for each in group] for group in self.spellings]

    def names(self) -> Names:
        return Names(
            classes=self.classes,
            has_other=self.has_other,
            segments=self.segments,
            positive=self.positive,
            costs=self.costs,
        )


class ClassSums(msgspec.Struct):
    #: By true class: the weights of all events, and of the wrong ones.
    names: Annotated[list[Name], Meta(max_length=MAX_CLASSES + 1)]
    weights: list[_Weight]
    wrong: list[_Weight]

    @classmethod
    def of(cls, sums: ByClass) -> "ClassSums":
        return cls(list(sums.names), *sums.sums.tolist())

    def read(self) -> ByClass:
        if not len(self.names) == len(self.weights) == len(self.wrong):
            raise ValueError("a comparison has more classes or more sums")
        return ByClass(self.names, np.array([self.weights, self.wrong], np.float64))


class CouplesTally(msgspec.Struct):
    """Of events with two predictions. `releases/paired.py` says what the sums are."""

    champion: Name
    challenger: Name
    sums: Annotated[
        list[Annotated[float, Meta(ge=-1e80, le=1e80)]], Meta(min_length=SUMS, max_length=SUMS)
    ]
    champion_classes: ClassSums
    challenger_classes: ClassSums

    def read(self) -> Paired:
        sides = self.champion_classes.read(), self.challenger_classes.read()
        if min(self.sums[:3]) < 0 or self.sums[1] + self.sums[2] > self.sums[0]:
            raise ValueError("a comparison has more wins and losses than events")
        return Paired(np.array(self.sums, np.float64), *sides)


class Example(msgspec.Struct):
    partition: int
    offset: int
    reason: Reason
    detail: Annotated[str, Meta(max_length=2000)]


class PartitionStand(msgspec.Struct, omit_defaults=True):
    number: Annotated[int, Meta(ge=0, le=MAX_PARTITIONS)]
    #: The offset after its last message.
    end: Count
    #: For the worker's own partitions: the offset up to which all is counted.
    offset: Count | None = None
    #: The time that its events have reached, if the worker has read any.
    reached: Time | None = None
    #: Whether its topic waits, as for the registry, so that the others needn't wait for it.
    is_held: bool = False


class TallyFindings(msgspec.Struct, omit_defaults=True):
    caveats: Annotated[list[tuple[str, _Sentence]], Meta(max_length=_MAX_FINDINGS)] = []
    guessed: _Texts = {}
    named: _Texts = {}
    #: By the code of each caveat that withholds numbers: which.
    withholds: dict[_Text, Withheld] = {}
    #: The models whose numbers those are. None stands for all.
    models: Annotated[list[Name], Meta(max_length=MODEL_LIMIT)] | None = None

    @classmethod
    def of(cls, found: Findings) -> "TallyFindings":
        caveats: list[tuple[str, str]]
        caveats = [(own.code, own.message[:2000]) for own in found.caveats[:_MAX_FINDINGS]]
        guessed, named = ({k: bounded(v) for k, v in own.items()} for own in found[1:3])
        withholds = {str(own.code): own.withholds for own in found.caveats if own.withholds}
        models = None if found.models is None else sorted(found.models)[:MODEL_LIMIT]
        return cls(caveats, guessed, named, withholds, models)

    def read(self) -> Findings:
        """A newer worker may know more warnings. That must not cost its counts."""
        known = [
            Caveat(cast(Code, code), text, withholds=self.withholds.get(code))
            for code, text in self.caveats
            if code in CODES
        ]
        return Findings(known, self.guessed, self.named, self.models)


class Source(msgspec.Struct):
    """What became of the messages of a topic."""

    topic: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
    messages: Count
    ignored: Count
    rejected: dict[Reason, Count]
    examples: list[Example]
    #: The worker's own partitions, and all others that have messages.
    partitions: list[PartitionStand] = []
    #: The events that were counted, and what the worker has noticed of them.
    events: Count | None = None
    findings: TallyFindings | None = None


class Version(msgspec.Struct):
    streameval_tally: int


class Tally(Version, omit_defaults=True):
    worker: Name
    models: list[ModelTally] = []
    sources: list[Source] = []
    #: They follow the tallies of their models.
    couples: list[CouplesTally] = []
