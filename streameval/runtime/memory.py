"""Tunes Python's garbage collector and glibc's allocator for reading many events."""

import atexit
import ctypes
import gc
import platform


def tune_memory() -> None:
    # Importing and reading make thousands of objects that are no garbage, so collect less often.
    gc.set_threshold(50_000)
    # Allocate and free 2 MiB. After that, glibc keeps the memory of one poll for the next. It keeps
    # twice this much for each thread, so more would raise the peak size.
    bytes(2 << 20)
    # At exit, Python would search all objects for garbage several times. It skips frozen ones.
    atexit.register(gc.freeze)


def return_free_memory() -> None:
    """Make glibc give back the gaps that growing tables leave behind in its heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
