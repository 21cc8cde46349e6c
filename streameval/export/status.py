"""What the service hands to its HTTP routes: a snapshot of the counts, and its own health."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streameval.engine.snapshot import Snapshot
from streameval.engine.watermark import Partition
from streameval.export.catalogue import Sample
from streameval.export.gauges.budget import SeriesBudget


@dataclass(frozen=True)
class PipelineHealth:
    """The service's own health. Counts are of this process only."""

    client: str
    kafka_up: bool
    #: Why `/readyz` fails, if it does.
    not_ready: str | None
    consumed: Mapping[str, int]
    ignored: Mapping[str, int]
    #: By topic and reason.
    rejected: Mapping[tuple[str, str], int]
    #: By topic and partition. A lag is None while the broker can't tell it.
    lag: Mapping[Partition, int | None]
    skipped: Mapping[Partition, int]
    latest_rejects: Sequence[Mapping[str, object]] = ()
    #: This is None without a state directory.
    last_checkpoint: float | None = None
    checkpoint_failures: int = 0
    is_saving_failed: bool = False
    #: Whether a backlog is why `/readyz` fails.
    is_behind: bool = False
    #: Why `/healthz` fails, if it does.
    not_alive: str | None = None
    #: Seconds without progress while there is work, and how often that led to a new client.
    stalled: float = 0
    recoveries: int = 0
    #: Further Prometheus samples that only some commands have, such as a `tally` worker.
    more: Sequence[Sample] = ()


@dataclass(frozen=True)
class Status:
    """The counts and the service's health at one moment, from which every route is rendered."""

    snapshot: Snapshot
    pipeline: PipelineHealth
    #: When it was published, on the monotonic clock.
    published: float
    budget: SeriesBudget = field(default_factory=SeriesBudget)
