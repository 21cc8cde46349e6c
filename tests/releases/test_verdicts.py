"""What a verdict goes by: the guard on each class, and `--compare-by`. All events are simulated."""

import re
from statistics import median

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, recall_score

from streameval import Evaluator
from streameval.errors import UsageError
from streameval.releases import cells
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label
from tests.releases import simulation
from tests.releases.simulation import EQUAL, GAINS, LOSSES, Release, Scenario, events_to
from tests.releases.test_comparisons import comparison, lines
from tests.reports import differences
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

each_way = pytest.mark.parametrize("is_paired", [True, False], ids=["paired", "unpaired"])
each_share = pytest.mark.parametrize("share", [None, 0.5], ids=["paired", "unpaired"])
#: The challenger is more accurate, and misses most of class 0.
BLIND = Scenario([0.05, 0.95], [0.9, 0.92], [0.1, 0.999])
#: The challenger is less accurate, and finds far more of class 0.
WARY = Scenario([0.1, 0.9], [0.5, 0.99], [0.95, 0.9])
COSTS = {"fraud": {"ok": {"fixed": 15, "per-value": 1}}, "ok": {"fraud": 4}}


def drawn(scenario, size, seed=0):
    """The truths, and each model's predictions."""
    random, classes = np.random.default_rng(seed), len(scenario.shares)
    truth = random.choice(classes, size, p=scenario.shares)
    others = ((truth + random.integers(1, classes, size)) % classes for _ in range(2))
    are_right = (random.random(size) < np.array(rates)[truth] for rates in scenario[1:3])
    return truth, *(
        np.where(right, truth, other) for right, other in zip(are_right, others, strict=True)
    )


def judged(truth, old, new, is_paired, more=None, **settings):
    """Unpaired, the two take turns."""
    evaluator = Evaluator([], drift=False, champion=None if is_paired else 0, **settings)
    more, rows = more or {}, np.arange(len(truth))
    if is_paired:
        evaluator.update_many(truth, old, challenger=new, **more)
        return evaluator.comparison
    guesses = [pair[row % 2] for row, pair in enumerate(zip(old, new, strict=True))]
    evaluator.update_many(truth, guesses, version=rows % 2, time=1e9 + rows // 50, **more)
    return evaluator.version(1).comparison


def payments(scenario, size=8000, is_paired=True):
    names, amounts = ("fraud", "ok"), np.random.default_rng(1).lognormal(4, 0.8, size).round(2)
    events = []
    for row, (truth, old, new) in enumerate(zip(*drawn(scenario, size), strict=True)):
        event = {"id": row, "ts": NOW - 300 + row / 50, "model": "m", "amount": amounts.item(row)}
        event |= {"y_true": names[truth], "y_pred": names[new if row % 2 > is_paired else old]}
        events.append(event | ({"next": names[new]} if is_paired else {"v": 1 + row % 2}))
    return events


def release(is_paired):
    """The settings for `payments`, and the challenger's name."""
    if is_paired:
        return {"challenger_field": "next", "value_field": "amount"}, "m/next"
    return {"version_field": "v", "champion": "1", "value_field": "amount"}, "m@2"


def mean_cost(events, key="y_pred", per_value=1):
    prices = {"fraud": lambda amount: 15 + per_value * amount, "ok": lambda _: 4}
    return np.mean([prices[e["y_true"]](e["amount"]) * (e[key] != e["y_true"]) for e in events])


def plain_costs(events, is_paired, per_value=1):
    if is_paired:
        return [mean_cost(events, key, per_value) for key in ("y_pred", "next")]
    return [mean_cost(events[first::2], "y_pred", per_value) for first in (0, 1)]


@each_share
def test_looking_at_every_step(share):
    """The benchmark does the same on 400 seeds."""
    for scenario in LOSSES.values():
        for verdicts in (Release(seed, scenario, share, 200).verdicts() for seed in range(10)):
            assert ("better" in verdicts, verdicts[-1]) == (False, "mixed")
    for scenario in GAINS.values():
        runs = (Release(seed, scenario, share, 500).verdicts() for seed in range(21))
        assert median(events_to(run, "better") for run in runs) <= 1.3 * scenario.events
    runs = [set(Release(seed, EQUAL, share).verdicts()) for seed in range(60)]
    assert sum(run != {"undecided"} for run in runs) <= 3


@each_share
def test_the_simulation_changes_its_verdict_where_the_product_does(share):
    for seed, scenario in enumerate([*LOSSES.values(), *GAINS.values()]):
        run = Release(seed, scenario, share)
        verdicts = run.verdicts()
        changes = np.flatnonzero(verdicts[1:] != verdicts[:-1])
        assert len(changes)
        for look in (*changes[:4], *changes[:4] + 1):
            assert run.judged(look).verdict == verdicts[look]


@pytest.mark.parametrize("share", [None, 0.05])
def test_heavy_tails_and_small_savings_win_no_verdict_by_cost(share):
    looks, amounts = [0, 3, 10, 30, 100], simulation.AMOUNTS["Pareto"]
    runs = [
        set(simulation.verdicts_by_cost(seed, scenario, share, amounts, looks))
        for scenario in (EQUAL, simulation.TRADED)
        for seed in range(30)
    ]
    assert sum(run != {"undecided"} for run in runs) <= 3


@each_way
def test_a_more_accurate_model_that_loses_a_class_is_mixed(is_paired):
    truth, old, new = columns = drawn(BLIND, 10_000)
    found = judged(*columns, is_paired)
    theirs, ours = (slice(None),) * 2 if is_paired else (slice(0, None, 2), slice(1, None, 2))
    before = recall_score(truth[theirs], old[theirs], pos_label=0)
    after = recall_score(truth[ours], new[ours], pos_label=0)
    lost = found.classes[0]
    assert (found.verdict, lost.class_name, lost.lost) == ("mixed", "0", True)
    assert (lost.champion_recall, lost.recall) == pytest.approx((before, after))
    assert lost.recall_difference_lower_bound < after - before < lost.recall_difference_upper_bound
    assert found.reason.endswith(f"but the recall of '0' fell from {before:.1%} to {after:.1%}.")
    assert judged(*columns, is_paired, compare_by="accuracy").verdict == "better"


@each_way
def test_a_lost_class_is_worse_where_accuracy_is_level(is_paired):
    found = judged(*drawn(Scenario([0.1, 0.9], [0.9, 0.9], [0.45, 0.95]), 6000), is_paired)
    assert found.accuracy_difference_lower_bound < 0 < found.accuracy_difference_upper_bound
    assert (found.verdict, found.reason[:22]) == ("worse", "The recall of '0' fell")


@each_way
def test_undecided_says_what_it_waits_for_and_is_about_right(is_paired):
    columns = drawn(Scenario([0.05, 0.95], [0.9, 0.9], [0.9, 0.97]), 120_000)
    found = judged(*(column[:4000] for column in columns), is_paired)
    assert (found.verdict, found.accuracy_difference_lower_bound > 0) == ("undecided", True)
    pattern = r"about ([\d,]+) more events .* recall of '0' .* --compare-by accuracy would decide"
    more = int(re.search(pattern, found.reason)[1].replace(",", ""))
    sooner, later = ([column[: 4000 + n] for column in columns] for n in (more // 4, 5 * more))
    assert [judged(*part, is_paired).verdict for part in (sooner, later)] == ["undecided", "better"]


@each_way
def test_nothing_is_better_before_a_second_class_has_had_labels(is_paired):
    """A model that flags nothing is perfect until the first chargeback."""
    truth, old = ["ok"] * 4000, (["fraud"] * 2 + ["ok"] * 8) * 400
    for settings in ({}, {"costs": {"fraud": {"ok": 9}, "ok": {"fraud": 4}}}):
        found = judged(truth, old, truth, is_paired, **settings)
        assert found.verdict == "undecided"
        assert "only events of the class 'ok'" in found.reason


@each_way
@pytest.mark.parametrize("shares", [np.ones(1000), 1 / np.arange(1, 1001)], ids=["even", "Zipf"])
def test_a_better_model_of_1000_classes_is_promoted(is_paired, shares):
    scenario = Scenario(shares / shares.sum(), [0.75] * 1000, [0.85] * 1000)
    found = judged(*drawn(scenario, 40_000 if shares[1] == 1 else 160_000), is_paired)
    assert (found.verdict, "the rare ones taken together" in found.reason) == ("better", True)


def test_among_many_classes_a_rare_one_or_all_rare_ones_can_be_lost():
    shares = [0.4, 0.4] + [0.002] * 100
    one = judged(*drawn(Scenario(shares, [0.8] * 102, [0.9] * 101 + [0]), 30_000), True)
    assert (one.verdict, one.classes[0].class_name) == ("mixed", "101")
    every = judged(*drawn(Scenario(shares, [0.8] * 102, [0.95] * 2 + [0.6] * 100), 8000), True)
    assert (every.verdict, "100 rare classes together fell" in every.reason) == ("mixed", True)


def test_a_canary_that_grows_while_one_class_gets_harder_has_not_lost_it():
    random, share = np.random.default_rng(0), np.linspace(0, 1, 60_000)
    truth, version = (
        (random.random(len(share)) < 0.9).astype(int),
        random.random(len(share)) < share,
    )
    is_right = random.random(len(share)) < np.where(truth, 0.9 + 0.05 * version, 1 - 0.8 * share)
    evaluator = Evaluator([], drift=False, champion=0)
    guess, time = np.where(is_right, truth, 1 - truth), 1e9 + 6000 * share
    evaluator.update_many(truth, guess, version=version.astype(int), time=time)
    found = evaluator.version(1).comparison
    rare = next(row for row in found.classes if row.class_name == "0")
    assert rare.recall < rare.champion_recall - 0.2
    assert (abs(rare.recall_difference) < 0.03, rare.lost) == (True, False)
    assert found.verdict in ("better", "undecided")


@each_way
def test_one_measure_alone_decides(is_paired):
    truth, old, new = columns = drawn(WARY, 8000)
    theirs, ours = (slice(None),) * 2 if is_paired else (slice(0, None, 2), slice(1, None, 2))
    sides = (truth[theirs], old[theirs]), (truth[ours], new[ours])
    for measure, verdict, score in (
        ("balanced_accuracy", "better", balanced_accuracy_score),
        ("recall:0", "better", lambda *side: recall_score(*side, pos_label=0)),
        ("recall:1", "worse", recall_score),
    ):
        found = judged(*columns, is_paired, compare_by=measure)
        values = [score(*side) for side in sides]
        assert (found.compared_by, found.verdict) == (measure, verdict)
        assert [found.champion_value, found.value] == pytest.approx(values)
        assert found.difference == pytest.approx(values[1] - values[0])
    absent = judged(*columns, is_paired, compare_by="recall:typo")
    assert (absent.verdict, "an event of 'typo'" in absent.reason) == ("undecided", True)


@each_way
def test_weights_count_in_each_class(is_paired):
    truth, _, new = columns = drawn(WARY, 4000)
    weights = np.random.default_rng(2).integers(1, 9, 2000).repeat(2)
    found = judged(*columns, is_paired, {"weight": weights}, compare_by="recall:0")
    ours = slice(None) if is_paired else slice(1, None, 2)
    recall = recall_score(truth[ours], new[ours], pos_label=0, sample_weight=weights[ours])
    assert found.value == pytest.approx(recall)
    equal = judged(*columns, is_paired, {"weight": 70}, compare_by="recall:0")
    plain = judged(*columns, is_paired, compare_by="recall:0")
    assert equal.difference_lower_bound == pytest.approx(plain.difference_lower_bound)
    assert (
        found.difference - found.difference_lower_bound
        > plain.difference - plain.difference_lower_bound
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"compare_by": "f1"}, "use accuracy, balanced_accuracy, cost or recall:CLASS"),
        ({"compare_by": "recall"}, "recall:CLASS"),
        ({"compare_by": "recall:c", "classes": ("a", "b")}, "'c' is not one of the classes"),
        ({"compare_by": "cost"}, "needs costs"),
    ],
)
def test_a_measure_that_cannot_decide_is_refused(settings, words):
    for start in (Rig, Evaluator):
        with pytest.raises(UsageError, match=words):
            start(**settings)


@each_way
def test_a_model_with_costs_is_compared_by_them_and_they_can_change(is_paired, tmp_path):
    events, (settings, name) = payments(WARY, is_paired=is_paired), release(is_paired)
    with Rig(tmp_path, **settings) as rig:
        assert comparison(rig.send(*events), name)["verdict"] == "worse"
    cheap = COSTS | {"fraud": {"ok": {"fixed": 15, "per-value": 0.01}}}
    for costs, per_value in ((COSTS, 1), (cheap, 0.01)):
        with Rig(tmp_path, costs=costs, **settings) as rig:
            found = comparison(rig, name)
        before, after = plain_costs(events, is_paired, per_value)
        assert [found["champion_value"], found["value"]] == pytest.approx([before, after])
        assert found["difference"] == pytest.approx(after - before)
        assert found["difference_lower_bound"] < after - before < found["difference_upper_bound"]
    assert found["compared_by"] == "cost"
    with Rig(tmp_path, costs=COSTS, **settings) as rig:
        assert comparison(rig, name)["verdict"] == "better"
        assert comparison(rig, name)["reason"].startswith("Its cost per event is lower by")
    with Rig(tmp_path, costs=COSTS, compare_by="accuracy", **settings) as rig:
        assert comparison(rig, name)["verdict"] == "worse"


def test_a_canary_without_values_does_not_look_cheap():
    events, (settings, name) = (
        payments(EQUAL._replace(shares=[0.3, 0.7]), 6000, False),
        release(False),
    )
    events[1::2] = [event | {"amount": None} for event in events[1::2]]
    found = comparison(Rig(costs=COSTS, **settings).send(*events), name)
    assert (found["verdict"], found["difference"]) == ("undecided", None)
    assert "100% of the events that are priced by value have no usable one" in found["reason"]


def test_too_many_kinds_of_mistakes_are_not_priced(monkeypatch):
    monkeypatch.setattr(cells, "MAX_COMBINATIONS", 50)
    columns = drawn(Scenario([0.1] * 10, [0.5] * 10, [0.9] * 10), 3000)
    found = judged(*columns, True, costs={0: {1: 5}})
    assert (found.verdict, "too many kinds" in found.reason) == ("undecided", True)
    assert judged(*columns, True).verdict == "better"


@each_way
@pytest.mark.parametrize("costs", [{}, COSTS], ids=["guarded", "by cost"])
def test_tallies_a_join_with_corrections_and_any_batches_give_the_same(is_paired, costs):
    events, (settings, name) = payments(WARY, 1500, is_paired), release(is_paired)
    events = [event | {"sample_weight": 1 + event["id"] % 3} for event in events]
    wanted = comparison(Rig(costs=costs, **settings).send(*events), name)
    reader, in_parts = ReaderRig(costs=costs, **settings), Rig(costs=costs, **settings)
    for part in (events[2::3], events[::3], events[1::3]):
        reader.send(*tallied(part, **settings))
        in_parts.send(*part)
    joined = JoinRig(costs=costs, join_horizon="1h", **settings).send(*events)
    joined.label(*(label(event["id"], "fraud", ts=NOW - 9) for event in events[::2]))
    joined.label(*(label(event["id"], event["y_true"], ts=NOW) for event in events))
    for rig in (reader, in_parts, joined):
        assert list(differences(comparison(rig, name), wanted, 1e-9)) == []


def test_crowded_and_closed_steps_give_the_same_in_any_batches():
    """Twelve classes are too many to keep by step, and 6,000 steps too many to keep open."""
    truth, old, new = drawn(Scenario([1 / 12] * 12, [0.6] * 12, [0.7] * 12), 36_000)
    version = (np.random.default_rng(3).random(len(truth)) < 0.3).astype(int)
    columns, found = (
        (truth, np.where(version, new, old), 1e9 + np.arange(len(truth)) / 0.6, version),
        [],
    )
    for size in (len(truth), 1700):
        evaluator = Evaluator([], drift=False, champion=0)
        for start in range(0, len(truth), size):
            true, guess, time, versions = (column[start : start + size] for column in columns)
            evaluator.update_many(true, guess, time=time, version=versions)
        found.append(evaluator.version(1).comparison.to_dict())
    assert list(differences(*found, 1e-9)) == []
    row = found[0]["classes"][0]
    ours = (version == 1) & (truth == int(row["class"]))
    assert (row["support"], row["recall"]) == (
        ours.sum(),
        pytest.approx((new == truth)[ours].mean()),
    )
    assert len(evaluator._engine.comparisons.series["default@0"].cells) <= 18 * 512


@each_way
def test_a_multi_label_model_is_guarded_by_its_tags(is_paired):
    random, size = np.random.default_rng(0), 8000
    truth = random.random((size, 3)) < [0.5, 0.5, 0.06]
    old, new = (truth & (random.random((size, 3)) < r) for r in ([0.85] * 3, [0.99, 0.99, 0.1]))
    sets = ([list(np.array(["a", "b", "rare"])[row]) for row in side] for side in (truth, old, new))
    columns = list(sets)
    found = judged(*columns, is_paired, multi_label=True)
    assert (found.verdict, found.classes[0].class_name) == ("mixed", "rare")
    ours = slice(None) if is_paired else slice(1, None, 2)
    assert found.classes[0].recall == pytest.approx(recall_score(truth[ours, 2], new[ours, 2]))
    assert judged(*columns, is_paired, multi_label=True, compare_by="recall:a").verdict == "better"


def test_versions_that_spell_a_class_differently_have_one_class():
    events, (settings, name) = payments(BLIND, is_paired=False), release(False)
    for event in events[1::2]:
        event |= {key: event[key].upper() for key in ("y_true", "y_pred")}
    found = comparison(Rig(**settings).send(*events), name)
    assert (found["verdict"], found["classes"][0]["class"]) == ("mixed", "FRAUD")


def test_mixed_fails_the_gate_and_has_its_gauges(evaluate):
    events, flags = payments(BLIND, 3000), ("--challenger-field", "next", "--fail-if-worse")
    done = evaluate(lines(events), *flags, name="a.jsonl")
    assert (done.code, "the recall of 'fraud' fell" in done.stderr) == (1, True)
    assert evaluate(lines(events), *flags, "--compare-by", "accuracy", name="a.jsonl").code == 0
    typo = evaluate(lines(events), *flags, "--compare-by", "recall:frad", name="a.jsonl")
    assert (typo.code, "'frad'" in typo.stderr) == (1, True)
    rig = Rig(challenger_field="next", costs=COSTS, value_field="amount").send(*events)
    scrape, found = rig.scrape(), comparison(rig, "m/next")
    for key in ("difference", "difference_lower_bound", "difference_upper_bound"):
        assert scrape.value(f"comparison_{key}", compared_by="cost") == pytest.approx(found[key])
    lost = {each.labels["class"]: each.value for each in scrape.find("comparison_class_lost")}
    assert lost == {"fraud": 1, "ok": 0}
