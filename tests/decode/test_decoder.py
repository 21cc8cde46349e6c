import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.decode.fields import GUESSES
from streameval.errors import UsageError
from tests.fake_kafka import NOW, Message
from tests.rig import Rig

GOOD = {"y_true": "a", "y_pred": "b"}


def twice(*events, **settings):
    """A layout is decoded one by one when it is new, and in batches after that."""
    return Rig(**settings).send(*events).send(*events)


def cells(rig, model="events"):
    """What was counted, whether or not it is shown."""
    report = rig.snapshot().counted[model].windows["all"].report()
    names = report.classes
    return {
        (names[t], names[p]): int(report.confusion[t, p])
        for t, p in zip(*report.confusion.nonzero(), strict=True)
    }


@pytest.mark.parametrize(
    "event",
    [
        *({name: "a", "y_pred": "b"} for name in GUESSES["truth"]),
        *({"y_true": "a", name: "b"} for name in GUESSES["prediction"]),
        {"True Label": "a", "predicted-label": "b"},
        {"trueLabel": "a", "PREDICTION": "b"},
        {"label": "x", "actual": "a", "pred": "y", "predicted": "b"},
        {**GOOD, "features": {"x": [1, math.nan]}, "score": math.nan},
        {**GOOD, 'odd "key"\n': 1, "\u00fc": 2, "": 3},
        b'\xef\xbb\xbf {"y_true": "a", "y_pred": "b"}\r\n',
        b'{"y_true": "a", "y_pred": "b", "note": "caf\xe9", "n": 1e999, "s": "\\ud800"}',
        b'{"y_true": "a", "y_pred": "b", "n": ' + b"9" * 5000 + b"}",
    ],
    ids=lambda event: repr(event)[:50],
)
def test_events_that_need_no_flag(event):
    assert cells(twice(event)) == {("a", "b"): 2}


def test_the_guess_holds_per_message():
    rig = twice({"label": "a", "pred": "a"})
    for _ in range(2):
        rig.send({"label": "x", "Y True": "b", "pred": "b"}, {"label": "c", "pred": "c"})
    assert cells(rig) == {("a", "a"): 2, ("b", "b"): 2, ("c", "c"): 2}


def test_a_null_field_is_missing_and_the_next_name_is_not_tried():
    assert twice({"y_true": None, "label": "a", "y_pred": "a"}).rejected == {"missing_field": 2}


@pytest.mark.parametrize(
    ("path", "event"),
    [
        ("x.y.z", {"x": {"y": {"z": "b", "w": 1}}}),
        ("x.y", {"x.y": "b", "x": {"y": "no"}}),
        ("x.1", {"x": ["no", "b"]}),
        ("x.0.label", {"x": [{"label": "b"}, 3]}),
        ("x.0", {"x": {"0": "b"}}),
        ("label", {"label": "b", "y_pred": "no"}),
        ("my_guess", {"My Guess": "b"}),
    ],
)
def test_paths(path, event):
    assert cells(twice({"y_true": "a", **event}, prediction_field=path)) == {("a", "b"): 2}


@pytest.mark.parametrize("parent", [None, 3, [], {}, {"y": None}, "text"])
def test_a_path_that_leads_nowhere(parent):
    rig = twice({"y_true": "a", "x": parent}, prediction_field="x.y", missing_prediction="reject")
    assert rig.rejected == {"missing_field": 2}


def test_a_key_taken_by_a_flag_is_not_also_the_truth():
    assert twice({"label": "a"}, prediction_field="label").rejected == {"missing_field": 2}
    with pytest.raises(UsageError, match="are the same"):
        Rig(truth_field="x", prediction_field="x")


@pytest.mark.parametrize(
    ("value", "reason", "says"),
    [
        (None, "tombstone", "null value"),
        (b"", "malformed", "is empty"),
        (b"{oops", "malformed", "not JSON"),
        (b'{"y_true": 1, "y_pred": 1} x', "malformed", "not JSON"),
        (b"7", "malformed", "not an object"),
        (b'{"x":' * 100_000, "malformed", "nested too deeply"),
        ({**GOOD, "pad": "x" * 2**20}, "too_large", "1 MiB"),
        ({"y_true": math.nan, "y_pred": 1}, "missing_field", "truth is NaN"),
        ({"y_true": "", "y_pred": 1}, "missing_field", "truth is empty"),
        ({"y_true": 1, "guess": 1}, "missing_field", "'y_true', 'guess'; name the right one"),
        ({"y_true": 1, "label": 1}, "missing_field", "with --prediction-field"),
        ({"y_true": 1, "y_pred": 0.73}, "invalid_label", "looks like a score"),
        ({"y_true": 1, "y_pred": "\ud800"}, "invalid_label", "not valid Unicode"),
        ({"y_true": {"a": 1}, "y_pred": 1}, "invalid_label", "truth is an object"),
        ({**GOOD, "model": {"name": "m"}}, "invalid_label", "model is an object"),
        ({**GOOD, "timestamp": "soon"}, "invalid_time", "'soon'"),
        ({**GOOD, "timestamp": -1}, "invalid_time", "from 1970 on"),
        ({**GOOD, "timestamp": NOW + 301}, "future_time", "301 s ahead"),
        (Message(GOOD, time=int(NOW + 3600) * 1000), "future_time", "clock"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_message_costs_only_itself(value, reason, says):
    rig = twice(GOOD, value, GOOD, missing_prediction="reject")
    assert cells(rig) == {("a", "b"): 4}
    assert rig.rejected == {reason: 2}
    assert [example.offset for example in rig.examples] == [1, 4]
    assert all(says in example.detail for example in rig.examples)
    assert rig.scrape().value("window_events", window="all") == 4


def test_time_falls_back_to_the_records_and_then_to_now():
    old = int(NOW - 1000) * 1000
    rig = twice(
        Message(GOOD, time=old),
        Message({**GOOD, "ts": None}, time=old),
        Message({**GOOD, "ts": NOW + 200}, time=old),
        Message(GOOD, time=-1),
    )
    assert [rig.report(window=name).events for name in ("5m", "1h")] == [4, 8]


def test_an_event_from_yesterday_is_late_and_only_in_all():
    rig = Rig(window=("5m", "1h")).send({**GOOD, "ts": NOW - 86400}, {**GOOD, "ts": NOW - 600})
    assert [rig.report(window=name).events for name in ("5m", "1h", "all")] == [0, 1, 2]
    assert rig.scrape().value("late_events_total") == 1


def test_models_have_their_own_classes_and_counts():
    events = [{"y_true": 1, "y_pred": 0, "model": "007"}, {**GOOD, "model": 7}, GOOD]
    rig = twice(*events, {**GOOD, "model": None}, model="main")
    assert cells(rig, "007") == {("1", "0"): 2}
    assert cells(rig, "7") == {("a", "b"): 2}
    assert cells(rig, "main") == {("a", "b"): 4}


def test_models_past_the_cap_are_rejected():
    events = [{**GOOD, "model": f"m{n}"} for n in range(1000)]
    rig = twice({"model": "never valid"}, *events, max_models=5)
    assert list(rig.engine.models) == ["m0", "m1", "m2", "m3", "m4"]
    assert rig.rejected == {"too_many_models": 2 * 995, "missing_field": 2}


def test_a_fraction_is_a_class_only_for_the_model_that_declares_it():
    event = {"y_true": 4.5, "y_pred": "4.50"}
    rig = twice({**event, "model": "stars"}, event, models={"stars": {"classes": (4, 4.5)}})
    assert cells(rig, "stars") == {("4.5", "4.5"): 2}
    assert rig.rejected == {"invalid_label": 2}


@pytest.mark.slow
def test_endless_new_keys_do_not_stop_the_counting():
    rig = Rig()
    for batch in range(30):
        rig.send(*({**GOOD, f"key-{batch}-{n}": n} for n in range(100)))
    assert cells(rig) == {("a", "b"): 3000}


keys = st.sampled_from(["y_true", "Y_TRUE", "label", "y_pred", "pred", "ts", "date", "model", "x"])
values = st.sampled_from(["a", "b", 1, True, 0.5, None, math.nan, NOW - 400, {"y": "a"}])


@pytest.mark.slow
@given(st.lists(st.dictionaries(keys, values), max_size=25), st.sampled_from([None, "x.y"]))
def test_the_result_is_the_same_however_batches_are_cut(events, path):
    settings = {"window": ("5m", 3), "truth_field": path, "max_models": 2, "drift": False}
    # Until an event has had the prediction's key, a batch looks ahead for one that does.
    events = [{"y_true": "a", "x": {"y": "a"}, "y_pred": "a"}, *events]
    together, apart = Rig(**settings).send(*events), Rig(**settings)
    for event in events:
        apart.send(event)
    assert apart.document() == together.document()
    counted = sum(model.evaluated for model in together.engine.models.values())
    assert counted + together.rejected.total() == len(events)
