"""The JSON format of a *tally*, the counts that a worker writes to Kafka, and its validation.

Any change to the format needs a new `VERSION`, and a fixture of it in the tests. A tally of an
earlier format lacks some of the keys that have a default here. A *segment* is an attribute,
such as a region, by which counts are split. A *pair* is an event's true and predicted label.
A *slice* is one model's counts for a short time, and *outputs* are its counts that need no truth.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, cast

import msgspec
import numpy as np
from msgspec import Meta

from streameval.caveat import CODES, Caveat, Code, Findings, Withheld
from streameval.counts.bucket import Counts, Sparse, Table, filled
from streameval.counts.index import CLASS_LIMIT, Names
from streameval.counts.spellings import MAX_SPELLINGS, Group, Spelling
from streameval.counts.tables import EVENTS, Sizes, TableSpec
from streameval.counts.windows.time_window import BUCKETS
from streameval.drift import outputs
from streameval.engine.model import Slice
from streameval.engine.spec import MODEL_LIMIT, ModelSpec
from streameval.errors import NotYetError, Reason, RejectError
from streameval.events.events import Kind
from streameval.events.labels import MAX_LABEL_LENGTH, OTHER
from streameval.events.samples import MAX_FIELDS, MAX_TEXT, bounded
from streameval.events.times import MAX_SECONDS_AHEAD, Interval
from streameval.metrics.families.confusion import CELLS, SUMS, TOTALS
from streameval.metrics.families.tags import SETS
from streameval.metrics.metric_set import ALL_METRICS
from streameval.parts import checksum
from streameval.releases.cells import MAX_CLASSES, UNKNOWN, Cells
from streameval.releases.cells import SUMS as _CELL_SUMS
from streameval.releases.paired import SUMS as _PAIRED_SUMS
from streameval.releases.paired import ClassTotals, Paired
from streameval.releases.unpaired import MOMENTS

VERSION = 5
#: A table of up to this many cells is quicker to add as an array, however empty it is.
_FEW_CELLS = 512
MAX_PARTITIONS = 100_000
#: A tally has at most so many examples of wrong predictions for each model.
MAX_WRONG = 8
MAX_NAME = MAX_LABEL_LENGTH + 4

Count = Annotated[int, Meta(ge=0, le=2**53)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
_Names = Annotated[list[Name], Meta(min_length=1, max_length=CLASS_LIMIT + 1)]
Time = Annotated[float, Meta(ge=0)]
_Weight = Annotated[float, Meta(ge=0, le=1e140)]
_Code = Annotated[int, Meta(ge=UNKNOWN, le=MAX_CLASSES)]
_Text = Annotated[str, Meta(max_length=MAX_TEXT)]
_Sentence = Annotated[str, Meta(max_length=2000)]
_MAX_FINDINGS = 50
_Texts = Annotated[dict[_Text, _Text], Meta(max_length=_MAX_FINDINGS)]
#: The settings that a worker and the service must agree on.
COMPARED = (
    *("window", "ignore-case", "text-labels", "aliases"),
    *("classes", "positive", "threshold", "segment", "multi-label"),
    *("exact-labels", "truth-alias", "prediction-alias"),
)
_METRIC_TABLES = {
    name: spec
    for name, spec in ALL_METRICS.tables.items()
    if spec.kind in (Kind.PAIRS, Kind.PREDICTIONS)
}
#: No window keeps these. They are for drift and for comparisons.
_OTHER_TABLES = {spec.name: spec for spec in (*outputs.TABLES, MOMENTS)}


class TallyTable(msgspec.Struct):
    """A table of counts, as the row-major positions and the values of its non-zero cells."""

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
    """The counts of events that are close enough in time to share every window's bucket."""

    oldest: Time
    newest: Time
    tables: dict[str, TallyTable]


class WrongEvent(msgspec.Struct, omit_defaults=True):
    """A wrong prediction, which may become an example in an alarm."""

    time: Time
    true_class: Name
    predicted_class: Name
    topic: Name
    partition: Count
    offset: Count
    id: _Text | None = None
    fields: Annotated[dict[_Text, _Text], Meta(max_length=MAX_FIELDS)] = {}
    segments: dict[str, Name] = {}


class TallySpelling(msgspec.Struct):
    """How often one spelling of a class was on both sides of a pair, or on one side only."""

    name: Name
    agreed: Count
    only_true: Count
    only_predicted: Count
    is_apart: bool

    def read(self) -> Spelling:
        counts = self.agreed, self.only_true, self.only_predicted
        return Spelling(self.name, *counts, status="apart" if self.is_apart else "merged")


class ModelTally(msgspec.Struct):
    """One model's counts, with the names that their indices stand for."""

    name: Name
    #: The class names by table index. This list and each segment's start with `__other__`.
    classes: _Names
    has_other: bool
    segments: dict[str, _Names]
    positive: Name
    #: Checksums of the worker's settings, for the service to compare with its own.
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
    #: Whether the worker has turned logits into probabilities. The service's setting may differ.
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
    """Up to format 4, one side of a comparison: by true class, the weight of all and of wrong."""

    names: Annotated[list[Name], Meta(max_length=MAX_CLASSES + 1)]
    weights: list[_Weight]
    wrong: list[_Weight]

    def read(self) -> ClassTotals:
        if not len(self.names) == len(self.weights) == len(self.wrong):
            raise ValueError("a comparison has more classes or more sums")
        return self.names, np.array([self.weights, self.wrong], np.float64)


class TallyCells(msgspec.Struct):
    """Paired events by true class and by both models' outcomes. `Cells` explains the fields."""

    classes: Annotated[list[Name], Meta(max_length=MAX_CLASSES + 1)]
    truth: list[_Code]
    predictions: tuple[list[_Code], list[_Code]]
    right: tuple[list[bool], list[bool]]
    sums: Annotated[list[list[_Weight]], Meta(min_length=_CELL_SUMS, max_length=_CELL_SUMS)]
    keeps_predictions: bool

    @classmethod
    def of(cls, cells: Cells) -> "TallyCells":
        arrays = cells.truth, cells.predictions, cells.right, cells.sums
        truth, predictions, right, sums = (array.tolist() for array in arrays)
        return cls(list(cells.classes), truth, predictions, right, sums, cells.keeps_predictions)

    def read(self) -> Cells:
        codes = np.array([self.truth, *self.predictions], np.int64)
        right, sums = np.array(self.right, np.bool_), np.array(self.sums, np.float64)
        is_named = UNKNOWN not in self.truth and (codes < len(self.classes)).all()
        if not (is_named and len(self.truth) == right.shape[1] == sums.shape[1]):
            raise ValueError("a comparison's cells don't fit its classes")
        cells = Cells.of(self.classes, np.zeros(len(self.truth)), codes[0], codes[1:], right, sums)
        return replace(cells, keeps_predictions=self.keeps_predictions)


class ComparisonTally(msgspec.Struct, omit_defaults=True):
    """The sums that compare two models on paired events. `Paired` says what they are."""

    champion: Name
    challenger: Name
    sums: list[Annotated[float, Meta(ge=-1e80, le=1e80)]]
    cells: TallyCells | None = None
    champion_classes: ClassSums | None = None
    challenger_classes: ClassSums | None = None

    def read(self) -> Paired:
        sums, theirs, ours = np.array(self.sums), self.champion_classes, self.challenger_classes
        if self.cells and len(sums) == _PAIRED_SUMS:
            paired = Paired(sums, self.cells.read())
        elif theirs and ours and len(sums) == _PAIRED_SUMS - 1:
            paired = Paired.of_totals(sums, theirs.read(), ours.read())
        else:
            raise ValueError("a comparison lacks some of its sums")
        events, wins, losses = paired.counts
        if min(events, wins, losses) < 0 or wins + losses > events:
            raise ValueError("a comparison has more wins and losses than events")
        return paired


class TallyReject(msgspec.Struct):
    """An example of a message that the worker has rejected."""

    partition: int
    offset: int
    reason: Reason
    detail: Annotated[str, Meta(max_length=2000)]


class PartitionProgress(msgspec.Struct, omit_defaults=True):
    """How far a worker has read one partition."""

    number: Annotated[int, Meta(ge=0, le=MAX_PARTITIONS)]
    #: The offset after its last message.
    end: Count
    #: The offset up to which all is counted. None unless the partition is assigned to this worker.
    offset: Count | None = None
    #: The partition's watermark, if the worker has read any of its events.
    reached: Time | None = None
    #: Whether the topic is stalled, as on the schema registry, so that the watermark skips it.
    is_held: bool = False


class TallyFindings(msgspec.Struct, omit_defaults=True):
    """A worker's warnings about a topic, and which message keys it reads each field from."""

    #: Each warning is (code, message).
    caveats: Annotated[list[tuple[str, _Sentence]], Meta(max_length=_MAX_FINDINGS)] = []
    #: By field, the key that the worker has guessed, or the path that the user has named.
    guessed: _Texts = {}
    named: _Texts = {}
    #: For each warning that withholds metrics, its code and the metrics that it withholds.
    withholds: dict[_Text, Withheld] = {}
    #: The models whose metrics are withheld. None stands for all.
    models: Annotated[list[Name], Meta(max_length=MODEL_LIMIT)] | None = None

    @classmethod
    def of(cls, found: Findings) -> "TallyFindings":
        caveats: list[tuple[str, str]]
        caveats = [(each.code, each.message[:2000]) for each in found.caveats[:_MAX_FINDINGS]]
        guessed = {name: bounded(key) for name, key in found.guessed.items()}
        named = {name: bounded(path) for name, path in found.named.items()}
        withholds = {str(each.code): each.withholds for each in found.caveats if each.withholds}
        models = None if found.models is None else sorted(found.models)[:MODEL_LIMIT]
        return cls(caveats, guessed, named, withholds, models)

    def read(self) -> Findings:
        """Convert these, skipping unknown warnings, so that a newer worker's counts still count."""
        known = [
            Caveat(cast(Code, code), text, withholds=self.withholds.get(code))
            for code, text in self.caveats
            if code in CODES
        ]
        return Findings(known, self.guessed, self.named, self.models)


class TopicTally(msgspec.Struct):
    """What became of the messages of one topic, and how far its partitions are read."""

    topic: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
    messages: Count
    ignored: Count
    rejected: dict[Reason, Count]
    examples: list[TallyReject]
    #: The worker's own partitions, and all others that have messages.
    partitions: list[PartitionProgress] = []
    events: Count | None = None
    findings: TallyFindings | None = None


class _Versioned(msgspec.Struct):
    streameval_tally: int


class Tally(_Versioned, omit_defaults=True):
    """One Kafka message from a worker."""

    worker: Name
    models: list[ModelTally] = []
    sources: list[TopicTally] = []
    #: The comparisons of champions with challengers. They follow the tallies of their models.
    comparisons: list[ComparisonTally] = msgspec.field(default=[], name="couples")


def grain(spec: ModelSpec) -> int:
    """Return the width of a slice in sixtieths of a second: 60, unless a window needs less."""
    return math.gcd(BUCKETS, *(window.seconds for window in spec.windows))


def checksums(spec: ModelSpec) -> dict[str, str]:
    """Return a checksum of each compared setting, since lists of classes may be long."""
    labels = spec.labels
    values: dict[str, object] = {
        "ignore-case": labels.ignore_case,
        "text-labels": labels.text_labels,
        "aliases": sorted(labels.alias_keys.items()),
        "exact-labels": labels.is_exact,
        "truth-alias": sorted(labels.side_aliases[0].items()),
        "prediction-alias": sorted(labels.side_aliases[1].items()),
        "positive": labels.positive_key,
        "segment": sorted(spec.index.segments),
    }
    # A worker without declared classes counts every class, which suits any service.
    if labels.classes:
        values["classes"] = sorted(labels.declared)
    if labels.predicts_negatives and labels.negative_key == labels.unnamed_key:
        values["threshold"] = True
    return {name: f"{checksum(value):08x}" for name, value in values.items()}


class CheckedTally(NamedTuple):
    """A valid tally, with its tables decoded."""

    tally: Tally
    #: The counts of each of the tally's models.
    slices: list[list[Slice]]
    #: When the worker wrote it.
    written: float
    #: The sums of each of the tally's comparisons.
    comparisons: list[Paired]


def read_tally(value: bytes, now: float, written: float) -> CheckedTally:
    """Decode and validate a tally. One that is damaged in any part is rejected whole."""
    try:
        if (version := msgspec.json.decode(value, type=_Versioned).streameval_tally) > VERSION:
            raise NotYetError(
                f"a worker writes tallies of format {version}, and this streameval reads up to "
                f"{VERSION}; upgrade it"
            )
        tally = msgspec.json.decode(value, type=Tally)
        slices = [_slices(model, now) for model in tally.models]
        return CheckedTally(tally, slices, written, [each.read() for each in tally.comparisons])
    except (ValueError, RecursionError) as error:
        detail = f"is not a tally ({error!s:.200}); only workers may write here"
        raise RejectError("malformed", detail) from None


def _slices(model: ModelTally, now: float) -> list[Slice]:
    """Decode a model's slices. Raise `ValueError` unless each has the tables that it should."""
    if any(names[0] != OTHER for names in (model.classes, *model.segments.values())):
        raise ValueError(f"its names must start with {OTHER}")
    sizes = Sizes(len(model.classes), {name: len(each) for name, each in model.segments.items()})
    split = (spec.by(segment) for segment in model.segments for spec in _METRIC_TABLES.values())
    specs = _METRIC_TABLES | _OTHER_TABLES | {spec.stored_name: spec for spec in split}
    whole = EVENTS, SUMS, SETS if model.multi_label else CELLS
    needed = [*whole, *(spec.by(name) for spec in (*whole, TOTALS) for name in model.segments)]
    shapes: dict[str, tuple[int, ...]] = {}
    slices = []
    for each in model.slices:
        if not each.oldest <= each.newest <= now + 2 * MAX_SECONDS_AHEAD:
            raise ValueError("its times are ahead; check the worker's clock")
        for name, table in each.tables.items():
            if name in specs and name not in shapes:
                shapes[name] = specs[name].shape(sizes)
            if table.shape != shapes.get(name):
                raise ValueError("a table is unknown, or has the wrong shape")
        counts = Counts({specs[name]: table.read() for name, table in each.tables.items()})
        if not _is_complete(counts, needed):
            raise ValueError("it lacks a table")
        times = Interval(min(each.oldest, now), min(each.newest, now))
        slices.append(Slice(counts, times, model.counts_abstentions))
    return slices


def _is_complete(counts: Counts, of_pairs: Sequence[TableSpec]) -> bool:
    """Tell whether a slice has all the tables for its pairs, for its predictions, or for both."""
    tables = counts.tables.keys()
    if tables & outputs.TABLES and not tables >= {outputs.CLASSES, outputs.ABSTENTIONS}:
        return False
    if any(spec.kind is Kind.PAIRS for spec in tables):
        return tables >= set(of_pairs) and counts.pairs > 0
    return bool(tables)
