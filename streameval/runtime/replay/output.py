"""Writing the result of `evaluate` as JSON, CSV, HTML or Prometheus's text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from streameval.export import csv_report, json_report
from streameval.export.body import batches
from streameval.export.catalogue import Sample
from streameval.export.gauges import prometheus
from streameval.export.gauges.samples import one_by_one, quality_series
from streameval.export.page.document import standalone
from streameval.runtime.replay.evaluation import Evaluation


def render(form: str, evaluation: Evaluation) -> Iterable[bytes]:
    snapshot, replay = evaluation.snapshot, evaluation.replay
    examples = [vars(each) for each in replay.rejects.examples]
    if form == "json":
        more: dict[str, Any] = {"latest_rejects": examples}
        if replay.time_range:
            more["stretch"] = {"since": replay.time_range.start, "until": replay.time_range.end}
        return batches(chain(json_report.render(snapshot, **more), [b"\n"]))
    if form == "csv":
        return batches(csv_report.render(snapshot, evaluation.config.reading.zone()))
    if form == "html":
        return [standalone(snapshot, replay.names, examples)]
    samples = one_by_one(quality_series(snapshot, evaluation.config.budget()))
    timely = (each for each in samples if snapshot.timed or "timestamp" not in each[0])
    return [prometheus.exposition(chain(timely, _rejects(evaluation)))]


def _rejects(evaluation: Evaluation) -> Iterator[Sample]:
    """Count the rejected events. The topic is empty for files, and for models over the limit."""
    rest, rejects = Counter(evaluation.snapshot.rejected), evaluation.replay.rejects
    for topic in evaluation.config.topic_list() if evaluation.config.has_topics else ():
        for reason, count in rejects.rejected_in(topic).items():
            rest[reason] -= count
            yield "rejected_events_total", (topic, reason), count
    for why, count in (+rest).items():
        yield "rejected_events_total", ("", why), count
