"""Runs a long job as a process that stops when a signal tells it to."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from streameval.errors import StartError, UsageError

log = logging.getLogger(__name__)
#: A job has this long to end after a signal, so that the process is gone within five seconds.
_GRACE_SECONDS = 4.3


def on_hangup(action: Callable[[], None]) -> None:
    """Call `action` on SIGHUP. It runs in the main thread, between any two statements there."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: action())


def run_until_signalled(job: Callable[[threading.Event], None]) -> NoReturn:
    """Run `job` until SIGTERM or Ctrl-C sets its event, and exit within five seconds of that."""
    stop, exit_code = threading.Event(), 0

    def work() -> None:
        nonlocal exit_code
        try:
            job(stop)
        except (StartError, UsageError) as error:
            log.error("%s", error)
            exit_code = 2 if isinstance(error, UsageError) else 1
        except Exception:
            log.exception("stopped by an unexpected error")
            exit_code = 1

    signalled: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        # Only a list is touched here: a handler that takes a lock can deadlock with its own thread.
        signal.signal(number, lambda received, _: signalled.append(received))
    gc.freeze()  # The garbage collector needn't walk what was made at start-up again and again.
    worker = threading.Thread(target=work, name="job", daemon=True)
    worker.start()
    while worker.is_alive() and not signalled:
        worker.join(0.1)
    stop.set()
    worker.join(_GRACE_SECONDS)
    log.info("stopped without waiting for the last work" if worker.is_alive() else "stopped")
    logging.shutdown()
    sys.stdout.flush()
    # A normal exit would wait for the Kafka clients, which wait for a broker that may be gone.
    os._exit(exit_code)
