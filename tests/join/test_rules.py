import pytest

from tests.fake_kafka import NOW, Message
from tests.join.rig import DAY, JoinRig, label, prediction


def test_the_label_may_come_first():
    rig = JoinRig().label(label(1, "a"))
    assert rig.scrape().value("join_pending_events", side="label") == 1
    assert rig.send(prediction(1, "a")).report().confusion.tolist() == [[1]]
    assert rig.scrape().total("join_pending_events") == 0


@pytest.mark.parametrize(
    ("first", "second", "pairs"),
    [
        (7, "7", 1),
        (7.0, " 7 ", 1),
        ("007", 7, 0),
        (2**53, 2**53 + 1, 0),
        (2**70, str(2**70), 1),
        ("é" * 256, "é" * 256, 1),
    ],
)
def test_ids(first, second, pairs):
    rig = JoinRig().send(prediction(first, 1)).label(label(second, 1))
    assert (rig.report().events, rig.rejected) == (pairs, {})


def test_ids_that_are_refused():
    rig = JoinRig().send(*(prediction(key, 1) for key in (None, "", 1e17, [[1]], "x" * 300, 5)))
    assert rig.rejected == {"missing_field": 2, "invalid_label": 3}
    rig.label({"order_id": 1, "label": 1})
    assert (
        "'order_id', 'label'; name the right one with --labels-id-field" in rig.examples[-1].detail
    )


def test_ids_in_keys_and_headers_and_other_field_names():
    rig = JoinRig(id_field="@key", labels_id_field="@header.ref", truth_field="verdict")
    keys = [b"7", b'{"id": 8}', b"\0\t", b"\0\n"]
    rig.send(*(Message({"y_pred": 1}, key=key) for key in keys))
    rig.label(*(Message({"verdict": 1}, headers=[("ref", key)]) for key in (b"7", b"8", b"\0\t")))
    assert (rig.report().events, rig.dropped()) == (3, {})


def test_repeats_count_once():
    rig = JoinRig().send(prediction(1, "a"), prediction(1, "a")).label(label(1, "a"))
    assert rig.label(label(1, "a")).report().events == 1
    assert rig.dropped() == {("prediction", "duplicate"): 1, ("label", "duplicate"): 1}


def test_a_changed_label_replaces_the_earlier_one():
    rig = JoinRig(window=("5m", "1h", 2)).send(prediction(1, "a", ts=NOW - 600))
    assert rig.label(label(1, "b", ts=NOW - 500)).report(window="last_2").accuracy == 0
    rig.label(label(1, "a"))
    for window in ("all", "1h", "last_2"):
        assert (rig.report(window=window).events, rig.report(window=window).macro.f1) == (1, 1)
    assert rig.report(window="5m").events == 0
    assert rig.scrape().value("join_corrections_total") == 1


def test_one_label_serves_every_model():
    rig = JoinRig().send(prediction(1, "a", model="old")).label(label(1, "a"))
    rig.send(prediction(1, "b", model="new"))
    assert (rig.report("old").accuracy, rig.report("new").accuracy) == (1, 0)
    assert set(rig.engine.models) == {"old", "new"}


@pytest.mark.parametrize(("time", "in_window"), [("later", 1), ("prediction", 0)])
def test_a_pairs_time(time, in_window):
    rig = JoinRig(join_time=time).send(prediction(1, "a", ts=NOW - 2 * DAY)).label(label(1, "a"))
    assert (rig.report().events, rig.report(window="5m").events) == (1, in_window)


def test_the_default_label():
    rig = JoinRig(default_label="0", join_horizon="7d")
    rig.send(prediction(1, 1, ts=NOW - 7 * DAY - 1), prediction(2, 1))
    assert rig.reach(NOW).report(window="5m").confusion.tolist() == [[0, 1], [0, 0]]
    assert (rig.scrape().value("join_defaults_total"), rig.dropped()) == (1, {})


def test_the_cap_drops_the_oldest():
    rig = JoinRig(join_max_events=100, default_label=0, join_horizon="7d")
    rig.send(*(prediction(n, 1, ts=NOW - 1000 + n) for n in range(1000)))
    assert rig.dropped() == {("prediction", "capacity"): 900}
    assert rig.label(*(label(n, 1) for n in range(900, 1000))).report().accuracy == 1
    assert (rig.report().events, rig.activity().stored) == (100, 100)


def test_what_is_exported(promtool):
    rig = JoinRig().send(*(prediction(n, "ab"[n > 0], ts=NOW - 30) for n in range(4)))
    scrape = rig.label(label(0, "a")).scrape()
    assert scrape.value("join_labelled_ratio", window="5m") == 0.25
    assert scrape.value("window_predictions", window="5m", label="b") == 3
    delays = [scrape.value("join_label_delay_seconds_bucket", le=le) for le in ("15.0", "60.0")]
    assert (delays, scrape.value("join_label_delay_seconds_sum")) == ([0, 1], 30)
    made = rig.document()["models"]["events"]["windows"]["all"]["predictions"]
    assert made == {"events": 4, "labelled_ratio": 0.25, "per_class": {"a": 1, "b": 3}}
    promtool("check", "metrics", input=rig.text())


def test_a_debezium_table_as_both_sides():
    def change(operation, truth):
        return {"op": operation, "before": None, "after": {"id": 1, "y_pred": 1, "y_true": truth}}

    rig = JoinRig(labels_topic=("events",))
    rig.send(change("c", None), change("u", 0), change("u", 0), change("u", 1), {"id": 2})
    assert (rig.report().events, rig.report().accuracy) == (1, 1)
    assert rig.rejected == {"missing_field": 1}


def test_after_other_settings_old_pairs_are_left_alone(tmp_path):
    with JoinRig(tmp_path, window=("5m",)) as rig:
        rig.send(prediction(1, "a")).label(label(1, "b"))
    with JoinRig(tmp_path, window=("5m", "1h")) as rig:
        rig.send(prediction(2, "a")).label(label(2, "b"), label(1, "a"), label(2, "a"))
        assert rig.report(window="1h").confusion.tolist() == [[1, 0], [0, 0]]


def test_one_id_for_everything_stays_small():
    rig = JoinRig()
    for start in range(0, 900, 300):
        rig.send(*(prediction(0, 1, ts=NOW - 900 + start + n) for n in range(300)))
        rig.label(*(label(0, n % 2, ts=NOW - 900 + start + n) for n in range(300)))
    assert rig.activity().stored == 200
