"""Problems that last, such as a broker that is down, and a log that doesn't repeat them."""

import logging
import time
from collections.abc import Collection
from typing import NamedTuple

log = logging.getLogger(__name__)
_TROUBLE_INTERVAL = 300.0


class Trouble(NamedTuple):
    """Something that keeps the process from reading or saving, in words for the user."""

    text: str
    #: The cause is known to lie elsewhere, such as a missing ACL, so no restart would help.
    outside: bool = False
    #: The topics that the trouble holds up. Empty means all of them.
    topics: Collection[str] = ()
    cause: Exception | None = None


class TroubleLog:
    """Logs a line when a trouble starts, a reminder every five minutes, and a line when it ends.

    Each external cause gets a line of its own, since each needs its own mending.
    """

    def __init__(self) -> None:
        #: When the next reminder is due, by subject and then by an outside cause's text, or "".
        self._next: dict[str, dict[str, float]] = {}

    def note(self, subject: str, trouble: Trouble | None) -> None:
        if trouble is None:
            if self._next.pop(subject, None) is not None:
                log.info("%s is fine now", subject)
            return
        now, cause = time.monotonic(), trouble.text if trouble.outside else ""
        recent = {each: due for each, due in self._next.get(subject, {}).items() if due > now}
        if cause not in recent:
            self._next[subject] = recent | {cause: now + _TROUBLE_INTERVAL}
            log.error("%s", trouble.text)
