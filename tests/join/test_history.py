"""The history by the time of prediction, and which of its periods are settled."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from sklearn import metrics

from streameval.counts.bucket import Counts
from streameval.counts.tables import EVENTS
from streameval.counts.windows.history import History
from streameval.metrics.families.confusion import CELLS, SUMS
from streameval.metrics.metric_set import ALL_METRICS
from tests.fake_kafka import NOW
from tests.join.days import HOUR, SETTINGS, TODAY, backlog, history, live, model, read, simulate
from tests.join.rig import DAY, JoinRig, label, prediction
from tests.reports import differences
from tests.rig import Rig


def assert_equals_scikit_learn(periods, stream, now=NOW):
    for period in periods:
        is_made = (period["start"] <= stream.time) & (stream.time < period["end"])
        rows = is_made & (stream.labelled_at < now)
        assert (period["predictions"], period["events"]) == (is_made.sum(), rows.sum())
        assert period["labelled_ratio"] == pytest.approx(rows.sum() / is_made.sum())
        if rows.any():
            both = stream.truth[rows], stream.prediction[rows]
            assert period["accuracy"] == pytest.approx(metrics.accuracy_score(*both))
            assert period["confusion"] == metrics.confusion_matrix(*both, labels=[0, 1, 2]).tolist()


def test_each_day_and_hour_equals_scikit_learn_across_restarts(tmp_path):
    stream, start = simulate(errors={30: 0.36}), -np.inf
    for end in (stream.day(10) + 5, stream.day(31), stream.day(45) + HOUR, NOW):
        with JoinRig(tmp_path, **SETTINGS) as rig:
            read(rig, stream, start, end)
        start = end
    with JoinRig(tmp_path, **SETTINGS) as rig:
        days, hours = history(rig), history(rig, every="1h")
    assert [day["start"] for day in days] == [stream.day(number) for number in range(60)]
    assert_equals_scikit_learn(days, stream)
    assert hours[0]["start"] == TODAY - 14 * DAY
    assert_equals_scikit_learn(hours[::10], stream)
    assert [day["settled"] for day in days] == [day["labelled_ratio"] > 0.999 for day in days]


def test_a_correction_goes_to_the_day_of_its_prediction():
    rig = JoinRig(**SETTINGS).send(*(prediction(n, "a", ts=TODAY - n * DAY) for n in (3, 2, 1)))
    rig.label(*(label(n, "a", ts=NOW - 9) for n in (3, 2, 1))).label(label(2, "b", ts=NOW))
    for every in ("1h", "1d"):
        found = [(each["events"], each["accuracy"]) for each in history(rig, every=every)]
        assert found == [(1, 1), (1, 0), (1, 1)]


def test_without_a_join_it_keeps_400_days_and_two_weeks_of_hours():
    times = NOW - np.arange(500 * 6)[::-1] * 4 * HOUR
    events = [{"y_true": n % 2, "y_pred": 1, "ts": time} for n, time in enumerate(times.tolist())]
    whole, in_parts = Rig(model="m").send(*events), Rig(model="m")
    for start in range(0, len(events), 70):
        in_parts.send(*events[start : start + 70])
    days = history(whole)
    assert (len(days), len(history(whole, every="1h"))) == (400, 14 * 6)
    assert {(day["predictions"], day["labelled_ratio"], day["accuracy"]) for day in days[:-1]} == {
        (6, 1, 0.5)
    }
    assert [day["settled"] for day in days[-2:]] == [True, False], "today is still going on"
    assert (history(in_parts), history(in_parts, every="1h")) == (days, history(whole, every="1h"))
    assert "settled" not in model(whole)["windows"]


def test_days_begin_at_the_zones_midnight_and_keep_their_edges_if_it_changes(tmp_path):
    def events(first, last):
        return ({"y_true": 1, "y_pred": 1, "ts": TODAY - n * HOUR} for n in range(first, last, -1))

    with Rig(tmp_path, model="m", time_zone="Europe/Berlin") as rig:
        days = history(rig.send(*events(365 * 24, 48)))
    assert {datetime.fromtimestamp(d["start"], ZoneInfo("Europe/Berlin")).hour for d in days} == {0}
    assert {day["events"] for day in days[1:-1]} == {23, 24, 25}
    with Rig(tmp_path, model="m", time_zone="Asia/Kolkata") as rig:
        later = history(rig.send(*events(48, 0)))
    assert later[: len(days) - 1] == days[:-1]
    assert [day["start"] for day in later[1:]] == [day["end"] for day in later[:-1]]
    assert sum(day["events"] for day in later) == 365 * 24
    assert later[-1]["start"] % DAY == 18.5 * HOUR


def test_days_wait_for_mistakes_that_are_labelled_last():
    def delays(random, wrong):
        return np.where(wrong, random.uniform(10, 25, len(wrong)), 1)

    stream = simulate(delays, errors=dict.fromkeys(range(60), 0.005), per_day=2000)
    rig = JoinRig(**SETTINGS)
    for now in live(rig, stream, days=40):
        for day in filter(lambda day: day["settled"], history(rig, now)):
            assert day["labelled_ratio"] == 1
    assert 12 <= sum(day["settled"] for day in history(rig, now)) <= 20


def test_a_sample_of_labels_settles_once_the_delay_is_seen_and_later_ones_unsettle_it():
    stream = simulate("next night", days=30, labelled=0.5)
    rest = np.isinf(stream.labelled_at) & (stream.time < stream.day(5))
    stream.labelled_at[rest], stream.truth[rest] = stream.day(20), 0
    rig, settled, accuracy = JoinRig(**SETTINGS), {}, {}
    for day, now in enumerate(live(rig, stream), 1):
        settled[day] = [each["settled"] for each in history(rig, now)]
        accuracy[day] = model(rig, now)["baseline"]["accuracy"]
    assert not any(settled[9])
    assert all(settled[19][:15])
    assert settled[21][:7] == [True] * 5 + [False] * 2, "the first five have all their labels"
    assert accuracy[19] == pytest.approx(0.9, abs=0.03)
    assert accuracy[21] == pytest.approx(0.62, abs=0.04)


def test_the_window_settled_is_the_newest_settled_day():
    rig = backlog(simulate(), segment=("shop",))
    *_, newest = (day for day in history(rig) if day["settled"])
    window = model(rig)["windows"]["settled"]
    assert (window["events"], window["confusion"]) == (newest["events"], newest["confusion"])
    line = f'streameval_accuracy{{model="m",window="settled"}} {newest["accuracy"]}'
    assert line in rig.text()


def test_labels_are_due_by_their_rhythm():
    stream = simulate("next night", days=10)
    delay = backlog(stream).snapshot().models["m"].delay
    assert delay.next_due == stream.labelled_at[stream.labelled_at < NOW].max() + 30 * HOUR
    stream = stream._replace(labelled_at=np.ceil(stream.time / (3 * DAY)) * 3 * DAY)
    delay = backlog(stream).snapshot().models["m"].delay
    assert delay.next_due == stream.labelled_at[stream.labelled_at < NOW].max() + 90 * HOUR


def test_the_history_follows_classes_that_are_merged(tmp_path):
    events = [{"y_true": "a", "y_pred": "b", "ts": TODAY - n * DAY} for n in (3, 2, 0)]
    with Rig(tmp_path, model="m", exact_labels=True) as rig:
        assert [day["accuracy"] for day in history(rig.send(*events))] == [0, 0, 0]
    with Rig(tmp_path, model="m", exact_labels=True, aliases={"b": "a"}) as rig:
        assert [(day["classes"], day["accuracy"]) for day in history(rig)] == [(["a"], 1)] * 3


def test_the_oldest_history_gives_way_before_any_class_does():
    random = np.random.default_rng(0)
    rig = Rig(model="m", max_state_size="1MB", drift=False, window=("1h",))
    for day in range(300, -1, -30):
        truths = random.integers(0, 1000, 20_000).tolist()
        times = np.sort(TODAY - DAY * (day + 30 * random.random(20_000))).tolist()
        rig.send(
            *({"y_true": t, "y_pred": t, "ts": at} for t, at in zip(truths, times, strict=True))
        )
    snapshot, days = rig.snapshot(), history(rig)
    assert (snapshot.is_over_budget, snapshot.models["m"].nbytes < 1e6) == (False, True)
    assert 20 < len(days) < 300
    assert days[-1]["end"] == TODAY


@pytest.mark.parametrize("kind", ["scores", "tags"])
def test_each_day_has_the_metrics_of_its_events_alone(kind):
    random = np.random.default_rng(0)
    settings = {"weight_field": "w", "value_field": "v", "segment": ("shop",)}
    settings |= {"score_field": "p"} if kind == "scores" else {"multi_label": True}
    made, labels = [], []
    for number in range(600):
        score, time = random.random(), TODAY - DAY * (10 - number / 200)
        truth, guess = int(random.random() < score), int(score > 0.5)
        truth, guess = (truth, guess) if kind == "scores" else ([truth, 2], [guess, 2 + number % 2])
        more = {"p": score, "w": 1 + number % 3 / 2, "v": number, "shop": number % 2}
        made.append(prediction(number, guess, ts=time, **more))
        labels.append(label(number, truth, ts=time + DAY * random.integers(1, 5).item()))
    days = history(JoinRig(**SETTINGS, **settings).send(*made).label(*labels))
    assert len(days) == 3
    for day, rows in zip(days, (slice(0, 200), slice(200, 400), slice(400, 600)), strict=True):
        alone = JoinRig(**SETTINGS, **settings).send(*made[rows]).label(*labels[rows])
        expected = model(alone)["windows"]["all"]
        expected.pop("estimated_accuracy")  # It is calibrated on all the model's events.
        expected.pop("fairness", None)  # The history keeps no segments.
        assert expected.pop("predictions")["events"] == day["predictions"]
        assert expected["roc_auc" if kind == "scores" else "hamming_loss"] > 0
        assert list(differences(day, expected, 1e-9)) == []


def test_a_hundred_full_histories_of_ten_classes_take_under_50_mb():
    """Each hour has 100,000 events of every cell, so that no count fits in two bytes."""
    history = History(ALL_METRICS, UTC)
    cells = np.full((11, 11), 100_000.0)
    for hour in range(-400 * 24, 0):
        if hour > -15 * 24 or hour % 24 == 0:
            tables = {EVENTS: cells[0, :1], CELLS: cells, SUMS: cells[:3]}
            history.add_slice(Counts(tables), TODAY + hour * HOUR)
    assert [len(each.slots()) for each in history.frozen().periods.values()] == [336, 400]
    assert 100 * history.nbytes < 50e6
