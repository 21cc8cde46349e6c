"""The state directory: one SQLite file of (key, value) rows, and a lock for one process."""

import errno
import logging
import shutil
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from streameval.errors import StartError, UsageError
from streameval.state.format import FORMATS, VERSION

log = logging.getLogger(__name__)
FILE, _LOCK = "state.db", "lock"
#: Pages are large, since a join stores and reads about a thousand events in each row.
PAGE_SIZE = 32_768
_APPLICATION_ID = int.from_bytes(b"SEvl")
#: These errors come from the disk or from permissions, and say nothing of the file's content.
_SYSTEM_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")
#: With less free space than this, any error is put down to a full disk.
_LEAST_FREE_BYTES = 1 << 20


class StateInUseError(StartError):
    """Another process has locked the state directory."""


class Store:
    """A locked state directory, to be used from one thread at a time.

    An existing state is not changed before the first `write`.
    """

    def __init__(self, directory: Path, lock_timeout: float = 1) -> None:
        self.directory = directory
        #: Called with the new connection after deleted state files have been written anew.
        self.on_reconnect: Callable[[sqlite3.Connection], None] = lambda _: None
        self._path = directory / FILE
        self._connection: sqlite3.Connection | None = None
        try:
            self._lock = _lock(directory, lock_timeout)
            if not self._path.exists():
                self._create()
            self._inode = self._path.stat().st_ino
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StateInUseError(
                    f"another streameval is using {directory}; stop it, "
                    "or give each replica a --state-dir of its own"
                ) from None
            raise unwritable(directory, error) from None

    def _create(self) -> None:
        """Make the file, as a copy of the open database if there is one."""
        # The file is renamed into place once complete, so an empty `FILE` always means damage.
        draft = self._path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as connection:
            if self._connection:
                self._connection.backup(connection)
            connection.executescript(
                f"PRAGMA page_size = {PAGE_SIZE};"
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
                "CREATE TABLE IF NOT EXISTS parts (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
                "PRAGMA journal_mode = WAL;"
            )
        for leftover in self.directory.glob(f"{FILE}-*"):
            leftover.unlink()
        draft.replace(self._path)
        if self._connection:
            self._connection.close()
        self._connection = None

    def unusable(self, cause: object) -> UsageError:
        """Return the error for a state that can't be opened: a disk fault, or else damage."""
        if getattr(cause, "sqlite_errorname", "").startswith(_SYSTEM_ERRORS):
            return unwritable(self.directory, cause)
        return UsageError(
            f"the state in {self.directory} is damaged ({cause}), and was left as it is. Restore "
            "the directory from a backup, or move it away to rebuild the windows from Kafka"
        )

    def read(self) -> tuple[int, dict[str, bytes]]:
        """Return the format's version and all rows, read over a read-only connection."""
        try:
            uri = f"{self._path.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise self.unusable(f"{FILE} is not a streameval state")
                if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                    raise UsageError(
                        f"the state in {self.directory} has format {version}, from a newer "
                        f"streameval; this one reads up to {VERSION}. Upgrade streameval, or move "
                        "the directory away to rebuild the windows from Kafka"
                    )
                if version not in FORMATS:
                    raise self.unusable(f"no release has written format {version}")
                if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise self.unusable(" ".join(verdict.split()))
                return version, dict(connection.execute("SELECT key, value FROM parts"))
        except (sqlite3.Error, UnicodeError) as error:
            raise self.unusable(error) from None

    def connection(self) -> sqlite3.Connection:
        """Return the connection. What is changed through it is committed by the next `write`."""
        if self._connection is None:
            connection = sqlite3.connect(self._path, check_same_thread=False)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
            self._connection = connection
        return self._connection

    def write(self, changed: Iterable[tuple[str, bytes]], gone: Iterable[str] | None) -> None:
        """In one transaction, delete the `gone` rows (all, if None) and write the changed ones."""
        if not (self._connection or self._path.exists()):
            self._restore_deleted_files()
        with self.connection() as connection:  # commits, or else rolls back
            if gone is None:
                connection.execute("DELETE FROM parts")
            else:
                connection.executemany("DELETE FROM parts WHERE key = ?", zip(gone))
            connection.executemany("REPLACE INTO parts VALUES (?, ?)", changed)
            connection.execute(f"PRAGMA user_version = {VERSION}")
        self._restore_deleted_files()

    def _restore_deleted_files(self) -> None:
        """Write the state anew if its files are gone, which SQLite itself doesn't notice."""
        is_there = self._path.exists()
        if is_there and self._path.stat().st_ino != self._inode:
            raise OSError(f"another {FILE} has taken the place of this service's")
        if is_there and all((self.directory / name).exists() for name in (_LOCK, f"{FILE}-wal")):
            return
        self._lock.close()
        self._lock = _lock(self.directory, timeout=1)
        self._create()
        self._inode = self._path.stat().st_ino
        self.on_reconnect(self.connection())
        log.warning("the state in %s was deleted, and is written anew", self.directory)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._lock.close()


def unwritable(directory: Path, error: object) -> UsageError:
    return UsageError(
        f"can't keep state in {directory} ({cause_of(error, directory)}); give --state-dir a "
        "writable directory with free space, or run with --no-state"
    )


def cause_of(error: object, directory: Path) -> str:
    """Put an error in words. SQLite reports a full disk as any of several other errors."""
    with suppress(OSError):
        if shutil.disk_usage(directory).free < _LEAST_FREE_BYTES:
            return "the disk is full"
    if getattr(error, "errno", None) == errno.ENOSPC:
        return "the disk is full"
    return getattr(error, "strerror", None) or str(error)


def _lock(directory: Path, timeout: float) -> sqlite3.Connection:
    """Take SQLite's own file lock, which works on every system and ends with the process."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / _LOCK
    connection = sqlite3.connect(
        path, timeout=timeout, isolation_level=None, check_same_thread=False
    )
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("BEGIN EXCLUSIVE")
    return connection
