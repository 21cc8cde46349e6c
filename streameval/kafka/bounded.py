"""Either client, with a deadline on every call. An overdue call is a fault like any other."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from operator import methodcaller
from typing import Any

from streameval.kafka.deadline import Confined, OverdueError
from streameval.kafka.protocol import (
    DEADLINE,
    Client,
    Found,
    HangError,
    Partition,
    Position,
    Topic,
)
from streameval.kafka.records import Records

_close: Any = methodcaller("close")


@contextmanager
def overdue_as_fault() -> Iterator[None]:
    try:
        yield
    except OverdueError as error:
        raise HangError(f"the Kafka client hangs: {error}") from None


class BoundedClient:
    def __init__(self, client: Client) -> None:
        self.name = client.name
        self._client = client

    def cluster(self) -> "_Cluster":
        return _Cluster(self._client)

    def reader(self, positions: Mapping[Partition, Position]) -> "_Reader":
        return _Reader(self._client, positions)


class _Cluster:
    @overdue_as_fault()
    def __init__(self, client: Client) -> None:
        self._cluster = Confined(client.cluster, _close, DEADLINE)

    @overdue_as_fault()
    def id(self) -> str | None:
        return self._cluster.call(lambda cluster: cluster.id())

    @overdue_as_fault()
    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        return self._cluster.call(lambda cluster: cluster.describe(topics))

    @overdue_as_fault()
    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, Found]:
        return self._cluster.call(lambda cluster: cluster.offsets(partitions, at))

    @overdue_as_fault()
    def check_group(self, group: str) -> None:
        self._cluster.call(lambda cluster: cluster.check_group(group))

    @overdue_as_fault()
    def commit(self, group: str, offsets: Mapping[Partition, int]) -> None:
        self._cluster.call(lambda cluster: cluster.commit(group, offsets))

    def close(self) -> None:
        self._cluster.close()


class _Reader:
    @overdue_as_fault()
    def __init__(self, client: Client, positions: Mapping[Partition, Position]) -> None:
        self._reader = Confined(lambda: client.reader(positions), _close, DEADLINE)

    @overdue_as_fault()
    def poll(self, limit: int, timeout: float) -> list[Records]:
        return self._reader.call(lambda reader: reader.poll(limit, timeout))

    @overdue_as_fault()
    def pause(self, partitions: Collection[Partition]) -> None:
        self._reader.call(lambda reader: reader.pause(partitions))

    @overdue_as_fault()
    def positions(self) -> dict[Partition, Position]:
        return self._reader.call(lambda reader: reader.positions())

    @overdue_as_fault()
    def stranded(self) -> dict[Partition, int | None]:
        return self._reader.call(lambda reader: reader.stranded())

    def close(self) -> None:
        self._reader.close()
