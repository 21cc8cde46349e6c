"""The memory budget, and the eviction of what has had no event for `--retire-after`."""

import pickle

import pytest

from streameval import Evaluator
from streameval.config.config import Config
from streameval.errors import UsageError
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

START = NOW - 3000
SETTINGS = {"segment": ("shop",), "retire_after": "10m", "model_field": "model", "max_classes": 100}
USUAL = {"y_true": "a", "y_pred": "a", "shop": "eu", "model": "m"}
#: More than fit, as classes, as segment values and as models.
JUNK = 120


def bad_deploy(field):
    """Junk in the first minute, usual events all along, and newcomers after half an hour."""
    junk = [USUAL | {field: f"junk{n}", "ts": START + 1 + n * 0.4} for n in range(JUNK)]
    usual = [USUAL | {"ts": START + 30 * n} for n in range(100)]
    new = [USUAL | {field: "new", "ts": START + 1801 + 30 * n} for n in range(40)]
    return sorted(junk + usual + new, key=lambda event: event["ts"])


def on_a_backlog(events, **settings):
    return Rig(**SETTINGS | settings).send(*events)


def live(events):
    rig = Rig(**SETTINGS)
    for start in range(0, len(events), 20):
        rig.send(*events[start : start + 20], now=events[start : start + 20][-1]["ts"])
    return rig


def through_tallies(events):
    rig = ReaderRig(**SETTINGS)
    for start in range(0, len(events), 20):
        rig.send(*tallied(events[start : start + 20], **SETTINGS))
    return rig


WAYS = pytest.mark.parametrize("count", [on_a_backlog, live, through_tallies])


@pytest.mark.slow
@WAYS
def test_junk_classes_are_evicted(count):
    rig = count(bad_deploy("y_pred"))
    assert rig.report("m").classes == ["a", "new", "__other__"]
    assert rig.report("m").confusion.tolist() == [[100, 40, JUNK], [0, 0, 0], [0, 0, 0]]
    assert "junk" not in rig.text()


@WAYS
def test_junk_values_are_evicted(count):
    values = count(bad_deploy("shop")).snapshot().models["m"].windows["all"].segment("shop")
    assert {name: window.view.pairs for name, window in values.items()} == {
        "eu": 100,
        "new": 40,
        "__other__": JUNK,
    }


@pytest.mark.slow
@WAYS
def test_junk_models_are_dropped(count):
    rig = count(bad_deploy("model"))
    assert {name: model.pairs for name, model in rig.engine.models.items()} == {"m": 100, "new": 40}
    assert rig.rejected == {"too_many_models": JUNK - 99}
    assert "junk" not in rig.text()


def test_what_the_settings_name_stays():
    settings = {"classes": ("a", "b"), "models": {"named": {}}}
    rig = on_a_backlog(bad_deploy("shop"), **settings)
    assert (list(rig.engine.models), rig.report("m").classes) == (["named", "m"], ["a", "b"])


def test_idle_models_are_evicted_in_silence_too_and_across_a_restart(tmp_path):
    with Rig(tmp_path, **SETTINGS) as rig:
        rig.send(USUAL | {"ts": NOW - 590}, USUAL | {"model": "n", "ts": NOW})
    with Rig(tmp_path, **SETTINGS) as rig:
        assert list(rig.wait(50).engine.models) == ["n"]
    with Rig(tmp_path, **SETTINGS) as rig:
        assert list(rig.engine.models) == ["n"]


def test_the_alarm_of_an_evicted_class_ends():
    truths = ["ab"[n % 2] for n in range(3000)]
    events = [
        {"y_true": truth, "y_pred": truth if n < 2800 else "a", "ts": START + n / 10}
        for n, truth in enumerate(truths)
    ]
    rig = Rig(retire_after="1m", baseline_events=2000, drift_step=50).send(*events)
    assert "b" in {alarm.class_name for alarm in rig.snapshot().models["events"].drift.active}
    rig.send(*({"y_true": "a", "y_pred": "a", "ts": START + 300 + n} for n in range(100)))
    alarms = rig.snapshot().models["events"].drift.alarms
    assert [alarm.ending for alarm in alarms if alarm.class_name == "b"] == ["stopped"]


def test_a_correction_finds_its_pair_after_its_class_was_evicted():
    rig = JoinRig(retire_after="10m").send(prediction(0, "a", ts=START))
    rig.label(label(0, "junk", ts=START))
    for number in range(1, 20):
        rig.send(prediction(number, "a", ts=START + 60 * number))
        rig.label(label(number, "a", ts=START + 60 * number))
    report = rig.label(label(0, "a", ts=START + 1200)).report()
    assert (report.events, report.accuracy, report.confusion.sum()) == (20, 1, 20)


def test_a_correction_leaves_an_evicted_models_namesake_alone():
    rig = JoinRig(retire_after="10m").send(prediction(0, "a", ts=START))
    rig.label(label(0, "b", ts=START)).send(prediction(1, "b", ts=NOW)).label(label(1, "b"))
    report = rig.label(label(0, "a")).report()
    assert (report.events, report.per_class["b"].tp) == (1, 1)


def test_in_python():
    evaluator = Evaluator(max_classes=2, retire_after="10m")
    evaluator.update_many(["a", "junk"], ["a", "junk"], time=START)
    evaluator = pickle.loads(pickle.dumps(evaluator))
    evaluator.update_many(
        ["a", "a", "new"], ["a", "a", "new"], time=[START + n for n in (400, 800, 801)]
    )
    assert (evaluator.report().classes, evaluator.report().accuracy) == (
        ["a", "new", "__other__"],
        1,
    )


def wide(model, count=900):
    return [USUAL | {"model": model, "y_true": n, "y_pred": n, "ts": NOW} for n in range(count)]


@pytest.mark.slow
def test_past_the_budget_nothing_new_gets_in(caplog):
    rig = Rig(max_state_size="1MB", segment=("shop",)).send(*wide("m"), *wide("n"), *wide("o"))
    rig.send(USUAL | {"model": "new"}, USUAL | {"y_true": "new", "shop": "new"})
    scrape = rig.scrape()
    assert (scrape.value("state_budget_exceeded"), scrape.value("state_budget_bytes")) == (1, 1e6)
    assert 1e6 < scrape.total("state_size_bytes") < 1.3e6
    assert rig.rejected == {"too_many_models": 1}
    assert "'new' is past --max-state-size" in caplog.text
    assert (rig.report("m").events, rig.report("m").per_class["__other__"].fn) == (901, 1)
    assert '"new"' not in rig.text()
    assert caplog.text.count("New models are refused") == 1


def test_once_there_is_room_again_new_names_get_in():
    rig = Rig(max_state_size="1MB", retire_after="1m").send(*wide("m"), *wide("n"), *wide("o"))
    assert rig.snapshot().is_over_budget
    rig.wait(80).send(USUAL | {"model": "new", "ts": NOW + 80}, now=NOW + 80)
    assert (list(rig.engine.models), rig.snapshot().is_over_budget) == (["new"], False)


@pytest.mark.slow
def test_far_past_the_budget_matrices_go_and_the_rates_stay(caplog):
    rig = Rig(max_state_size="1MB", weight_field="w", drift=False)
    rig.send(*({"y_true": n % 400, "y_pred": n // 400, "w": 0.5} for n in range(160_000)))
    assert (rig.report().confusion, rig.report().accuracy) == (None, 1 / 400)
    assert rig.snapshot().models["events"].nbytes < 1e6
    assert "matrices and its segments' details are dropped" in rig.text() + caplog.text


def test_the_size_follows_the_cells_that_are_filled():
    rig = Rig().send(*wide("m"))
    before = rig.snapshot().models["m"].nbytes
    assert before < 900 * 900  # under a byte for each cell of one matrix
    for _ in range(10):
        rig.send(*wide("m"))
    rig.engine.models["m"].shrink(drops_details=False)
    assert rig.snapshot().models["m"].nbytes <= before


@pytest.mark.parametrize(("text", "size"), [("2GiB", 2**31), ("1.5 gb", 1.5e9), ("512Mi", 2**29)])
def test_sizes(text, size):
    assert Config.of(max_state_size=text).engine_spec.budget == size


@pytest.mark.parametrize("text", ["500", "much", "-1GB", ""])
def test_bad_sizes(text):
    with pytest.raises(UsageError, match="--max-state-size takes"):
        Rig(max_state_size=text)
