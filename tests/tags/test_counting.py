"""Multi-label metrics against scikit-learn, wherever a metric is."""

import math

import pytest

from streameval.errors import UsageError
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.oracle import close
from tests.rig import Rig
from tests.state.fixtures import HERE
from tests.tags.streams import TAGS, assert_right, counts, tagged
from tests.tally.rig import ReaderRig, tallied

FULL = {"multi_label": True, "weight_field": "w", "segment": ("shop",), "value_field": "v"}


def simulated(count):
    return [
        event | {"w": (0, 0.5, 2)[n % 3], "shop": "xy"[n % 2], "v": n, "id": n}
        for n, event in enumerate(tagged(count))
    ]


def test_every_window_and_segment():
    events, rig = simulated(600), Rig(window=("5m", 250), **FULL)
    for start in range(0, len(events), 70):
        rig.send(*events[start : start + 70])
    windows = rig.snapshot().models["events"].windows
    for name, wanted in {"5m": events, "all": events, "last_250": events[-250:]}.items():
        assert_right(windows[name].report(), wanted)
        assert_right(windows[name].segment("shop")["y"].report(), wanted[1::2])
    assert rig.snapshot().caveats == []


def test_values_by_tag():
    events = simulated(200)
    spam = Rig(**FULL).send(*events).report().per_class["spam"]

    def value(true, predicted):
        wanted = (e for e in events if "spam" in e[true] and "spam" not in e.get(predicted, ()))
        return sum(event["w"] * event["v"] for event in wanted)

    assert spam.total_value == value("y_true", None)
    assert spam.missed_value == value("y_true", "y_pred")
    assert spam.false_positive_value == value("y_pred", "y_true")


def test_declared_tags_count_as_empty_columns_do():
    events = list(tagged(100))
    report = Rig(multi_label=True, classes=(*TAGS, "never")).send(*events).report()
    assert_right(report, events, are_declared=True)
    assert report.per_class["never"].tn == 100


def test_a_model_that_has_stopped_tagging_scores_zero():
    events = [event | {"y_pred": []} for event in tagged(50)]
    assert_right(Rig(multi_label=True).send(*events).report(), events)


def test_nothing_but_empty_sets():
    rig = Rig(multi_label=True, window=("5m", 5)).send({"y_true": [], "y_pred": []})
    for window in ("5m", "last_5"):
        report = rig.report(window=window)
        assert (report.events, report.accuracy, report.hamming_loss) == (1, 1, 0)
    assert rig.scrape().value("accuracy", window="5m") == 1


def test_an_empty_window_has_no_rates():
    report = Rig(multi_label=True).send(*tagged(9)).report(window="5m", now=NOW + 999)
    rates = (
        report.accuracy,
        report.hamming_loss,
        report.samples.f1,
        report.micro.f1,
        report.macro.f1,
    )
    assert all(map(math.isnan, rates))


def test_folded_tags_are_judged_before_they_are_added_up():
    events = [{"y_true": ["a", "x", "y"], "y_pred": ["a", "x", "z"]}]
    report = Rig(multi_label=True, classes=("a",)).send(*events).report()
    assert counts(report) == {"a": (1, 0, 0), "__other__": (1, 1, 1)}
    assert (report.accuracy, report.per_class["__other__"].tn) == (0, 0)
    assert (report.micro.f1, report.samples.f1) == (1, close(2 / 3))


def test_a_segment_of_many_tags_keeps_its_overall_metrics():
    events = [{"y_true": [n, n + 1], "y_pred": [n], "shop": "x"} for n in range(2, 151)]
    window = Rig(**FULL).send(*events).snapshot().models["events"].windows["5m"]
    whole, part = window.report(), window.segment("shop")["x"].report()
    assert (part.hamming_loss, part.micro) == (whole.hamming_loss, whole.micro)
    assert math.isnan(part.macro.f1)


def test_gauges():
    rig = Rig(**FULL).send(*simulated(200))
    scrape, report = rig.scrape(), rig.report()
    of_x = rig.snapshot().models["events"].windows["all"].segment("shop")["x"].report()
    assert scrape.value("hamming_loss", window="5m") == close(report.hamming_loss)
    assert scrape.value("f1", window="5m", average="samples") == close(report.samples.f1)
    spam = {"window": "5m", "class": "spam", "outcome": "tn"}
    assert scrape.value("window_class_outcomes", **spam) == report.per_class["spam"].tn
    assert scrape.value("segment_window_class_outcomes", segment_value="x", **spam) == close(
        of_x.per_class["spam"].tn
    )
    for average in ("micro", "macro", "samples"):
        found = scrape.value("segment_f1", window="5m", segment_value="x", average=average)
        assert found == close(getattr(of_x, average).f1)
    assert not scrape.find("mcc")
    assert not scrape.find("window_confusion_events")


def test_restarts_change_nothing(tmp_path):
    events, settings = simulated(900), FULL | {"window": ("5m", 400), "drift_step": 50}
    for start in range(0, len(events), 300):
        with Rig(tmp_path, **settings) as rig:
            document = rig.send(*events[start : start + 300]).document()
    assert (
        document
        == Rig(**settings).send(*events[:300]).send(*events[300:600]).send(*events[600:]).document()
    )


@pytest.mark.parametrize("at_first", [False, True])
def test_a_change_of_kind_starts_anew_and_says_so(tmp_path, caplog, at_first):
    event = {"y_true": "a", "y_pred": "a"}
    with Rig(tmp_path, multi_label=at_first) as rig:
        rig.send(event, event)
    with Rig(tmp_path, multi_label=not at_first) as rig:
        assert rig.send(event).report().events == 1
    with Rig(tmp_path, multi_label=not at_first) as rig:
        assert rig.report().events == 1
    assert caplog.text.count("--multi-label has changed") == 1


def test_through_tallies():
    events = simulated(300)
    events[0]["y_true"] = ["spam", "x" * 200, "y" * 200]  # too long for an example
    tallies = [tally for part in (events[:1], events[1:]) for tally in tallied(part, **FULL)]
    rig = ReaderRig(**FULL).send(*tallies)
    assert_right(rig.report(window="5m"), events)
    assert (rig.rejected, rig.mismatches()) == ({}, {})


def test_stored_tallies_of_format_3():
    rig = ReaderRig(**FULL).send(*(HERE / "tallies-v3-tags.jsonl").read_bytes().splitlines())
    assert_right(rig.report(), simulated(30))


@pytest.mark.parametrize("of_worker", [False, True])
def test_a_worker_of_the_other_kind_is_left_out_loudly(of_worker):
    tallies = tallied([{"y_true": "a", "y_pred": "a"}], multi_label=of_worker)
    rig = ReaderRig(multi_label=not of_worker).send(*tallies)
    assert (rig.engine.models, rig.mismatches()) == ({}, {"multi-label": 1})
    (warning,) = rig.status().snapshot.caveats
    assert "its counts are left out" in warning.message


def test_a_join_with_corrections():
    events, rig = simulated(200), JoinRig(window=("5m", 150), **FULL)
    rig.send(
        *({k: v for k, v in event.items() if k != "y_true"} | {"ts": NOW - 9} for event in events)
    )
    assert rig.snapshot().models["events"].windows["5m"].predictions().events == 200
    rig.label(*(label(event["id"], ["nsfw", "spam"], ts=NOW - 8) for event in events))
    rig.label(*(label(event["id"], event["y_true"], ts=NOW - 7) for event in events))
    assert_right(rig.report(window="5m"), events)
    assert_right(rig.report(window="last_150"), events[-150:])


def test_a_label_in_another_order_is_no_correction():
    rig = JoinRig(multi_label=True).send(prediction(1, ["a"]))
    rig.label(label(1, ["a", "b"])).label(label(1, "b|a"))
    assert rig.scrape().total("join_corrections_total") == 0
    assert rig.dropped() == {("label", "duplicate"): 1}


def test_the_default_label_may_be_the_empty_set():
    rig = JoinRig(multi_label=True, default_label="[]", join_horizon="1m")
    rig.send(prediction(1, [], ts=NOW - 99), prediction(2, ["a"], ts=NOW - 99)).reach(NOW)
    assert (rig.report().accuracy, counts(rig.report())) == (0.5, {"a": (0, 1, 0)})


def test_predictions_without_labels_and_events_without_predictions():
    rig = Rig(multi_label=True, allow_unlabelled=True, missing_prediction="wrong")
    rig.send({"y_pred": ["a", "b"]}, {"y_pred": []}, {"y_true": []})
    made = rig.snapshot().models["events"].windows["all"].predictions()
    assert (made.events, made.per_class) == (3, {"__missing__": 1, "a": 1, "b": 1})
    assert (rig.report().events, rig.report().accuracy) == (1, 0)


@pytest.mark.parametrize("through_tallies", [False, True])
def test_a_challenger_is_judged_by_exact_matches(through_tallies):
    events = [event | {"q": event["y_true"][::-1]} for event in tagged(1500)]
    settings = {"multi_label": True, "challenger_field": "q"}
    if through_tallies:
        rig = ReaderRig(**settings).send(*tallied(events, **settings))
    else:
        rig = Rig(**settings).send(*events)
    found, champion = rig.snapshot().models["events/q"].comparison, rig.report()
    assert (found.verdict, found.losses) == ("better", 0)
    assert found.accuracy_difference == close(1 - champion.accuracy)
    assert (found.accuracy, found.champion_accuracy) == close((1, champion.accuracy))
    for row in found.classes:
        assert row.champion_recall == close(champion.per_class[row.class_name].recall)


def test_a_canary_through_tallies():
    events = [event | {"v": 1 + n % 2} for n, event in enumerate(tagged(400))]
    settings = {"multi_label": True, "version_field": "v", "champion": "1"}
    rigs = Rig(**settings).send(*events), ReaderRig(**settings).send(*tallied(events, **settings))
    for rig in rigs:
        found = rig.snapshot().models["events@2"].comparison
        difference = rig.report("events@2").accuracy - rig.report("events@1").accuracy
        assert found.accuracy_difference == close(difference)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"multi_label": True, "costs": {"a": {"b": 1}}}, "for models with one label"),
        ({"multi_label": True, "at_fpr": (0.1,), "score_field": "p"}, "for models with one label"),
        ({"threshold": {"a": 0.5}, "score_field": "p"}, "needs --multi-label"),
        ({"tag_delimiter": " "}, "add --multi-label"),
        ({"version_field": "v", "models": {"m@1": {"multi_label": True}}}, "of one kind"),
        (
            {"multi_label": True, "classes": ("a",), "threshold": {"b": 1}, "score_field": "p"},
            "'b' has a threshold",
        ),
    ],
)
def test_what_has_no_meaning_is_refused(settings, words):
    with pytest.raises(UsageError, match=words):
        Rig(**settings)
