"""Costs and values, against plain sums."""

import csv
import io
import math
import pickle
from random import Random

import numpy as np
import pytest

from streameval import Evaluator
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.oracle import close
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

COSTS = {"fraud": {"ok": 100, "fraud": 1}, "ok": {"fraud": 5}}
DEARER = {"fraud": {"ok": 300}}
MONEY = {"costs": COSTS, "value_field": "amount", "weight_field": "w", "segment": ("shop",)}


def payments(count, seed=0):
    random = Random(seed)
    for _ in range(count):
        is_fraud = random.random() < 0.2
        score = round(random.betavariate(*((4, 2) if is_fraud else (1, 4))), 2)
        yield {
            "y_true": "fraud" if is_fraud else "ok",
            "y_pred": "fraud" if score >= 0.5 else "ok",
            "p": score,
            "amount": random.randrange(1, 500),
            "w": random.choice([0.5, 1, 4]),
            "shop": random.choice("xy"),
        }


def cost_of(events, costs=COSTS):
    return sum(e.get("w", 1) * costs.get(e["y_true"], {}).get(e["y_pred"], 0) for e in events)


def value_of(events, **wanted):
    return sum(e["w"] * e["amount"] for e in events if wanted.items() <= e.items())


def assert_money(report, events):
    assert report.cost == close(cost_of(events))
    assert report.cost_per_event == close(cost_of(events) / sum(each["w"] for each in events))
    fraud = report.per_class["fraud"]
    assert fraud.total_value == close(value_of(events, y_true="fraud"))
    assert fraud.missed_value == close(value_of(events, y_true="fraud", y_pred="ok"))
    assert fraud.false_positive_value == close(value_of(events, y_true="ok", y_pred="fraud"))


def test_in_every_window_and_segment():
    events = list(payments(500))
    windows = Rig(window=("5m", 100), **MONEY).send(*events).snapshot().models["events"].windows
    for name, each in {"5m": events, "all": events, "last_100": events[-100:]}.items():
        assert_money(windows[name].report(), each)
        for shop, part in windows[name].segment("shop").items():
            assert_money(part.report(), [event for event in each if event["shop"] == shop])


@pytest.mark.parametrize("workers_costs", [COSTS, DEARER, {}])
def test_tallies_have_their_readers_costs(workers_costs):
    events = list(payments(200))
    rig = ReaderRig(**MONEY).send(*tallied(events, **MONEY | {"costs": workers_costs}))
    assert_money(rig.report(window="5m"), events)


def test_gauges():
    events = list(payments(200))
    scrape = Rig(**MONEY).send(*events).scrape()
    of_x = [event for event in events if event["shop"] == "x"]
    fraud = {"window": "5m", "class": "fraud"}
    assert scrape.value("cost", window="5m") == close(cost_of(events))
    assert scrape.value("segment_cost", window="5m", segment_value="x") == close(cost_of(of_x))
    assert scrape.value("class_total_value", **fraud) == value_of(events, y_true="fraud")
    assert scrape.value("segment_class_missed_value", segment_value="x", **fraud) == value_of(
        of_x, y_true="fraud", y_pred="ok"
    )


def test_a_model_without_them_has_no_such_series_or_keys():
    rig = Rig().send(*payments(20))
    assert "cost" not in rig.text()
    assert "missed_value" not in rig.text()
    window = rig.document()["models"]["events"]["windows"]["all"]
    assert window["cost"] is None
    assert "missed_value" not in window["per_class"]["ok"]


def test_new_costs_apply_to_what_was_saved(tmp_path):
    events = list(payments(200))
    with Rig(tmp_path, window=("5m", 150), **MONEY) as rig:
        rig.send(*events[:100])
    with Rig(tmp_path, window=("5m", 150), **MONEY | {"costs": DEARER}) as rig:
        rig.send(*events[100:])
        assert rig.report(window="5m").cost == close(cost_of(events, DEARER))
        assert rig.report(window="last_150").cost == close(cost_of(events[50:], DEARER))


def test_without_a_matrix_the_cost_is_exact_or_else_unknown(tmp_path):
    events = [{"y_true": n, "y_pred": n} for n in range(150)] + [{"y_true": 149, "y_pred": 3}]
    with Rig(tmp_path, costs={"149": {"3": 7}}, max_classes=120) as rig:
        assert rig.send(*events).report(window="5m").cost == 7
    with Rig(tmp_path, costs={"149": {"3": 7}}, max_classes=120) as rig:
        assert rig.report(window="5m").cost == 7
    with Rig(tmp_path, costs={"149": {"3": 9}}, max_classes=120) as rig:
        assert math.isnan(rig.send(*events).report(window="5m").cost)
        later = rig.send(events[-1] | {"ts": NOW + 400}, now=NOW + 400)
        assert later.report(window="5m", now=NOW + 400).cost == 9


@pytest.mark.parametrize("side", ["prediction", "label"])
def test_a_correction_takes_its_cost_and_value_along(side):
    amount = {name: {"amount": 80} if name == side else {} for name in ("prediction", "label")}
    rig = JoinRig(window=("5m", 10), costs=COSTS, value_field="amount")
    rig.send(prediction(1, "ok", ts=NOW - 9, **amount["prediction"]))
    rig.label(label(1, "ok", ts=NOW - 8, **amount["label"]))
    rig.label(label(1, "fraud", ts=NOW - 7, **amount["label"]))
    for window in ("5m", "last_10", "all"):
        report = rig.report(window=window)
        assert report.cost == 100
        assert report.per_class["fraud"].missed_value == 80
        assert report.per_class["ok"].total_value == 0
        assert report.events_without_value == 0


@pytest.mark.parametrize("costs", [COSTS, {"ok": {"fraud": 1e6}, "fraud": {"ok": 1}}])
def test_the_cheapest_threshold(costs):
    events = list(payments(2000))
    settings = MONEY | {"costs": costs, "score_field": "p", "positive": "fraud"}
    report = Rig(**settings).send(*events).report()

    def cost_at(threshold):
        return cost_of(
            (each | {"y_pred": "fraud" if each["p"] >= threshold else "ok"} for each in events),
            costs,
        )

    assert report.best_cost == close(min(cost_at(n / 100) for n in range(102)))
    assert cost_at(report.best_cost_threshold) == close(report.best_cost)


def test_a_class_that_only_a_threshold_has_predicted_costs_too():
    evaluator = Evaluator(costs=COSTS, positive="fraud", threshold=0.5)
    evaluator.update("fraud", score=0.1)
    assert evaluator.report().cost == 100


@pytest.mark.parametrize("bad", [-1, math.inf, math.nan, None, "lots", [3, 4], 1e300])
def test_an_event_with_a_bad_value_still_counts(bad):
    good = {"y_true": "a", "y_pred": "b"}
    rig = Rig(value_field="v").send(good | {"v": 7}, good | {"v": bad}, good)
    report = rig.report()
    assert (report.events, report.events_without_value, rig.rejected) == (3, 2, {})
    is_missing = bad is None or bad != bad
    assert report.per_class["a"].missed_value == pytest.approx(
        7 if is_missing else math.nan, nan_ok=True
    )
    assert [each.code for each in rig.snapshot().caveats] == ["invalid_values"]
    assert rig.scrape().value("events_without_value", window="5m") == 2


def test_only_some_models_of_a_topic_may_have_values():
    event = {"y_true": 1, "y_pred": 1}
    rig = Rig(value_field="v").send(event | {"model": "a"}, event | {"model": "b", "v": -5})
    assert math.isnan(rig.report("a").events_without_value)
    assert [(each.code, each.model) for each in rig.snapshot().caveats] == [("invalid_values", "b")]


def test_values_change_no_other_metric():
    plain, valued = (
        Rig(**more).send(*payments(100)).document()["models"]["events"]["windows"]["all"]
        for more in ({}, {"value_field": "amount"})
    )
    for row in valued["per_class"].values():
        del row["total_value"], row["missed_value"], row["false_positive_value"]
    assert valued == plain | {"events_without_value": 0}


def test_in_python():
    events = list(payments(300))
    column = {key: np.array([each[key] for each in events]) for key in events[0]}
    first, second = Evaluator(costs=COSTS), Evaluator(costs=DEARER)
    first.update_many(
        *(column[key][:200] for key in ("y_true", "y_pred")),
        weight=column["w"][:200],
        value=column["amount"][:200],
    )
    for each in events[200:]:
        second.update(each["y_true"], each["y_pred"], weight=each["w"], value=each["amount"])
    assert_money(pickle.loads(pickle.dumps(first)).report(), events[:200])
    assert_money((first + second).report(), events)


def test_a_challenger_has_the_events_values():
    rig = Rig(challenger_field="q", value_field="v", costs={"a": {"b": 2}})
    report = rig.send({"y_true": "a", "y_pred": "a", "q": "b", "v": 9}).report("events/q")
    assert (report.cost, report.per_class["a"].missed_value) == (2, 9)


@pytest.mark.parametrize(
    ("costs", "words"),
    [
        ({"a": {"b": -1}}, "use a number from 0"),
        ({"a": {"b": math.inf}}, "use a number from 0"),
        ({"a": {"b": "1"}}, "use a number from 0"),
        ({"a": {"b": {"fixed": -1}}}, "use a number from 0"),
        ({"a": {"b": {"per-value": 1e13}}}, "use a number from 0 to 1e.12"),
        ({"a": {"b": {"per-amount": 1}}}, "the key 'per-amount'; give only fixed and per-value"),
        ({"a": {"b": {"per-value": 1, "per_value": 2}}}, "each once"),
        ({"a": 3}, "costs map a true class"),
        ({"a": {"c": 1}}, "'c', which is not one of the classes"),
        ({"a": {"b": 1, "B": 2}}, "given twice"),
    ],
)
def test_bad_costs_are_refused(costs, words):
    with pytest.raises(ValueError, match=words):
        Evaluator(classes=["a", "b"], ignore_case=True, costs=costs)


FILE = "y_true;y_pred;amount\nfraud;ok;120,50\nok;fraud;30\nok;ok;\nfraud;fraud;10\n"


@pytest.fixture
def flags(save):
    config = "[models.default.costs]\nfraud = { ok = 100.0 }\nok = { fraud = 5 }\n"
    return "--config", save(config, "money.toml"), "--value-field", "amount"


def test_the_table_and_the_csv(evaluate, flags):
    table = " ".join(evaluate(FILE, *flags, form="table").stdout.split())
    assert "in all 105.00 per event 26.25" in table
    assert "fraud 130.50 120.50 30.00" in table
    assert "events without a usable value: 1" in table
    whole, fraud, _ = list(csv.DictReader(io.StringIO(evaluate(FILE, *flags, form="csv").stdout)))
    assert (whole["cost"], fraud["missed_value"]) == ("105.0", "120.5")


@pytest.mark.parametrize(
    ("gate", "code"),
    [("cost=105", 0), ("cost=104", 1), ("cost_per_event=26", 1), ("missed_value:fraud=120", 1)],
)
def test_gates(evaluate, flags, gate, code):
    assert evaluate(FILE, *flags, "--fail-over", gate).code == code


def test_costs_of_a_class_that_never_comes_are_warned_of(evaluate, save):
    config = save("costs = { Fraud = { ok = 100 } }", "money.toml")
    (warning,) = evaluate(FILE, "--config", config).report["warnings"]
    assert (warning["code"], "'Fraud'" in warning["message"]) == ("unused_setting", True)


def test_withheld_numbers_do_not_look_like_missing_values():
    events = ({"y_true": "ab"[n % 2], "y_pred": "xy"[n % 2], "amount": 5} for n in range(400))
    scrape = Rig(value_field="amount").send(*events).scrape()
    assert scrape.total("numbers_withheld") > 0
    assert not scrape.find("events_without_value")
