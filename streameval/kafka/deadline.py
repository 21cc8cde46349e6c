"""Deadlines for calls into a Kafka client, which may never return, whatever their time-out.

Python can't interrupt a call into a library, so the call is made on a daemon thread. If it is
overdue, that thread is "left behind": it runs on, and the caller no longer waits for it.
"""

import atexit
import queue
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from operator import methodcaller
from types import SimpleNamespace
from typing import Any

from streameval.kafka.protocol import HangError

#: The caller stops waiting for a call after this many seconds.
DEADLINE = 15.0
#: A left-behind thread is known by this name.
_LEFT_BEHIND = "left behind"


def leave_behind(thread: threading.Thread) -> None:
    """Stop waiting for a thread that should end by itself."""
    thread.name = _LEFT_BEHIND


def threads_left_behind() -> int:
    """Count the left-behind threads that still run. Each keeps a client's memory and sockets."""
    return sum(thread.name == _LEFT_BEHIND for thread in threading.enumerate())


@atexit.register
def _wait_at_exit() -> None:
    """Wait briefly, since a client that is still closing may crash the interpreter as it exits."""
    deadline = time.monotonic() + 2
    for thread in threading.enumerate():
        if thread.name == _LEFT_BEHIND:
            thread.join(max(0.0, deadline - time.monotonic()))


class DeadlineProxy:
    """Stands in for the object that `make` returns, which lives on a separate thread.

    It has all of that object's methods, for one caller at a time. A call that is overdue raises
    `HangError` and closes the proxy, so that a new one is needed.
    """

    def __init__(self, make: Callable[[], Any], seconds: float | None = None) -> None:
        self._seconds = seconds or DEADLINE
        self._calls: queue.SimpleQueue[Callable[[Any], Any] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, args=[make], daemon=True)
        self._thread.start()
        self._wait_for_answer()  # Wait for `make`, and raise its error.

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            if self._closed:
                raise HangError("the Kafka client hangs: an earlier call did not return")
            self._calls.put(methodcaller(method, *arguments, **keywords))
            return self._wait_for_answer()

        return call

    def close(self) -> None:
        """Have the object closed, and return at once, since closing can block too."""
        if not self._closed:
            self._closed = True
            self._calls.put(None)
            leave_behind(self._thread)

    def _wait_for_answer(self) -> Any:
        try:
            result, error = self._answers.get(timeout=self._seconds)
        except queue.Empty:
            self.close()
            cause = f"a call did not return within {self._seconds:g} s"
            raise HangError(f"the Kafka client hangs: {cause}") from None
        if error:
            raise error
        return result

    def _serve(self, make: Callable[[], Any]) -> None:
        try:
            subject = make()
        except Exception as error:
            self._answers.put((None, error))
            return
        self._answers.put((None, None))
        while call := self._calls.get():  # `close` sends None.
            try:
                self._answers.put((call(subject), None))
            except Exception as error:
                self._answers.put((None, error))
        with suppress(Exception):  # Nobody waits for the outcome.
            subject.close()


def within(seconds: float, action: Callable[[], None]) -> None:
    """Call `action`, and raise `HangError` if it is overdue."""
    task = SimpleNamespace(run=action, close=lambda: None)
    with closing(DeadlineProxy(lambda: task, seconds)) as proxy:
        proxy.run()
