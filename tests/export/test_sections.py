"""The quick ways to a scrape give what the plain way gives."""

import gzip
import json
import math
from random import Random

import pytest

from streameval.counts import view
from streameval.export import json_report
from streameval.export.body import Body, blocks, gzipped
from streameval.export.catalogue import CATALOGUE
from streameval.export.gauges import prometheus, samples
from streameval.export.page import feed
from streameval.metrics.report import overall
from tests.fake_kafka import NOW
from tests.rig import Rig


def simulated(scores, count=400):
    random = Random(0)
    for _ in range(count):
        yield {
            "y_true": random.choice("01" if scores == "single" else "012"),
            "y_pred": random.choice("01"),
            "p": random.random() if scores == "single" else {c: random.random() for c in "012"},
            "w": random.choice([0, 0.5, 2]),
            "shop": int(random.expovariate(1)),
            "ts": NOW - random.uniform(0, 1000),
        }


@pytest.mark.parametrize("weight_field", [None, "w"])
@pytest.mark.parametrize("scores", ["single", "vector"])
def test_the_gauges_of_a_segment_are_those_of_each_values_report(scores, weight_field):
    rig = Rig(segment=("shop",), score_field="p", weight_field=weight_field, window=("5m", 30))
    scrape, compared = rig.send(*simulated(scores)).scrape(), set()
    for span, window in rig.snapshot().models["events"].windows.items():
        for value, part in window.segment("shop").items():
            report, where = part.report(), {"window": span, "segment_value": value}
            for name, expected in overall(report).items():
                for sample in scrape.find(f"segment_{name}", **where):
                    assert sample.value == pytest.approx(expected, nan_ok=True), (name, where)
                    compared.add(name)
            for sample in scrape.find("segment_top_k_accuracy", **where):
                expected = (report.top_k_accuracy or {}).get(sample.labels["k"], math.nan)
                assert sample.value == pytest.approx(expected, nan_ok=True)
            f1 = scrape.value("segment_f1", average="macro", **where)
            assert f1 == pytest.approx(report.macro.f1, nan_ok=True)
            misses = scrape.value("segment_window_class_outcomes", label="1", outcome="fn", **where)
            assert misses == report.per_class["1"].fn
            cell = {"true_class": "1", "predicted_class": "0", **where}
            assert scrape.value("segment_window_confusion_events", **cell) == report.confusion[1, 0]
    assert compared >= {"mcc", "roc_auc", "log_loss", "calibration_error", "estimated_accuracy"}
    assert compared <= CATALOGUE.keys()


@pytest.mark.parametrize("scores", ["single", "vector"])
def test_a_large_segment_is_read_in_batches_with_the_same_result(scores, monkeypatch):
    def outputs():
        rig = Rig(segment=("shop",), score_field="p", weight_field="w", value_field="w")
        status = rig.send(*simulated(scores)).status()
        page = b"".join(feed.render(status, feed.Choice("events", "5m")))
        return sorted(rig.text().splitlines()), rig.document(), json.loads(page)["view"]

    whole = outputs()
    monkeypatch.setattr(view, "_DENSE_CELLS", 0)
    monkeypatch.setattr(view, "_BATCH_CELLS", 8)
    assert outputs() == whole


def test_a_scrape_works_out_only_what_has_changed(monkeypatch):
    made, original = [], samples.window_grids

    def watched(labels, *more):
        made.append(labels)
        return original(labels, *more)

    monkeypatch.setattr(samples, "window_grids", watched)
    rig = Rig(window=("5m",)).send(*({"y_true": 1, "y_pred": 1, "model": name} for name in "mn"))
    rig.text()
    made.clear()
    rig.text(NOW + 1)
    assert made == []
    rig.send({"y_true": 1, "y_pred": 0, "model": "n"}).text(NOW + 2)
    assert made == [("n", "5m"), ("n", "all")]
    made.clear()
    text = rig.text(NOW + 400)
    assert made == [("m", "5m"), ("n", "5m")]
    assert text == b"".join(prometheus.Scraper().render(rig.service.status)).decode()


def test_a_checkpoint_writes_only_the_models_that_have_changed(tmp_path, monkeypatch):
    with Rig(tmp_path) as rig:
        rig.send(*({"y_true": 1, "y_pred": 1, "model": name} for name in "mn")).save()
        store, keys = rig.service._store, []
        write = store.write

        def watched(rows, gone):
            keys.extend(rows := dict(rows))
            write(rows.items(), gone)

        monkeypatch.setattr(store, "write", watched)
        rig.send({"y_true": 1, "y_pred": 0, "model": "n"}).save()
    assert {json.loads(key)[2] for key in keys if key != "head"} == {"n"}


@pytest.mark.parametrize(
    "texts", [[], [b"a", b"b", b"", Random(0).randbytes(200_000), b"e" * 9999]]
)
def test_gzip_in_pieces(texts):
    body = Body([*texts, *blocks(texts), *texts])
    packed = b"".join(gzipped(body.blocks))
    assert gzip.decompress(packed) == b"".join(body) == b"".join(texts) * 3
    assert (body.size, body.gzipped_size) == (3 * sum(map(len, texts)), len(packed))


@pytest.mark.parametrize("value", [None, 2, "$2"])
def test_the_streamed_report_has_each_windows_report(value, monkeypatch):
    monkeypatch.setattr("streameval.metrics.report._ROWS", 2)
    rig = Rig(segment=("shop",), score_field="p", weight_field="w", value_field="v")
    rig.send(
        *(event | {"v": value if event["shop"] else value and 1} for event in simulated("vector"))
    )
    found = rig.document()["models"]["events"]
    for span, window in rig.snapshot().models["events"].windows.items():
        assert json.dumps(found["windows"][span]) == json.dumps(window.report().to_dict())
        for shop, part in window.segment("shop").items():
            assert found["segments"]["shop"][shop]["windows"][span] == part.report(100).to_dict()


def test_no_piece_of_the_report_grows_with_the_square_of_the_classes():
    rig = Rig(segment=("shop",))
    rig.send(*({"y_true": n, "y_pred": n, "shop": n % 2} for n in range(300)))
    assert max(map(len, json_report.render(rig.snapshot()))) < 10 * 300


def test_the_report_of_one_model_is_part_of_the_whole():
    status = (
        Rig().send(*({"y_true": 1, "y_pred": 1, "model": name} for name in ("m", 'n"'))).status()
    )
    whole, one = (
        json.loads(b"".join(json_report.render(status.snapshot, name))) for name in (None, 'n"')
    )
    assert whole == json_report.document(status.snapshot)
    assert one == whole | {"models": {'n"': whole["models"]['n"']}}
