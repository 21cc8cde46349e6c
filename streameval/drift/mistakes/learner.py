"""Learning a baseline from traffic."""

from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np

from streameval.arrays import Bools, Ints, padded
from streameval.counts.remap import IndexMap
from streameval.counts.windows.span import Span
from streameval.drift.mistakes.baseline import Baseline, Cells, SavedTotals, Totals
from streameval.drift.mistakes.steps import Steps
from streameval.drift.usual.blocks import Blocks, Ended, SavedBlocks
from streameval.drift.usual.noise import Block, SavedBlock

#: A class that a complete baseline lacks joins it once the traffic has shown this many more.
NEW_CLASS_EVENTS = 200
#: After its first day, a baseline with more kinds of mistakes learns only hours and the weekend.
_CELLS = 10_000


class SavedLearner(TypedDict):
    blocks: SavedBlocks
    block: SavedBlock
    totals: SavedTotals


@dataclass
class Learner:
    """Holds what is on its way into a baseline. Nothing from the time of an alarm gets there."""

    blocks: Blocks = field(default_factory=Blocks)
    block: Block = field(default_factory=Block)
    totals: Totals = field(default_factory=Totals)

    def ends(self, steps: Steps, new: Ints, stretch: Span) -> Bools:
        """After the first of the steps marked here, the baseline may change. It lacks `new`."""
        ends = self.blocks.ends(steps, stretch)
        if len(new):
            weights, squares = padded(self.totals.support, (2, steps.support.shape[1]))[:, new]
            weights = weights + np.cumsum(steps.support[:, new], axis=0)
            squares = squares + np.cumsum(steps.squares[:, new], axis=0)
            ends |= (weights**2 > (NEW_CLASS_EVENTS - 1e-6) * squares).any(axis=1)
        return ends

    def learn(
        self, steps: Steps, calm: Bools, new: Ints, baseline: Baseline, stretch: Span
    ) -> None:
        """`calm` tells the steps without an alarm. The caller has added them to `block`."""
        if not baseline.complete:
            self.totals.add(steps, np.ones(steps.support.shape, np.bool_))
        elif len(new):
            wanted = np.zeros(steps.support.shape, np.bool_)
            wanted[:, new] = calm[:, None]
            self.totals.add(steps, wanted)
            if (ripe := self.totals.sizes() >= NEW_CLASS_EVENTS).any():
                baseline.events += float(self.totals.sizes()[ripe].sum().round())
                self.totals.move_to(baseline.totals, ripe)
                baseline.latecomers += np.flatnonzero(ripe).tolist()
                baseline.changed()
        if ended := self.blocks.add(steps, calm, stretch):
            self._end_block(baseline, ended)

    def remap(self, classes: IndexMap, signal_sources: Ints) -> None:
        self.totals, self.block = self.totals.remapped(classes), self.block.picked(signal_sources)

    def dump(self) -> SavedLearner:
        block, totals = self.block.dump(), self.totals.dump()
        return {"blocks": self.blocks.dump(), "block": block, "totals": totals}

    @classmethod
    def load(cls, saved: SavedLearner) -> "Learner":
        return cls(Blocks(**saved["blocks"]), Block(**saved["block"]), Totals(**saved["totals"]))

    def _end_block(self, baseline: Baseline, ended: Ended) -> None:
        learning = not baseline.complete
        if ended.is_kept:
            baseline.noise.add(self.block, ended.is_whole, baseline.learned)
            is_full = self.blocks.is_hourly and len(Cells.of(baseline.totals.wrong).weight) > _CELLS
            if learning and not is_full:
                self.totals.move_to(baseline.totals, np.ones(self.totals.size, np.bool_))
                baseline.events += ended.events
            baseline.complete |= self.blocks.settled
            baseline.changed()
        if learning:
            self.totals = Totals()
        self.block = Block()
