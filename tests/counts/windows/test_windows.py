import math
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval import Evaluator
from streameval.counts.windows.span import parse_windows
from streameval.errors import UsageError

T0 = 1_700_000_000
SECONDS = {"1m": 60, "7m": 420, "45s": 45}
WINDOWS = [*SECONDS, 1, 7]
events = st.lists(
    st.tuples(*[st.sampled_from("abcde")] * 2, st.integers(0, 2400).map(lambda n: T0 + n / 4)),
    min_size=1,
    max_size=60,
)


def evaluated(rows, **settings):
    evaluator = Evaluator(WINDOWS, exact_labels=True, **settings)
    feed(evaluator, rows)
    return evaluator


def feed(evaluator, rows):
    truth, prediction, times = zip(*rows, strict=True) if rows else ((), (), ())
    evaluator.update_many(truth, prediction, time=times)


def naive(rows, window, now):
    """The events of a window, from a list that keeps them all."""
    if window in SECONDS:
        width = SECONDS[window] / 60
        return [row for row in rows if 0 <= now // width - row[2] // width < 60]
    return rows if window == "all" else rows[-window:]


def assert_holds(evaluator, rows, now, kept="abcde"):
    def fold(label):
        return label if label in kept else "__other__"

    for window in [*WINDOWS, "all"]:
        report, held = evaluator.report(window, now=now), naive(rows, window, now)
        cells = Counter((fold(truth), fold(prediction)) for truth, prediction, _ in held)
        right = Counter(fold(truth) for truth, prediction, _ in held if truth == prediction)
        names = report.classes
        assert report.events == len(held)
        assert report.confusion.tolist() == [[cells[t, p] for p in names] for t in names]
        assert [report.per_class[name].tp for name in names] == [right[name] for name in names]


@given(events, st.data(), st.integers(1, 5))
def test_windows_equal_a_naive_model_however_the_stream_is_cut(rows, data, cap):
    evaluator = Evaluator(WINDOWS, max_classes=cap, exact_labels=True)
    kept = list(dict.fromkeys(label for row in rows for label in row[:2]))[:cap]
    done = 0
    while done < len(rows):
        size = data.draw(st.integers(1, len(rows) - done))
        if size == 1:
            evaluator.update(*rows[done][:2], time=rows[done][2])
        else:
            feed(evaluator, rows[done : done + size])
        done += size
        now = max(row[2] for row in rows[:done]) + data.draw(st.sampled_from([0, 0, 30, 500]))
        assert_holds(evaluator, rows[:done], now, kept)


@pytest.mark.slow
@given(events, events, events)
def test_adding_evaluators_equals_one_stream(a, b, c):
    now = max(row[2] for row in a + b + c)
    first, second, third = map(evaluated, (a, b, c))
    assert_holds((first + second) + third, a + b + c, now)
    assert_holds(first + (second + third), a + b + c, now)
    assert_holds(first + evaluated([]), a, now)
    assert_holds(first, a, now)


@pytest.mark.slow
@given(events, events)
def test_adding_folds_classes_past_the_cap(a, b):
    total = evaluated(a, classes=["a", "b"]) + evaluated(b)
    assert_holds(total, a + b, max(row[2] for row in a + b), "ab")


def test_cells_are_dropped_when_the_classes_become_many():
    evaluator = Evaluator(["1h"])
    evaluator.update_many(range(100), range(100), time=T0)
    assert evaluator.report("1h", now=T0).confusion.trace() == 100
    evaluator.update(100, 0, time=T0 + 60)
    assert evaluator.report("1h", now=T0 + 60).confusion is None
    assert evaluator.report("1h", now=T0 + 60).per_class["0"].fp == 1
    assert evaluator.report().confusion[100, 0] == 1


def test_a_class_that_leaves_a_window_leaves_its_average():
    evaluator = evaluated([("c", "a", T0), ("a", "a", T0 + 50), ("b", "b", T0 + 50)])
    assert evaluator.report("1m", now=T0 + 50).macro.recall == 2 / 3
    assert evaluator.report("1m", now=T0 + 70).macro.recall == 1


def test_an_idle_window_empties():
    report = evaluated([("a", "a", T0)]).report("1m", now=T0 + 61)
    assert report.events == 0
    assert math.isnan(report.accuracy)


def test_a_count_window_holds_exactly_the_last_events():
    evaluator = Evaluator([1000])
    evaluator.update_many([1] * 2500, [0] * 1501 + [1] * 999)
    assert evaluator.report(1000).confusion.tolist() == [[0, 0], [1, 999]]


def test_the_future():
    evaluator, now = Evaluator(["1m"]), time.time()
    evaluator.update("a", "a", time=now + 200)
    evaluator.update("a", "a", time=now + 400)
    assert evaluator.report("1m").events == 1
    assert evaluator.rejected == {"future_time": 1}


def test_coverage():
    evaluator = evaluated([("a", "a", T0)])
    assert evaluator.report("1m", now=T0 + 29.5).coverage == pytest.approx(0.5, abs=0.01)
    assert evaluator.report("1m", now=T0 + 100).coverage == 1
    assert evaluator.report(7).coverage == 1 / 7


def test_names_are_canonical():
    windows = parse_windows(["5m", "300s", "60m", "24h", "1w", "1h30m", "1000", 1000, "all"])
    assert [window.name for window in windows] == ["5m", "1h", "1d", "7d", "90m", "last_1000"]


@pytest.mark.parametrize("bad", ["", "0", "-5", "0s", "5x", "1.5h", "5M", "99999d", 10**8, True])
def test_bad_windows_are_refused(bad):
    with pytest.raises(UsageError):
        parse_windows([bad])
