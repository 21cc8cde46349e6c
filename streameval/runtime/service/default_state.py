"""Finds a service's state, which is its directory of checkpoints, when no --state-dir is given.

All of a user's default states lie side by side. Each has a small file, the `Owner`, that says which
service it belongs to, so that a restart finds it again and no other service takes it.
"""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
import platformdirs

from streameval.config.config import Config
from streameval.config.reading import ReadingConfig
from streameval.errors import UsageError
from streameval.parts import checksum
from streameval.runtime.reading.metadata import ClusterMetadata
from streameval.state.store import StateInUseError, Store, unwritable

_OWNER_FILE = "owner.json"
#: A service that is told to stop has unlocked its state within this many seconds.
_STOP_SECONDS = 6


class OtherStateError(Exception):
    """The state that was opened doesn't fit the cluster's id, so the service must start again."""

    def __init__(self, cluster_id: str) -> None:
        self.cluster_id = cluster_id


class Owner(msgspec.Struct):
    """The service that a default state belongs to."""

    #: The id is None until Kafka has answered.
    cluster_id: str | None
    brokers: list[str]
    #: A checksum of the filter and the model naming of each topic of predictions or tallies.
    topics: dict[str, int]
    config_file: str | None
    listen: str
    reading_checksum: int

    @classmethod
    def of(cls, config: Config, cluster_id: str | None) -> "Owner":
        service, file = config.service, Path(config.file)
        topics = {
            topic: _checksum(source.reading)
            for topic, source in config.inputs.items()
            if source.has_predictions
        }
        return cls(
            cluster_id=cluster_id,
            brokers=service.broker_list().split(","),
            topics={service.tallies_topic: 0} if service.tallies_topic else topics,
            config_file=str(file.absolute()) if file.is_file() else None,
            listen=service.listen,
            reading_checksum=config.reading_checksum,
        )

    def may_take(self, saved: "Owner") -> bool:
        """Tell whether the state that was saved by another start is this service's.

        It must be of the same cluster, and share a topic. All shared topics must have the same
        filters and model names, except that a config file may have been edited for some of them.
        """
        if self.cluster_id and saved.cluster_id:
            is_same_cluster = self.cluster_id == saved.cluster_id
        else:
            is_same_cluster = not set(self.brokers).isdisjoint(saved.brokers)
        shared = self.topics.keys() & saved.topics.keys()
        agree = [self.topics[topic] == saved.topics[topic] for topic in shared]
        is_same_file = self.config_file is not None and self.config_file == saved.config_file
        return is_same_cluster and any(agree) and (all(agree) or is_same_file)

    def likeness(self, saved: "Owner") -> tuple[int, ...]:
        """Rank a saved state by how alike its owner is, so that each replica finds its own."""
        return (
            saved.cluster_id is not None,
            self.listen == saved.listen,
            -len(self.topics.keys() ^ saved.topics.keys()),
            self.reading_checksum == saved.reading_checksum,
        )


class DefaultState:
    """The state that fits a service best among those that are not in use, or else a new one.

    Kafka may be away at the start. So without a `cluster_id`, the brokers' addresses stand for the
    cluster, and nothing may be written before `claim` has seen the metadata.
    """

    def __init__(self, config: Config, cluster_id: str | None) -> None:
        self._home = platformdirs.user_state_path("streameval")
        #: The settings and the cluster's id for which the state was last claimed.
        self._claim: tuple[Config, str | None] | None = None
        self._is_chosen_by_id = cluster_id is not None
        self._owner = Owner.of(config, cluster_id)
        try:
            self._home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._open()
        except OSError as error:
            raise unwritable(self._home, error) from None

    @property
    def is_claimed(self) -> bool:
        return self._claim is not None

    def claim(self, config: Config, metadata: ClusterMetadata) -> None:
        """Claim the state for these settings and this cluster, once the cluster has answered.

        The first answer raises `OtherStateError` if its cluster's id leads to another state.
        """
        if not metadata.has_answer or self._claim == (config, metadata.cluster_id):
            return
        owner, cluster_id = Owner.of(config, metadata.cluster_id), metadata.cluster_id
        if cluster_id and not (self.is_claimed or self._is_chosen_by_id or self._fits(owner)):
            raise OtherStateError(cluster_id)
        self._owner, self._claim = owner, (config, cluster_id)

    def write_owner(self) -> None:
        """Bring the owner's file up to date, in a way that a crash can't leave half done."""
        path, content = self.store.directory / _OWNER_FILE, msgspec.json.encode(self._owner)
        if not (path.exists() and path.read_bytes() == content):
            draft = path.with_suffix(".new")
            with draft.open("wb", buffering=0) as file:
                file.write(content)
                os.fsync(file.fileno())
            draft.replace(path)

    def _fits(self, owner: Owner) -> bool:
        """Tell whether the open state is of this cluster, or is new while the cluster has none."""
        if self._owner.cluster_id:
            return self._owner.cluster_id == owner.cluster_id
        return not any(saved.cluster_id for saved in self._matching(owner).values())

    def _open(self) -> None:
        for directory, saved in self._matching(self._owner).items():
            # If a service with our address has the lock, it must be stopping, so wait for it.
            timeout = _STOP_SECONDS if saved.listen == self._owner.listen else 0.2
            with suppress(StateInUseError):
                self.store, self._owner = Store(directory, timeout), saved
                return
        for number in count(1):
            directory = self._home / f"{min(self._owner.topics):.100}-{number}"
            with suppress(FileExistsError):
                directory.mkdir()
                break
        self.store = Store(directory)
        self.write_owner()

    def _matching(self, owner: Owner) -> dict[Path, Owner]:
        """Find the states that a service may take. The best comes first."""
        owners = {}
        for path in sorted(self._home.glob(f"*/{_OWNER_FILE}")):
            try:
                saved = msgspec.json.decode(path.read_bytes(), type=Owner)
            except msgspec.DecodeError as error:
                raise UsageError(
                    f"{path} is damaged ({error}). If that state is this service's, give its "
                    "directory as --state-dir; otherwise move it away"
                ) from None
            if owner.may_take(saved):
                owners[path.parent] = saved
        return dict(sorted(owners.items(), key=lambda item: owner.likeness(item[1]), reverse=True))


def _checksum(reading: ReadingConfig) -> int:
    settings = sorted(reading.where), reading.model, reading.model_field
    return checksum(settings)
