"""The health that the service and a worker both publish."""

from collections.abc import Collection, Mapping

from streameval.export.status import Pipeline
from streameval.kafka.protocol import Client, Partition
from streameval.runtime.reading.condition import Condition
from streameval.runtime.reading.ledger import Ledger


def pipeline_of(
    client: Client,
    condition: Condition,
    ledger: Ledger,
    partitions: Collection[Partition],
    skipped: Mapping[Partition, int],
) -> Pipeline:
    """`partitions` are those that this process counts."""
    return Pipeline(
        client=client.name,
        kafka_up=condition.kafka_up,
        not_ready=condition.not_ready,
        is_behind=condition.is_behind,
        not_alive=condition.not_alive,
        stalled=condition.stalled,
        consumed=dict(ledger.consumed),
        ignored=dict(ledger.ignored),
        rejected=dict(ledger.rejected),
        lag={partition: condition.lags.get(partition) for partition in partitions},
        skipped={partition: skipped.get(partition, 0) for partition in (*partitions, *skipped)},
    )
