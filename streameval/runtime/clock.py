"""The clock that the service runs on."""

from typing import Protocol


class Clock(Protocol):
    """The module `time` is one. Tests have another, which they move themselves."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
