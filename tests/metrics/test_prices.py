"""Costs that go by each event's value, against plain sums. All payments are simulated."""

import json
import math
import pickle

import numpy as np
import pytest

from streameval import Evaluator
from streameval.counts.costs import Costs
from streameval.events.labels import LabelSpec
from streameval.parts import checksum
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.metrics.test_money import COSTS, payments
from tests.oracle import close
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

MISSED = {"fraud": {"ok": {"fixed": 15, "per-value": 1}}, "ok": {"fraud": 4}}
EVERY_CELL = {
    "fraud": {"ok": {"fixed": 15, "per-value": 1}, "fraud": {"fixed": 4, "per-value": 0.125}},
    "ok": {"fraud": {"fixed": 4, "per_value": 0.25}, "ok": {"per-value": 0.01}},
}
FIELDS = {"value_field": "amount", "weight_field": "w", "score_field": "p", "positive": "fraud"}
SETTINGS = FIELDS | {"costs": EVERY_CELL, "segment": ("shop",)}


def cost_of(events, costs=EVERY_CELL):
    total = 0
    for event in events:
        price = costs.get(event["y_true"], {}).get(event["y_pred"], 0)
        price = price if isinstance(price, dict) else {"fixed": price}
        rate = price.get("per-value", price.get("per_value", 0))
        total += event.get("w", 1) * (price.get("fixed", 0) + rate * (event.get("amount") or 0))
    return total


def assert_cost(report, events, costs=EVERY_CELL):
    assert report.cost == close(cost_of(events, costs))
    assert report.cost_per_event == close(report.cost / sum(each.get("w", 1) for each in events))


def assert_priced(report, events, costs=EVERY_CELL):
    def cost_at(threshold):
        flagged = (e | {"y_pred": "fraud" if e["p"] >= threshold else "ok"} for e in events)
        return cost_of(flagged, costs)

    assert_cost(report, events, costs)
    assert report.best_cost == close(min(map(cost_at, {math.inf, *(e["p"] for e in events)})))
    assert cost_at(report.best_cost_threshold) == close(report.best_cost)


def assert_priced_everywhere(rig, events):
    model = rig.snapshot().models["events"]
    for name, window in model.windows.items():
        held = events[-100:] if name == "last_100" else events
        assert_priced(window.report(), held)
        for shop, part in window.segment("shop").items():
            check = assert_priced if name == "all" else assert_cost
            check(part.report(), [event for event in held if event["shop"] == shop])
    (day,) = model.history_of("1d")
    assert_cost(day.window.report(), events)
    of_x = [event for event in events if event["shop"] == "x"]
    found = rig.scrape().value("segment_cost", window="5m", segment_value="x")
    assert found == close(cost_of(of_x))
    assert not rig.snapshot().caveats


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("unit", ["probability", "margin"])
@pytest.mark.parametrize("tail", ["lognormal", "pareto"])
def test_heavy_tailed_amounts(tail, unit, seed):
    random, size = np.random.default_rng(seed), 100_000
    is_fraud = random.random(size) < 0.01
    amounts = random.lognormal(4, 2, size) if tail == "lognormal" else 20 * random.pareto(1.1, size)
    margins = random.normal(-4, 1.5, size) + is_fraud * (6 - np.log1p(amounts) / 2)
    scores = margins if unit == "margin" else 1 / (1 + np.exp(-margins))

    def exact(flagged):
        return (15 + amounts[is_fraud & ~flagged]).sum() + 4 * np.sum(flagged & ~is_fraud)

    evaluator = Evaluator(positive="fraud", costs=MISSED)
    truth, predicted = (np.where(each, "fraud", "ok") for each in (is_fraud, margins > 0))
    evaluator.update_many(truth, predicted, score=scores, value=amounts)
    report = evaluator.report()
    assert report.cost == close(exact(margins > 0))
    changes = np.where(is_fraud, -15 - amounts, 4)[np.argsort(-scores)]
    least = exact(np.zeros(size, bool)) + changes.cumsum().min()
    assert report.best_cost == close(exact(scores >= report.best_cost_threshold))
    assert least - 1e-6 <= report.best_cost <= 1.01 * least


@pytest.mark.parametrize("before", [EVERY_CELL, COSTS, {}])
def test_everywhere_whatever_the_costs_were_before(tmp_path, before):
    events = list(payments(200))
    with Rig(tmp_path, window=("5m", 100), **SETTINGS | {"costs": before}) as rig:
        rig.send(*events[:150])
    with Rig(tmp_path, window=("5m", 100), **SETTINGS) as rig:
        assert_priced_everywhere(rig.send(*events[150:]), events)


@pytest.mark.parametrize("workers_costs", [EVERY_CELL, {}])
def test_through_tallies(workers_costs):
    events = list(payments(200))
    tallies = tallied(events, **SETTINGS | {"costs": workers_costs})
    assert_priced_everywhere(ReaderRig(window=("5m",), **SETTINGS).send(*tallies), events)


def of_an_older_worker(events):
    for tally in map(json.loads, tallied(events, **SETTINGS | {"costs": {}})):
        for part in (part for model in tally.get("models", ()) for part in model["slices"]):
            tables = part["tables"].items()
            part["tables"] = {k: v for k, v in tables if "value_" not in k and "itemized" not in k}
        yield json.dumps(tally).encode()


def test_older_counts_of_two_classes_have_a_cost_but_no_best_one():
    events = list(payments(200))
    rig = ReaderRig(**SETTINGS)
    rig.send(*of_an_older_worker(events[:1]), *tallied(events[1:], **SETTINGS))
    report = rig.report()
    assert_cost(report, events)
    assert np.isnan([report.best_cost, report.best_cost_threshold]).all()
    of_x = [event for event in events if event["shop"] == "x"]
    found = rig.scrape().value("segment_cost", window="5m", segment_value="x")
    assert found == close(cost_of(of_x))
    (warning,) = rig.snapshot().caveats
    assert warning.message.startswith("best_cost is null while the window has events that an older")


@pytest.mark.parametrize("odd", [{"y_pred": "review"}, {"amount": None}])
def test_other_older_counts_have_no_cost(odd):
    events = [*payments(50), {"y_true": "fraud", "y_pred": "ok", "amount": 9} | odd]
    rig = ReaderRig(**SETTINGS).send(*of_an_older_worker(events))
    assert math.isnan(rig.report().cost)
    assert rig.snapshot().caveats[0].message.startswith("cost is null")


def test_a_correction_in_a_join_where_only_frauds_have_an_amount():
    rig = JoinRig(window=("5m", 10), costs=MISSED, **FIELDS)
    scores = 0.1, 0.3, 0.4, 0.6
    made = [{"y_pred": "fraud" if p > 0.5 else "ok", "p": p, "y_true": "ok"} for p in scores]
    rig.send(*(prediction(n, e["y_pred"], ts=NOW - 9, p=e["p"]) for n, e in enumerate(made)))
    rig.label(*(label(n, "ok", ts=NOW - 8) for n in range(4)))
    for time, amount in ((NOW - 7, 80), (NOW - 6, 900)):
        rig.label(label(1, "fraud", ts=time, amount=amount))
        made[1] |= {"y_true": "fraud", "amount": amount}
        for window in ("5m", "last_10", "all"):
            assert_priced(rig.report(window=window), made, MISSED)


def test_new_aliases_move_the_values_with_their_pairs(tmp_path):
    events = list(payments(200))
    numbered = [event | {"y_pred": int(event["y_pred"] == "fraud")} for event in events]
    with Rig(tmp_path, **SETTINGS) as rig:
        rig.send(*numbered)
    with Rig(tmp_path, prediction_alias=("1=fraud", "0=ok"), **SETTINGS) as rig:
        window = rig.snapshot().models["events"].windows["all"]
        assert_cost(window.report(), events)
        of_x = [event for event in events if event["shop"] == "x"]
        assert_cost(window.segment("shop")["x"].report(), of_x)


@pytest.mark.parametrize("workers_costs", [MISSED, {}])
@pytest.mark.parametrize("bad", [None, -5, "$12"])
@pytest.mark.parametrize("spoiled", [1, 3])
def test_only_a_few_of_the_values_that_are_priced_may_be_lacking(workers_costs, bad, spoiled):
    missed = {"y_true": "fraud", "y_pred": "ok", "amount": 7}
    events = [missed | {"y_true": "ok"}] * 800 + [missed] * (200 - spoiled)
    events += [missed | {"amount": bad}] * spoiled
    rig = ReaderRig(costs=MISSED).send(*tallied(events, costs=workers_costs, value_field="amount"))
    warnings = [each.message for each in rig.snapshot().caveats]
    if spoiled == 1:
        assert (rig.report().cost, warnings) == (200 * 15 + 199 * 7, [])
    else:
        assert np.isnan([rig.report().cost, rig.report().cost_per_event]).all()
        assert warnings[0].startswith("cost is null, since it would be too low: 1.5% of the events")


@pytest.mark.parametrize(("score", "is_known"), [(0.95, True), (0.01, False)])
def test_the_best_cost_needs_the_values_that_its_threshold_would_miss(score, is_known):
    evaluator = Evaluator(positive="fraud", costs=MISSED)
    evaluator.update_many(["ok"] * 50, ["ok"] * 50, score=[0.2] * 50, value=[1] * 50)
    evaluator.update_many(["fraud"] * 200, ["fraud"] * 200, score=[0.9] * 200, value=[9] * 200)
    evaluator.update("fraud", "fraud", score=score)
    report = evaluator.report()
    assert report.cost == 0
    assert np.isfinite([report.best_cost, report.best_cost_threshold]).tolist() == [is_known] * 2
    assert [each.message[:17] for each in report.warnings] == ["best_cost is null"] * (not is_known)


def test_a_model_that_has_no_values_has_no_cost():
    evaluator = Evaluator(costs=MISSED)
    evaluator.update_many(["fraud", "ok"], ["ok", "ok"])
    report = evaluator.report()
    assert math.isnan(report.cost)
    assert [each.code for each in report.warnings] == ["invalid_values"]


def test_without_a_matrix_the_cost_is_exact_or_else_unknown(tmp_path):
    events = [{"y_true": n, "y_pred": n} for n in range(150)]
    events += [{"y_true": 149, "y_pred": 3, "v": 2}] * 100 + [{"y_true": 149, "y_pred": 3}]
    with Rig(tmp_path, costs={"149": {"3": {"per-value": 7}}}, value_field="v") as rig:
        assert rig.send(*events).report(window="5m").cost == 1400
    with Rig(tmp_path, costs={"149": {"3": {"per-value": 9}}}, value_field="v") as rig:
        assert math.isnan(rig.report(window="5m").cost)
        assert rig.report().cost == 1800


def test_merged_evaluators_have_the_first_ones_costs():
    events = list(payments(100))
    first, second = Evaluator(positive="fraud", costs=EVERY_CELL), Evaluator(positive="fraud")
    for evaluator, part in ((first, events[:50]), (second, events[50:])):
        column = {key: [each[key] for each in part] for key in part[0]}
        more = {"score": column["p"], "weight": column["w"], "value": column["amount"]}
        evaluator.update_many(column["y_true"], column["y_pred"], **more)
    assert_priced((pickle.loads(pickle.dumps(first)) + second).report(), events)


@pytest.mark.parametrize(
    ("costs", "always"),
    [
        ({"fraud": {"ok": {"per-value": 1}}}, "fraud"),
        ({"fraud": {"ok": 100, "fraud": 4}}, "fraud"),
        ({"ok": {"fraud": 1}, "fraud": {"ok": 0}}, "ok"),
        ({"fraud": {"ok": {"per-value": 1}, "fraud": 200}}, None),
    ],
)
def test_costs_on_one_side_have_no_best_threshold(costs, always):
    events = list(payments(100))
    rig = Rig(costs=costs, **FIELDS).send(*events)
    report = rig.report()
    why = rig.snapshot().models["events"].windows["all"].context.spec.costs.why_no_threshold
    assert rig.document()["models"]["events"].get("why_no_threshold") == why
    assert not rig.snapshot().caveats
    if always:
        assert_cost(report, events, costs)
        assert np.isnan([report.best_cost, report.best_cost_threshold]).all()
        assert f"always predicting '{always}' would cost least" in why
    else:
        assert_priced(report, events, costs)
        assert why is None


def test_fixed_costs_keep_the_checksum_that_states_store():
    def of(price):
        return Costs({"a": {"b": price}}, LabelSpec()).checksum

    assert of(5) == of({"fixed": 5}) == f"{checksum([(('a', 'b'), 5.0)]):08x}"
    assert of(5) != of({"fixed": 5, "per-value": 1}) != of({"fixed": 5, "per-value": 2})


FILE = "y_true,y_pred,amount\nfraud,ok,300\nok,fraud,30\nok,ok,5\nfraud,fraud,10\n"
TOML = "[costs]\nfraud = { ok = { fixed = 15, per-value = 1 } }\nok = { fraud = 4 }\n"


def test_in_a_config_file(evaluate, save):
    flags = "--config", save(TOML, "money.toml"), "--value-field", "amount"
    assert evaluate(FILE, *flags).report["models"]["default"]["windows"]["all"]["cost"] == 319


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (TOML, "no field is read as the value"),
        (TOML.replace("[costs]", "[models.other.costs]"), "no field is read as the value"),
        (TOML.replace("per-value", "rate"), "the key 'rate'"),
        (TOML.replace("15", '"lots"'), "costs: must be like fraud = "),
    ],
)
def test_a_bad_config_file_is_refused(evaluate, save, config, words):
    result = evaluate(FILE, "--config", save(config, "money.toml"))
    assert (result.code, words in " ".join(result.stderr.split())) == (2, True)
