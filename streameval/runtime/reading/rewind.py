"""Where reading begins without saved offsets."""

from streameval.config.config import Config
from streameval.runtime.reading.survey import Rewind


def first_rewind(config: Config, now: float) -> Rewind | None:
    windows = config.windows()
    if config.service.start == "latest":
        return None
    if config.service.start == "earliest" or not windows:  # the longest window is then `all`
        return Rewind(0)
    # In a join, a label at the window's start may be for a prediction from one horizon before.
    return Rewind(
        max(0.0, now - max(window.seconds for window in windows) - config.horizon),
        max(window.events for window in windows),
    )
