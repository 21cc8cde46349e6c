"""What an alarm says of simulated events is true of them."""

from itertools import pairwise

import numpy as np
import pytest

from streameval import Evaluator
from streameval.drift.alarm import Alarm
from streameval.errors import quote
from streameval.export.alarm_text import describe
from streameval.export.terminal.table import plain
from tests.fake_kafka import NOW
from tests.rig import Rig


def flagging(seed, *parts, batch=None):
    """The shifts of a model that flags 5% of its events, and then so many at each other rate."""
    random = np.random.default_rng(seed)
    flags = np.concatenate([random.random(n) < rate for n, rate in ((6000, 0.05), *parts)])
    evaluator = Evaluator([], drift=True, baseline_events=5000)
    for start, end in pairwise([*range(0, len(flags), batch or len(flags)), len(flags)]):
        evaluator.add_predictions(flags[start:end].astype(int), time=np.arange(start, end) / 10)
    return evaluator.shifts


@pytest.mark.parametrize("seed", range(6))
def test_a_model_that_flags_36_of_8093_is_not_frozen(seed):
    shifts = flagging(seed, (8093, 36 / 8093))
    assert {(shift.frozen, shift.pages, shift.cleared) for shift in shifts} == {
        (False, False, None)
    }


@pytest.mark.parametrize(
    ("parts", "frozen", "is_over"),
    [
        ([(600, 0)], True, False),
        ([(2050, 0), (3000, 0.05)], True, True),
        ([(2050, 0), (1500, 0.01)], False, False),
        ([(8000, 0.015), (2000, 0)], True, False),
    ],
    ids=["freezes", "recovers", "varies again", "freezes during a shift"],
)
def test_frozen_follows_the_output(parts, frozen, is_over):
    shifts = flagging(0, *parts)
    assert {(shift.frozen, bool(shift.cleared)) for shift in shifts} == {(frozen, is_over)}
    assert shifts == flagging(0, *parts, batch=730)


@pytest.mark.parametrize("batch", [200, 9000])
def test_scattered_mistakes_are_not_mostly_one_and_examples_are_from_the_incident(batch):
    random, times = np.random.default_rng(0), np.arange(9000) // 10
    truth = random.integers(0, 20, len(times))
    is_wrong = random.random(len(times)) < np.where((times >= 600) & (times < 700), 0.6, 0.1)
    guess = (truth + is_wrong * random.integers(1, 20, len(times))) % 20
    rig = Rig(baseline_events=5000)
    rows = [
        {"y_true": int(a), "y_pred": int(b), "ts": NOW - 900 + int(time)}
        for a, b, time in zip(truth, guess, times, strict=True)
    ]
    for start in range(0, len(rows), batch):
        rig.send(*rows[start : start + batch])
    alarms = rig.document(examples=True)["models"]["events"]["alarms"]
    (alarm,) = (each for each in alarms if each["signal"] == "error")
    assert alarm["cleared"]
    assert "mostly" not in alarm["message"]
    assert [NOW - 300 <= each["time"] < NOW - 200 for each in alarm["examples"]] == [True] * 5


def shown(name):
    alarm = Alarm("miss", name, 0, 10, None, False, 0.0002, 0.48, (name, "b"))
    return quote(name), str(plain(name)), describe(alarm)


@pytest.mark.parametrize(
    "name",
    [
        "\U0001f469\u200d\U0001f469\u200d\U0001f467",
        "\u2764\ufe0f\u200d\U0001f525",
        "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
        "\u0645\u06cc\u200c\u062e\u0648\u0627\u0647\u0645",
    ],
    ids=["family", "heart on fire", "Scotland", "Persian"],
)
def test_names_are_as_written(name):
    assert all(name in text for text in (*shown(name), *shown(f"{name}\n")))


@pytest.mark.parametrize("char", "\n\x1b\x7f\x85\u2028\u202e\u2066\ud800\u200d\U000e0067", ids=ord)
def test_what_hides_or_moves_text_is_escaped(char):
    assert all(text.isprintable() and "\\" in text for text in shown(f"a{char}b"))


@pytest.mark.parametrize("text", ["it's", 'a "b"', "'\"", "a\\n", "\t\xa0"])
def test_other_text_is_quoted_as_python_does(text):
    assert quote(text) == repr(text)


def test_rates_are_percentages():
    assert "fell from 99.98% to 52.0% since" in shown("a")[2]


def onset_after_a_jump(seed):
    """The seconds from a jump in a slow model's errors, from 5% to 25%, to its alarm's onset."""
    random = np.random.default_rng(seed)
    times = np.concatenate([np.arange(-40_000, 0, 4), np.arange(2000) / 50])
    truth = random.integers(2, size=len(times))
    is_wrong = random.random(len(times)) < np.where(times < 0, 0.05, 0.25)
    evaluator = Evaluator([], drift=True, baseline_events=5000)
    evaluator.update_many(truth, truth ^ is_wrong, time=NOW + times)
    return min(alarm.onset for alarm in evaluator.alarms if alarm.cleared is None) - NOW


def test_a_sudden_jump_is_dated_to_the_jump():
    onsets = [onset_after_a_jump(seed) for seed in range(20)]
    assert -900 <= min(onsets) <= max(onsets) <= 10  # At 15 events a minute, that is 225 events.
