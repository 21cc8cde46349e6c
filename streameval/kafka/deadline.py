"""Deadlines for calls that may never return, whatever time-out they were given.

Python can't interrupt a call into a library. So the call is made on another thread, and that thread
is left behind if the call is overdue.
"""

import atexit
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_left_behind: list[threading.Thread] = []
_lock = threading.Lock()


class OverdueError(Exception):
    """A call did not return in time. It may still be running."""


def leave_behind(thread: threading.Thread) -> None:
    """Stop waiting for a thread that should end by itself."""
    with _lock:
        _left_behind.append(thread)
    threads_left_behind()


def threads_left_behind() -> int:
    """How many have not ended yet. Each keeps its client's memory and connections."""
    with _lock:
        _left_behind[:] = [thread for thread in _left_behind if thread.is_alive()]
        return len(_left_behind)


@atexit.register
def _let_them_end() -> None:
    """A client that is still closing while the interpreter shuts down may crash it."""
    deadline = time.monotonic() + 2
    for thread in list(_left_behind):
        thread.join(max(0.0, deadline - time.monotonic()))


class Confined(Generic[T]):
    """An object that is made, used and closed on a thread of its own, for one caller at a time."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], None], seconds: float) -> None:
        self._seconds = seconds
        self._calls: queue.SimpleQueue[Callable[[T], Any] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, args=(make, close), daemon=True)
        self._thread.start()
        self._answer()

    def call(self, action: Callable[[T], R]) -> R:
        """After an `OverdueError` the object is closed, and a new one is needed."""
        if self._closed:
            raise OverdueError("an earlier call did not return")
        self._calls.put(action)
        return self._answer()  # type: ignore[no-any-return]

    def close(self) -> None:
        """Returns at once, since closing can block too."""
        if not self._closed:
            self._closed = True
            self._calls.put(None)
            leave_behind(self._thread)

    def _answer(self) -> Any:
        try:
            result, error = self._answers.get(timeout=self._seconds)
        except queue.Empty:
            self.close()
            raise OverdueError(f"a call did not return within {self._seconds:g} s") from None
        if error:
            raise error
        return result

    def _serve(self, make: Callable[[], T], close: Callable[[T], None]) -> None:
        try:
            subject = make()
        except Exception as error:
            self._answers.put((None, error))
            return
        self._answers.put((None, None))
        while action := self._calls.get():
            try:
                self._answers.put((action(subject), None))
            except Exception as error:
                self._answers.put((None, error))
        with suppress(Exception):  # nobody waits for the outcome
            close(subject)


def within(seconds: float, action: Callable[[], R]) -> R:
    """Make one call with a deadline."""
    confined = Confined(lambda: action, lambda _: None, seconds)
    try:
        return confined.call(lambda own: own())
    finally:
        confined.close()
