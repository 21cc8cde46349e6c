import numpy as np
import pytest

from streameval import Evaluator
from streameval.export.terminal.worst_segments import worst_segments
from tests.fake_kafka import NOW
from tests.oracle import assert_equals_sklearn
from tests.rig import Rig


def events(*regions, right=True):
    return [{"true": "a", "pred": "ba"[right], "geo": {"region": region}} for region in regions]


def test_each_equals_sklearn_and_they_add_up_to_the_whole():
    random = np.random.default_rng(0)
    truth, prediction, region = random.integers(0, 4, (3, 2000)).astype(str)
    weight, parts = random.random(2000), []
    for rows in (slice(0, 900), slice(900, None)):
        parts.append(Evaluator(["1h", 2000], segments="region"))
        parts[-1].update_many(
            truth[rows], prediction[rows], weight=weight[rows], segments={"region": region[rows]}
        )
    total = parts[0] + parts[1]
    for window in ("all", "1h", 2000):
        reports = total.segment_reports("region", window)
        for value, report in reports.items():
            rows = region == value
            assert_equals_sklearn(report, truth[rows], prediction[rows], weight[rows])
        np.testing.assert_allclose(
            sum(r.confusion for r in reports.values()), total.report(window).confusion
        )


def test_values():
    rig = Rig(segment=("geo.region",), max_segment_values=4)
    rig.send(
        *events("eu", " eu", 7, "7", True, "True", "007", "past the cap", [1], None, ""),
        {"true": 1, "pred": 1},
    )
    found = rig.document()["models"]["events"]["segments"]["geo.region"]
    counts = {value: part["windows"]["5m"]["events"] for value, part in found.items()}
    assert counts == {"eu": 2, "7": 2, "true": 2, "007": 1, "__other__": 2, "__missing__": 3}


@pytest.mark.slow
def test_a_million_values_leave_memory_and_the_scrape_bounded():
    evaluator = Evaluator(segments="user")
    labels = np.arange(1_000_000) % 10
    evaluator.update_many(labels, labels, segments={"user": np.arange(1_000_000)})
    reports = evaluator.segment_reports("user")
    assert (len(reports), reports["__other__"].events) == (101, 999_900)
    assert sum(len(family.samples) for family in evaluator.collect()) < 4000
    assert len(evaluator._engine._validator._extras._vocabularies["user"].names) < 70_000


def test_with_many_classes_rolling_windows_keep_only_the_accuracy():
    evaluator, labels = Evaluator("5m", segments="half"), np.arange(200)
    for part in (labels[:50], labels[50:]):
        evaluator.update_many(part, part // 2 * 2, segments={"half": part % 2})
    recent, ever = (evaluator.segment_reports("half", window)["0"] for window in ("5m", "all"))
    assert (recent.events, recent.accuracy, recent.to_dict()["mcc"]) == (100, 1, None)
    assert (ever.events, ever.mcc, ever.confusion) == (100, 1, None)


def test_tiny_ones_do_not_lead():
    rig = Rig(segment=("geo.region",)).send(*events("tiny", *["large"] * 40, right=False))
    rig.send(*events(*["large"] * 60, *["fine"] * 50))
    counts = rig.snapshot().models["events"].windows["all"]
    assert [value for value, _ in worst_segments(counts, "geo.region")] == ["large", "tiny", "fine"]


def test_saved_state_follows_the_settings(tmp_path, caplog):
    settings = {"window": ("5m", 5), "score_field": "p", "segment": ("geo.region",)}
    with Rig(tmp_path, positive="a", **settings) as rig:
        before = rig.send(*(each | {"p": 0.5} for each in events("eu", "us"))).document()
    with Rig(tmp_path, positive="a", **settings) as rig:
        assert rig.document() == before
    with Rig(tmp_path, **settings | {"positive": "b", "segment": ("shop",)}) as rig:
        model = rig.document(NOW)["models"]["events"]
        assert (model["windows"]["last_5"]["events"], model["segments"]) == (2, {"shop": {}})
        assert [window["log_loss"] for window in model["windows"].values()] == [None] * 3
    assert "the segment 'geo.region' is dropped" in caplog.text
