"""The clock that the service runs on."""

from typing import Protocol


class Clock(Protocol):
    """The part of the module `time` that the service uses. Tests pass a clock that they move."""

    def time(self) -> float: ...

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...
