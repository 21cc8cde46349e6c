"""Tallies give what the events themselves give, without a broker."""

import json
from random import Random

import pytest

from streameval.metrics.families import confusion
from streameval.tally.format import VERSION
from tests.fake_kafka import NOW
from tests.golden import ROOT
from tests.rig import Rig, WaitingError
from tests.services.program import call
from tests.state.fixtures import HERE
from tests.tally.rig import ReaderRig, tallied

FULL = {"score_field": "p", "weight_field": "w", "segment": ("shop",), "window": ("30s", "1h")}


def simulated(count, classes="abc", seconds=600):
    """The last third has many more mistakes. Weights are such that their sums are exact."""
    random = Random(0)
    for n in range(count):
        truth = random.choice(classes)
        prediction = (
            random.choice(classes) if random.random() < (0.1, 0.1, 0.7)[3 * n // count] else truth
        )
        scores = {name: random.random() for name in "abc"}
        more = {"p": scores, "w": random.choice([0, 0.5, 2]), "shop": random.choice("xyz")}
        yield {"true": truth, "pred": prediction, "ts": NOW - seconds * (1 - n / count), **more}


def added(tallies, **settings):
    return ReaderRig(**settings).send(*tallies)


def rounded(rig):
    return json.loads(
        json.dumps(rig.document()), parse_float=lambda text: float(f"{float(text):.7g}")
    )


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, FULL], ids=["plain", "full"])
def test_the_report_is_that_of_the_events(settings):
    events, tallies = [*simulated(6000), b"oops"], []
    settings = {**settings, "baseline_period": "3m"}
    for start in range(0, len(events), 100):  # three workers, each of which has every third event
        for worker in range(3):
            tallies += tallied(events[start : start + 100][worker::3], **settings)
    report = rounded(added(tallies, **settings))
    assert report == rounded(Rig(**settings).send(*events))
    assert report["models"]["events"]["alarms"]


def test_the_reader_folds_classes_and_caps_models():
    events = [{"true": t, "pred": p} for t, p in zip("abxx", "abxy", strict=True)]
    later = {"true": 1, "pred": 1, "model": "second"}
    tallies = [*tallied(events, max_classes=2), *tallied([later])]
    rig = added(tallies, classes=("a", "b"), max_models=1)
    assert rounded(rig) == rounded(Rig(classes=("a", "b"), max_models=1).send(*events).send(later))
    assert (rig.report().accuracy, rig.mismatches()) == (0.75, {})


def test_a_large_tally_is_split():
    events = list(simulated(3000, [f"class number {n}" for n in range(900)], seconds=1))
    tallies = tallied(events, max_bytes=20_000)
    assert (len(tallies) > 3, max(map(len, tallies)) <= 20_000) == (True, True)
    assert added(tallies).report().to_dict() == Rig().send(*events).report().to_dict() | {
        "coverage": 1
    }


@pytest.mark.slow
def test_its_size_does_not_follow_the_events():
    few, many = (sum(map(len, tallied(simulated(n, seconds=1)))) for n in (300, 30_000))
    assert few < many < 1.2 * few < 2500


@pytest.mark.parametrize(
    ("setting", "worker", "reader"),
    [
        ("window", {}, {"window": ("30s",)}),
        ("segment", {}, {"segment": ("shop",)}),
        ("ignore-case", {"ignore_case": True}, {}),
        ("classes", {"classes": ("a", "b")}, {}),
        ("positive", {"positive": "a"}, {}),
    ],
)
def test_settings_that_do_not_fit_are_reported(caplog, setting, worker, reader):
    rig = added(tallied(simulated(30), **worker) * 2, **reader)
    assert rig.mismatches() == {setting: 2}
    assert (
        caplog.text.count(f"'worker-1' counts model 'events' with a setting `{setting}`"),
        rig.report().events,
    ) == (1, 60)


def test_a_damaged_tally_costs_no_other():
    good = tallied([{"true": "a", "pred": "a"}])[0]
    changes = [
        (b'"shape":[1]', b'"shape":[9]'),
        (b'"values":[1]', b'"values":[-1]'),
        (b'"places":[0]', b'"places":[7]'),
        (b'"cells"', b'"other"'),
        (b'"newest":1', b'"newest":9'),
    ]
    bad = [None, b"[]", b'{"y_true": 1}', good[:-9], *(good.replace(*pair) for pair in changes)]
    rig = added([good, *bad, good])
    assert (rig.report().events, rig.engine.rejected) == (2, {"malformed": len(bad)})


def test_a_newer_format_waits_for_an_upgrade():
    with pytest.raises(WaitingError, match="upgrade"):
        added([{"streameval_tally": VERSION + 1}])


@pytest.mark.parametrize("version", sorted({1, 3, 4, VERSION}))
def test_tallies_of_each_version_are_read(version, monkeypatch):
    tallies = (HERE / f"tallies-v{version}.jsonl").read_bytes()
    if b'"weighted"' not in tallies:  # Their intervals keep Kish's size.
        monkeypatch.setattr(confusion, "count_weighted", lambda _: ())
    rig = added(tallies.splitlines(), **FULL)
    assert rounded(rig) == rounded(Rig(**FULL).send(*simulated(30, seconds=1), b"oops"))
    assert rig.mismatches() == {}


@pytest.mark.parametrize("command", [["run"], ["tally", "--group", "g"]])
@pytest.mark.parametrize(
    ("flag", "words"), [("--window=1000", "count window"), ("--labels-topic=l", "join")]
)
def test_what_tallies_cannot_feed_is_refused(command, flag, words):
    done = call(*command, "--brokers=127.0.0.1:1", "--topic=t", "--tallies-topic=u", flag)
    assert (done.returncode, words in done.stderr) == (2, True)


def test_the_example_in_the_docs_is_read():
    text = (ROOT / "docs" / "scaling.md").read_text().split("```json\n")[1].split("```")[0]
    (report,) = added([text.encode()]).engine.snapshot(NOW).models.values()
    assert report.evaluated == 3
