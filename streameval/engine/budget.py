"""The memory budget of all models together. What they leave is for the joins' caches."""

import math
from collections.abc import Mapping

from streameval.engine.model import Model
from streameval.errors import quote

#: As shares of the budget: under this there is room again, and over this details are dropped.
_ROOM, _OVERRUN = 0.9, 1.25


class Budget:
    """Past it, nothing new gets a place. Cells go on filling, so far past it details go too."""

    def __init__(self) -> None:
        self.is_exceeded = False
        #: The bytes that the models leave.
        self.spare = math.inf
        #: The size after the last try to make room. Another is of no use until it has grown.
        self._shrunk_to = 0.0

    def enforce(self, models: Mapping[str, Model], limit: float) -> list[str]:
        """This gives what the user should be told."""
        if limit == math.inf and not self.is_exceeded:
            self.spare = math.inf
            return []
        size, warnings = _size(models), []
        if size > max(limit, 1.05 * self._shrunk_to):
            warnings += self._shrink(models, limit)
            size = self._shrunk_to = _size(models)
        if not self.is_exceeded and size > limit:
            self.is_exceeded = True
            largest = max(models, key=lambda name: models[name].nbytes)
            warnings.append(
                f"the state takes {size / 1e6:,.1f} MB, past --max-state-size; the largest "
                f"model is {quote(largest)}. New models are refused, and new classes and segment "
                "values fold, unless there is junk to evict; raise --max-state-size"
            )
        elif self.is_exceeded and size < _ROOM * limit:
            self.is_exceeded, self._shrunk_to = False, 0
            warnings.append("the state fits --max-state-size again, so new names get places")
        self.spare = 0 if self.is_exceeded else limit - size
        return warnings

    def _shrink(self, models: Mapping[str, Model], limit: float) -> list[str]:
        for model in models.values():
            model.shrink(drops_details=False)
        size, warnings = _size(models), []
        for name in sorted(models, key=lambda name: -models[name].nbytes):
            if size <= _OVERRUN * limit:
                break
            before = models[name].nbytes
            models[name].shrink(drops_details=True)
            size -= before - models[name].nbytes
            if models[name].nbytes < before:
                warnings.append(
                    f"model {quote(name)}: the state is far past --max-state-size, so its "
                    "matrices and its segments' details are dropped"
                )
        return warnings


def _size(models: Mapping[str, Model]) -> int:
    return sum(model.nbytes for model in models.values())
