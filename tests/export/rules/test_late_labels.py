"""The rules and the model's state, on what the real service exports for simulated late labels."""

from datetime import UTC, datetime

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, recall_score

from streameval.errors import UsageError
from streameval.export.gauges import samples
from tests.export.rules.recording import Recording
from tests.join.days import HOUR, SETTINGS, backlog, read, simulate
from tests.join.rig import DAY, JoinRig

NOT_JOINING = "StreamevalLabelsNotJoining", "warning"
DRIFT = "StreamevalDriftDetected"
TARGET = "StreamevalAccuracyBelowTarget"


def state(rig, now, model="m"):
    return rig.status(now).snapshot.states[model].state


def hourly(rig, stream, recording, hours):
    """Read and scrape at these hours after the first midnight. Return the state at each."""
    states = {}
    for hour in hours:
        now = stream.day(0) + hour * HOUR + 1
        recording.add(read(rig, stream, now - HOUR, now), now)
        states[hour] = rig.service.status.snapshot.states["m"].state
    return states


def test_nightly_labels_are_quiet_until_a_night_is_missed(promtool, tmp_path):
    stream = simulate("next night", days=5)
    # The first batch has only two hours' predictions. The fourth, of hour 74, comes a day late.
    is_held = stream.labelled_at == stream.day(3) + 2 * HOUR
    stream = stream._replace(labelled_at=stream.labelled_at + DAY * is_held)
    recording = Recording(stream.day(0), 60, "--min-accuracy", 0.8)
    with JoinRig(tmp_path / "state", **SETTINGS, min_accuracy=0.8) as rig:
        states = hourly(rig, stream, recording, range(60))
    with JoinRig(tmp_path / "state", **SETTINGS, min_accuracy=0.8) as rig:
        states |= hourly(rig, stream, recording, range(60, 102))
    recording.expect(0, 79)
    recording.expect(80, 97, NOT_JOINING)
    text = (
        'Model "m" makes predictions, but none has got a label for 1h.'
        " One was due by 1970-01-04 08:00:00 +0000 UTC."
    )
    for hour in (80, 97):
        recording.expect_text(hour, *NOT_JOINING, text, model="m")
    recording.expect(99, 100)
    recording.run(promtool, tmp_path)
    assert [hour for hour in states if states[hour] != "learning"] == [0, 1, *range(80, 98)]


@pytest.mark.parametrize(
    ("labels", "alerts"), [("none", []), ("of the past", []), ("other ids", [NOT_JOINING])]
)
def test_before_the_first_label(labels, alerts, promtool, tmp_path):
    stream, rig = simulate("mistakes late", days=1), JoinRig(**SETTINGS)
    recording = Recording(stream.day(0), 60)
    for hour in range(1, 6):
        now = stream.day(0) + hour * HOUR
        if labels == "other ids" or (labels, hour) == ("of the past", 1):
            rig.send({"id": f"x{hour}", "label": "c0", "ts": now}, topic="labels", now=now)
        recording.add(read(rig, stream, now - HOUR, now), now)
    recording.expect(0, 3, *alerts)
    recording.run(promtool, tmp_path)
    due = rig.scrape(now).value("join_label_due_timestamp_seconds")
    assert due == stream.day(0) + (30 * DAY if labels == "none" else 30 * HOUR)


def test_prompt_labels_that_stop_are_missed_within_hours(promtool, tmp_path):
    stream = simulate("next night", days=1, per_day=2000, batch=lambda times: times + 1)
    stream.labelled_at[stream.time > stream.day(0) + 3 * HOUR] = np.inf
    recording = Recording(stream.day(0), 60)
    hourly(JoinRig(**SETTINGS), stream, recording, range(7))
    recording.expect(0, 3)
    recording.expect(4, 5, NOT_JOINING)
    recording.run(promtool, tmp_path)


def complaints(random, wrong):
    return np.where(wrong, 0.001, random.uniform(2, 4, len(wrong)))


def test_a_target_is_judged_on_the_settled_day(promtool, tmp_path):
    stream = simulate(complaints, days=24, errors={16: 0.4}, batch=lambda times: times)
    rig = JoinRig(**SETTINGS, min_accuracy=0.8, drift=False)
    recording, start, paged, biased = Recording(0, 20, "--min-accuracy", 0.8), -np.inf, {}, []
    for day in range(24):
        now = stream.day(day) + 12 * HOUR
        recording.add(read(rig, stream, start, now), (start := now))
        snapshot = rig.service.status.snapshot
        biased.append(snapshot.models["m"].windows["1d"].report().accuracy_upper_bound < 0.8)
        if snapshot.states["m"].state == "degraded":
            paged[day] = snapshot.models["m"].windows["settled"].report()
    assert all(biased[:3])
    ((day, report),) = paged.items()
    rows = stream.time // DAY * DAY == stream.day(16)
    assert report.accuracy == accuracy_score(stream.truth[rows], stream.prediction[rows])
    recording.expect(0, day - 1, among=TARGET)
    text = (
        f'Accuracy of model "m" is at most {report.accuracy_upper_bound:.3f}, below the target of'
        f" 0.8. It measures {report.accuracy:.3f} in window settled."
    )
    recording.expect_text(day, TARGET, "critical", text, model="m", target="0.8")
    recording.expect(day + 1, 23, among=TARGET)
    recording.run(promtool, tmp_path)


def test_a_chosen_window_is_judged_however_late_the_labels():
    stream = simulate(complaints, days=2, batch=lambda times: times)
    end = stream.day(2)
    for window, is_degraded in [("1d", True), ("settled", False)]:
        rig = backlog(stream, end, min_accuracy=0.8, alert_window=window)
        assert (state(rig, end) == "degraded") == is_degraded
    with pytest.raises(UsageError, match="settled needs a join"):
        JoinRig(labels_topic=(), alert_window="settled")


def drift_text(alarms, end=""):
    """The summary of alarms of the same days, from after the model's name to its link."""

    def shown(time):
        return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} +0000 UTC"

    def sentence(alarm):
        kind = {"error": "Errors", "miss": "Misses", "false_positive": "False positives"}
        of_class = f' of "{alarm.class_name}"' if alarm.class_name else ""
        before, after = (f"{100 * share:.4g}%" for share in (alarm.expected, alarm.observed))
        return f" {kind[alarm.signal]}{of_class} rose from {before} to {after}."

    changes = "".join(map(sentence, sorted(alarms, key=lambda alarm: -alarm.observed)))
    onset, until = min(a.onset for a in alarms), max(a.until for a in alarms)
    return (
        f" has drifted.{changes}{end} It began at {shown(onset)}."
        f" Late labels show it in the predictions up to {shown(until)}. See http://a/#model="
    )


@pytest.mark.parametrize(
    ("days", "per_day", "bad", "rate", "severity", "end"),
    [
        (20, 600, 18, 0.4, "critical", ""),
        (5, 600, 3, 0.45, "critical", ""),  # It is too bad to wait for the baseline.
        (4, 5000, 3, 0.21, "warning", " The baseline is still being learned."),
    ],
)
def test_a_bad_day_alerts_with_its_dates(
    days, per_day, bad, rate, severity, end, promtool, tmp_path
):
    stream = simulate("next night", days=days, errors={bad: rate}, per_day=per_day)
    now, recording = stream.day(days - 1) + 3 * HOUR, Recording(0, 10)
    rig = backlog(stream, now)
    recording.add(rig, now)
    alarms = rig.snapshot(now).models["m"].drift.active
    assert (stream.day(bad), stream.day(bad + 1)) in {(a.onset, a.until) for a in alarms}
    recording.expect(0, 0, (DRIFT, severity))
    recording.expect_text(0, DRIFT, severity, f'Model "m"{drift_text(alarms, end)}m', model="m")
    recording.run(promtool, tmp_path)


def test_a_version_that_is_replaced_before_its_labels_come_pages_once(promtool, tmp_path):
    stream = simulate(lambda _, wrong: 3 + 0 * wrong, days=30, errors={20: 0.4})
    rig, recording, start = JoinRig(**SETTINGS, version_field="v"), Recording(0, 40), -np.inf
    states = {}
    for day in range(20, 30):
        rig.clock.now = now = stream.day(day) + 3 * HOUR
        made = stream.predictions((start <= stream.time) & (stream.time < now))
        versions = np.searchsorted([stream.day(20), stream.day(21)], [e["ts"] for e in made])
        rig.kafka.write("events", [e | {"v": int(v)} for e, v in zip(made, versions, strict=True)])
        is_due = (start <= stream.labelled_at) & (stream.labelled_at < now)
        recording.add(rig.send(*stream.labels(is_due), topic="labels", now=now), (start := now))
        states[day] = rig.service.status.snapshot.states["m@1"].state
        for due in rig.scrape(now).find("join_label_due_timestamp_seconds", model="m@2"):
            assert due.value > now
    assert [day for day in states if states[day] != "no_data"] == [24, 25]
    assert states[24] == states[25] == "degraded"
    recording.expect(0, 3, among=DRIFT)
    recording.expect(4, 5, (DRIFT, "critical"), among=DRIFT)
    recording.expect(7, 9, among=DRIFT)
    recording.run(promtool, tmp_path)


def test_the_settled_day_has_the_series_of_many_classes_and_stays_cached(monkeypatch):
    stream, random = simulate("next night", days=3, per_day=2000), np.random.default_rng(0)
    group = 3 * random.integers(0, 50, len(stream.time))
    stream = stream._replace(truth=stream.truth + group, prediction=stream.prediction + group)
    rig = backlog(stream, now := stream.day(2) + 3 * HOUR)
    scrape, rows = rig.scrape(now), stream.time // DAY * DAY == stream.day(1)
    found = {s.labels["class"]: s.value for s in scrape.find("class_recall", window="settled")}
    recalls = recall_score(stream.truth[rows], stream.prediction[rows], average=None)
    assert found == pytest.approx({f"c{number}": each for number, each in enumerate(recalls)})
    assert len(scrape.find("class_recall_upper_bound")) == 2 * 150
    assert not scrape.find("window_confusion_events")
    assert scrape.value("join_learned_delay_seconds") == DAY
    assert scrape.value("join_settled_day_timestamp_seconds") == stream.day(1)
    for name in ("window_grids", "drift_series"):
        monkeypatch.setattr(samples, name, lambda *_: pytest.fail("it was not cached"))
    rig.text(now)
