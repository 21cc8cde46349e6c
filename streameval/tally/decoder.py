"""Reading and checking tallies. One that is damaged is rejected whole."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from streameval.counts.bucket import Counts
from streameval.counts.tables import EVENTS, Sizes, TableSpec
from streameval.drift import outputs
from streameval.engine.model import Slice
from streameval.errors import NotYetError, RejectError
from streameval.events.events import Kind
from streameval.events.intake import MAX_SECONDS_AHEAD
from streameval.events.labels import OTHER
from streameval.events.times import Interval
from streameval.metrics.families.confusion import CELLS, SUMS, TOTALS
from streameval.metrics.families.tags import SETS
from streameval.metrics.measures import MEASURES
from streameval.releases.paired import Paired
from streameval.tally.format import VERSION, ModelTally, Tally, Version

_decode = msgspec.json.Decoder(Tally).decode
_decode_version = msgspec.json.Decoder(Version).decode
_WHOLE = {name: spec for name, spec in MEASURES.tables.items() if spec.kind is not Kind.LABELLED}
_OF_OUTPUTS = {spec.name: spec for spec in outputs.TABLES}


class CheckedTally(NamedTuple):
    tally: Tally
    #: By model.
    slices: list[list[Slice]]
    #: When the worker wrote it.
    written: float
    #: For each of the tally's.
    couples: list[Paired]


def read_tally(value: bytes, now: float, written: float) -> CheckedTally:
    try:
        if (version := _decode_version(value).streameval_tally) > VERSION:
            raise NotYetError(
                f"a worker writes tallies of format {version}, and this streameval reads up to "
                f"{VERSION}; upgrade it"
            )
        tally = _decode(value)
        slices = [_slices(model, now) for model in tally.models]
        return CheckedTally(tally, slices, written, [own.read() for own in tally.couples])
    except (ValueError, RecursionError) as error:
        detail = f"is not a tally ({error!s:.200}); only workers may write here"
        raise RejectError("malformed", detail) from None


def _slices(model: ModelTally, now: float) -> list[Slice]:
    if any(names[0] != OTHER for names in (model.classes, *model.segments.values())):
        raise ValueError(f"its names must start with {OTHER}")
    sizes = Sizes(len(model.classes), {name: len(own) for name, own in model.segments.items()})
    split = (spec.by(segment) for segment in model.segments for spec in _WHOLE.values())
    specs = _WHOLE | _OF_OUTPUTS | {spec.stored_name: spec for spec in split}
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
        if not _is_whole(counts, needed):
            raise ValueError("it lacks a table")
        times = Interval(min(each.oldest, now), min(each.newest, now))
        slices.append(Slice(counts, times, model.counts_abstentions))
    return slices


def _is_whole(counts: Counts, of_pairs: Sequence[TableSpec]) -> bool:
    """It may have pairs, outputs or both, and then has all the tables of those."""
    tables = counts.tables.keys()
    if tables & outputs.TABLES and not tables >= {outputs.CLASSES, outputs.ABSTENTIONS}:
        return False
    if any(spec.kind is Kind.PAIRS for spec in tables):
        return tables >= set(of_pairs) and counts.pairs > 0
    return bool(tables)
