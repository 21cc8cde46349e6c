"""The caveats of one model. They are worked out when someone asks, and then only once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streameval.caveat import Caveat
from streameval.counts.view import View
from streameval.counts.windows.span import ALL
from streameval.diagnostics import classes, money, scores, sides
from streameval.diagnostics.order import Order
from streameval.engine.spec import ModelSpec
from streameval.events.events import MISSING

#: The shortest window with so many events is the one that is judged.
_ENOUGH = 100


@dataclass(frozen=True)
class Diagnosis:
    views: Mapping[str, View]
    spec: ModelSpec
    order: Order
    is_closed: bool
    #: By spelling, the class that it counts for.
    respelled: Mapping[str, str]
    #: As in `Spellings`.
    misjudged: int
    _found: dict[tuple[str, bool], list[Caveat]] = field(default_factory=dict)

    def of(self, window: str) -> list[Caveat]:
        """The warnings about a window's events, and the refusals of its numbers."""
        return [*_warnings(self._checked(window, is_final=True)), *self.refusals(window)]

    def current(self) -> list[Caveat]:
        """The warnings about the latest events, which go when their causes do, and all refusals."""
        return [*_warnings(self._checked(self._latest(), is_final=False)), *self.refusals(ALL)]

    def refusals(self, window: str) -> list[Caveat]:
        """All of a model's events decide whether it is misread.

        So a model that was read cleanly keeps its numbers when it turns to junk. And once a
        misreading has ended, a window is shown again if it has enough events to tell that.
        """
        found = [own for own in self._checked(ALL, is_final=True) if own.withholds]
        if not found or self.views[window].pairs < _ENOUGH:
            return found
        codes = {own.code for own in self._checked(window, is_final=True) if own.withholds}
        return [own for own in found if own.code in codes]

    def _checked(self, window: str, is_final: bool) -> list[Caveat]:
        if (window, is_final) not in self._found:
            self._found[window, is_final] = list(self._check(window, is_final))
        return self._found[window, is_final]

    def _latest(self) -> str:
        sizes = {
            name: view.pairs for name, view in self.views.items() if name != ALL and view.pairs
        }
        enough = [name for name, size in sizes.items() if size >= _ENOUGH]
        by_size = sizes.__getitem__
        return min(enough, key=by_size) if enough else max(sizes, key=by_size, default=ALL)

    def _check(self, window: str, is_final: bool) -> Iterator[Caveat]:
        counts, index = self.views[window], self.spec.index
        if not index.labels.is_exact:
            mismatches = list(sides.mismatches(counts, index.labels, self.respelled))
            yield from mismatches or sides.lookalikes(counts)
            yield from classes.odd_names(counts, index.labels)
            yield from classes.misjudged(self.views[ALL], self.misjudged)
        yield from classes.classes_folded(counts, index, self.is_closed)
        yield from scores.score_disagrees(counts, index.labels.shown(index.labels.positive_key))
        yield from money.invalid_values(counts)
        yield from money.unused_settings(self.views[ALL], self.spec.measuring, is_final)
        yield from self.order.caveats()
        for name in sorted(set(index.segments) - set(self.spec.shared_segments)):
            has_waited = is_final or self.views[ALL].pairs >= _ENOUGH
            if has_waited and counts.layout.segments[name].keys() == {MISSING}:
                text = f"no event has had a value for --segment {name}; check its name"
                yield Caveat("field_never_found", text)


def _warnings(caveats: list[Caveat]) -> list[Caveat]:
    return [own for own in caveats if not own.withholds]
