"""The diagnostics of one model: signs in its counts that its events are being misread.

A *warning* leaves all numbers shown. A *refusal* withholds those that it puts in doubt.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from streameval.caveat import Caveat
from streameval.counts.view import CountsView
from streameval.counts.windows.span import ALL
from streameval.diagnostics import classes, money, scores, sides
from streameval.diagnostics.batches import TimeOrder
from streameval.engine.spec import ModelSpec
from streameval.events.labels import MISSING

#: A window needs this many labelled events to be judged apart from the all-time window, `ALL`.
_ENOUGH = 100


@dataclass(frozen=True)
class Diagnosis:
    """Runs the checks on a model's frozen windows, when someone asks and then only once."""

    views: Mapping[str, CountsView]
    spec: ModelSpec
    #: How far its events have come in the order of their times.
    order: TimeOrder
    is_over_budget: bool
    #: Maps each variant spelling of a label to the class that it is counted as.
    respelled: Mapping[str, str]
    #: How many events were counted with two spellings as one class, which later proved to be two.
    misjudged: int
    _by_window: dict[str, list[Caveat]] = field(default_factory=dict)

    def of(self, window: str) -> list[Caveat]:
        """Return the warnings about a window's events, and the refusals of its numbers."""
        return [*self._warnings(window, is_final=True), *self.refusals(window)]

    def current(self) -> list[Caveat]:
        """Return all refusals, and the warnings of the smallest window that has enough events."""
        sizes = {name: view.pairs for name, view in self.views.items() if view.pairs}
        sizes.pop(ALL, None)
        by_size = sizes.__getitem__
        enough = [name for name in sizes if sizes[name] >= _ENOUGH]
        recent = min(enough, key=by_size) if enough else max(sizes, key=by_size, default=ALL)
        return [*self._warnings(recent, is_final=False), *self.refusals(ALL)]

    def refusals(self, window: str) -> list[Caveat]:
        """Return why a window's numbers are withheld. Only a problem that `ALL` shows can do that.

        So a model that was long read correctly keeps its numbers when its output turns bad. A
        window with enough events is shown again as soon as it no longer has the problem itself.
        """
        caveats = [caveat for caveat in self._check(ALL) if caveat.withholds]
        if not caveats or window not in self.views or self.views[window].pairs < _ENOUGH:
            return caveats
        codes = {caveat.code for caveat in self._check(window) if caveat.withholds}
        return [caveat for caveat in caveats if caveat.code in codes]

    def _check(self, window: str) -> list[Caveat]:
        if window not in self._by_window:
            counts, labels = self.views[window], self.spec.labels
            caveats: list[Caveat] = []
            if not labels.is_exact:
                mismatches = list(sides.mismatches(counts, labels, self.respelled))
                caveats += mismatches or sides.lookalikes(counts)
                caveats += classes.odd_names(counts, labels)
                caveats += classes.misjudged(self.views[ALL], self.misjudged)
            caveats += classes.classes_folded(counts, self.spec.index, self.is_over_budget)
            caveats += scores.score_disagrees(counts, labels.shown(labels.positive_key))
            caveats += money.invalid_values(counts, self.spec.index.costs)
            self._by_window[window] = caveats
        return self._by_window[window]

    def _warnings(self, window: str, is_final: bool) -> Iterator[Caveat]:
        """Yield the warnings. Unless `is_final`, those of unused settings wait for more events."""
        yield from (caveat for caveat in self._check(window) if not caveat.withholds)
        yield from money.unused_settings(self.views[ALL], self.spec.measuring, is_final)
        yield from self.order.caveats()
        has_waited = is_final or self.views[ALL].pairs >= _ENOUGH
        for name in sorted(set(self.spec.index.segments) - set(self.spec.shared_segments)):
            if has_waited and self.views[window].layout.segments[name].keys() == {MISSING}:
                text = f"no event has had a value for --segment {name}; check its name"
                yield Caveat("field_never_found", text)
