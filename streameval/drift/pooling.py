"""The rule by which a model of many classes is tested for drift less often.

Drift is tested in *steps*, short tumbling windows. With many classes, a step costs far more to test
than its few events do to count. So steps are *pooled* into one, while nothing seems to happen.
"""

from typing import NamedTuple

import numpy as np

from streameval.arrays import Numbers

#: Steps are pooled if there are more classes than this.
FEW_CLASSES = 128
_MAX_SECONDS = 1800
#: Pooling ends early once the errors are this many standard deviations above the normal number.
_SURPRISE = 3


class Pooling(NamedTuple):
    """Tells when a pooled step is complete."""

    events: int
    #: The normal error rate. If it is None, a rise in errors can't end a pooled step early, so
    #: that step counts for as many steps as it took.
    error_rate: float | None

    def is_done(self, events: Numbers, errors: Numbers, seconds: Numbers) -> Numbers:
        is_done = (events >= self.events) | (seconds >= _MAX_SECONDS)
        if self.error_rate is None:
            return is_done
        expected = events * self.error_rate
        deviation = np.sqrt(expected * (1 - self.error_rate))
        return is_done | (errors > expected + 1 + _SURPRISE * deviation)
