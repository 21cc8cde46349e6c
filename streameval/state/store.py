"""The state directory: one SQLite file, and a lock."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from streameval.errors import StartError, UsageError
from streameval.state.format import FORMATS, VERSION

FILE = "state.db"
#: Large, since a join reads whole blocks.
PAGE_SIZE = 32_768
_APPLICATION_ID = int.from_bytes(b"SEvl")


class Store:
    """Use it from one thread at a time. Nothing is written before the first `write`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._path = directory / FILE
        self._connection: sqlite3.Connection | None = None
        try:
            directory.mkdir(parents=True, exist_ok=True)
            self._lock = _lock(directory / "lock")
            if not self._path.exists():
                self._create()
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise StartError(
                    f"another streameval is using {directory}; stop it, "
                    "or give each replica a --state-dir of its own"
                ) from None
            cause = error.strerror if isinstance(error, OSError) else error
            raise UsageError(
                f"can't keep state in {directory} ({cause}); "
                "give --state-dir a writable directory with free space"
            ) from None

    def _create(self) -> None:
        # Renamed when whole, so that an empty file can only be damage, and is never a new state.
        draft = self._path.with_suffix(".new")
        for leftover in (draft, *self.directory.glob(f"{FILE}-*")):
            leftover.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as connection:
            connection.executescript(
                f"PRAGMA page_size = {PAGE_SIZE};"
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {VERSION};"
                "CREATE TABLE parts (key TEXT PRIMARY KEY, value BLOB NOT NULL);"
                "PRAGMA journal_mode = WAL;"
            )
        draft.rename(self._path)

    def damaged(self, cause: object) -> UsageError:
        return UsageError(
            f"the state in {self.directory} is damaged ({cause}), and was left as it is. Restore "
            "the directory from a backup, or move it away to rebuild the windows from Kafka"
        )

    def read(self) -> tuple[int, dict[str, bytes]]:
        """The format's version and all rows, over a connection that can't change the file."""
        try:
            uri = f"{self._path.resolve().as_uri()}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise self.damaged(f"{FILE} is not a streameval state")
                if (version := connection.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
                    raise UsageError(
                        f"the state in {self.directory} has format {version}, from a newer "
                        f"streameval; this one reads up to {VERSION}. Upgrade streameval, or move "
                        "the directory away to rebuild the windows from Kafka"
                    )
                if version not in FORMATS:
                    raise self.damaged(f"no release has written format {version}")
                if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise self.damaged(" ".join(verdict.split()))
                return version, dict(connection.execute("SELECT key, value FROM parts"))
        except (sqlite3.Error, UnicodeError) as error:
            raise self.damaged(error) from None

    def connection(self) -> sqlite3.Connection:
        """What is changed through it becomes part of the next `write`."""
        if self._connection is None:
            connection = sqlite3.connect(self._path, check_same_thread=False)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
            self._connection = connection
        return self._connection

    def write(self, changed: Iterable[tuple[str, bytes]], gone: Iterable[str] | None) -> None:
        """In one transaction: delete some rows, or else all, and replace the changed ones."""
        with self.connection() as connection:  # commits, or else rolls back
            if gone is None:
                connection.execute("DELETE FROM parts")
            else:
                connection.executemany("DELETE FROM parts WHERE key = ?", zip(gone))
            connection.executemany("REPLACE INTO parts VALUES (?, ?)", changed)
            connection.execute(f"PRAGMA user_version = {VERSION}")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._lock.close()


def _lock(path: Path) -> sqlite3.Connection:
    """SQLite's own file lock: it works on every system, and ends with the process."""
    connection = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA journal_mode = OFF")
    connection.execute("BEGIN EXCLUSIVE")
    return connection
