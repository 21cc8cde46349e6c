import json
import math
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from streameval.export import catalogue
from streameval.export.gauges.budget import SeriesBudget
from streameval.export.gauges.collector import families
from streameval.export.gauges.samples import one_by_one, quality_series
from streameval.export.terminal.table import plain
from streameval.version import __version__
from tests.fake_kafka import NOW
from tests.golden import assert_current, assert_section_current
from tests.oracle import TEXTBOOK
from tests.rig import Rig
from tests.services.program import Scrape
from tests.services.topics import pairs


@pytest.fixture
def textbook(tmp_path):
    with Rig(tmp_path, window=("5m",)) as rig:
        yield rig.send(*pairs(*TEXTBOOK), b"oops").save()


def test_golden_scrape(textbook):
    assert_current("tests/golden/scrape.txt", textbook.text().replace(__version__, "VERSION"))


def test_golden_report(textbook):
    assert_current("tests/golden/report.json", json.dumps(textbook.document(), indent=1) + "\n")


def test_promtool_accepts_the_golden_scrape(textbook, promtool):
    promtool("check", "metrics", input=textbook.text())


def test_the_reference_is_current():
    assert_section_current("docs/metrics.md", "catalogue", catalogue.reference())


def test_awkward_labels_come_back_unchanged(promtool):
    labels = ['say "hi"', "back\\slash", "line\nfeed", "\U0001f408", "a\\nb", "x\ry", "},{=#"]
    rig = Rig().send(*pairs(labels, labels, model='m"\\\n!'))
    series = rig.scrape().find("class_recall", window="all", model='m"\\\n!')
    assert {sample.labels["class"] for sample in series} == set(labels)
    promtool("check", "metrics", input=rig.text())


def test_spellings_of_a_class_make_one_series():
    labels = [1, "1", 1.0, True]
    scrape = Rig().send(*pairs(labels, labels)).scrape()
    assert scrape.value("window_confusion_events", window="all") == 4


def test_an_idle_window_has_no_accuracy(textbook):
    scrape = textbook.scrape(NOW + 301)
    assert scrape.value("window_events", window="5m") == 0
    assert math.isnan(scrape.value("accuracy", window="5m"))
    assert scrape.value("accuracy", window="all") == 0.7


def test_a_named_model_exists_from_the_start():
    assert Rig(model="pets").scrape().value("evaluated_events_total", model="pets") == 0


@pytest.mark.parametrize(
    ("classes", "settings", "cells", "recalls"),
    [
        (20, {}, 400, [20, 20, 20]),
        (21, {}, 0, [21, 21, 21]),
        (21, {"max_matrix_classes": 21}, 441, [21, 21, 21]),
        (101, {}, 0, [0, 101, 0]),
        (101, {"watch_class": ("7.0",), "class_window": "300s"}, 0, [101, 1, 1]),
        (101, {"max_series_classes": 200}, 0, [101, 101, 101]),
    ],
)
def test_series_budget(classes, settings, cells, recalls):
    rig = Rig(window=("5m", "1h"), **settings).send(*pairs(range(classes), range(classes)))
    scrape = rig.scrape()
    assert len(scrape.find("window_confusion_events", window="5m")) == cells
    assert [len(scrape.find("class_recall", window=w)) for w in ("5m", "1h", "all")] == recalls
    assert len(rig.document()["models"]["events"]["windows"]["5m"]["per_class"]) == classes


def test_a_label_is_only_text_on_a_terminal():
    assert plain("[red]a\x1b[2J\n").plain == "[red]a\\x1b[2J\\n"


def test_the_text_has_the_series_that_prometheus_client_would_write():
    labels = ['a"b', "c\\n", "d\ne", "100%s"]
    events = pairs(labels, [labels[0], *labels[:3]])
    rig = Rig(segment=("y_pred",)).send(*events)
    samples = list(one_by_one(quality_series(rig.status().snapshot, SeriesBudget())))
    theirs = generate_latest(SimpleNamespace(collect=lambda: families(samples)))

    def series(text):
        return [(s.name, s.labels, repr(float(s.value))) for s in Scrape(text.decode()).samples]

    names = {name for name, _, _ in series(theirs)}
    assert [each for each in series(rig.text().encode()) if each[0] in names] == series(theirs)
