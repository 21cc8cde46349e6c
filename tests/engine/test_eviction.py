"""At a cardinality limit, junk and the long gone make way, with no flag. The data is simulated."""

import json
import math
import pickle
from random import Random

import pytest
from sklearn.metrics import accuracy_score

from streameval import Evaluator
from streameval.engine.eviction.policy import Sightings, Waitlist
from streameval.parts import Part
from streameval.runtime.replay import evaluation
from tests.engine.driver import Driver
from tests.fake_kafka import NOW
from tests.join.rig import DAY, JoinRig
from tests.reports import differences
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

START = NOW - 3000
SETTINGS = {"segment": ("shop",), "max_classes": 100, "window": ("5m",)}
SMALL_LIMITS = {"max_classes": 20, "max_models": 20, "max_segment_values": 20}
VERSIONS = {"version_field": "version", "window": ("5m",)}
USUAL = {"y_true": "a", "y_pred": "a", "shop": "eu", "model": "m"}
FIELDS = pytest.mark.parametrize("field", ["y_pred", "shop", "model"])
REAL = ["r0", "r1", "r2"]


def having(field, names):
    return [USUAL | {field: name} for name in names]


def junk(field, size):
    return having(field, (f"junk{n}" for n in range(size)))


def timed(events, start=START, gap=0.01):
    return [event | {"ts": start + n * gap} for n, event in enumerate(events)]


def counts_of(engine, field):
    """Return the number of events of each name that has not been folded or refused."""
    models = engine.snapshot(NOW).counted
    if field == "model":
        return {name: model.windows["all"].view.pairs for name, model in models.items()}
    window = models["m"].windows["all"]
    if field == "shop":
        return {name: each.view.pairs for name, each in window.segment("shop").items()}
    return {name: each.tp + each.fp for name, each in window.report(brief=0).per_class.items()}


def in_batches(events, size, **settings):
    driver = Driver(settings)
    for start in range(0, len(events), size):
        driver.send("events", events[start : start + size], NOW)
    return driver


def on_a_backlog(events, **settings):
    return Rig(**settings).send(*events)


def through_tallies(events, **settings):
    rig = ReaderRig(**settings)
    for start in range(0, len(events), 500):
        rig.send(*tallied(events[start : start + 500], **settings))
    return rig


def with_late_labels(events, **settings):
    events = [event | {"id": n} for n, event in enumerate(events)]
    rig = JoinRig(**settings)
    rig.kafka.write("labels", [{key: e[key] for key in ("id", "y_true", "ts")} for e in events])
    return rig.send(*({key: e[key] for key in e if key != "y_true"} for e in events))


def with_unlabelled_allowed(events, **settings):
    return on_a_backlog(events, allow_unlabelled=True, **settings)


WAYS = pytest.mark.parametrize(
    "count", [on_a_backlog, through_tallies, with_late_labels, with_unlabelled_allowed]
)


@pytest.mark.slow
@WAYS
@FIELDS
def test_real_names_before_and_right_after_a_flood_have_all_their_events(count, field, caplog):
    earlier = [*having(field, ["early"] * 5), *[USUAL] * 100]
    flood = junk(field, 3000 if count is on_a_backlog else 1300)
    events = timed([*earlier, *flood, *having(field, REAL * 20), *earlier])
    rig = count(events, **SETTINGS, drift=False)
    found = counts_of(rig.engine, field)
    assert [found[name] for name in ("early", *REAL)] == [10, 20, 20, 20]
    assert len(found) <= 101
    rig.service.publish()
    assert caplog.text.count("make room") == 1
    if field != "model":
        sides = ([event[side] for event in events] for side in ("y_true", "y_pred"))
        report = rig.report("m")
        assert (report.events, report.accuracy) == (len(events), accuracy_score(*sides))


@FIELDS
def test_a_frequent_newcomer_displaces_a_little_junk(field):
    events = timed([*junk(field, 120), *having(field, ["real"] * 50)])
    found = counts_of(in_batches(events, 1000, **SETTINGS).engine, field)
    assert (found["real"], [name for name in found if "junk" in name]) == (41, [])


@FIELDS
def test_after_an_hour_junk_makes_way_for_a_first_event(field):
    events = [*timed(junk(field, 120), NOW - 4000), *timed(having(field, ["real"]), NOW)]
    assert counts_of(in_batches(events, 1000, **SETTINGS).engine, field)["real"] == 1


@FIELDS
def test_the_nightly_and_the_rare_stay_and_the_long_gone_go(field):
    start = NOW - 20 * DAY
    events = timed(having(field, ["gone"] * 50), start)
    events += timed(having(field, ["nightly"] * 19), start + 60, gap=DAY)
    events += timed(having(field, ["twice"] * 2), NOW - 3 * DAY, gap=DAY)
    events += timed([*junk(field, 120), *having(field, ["real"] * 20)])
    events.sort(key=lambda event: event["ts"])
    found = counts_of(in_batches(events, 1000, **SETTINGS, drift=False).engine, field)
    assert (found["nightly"], found["twice"], "gone" in found) == (19, 2, False)


@pytest.mark.slow
@FIELDS
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_with_more_real_names_than_fit_none_is_evicted(field, is_shuffled):
    names = [f"real{n}" for n in range(30)] * 30
    if is_shuffled:
        Random(0).shuffle(names)
    events = timed(having(field, names), NOW - DAY, gap=0.5)
    driver = in_batches(events[:600], 600, **SETTINGS | SMALL_LIMITS, drift=False)
    before = counts_of(driver.engine, field)
    later = timed(having(field, names[600:]), NOW - DAY + 300, gap=250)
    driver.send("events", later, NOW)
    after = counts_of(driver.engine, field)
    assert after.keys() == before.keys()
    assert 18 <= list(after.values()).count(30) <= 20


@pytest.mark.slow
@FIELDS
def test_batches_and_restarts_change_nothing(field, tmp_path):
    random = Random(1)
    real = [
        USUAL | {"y_true": random.choice("aaab"), field: random.choice(REAL)} for _ in range(900)
    ]
    mixed = real[300:600] + junk(field, 1400)
    random.shuffle(mixed)
    events = timed(
        [*having(field, ["early"] * 300), *junk(field, 1400)[::-1][:200], *mixed, *real], gap=1
    )
    settings = SETTINGS | SMALL_LIMITS | {"baseline_events": 200, "drift_step": 50}
    whole = in_batches(events, len(events), **settings)
    for start in range(0, len(events), 333):
        driver = Driver(settings, tmp_path)
        for at in range(start, min(start + 333, len(events)), 111):
            driver.send("events", events[at : at + 111], NOW)
        driver.save(NOW)
        driver.close()
    found = driver.document(NOW)
    assert set(REAL) <= counts_of(whole.engine, field).keys()
    assert list(differences(found, whole.document(NOW), 1e-9)) == []


def test_an_endless_flood_is_reviewed_only_now_and_then():
    driver = in_batches(timed(junk("shop", 8000)), 2000, **SETTINGS, drift=False)
    before = counts_of(driver.engine, "shop")
    driver.send("events", timed(having("shop", map(str, range(2000))), START + 100), NOW)
    assert counts_of(driver.engine, "shop").keys() == before.keys()
    driver.send("events", timed(having("shop", ["real"] * 50), START + 200), NOW)
    assert counts_of(driver.engine, "shop")["real"] == 41


def test_a_class_with_an_open_alarm_stays():
    truths = ["ab"[n % 2] for n in range(3000)]
    pairs = [
        {"y_true": truth, "y_pred": truth if n < 2800 else "a"} for n, truth in enumerate(truths)
    ]
    settings = {"baseline_events": 2000, "drift_step": 50, "max_classes": 3}
    driver = in_batches(
        timed([{"y_true": "c", "y_pred": "c"}] * 5 + pairs, NOW - 20 * DAY), 9999, **settings
    )
    driver.send("events", timed([{"y_true": "new", "y_pred": "new"}] * 5), NOW)
    assert driver.engine.snapshot(NOW).models["events"].windows["all"].view.classes == [
        "a",
        "b",
        "new",
        "__other__",
    ]


def test_a_refusal_is_charged_to_the_topic_that_had_the_model():
    rig = Rig(topic=("a", "b"), max_models=1).send(*[USUAL] * 5, topic="a")
    rig.send(*having("model", ["new"] * 3), topic="b")
    rejected = {key: count for key, count in rig.service.ledger.rejected.items() if count}
    assert rejected == {("b", "too_many_models"): 3}


def test_tags_make_way_too():
    sets = [["a", f"junk{n}"] for n in range(1500)] + [["a", "real"]] * 20
    evaluator = Evaluator(multi_label=True, max_classes=100, drift=False)
    evaluator.update_many(sets, sets)
    report = pickle.loads(pickle.dumps(evaluator)).report()
    assert (report.per_class["a"].tp, report.per_class["real"].tp) == (1520, 20)


def test_what_was_evicted_is_told_of():
    events = timed([*junk("y_true", 120), *having("y_true", ["real"] * 50)])
    (caveat,) = (
        c
        for c in in_batches(events, 999, **SETTINGS).engine.snapshot(NOW).caveats
        if c.code == "classes_folded"
    )
    assert "--max-classes 100" in caveat.message


def test_a_correction_finds_its_pair_after_its_class_was_evicted():
    events = timed([*junk("y_true", 120), *having("y_true", ["a"] * 5 + ["real"] * 20)])
    rig = with_late_labels(events, **SETTINGS, exact_labels=True)
    report = rig.label(
        {"id": 0, "y_true": "real", "ts": NOW}, {"id": 1, "y_true": "a", "ts": NOW}
    ).report("m")
    assert (report.events, report.confusion.min(), report.confusion.sum()) == (145, 0, 145)
    assert report.accuracy == 6 / 145


@pytest.mark.slow
@pytest.mark.parametrize("count", [on_a_backlog, through_tallies])
def test_real_classes_behind_junk_get_series_and_alarms(count):
    random = Random(0)
    truths = [random.choice(REAL) for _ in range(6000)]
    pairs = [
        {"y_true": t, "y_pred": "r1" if t == "r0" and n > 5000 else t} for n, t in enumerate(truths)
    ]
    flood = [{"y_true": f"junk{n}", "y_pred": f"junk{n}"} for n in range(3000)]
    rig = count(timed(flood + pairs, gap=0.3), baseline_events=6000, drift_step="30s")
    assert len(rig.report().classes) == 3003
    assert set(REAL) <= {each.labels.get("class") for each in rig.scrape().find("class_recall")}
    alarms = rig.snapshot().models["events"].drift.active
    assert ("miss", "r0") in {(alarm.signal, alarm.class_name) for alarm in alarms}


@pytest.mark.parametrize("model", ["m", "other"])
def test_junk_that_fills_the_budget_makes_way(model):
    rig = Rig(max_state_size="1MB", drift=False).send(*timed([USUAL] * 200 + junk("y_pred", 4000)))
    assert rig.snapshot().is_over_budget
    rig.send(
        *timed([USUAL | {"model": model, "y_true": "real", "y_pred": "real"}] * 50, START + 100)
    )
    assert rig.report(model).per_class["real"].tp >= 41
    assert not rig.snapshot().is_over_budget


def test_averages_are_withheld_where_many_truths_were_evicted_for_memory():
    rig = Rig(max_state_size="1MB", drift=False).send(*timed([USUAL] * 200 + junk("y_true", 4000)))
    report = rig.send(*timed(having("y_true", ["real"] * 50), START + 100)).report("m")
    assert report.classes == ["a", "real", "__other__"]
    assert (report.accuracy, math.isnan(report.macro.f1)) == (200 / 4250, True)


@FIELDS
def test_a_state_without_sightings_that_is_full_of_junk_makes_way(field):
    events = timed([*having(field, ["early"] * 5), *junk(field, 120)], NOW - 9000)
    saved = in_batches(events, 999, **SETTINGS).engine.dump()
    for name, part in saved["models"].items():
        older = part.read() | {"tenure": {"since": {}, "era": 0}, "last_seen": float("nan")}
        saved["models"][name] = Part(object(), lambda older=older: older)
    del saved["waitlist"]
    driver = Driver(SETTINGS)
    driver.engine.load(saved, NOW)
    driver.send("events", timed(having(field, REAL), NOW - 10), NOW)
    found = counts_of(driver.engine, field)
    assert [found[name] for name in ("early", *REAL)] == [5, 1, 1, 1]


def releases(size, versions=120):
    return [USUAL | {"version": f"v{n}"} for n in range(versions) for _ in range(size)]


@pytest.mark.slow
@WAYS
@pytest.mark.parametrize("size", [1, 30])
def test_120_versions_are_all_counted(count, size):
    rig = count(timed(releases(size)), **VERSIONS)
    found = counts_of(rig.engine, "model")
    assert (rig.rejected, rig.engine.rejected.total()) == ({}, 0)
    assert [found[f"m@v{n}"] for n in range(100, 120)] == [size] * 20


@pytest.mark.slow
def test_versions_that_share_one_time_and_have_challengers():
    events = timed([event | {"q": "b"} for event in releases(5, 30)], gap=0)
    rig = on_a_backlog(events, **VERSIONS, challenger_field="q", max_models=11)
    found = counts_of(rig.engine, "model")
    assert (rig.rejected, found["m@v29"], found["m/q@v29"]) == ({}, 5, 5)


@pytest.mark.parametrize(("settings", "kept"), [({"champion": "v3"}, "m@v3"), ({}, "m@v0")])
def test_a_champion_and_the_source_of_a_baseline_stay(settings, kept):
    events = timed([*releases(200, 1), *releases(20, 12)[20:]])
    engine = in_batches(events, 999, **VERSIONS, **settings, max_models=5).engine
    assert engine.snapshot(NOW).models["m@v11"].drift.inherited_from == "m@v0"
    assert (kept in engine.models, "m@v4" in engine.models, engine.rejected) == (True, False, {})


def test_a_version_with_an_open_alarm_stays():
    broken = [USUAL | {"version": "v1", "y_pred": "b"}] * 200
    events = timed([*releases(300, 1), *broken, *releases(20, 12)[40:]])
    engine = in_batches(
        events, 999, **VERSIONS, baseline_events=200, drift_step=20, max_models=5
    ).engine
    assert engine.snapshot(NOW).models["m@v1"].drift.active
    assert ("m@v2" in engine.models, engine.rejected) == (False, {})


def test_a_file_reports_all_its_versions(evaluate):
    rows = "".join(f"a,a,v{n // 3}\n" for n in range(360))
    outcome = evaluate("true,pred,version\n" + rows, "--version-field", "version", "--no-drift")
    assert (outcome.code, len(json.loads(outcome.stdout)["models"])) == (0, 120)


def test_a_file_with_too_many_models_is_refused(evaluate, monkeypatch):
    monkeypatch.setattr(evaluation, "DEFAULT_MAX_KEPT_MODELS", 5)
    outcome = evaluate("true,pred,model\n" + "".join(f"a,a,m{n}\n" for n in range(6)))
    assert (outcome.code, "--max-models" in outcome.stderr) == (2, True)


def test_python_keeps_finished_versions():
    evaluator = Evaluator(drift=False)
    evaluator.update_many([1] * 360, [1] * 360, version=[n // 3 for n in range(360)])
    assert [evaluator.version(n).report().events for n in (0, 119)] == [3, 3]


@pytest.mark.parametrize("reloads", [False, True])
def test_new_aliases_give_the_accuracy_of_the_merged_counts(reloads, tmp_path):
    pairs = [("spam", "1")] * 50 + [("ham", "0")] * 41 + [("ham", "1")] * 9
    aliases = {"aliases": {"1": "spam", "0": "ham"}}
    driver = Driver({}, tmp_path)
    driver.send("events", timed({"y_true": true, "y_pred": made} for true, made in pairs), NOW)
    if reloads:
        driver.reconfigure(aliases, NOW)
    else:
        driver.save(NOW)
        driver.close()
        driver = Driver(aliases, tmp_path)
    windows = driver.engine.snapshot(NOW).models["events"].windows
    driver.close()
    for report in (windows["all"].report(), windows["1h"].report()):
        assert (report.accuracy, report.confusion.tolist()) == (0.91, [[41, 9], [0, 50]])


def test_a_long_axis_is_not_examined_while_nothing_may_be_demoted(monkeypatch):
    monkeypatch.setattr(Waitlist, "has_token", lambda *_: False)
    driver = in_batches(timed(junk("y_true", 1200)), 1200, drift=False)
    examined, are_rare = [], Sightings.are_rare
    monkeypatch.setattr(Sightings, "are_rare", lambda seen: examined.append(1) or are_rare(seen))
    driver.send("events", timed(having("y_true", REAL * 200), START + 100), NOW)
    assert (counts_of(driver.engine, "y_true")["a"], examined) == (1800, [])
