"""Warns if a champion and its challenger predict the same ids, and no join pairs their events.

The *champion* is the model that another, its *challenger*, is compared with. Paired events decide
that far sooner. The advice is to join the input with itself, which gives each id one truth and one
prediction by each model. So it is given only where the events already are like that.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.arrays import Ints
from streameval.caveat import FEW, Caveat
from streameval.decode.diagnostics import HashSample
from streameval.engine.spec import EngineSpec
from streameval.errors import quote
from streameval.events.checks.ids import read_ids
from streameval.events.events import Kind
from streameval.events.models import name_and_version, versioned
from streameval.events.raw import Field, InvalidRows, RawColumns, Values
from streameval.events.validation import Validated

#: Fewer shared ids than this may be chance.
_MIN_SHARED = 10
#: The sample is judged anew once it has grown by this share, since doing so for each poll is slow.
_GROWTH = 0.05
#: This validates rows, and counts nothing.
_Check = Callable[[RawColumns], Validated]


class _Row(NamedTuple):
    """A row of the sample. One that --where leaves out has no model, and still labels its id."""

    id: int
    truth: str
    model: str | None = None
    #: The row's number or offset, which tells a repeat from a message that is read again.
    place: int = 0


class SameIds:
    """Follows a sample of an input's ids by their hashes. `fix` says how to add the join."""

    def __init__(self, spec: EngineSpec, fix: str) -> None:
        self._spec, self._fix, self._sample = spec, fix, HashSample[_Row]()
        self._rows = self._rows_with_id = self._unjudged = 0
        self._caveats: list[Caveat] = []

    def note(
        self, raw: RawColumns, ids: Values | None, check: _Check, offsets: Ints | None = None
    ) -> None:
        """Note a batch, with its rows' ids and Kafka offsets if it has any."""
        places = self._rows + np.arange(len(raw)) if offsets is None else offsets
        self._rows += len(raw)
        if ids is None:
            return
        keys = read_ids(RawColumns({Field.ID: ids}, raw.origins), invalid := InvalidRows())
        hashes = np.fromiter(map(hash, keys), np.int64, len(keys))
        rows = invalid.valid_rows(len(keys))
        self._rows_with_id += len(rows)
        if not len(rows := rows[self._sample.takes(hashes[rows])]):
            return
        # A message may have several events, so here each row's origin is its own number.
        checked, found = check(replace(raw.take(rows), origins=rows)), []
        for row in checked.ignored.origins.tolist():
            found.append(_Row(hashes.item(row), str(raw.columns[Field.TRUTH][row])))
        for events, origins in zip(checked.events, checked.origins, strict=True):
            for at, row in enumerate(origins.tolist() if events.kind is Kind.PAIRS else ()):
                truth, model = events.labels[events.truth[at]], events.models[events.model[at]]
                found.append(_Row(hashes.item(row), truth, model, places.item(row)))
        self._sample.add({row: row.id for row in found})
        self._unjudged += len(found)

    def recent_caveats(self) -> list[Caveat]:
        if self._unjudged > _GROWTH * len(self._sample.items):
            self._caveats, self._unjudged = list(self.caveats()), 0
        return self._caveats

    def caveats(self) -> Iterator[Caveat]:
        truths, ids = defaultdict[int, set[str]](set), defaultdict[str, list[int]](list)
        for row in self._sample.items:
            truths[row.id].add(row.truth)
            if row.model is not None:
                ids[row.model].append(row.id)
        has_repeats = any(len(set(seen)) < (1 - FEW) * len(seen) for seen in ids.values())
        if has_repeats or self._rows_with_id < (1 - FEW) * self._rows:
            return
        conflicts = sum(len(seen) > 1 for seen in truths.values())
        for name, ours in ids.items():
            wanted = self._spec.of(name).champion
            meanings = (versioned(name_and_version(name)[0], wanted), wanted) if wanted else ()
            if (champion := next(filter(ids.__contains__, meanings), name)) == name:
                continue
            shared = set(ours).intersection(ids[champion])
            if len(shared) < max(_MIN_SHARED, min(len(ours), len(ids[champion])) / 2):
                continue
            # Ids that are only row numbers would mostly agree on the commonest truth too.
            commonest = max(Counter(min(truths[key]) for key in shared).values())
            if conflicts < FEW * (len(shared) - commonest):
                yield Caveat(
                    "unpaired_ids",
                    f"{quote(name)} and its champion {quote(champion)} have the same ids, but are "
                    f"compared unpaired, which takes far more events; to pair them, {self._fix}",
                )
                return
