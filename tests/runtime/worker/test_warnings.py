"""A worker judges its topics by its own settings."""

from collections import Counter

import pytest

from streameval.config.config import Config
from streameval.decode.receipt import Receipt


@pytest.mark.parametrize(("max_rejected", "withholds"), [(0.01, "all"), (0.5, None)])
def test_max_rejected_decides_whether_it_logs_a_refusal(max_rejected, withholds):
    pytest.importorskip("confluent_kafka")
    from streameval.runtime.worker.session import WorkerContext

    settings = {"topic": ("events",), "tallies_topic": "tallies", "max_rejected": max_rejected}
    ledger = WorkerContext(Config.of(brokers=("fake",), **settings), "w", "g", "tallies").ledger
    ledger.add(Receipt("events", 100, rejected=Counter(invalid_label=20), events=80))
    assert [caveat.withholds for caveat in ledger.quality.caveats()] == [withholds]
