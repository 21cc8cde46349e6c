"""A test set that is merely sorted has no incident, and a log without times keeps its own."""

import numpy as np
import pandas as pd
import pytest

from streameval import Evaluator
from tests.tags.streams import sides, tagged

SIZE = 6000
FLAGS = "--confidence-field", "sure", "--segment", "site"


def predictions(classes=10):
    """Simulated: the model is often wrong where it is unsure, and at the last site."""
    random = np.random.default_rng(0)
    truth, site = random.integers(0, classes, SIZE), random.integers(0, 3, SIZE)
    sure = random.uniform(0.5, 1, SIZE).round(3)
    is_wrong = random.random(SIZE) < (1 - sure) ** 2 + 0.3 * (site == 2)
    guess = (truth + is_wrong * random.integers(1, classes, SIZE)) % classes
    return pd.DataFrame({"y_true": truth, "y_pred": guess, "sure": sure, "site": site})


def incidents(model):
    values = [value for segment in model.get("segments", {}).values() for value in segment.values()]
    return [*model["alarms"], *model["shifts"], *(a for value in values for a in value["alarms"])]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("by", ["y_true", "y_pred", "sure", "site", ["site", "y_true"]])
def test_a_sorted_file(evaluate, by, ascending):
    rows = predictions().sort_values(by, ascending=ascending)
    assert incidents(evaluate(rows.to_csv(index=False), *FLAGS).model) == []


def test_a_nearly_perfect_model_is_not_frozen(evaluate):
    rows = [f"{n // 3000},{n // 3000 ^ (n % 500 == 7)}" for n in range(SIZE)]
    assert incidents(evaluate("\n".join(["y_true,y_pred", *rows])).model) == []


def test_two_sorted_parts(evaluate):
    rows = predictions()
    parts = pd.concat([part.sort_values("y_true") for part in (rows[:4000], rows[4000:])])
    assert incidents(evaluate(parts.to_csv(index=False)).model) == []


@pytest.mark.parametrize("field", ["--model-field", "--version-field"])
def test_one_models_rows_after_anothers(evaluate, field):
    text = predictions().sort_values("site").to_csv(index=False)
    assert list(map(incidents, evaluate(text, field, "site").report["models"].values())) == [[]] * 3


def test_a_baseline_of_so_many_events_makes_versions_releases(evaluate):
    text = predictions().sort_values("site").to_csv(index=False)
    report = evaluate(text, "--version-field", "site", "--baseline-events", 1500).report
    assert [bool(model["alarms"]) for model in report["models"].values()] == [False, False, True]


@pytest.mark.parametrize("classes", [2, 10, 100])
@pytest.mark.parametrize("start", [1000, 5000])
def test_a_log_whose_model_freezes(evaluate, classes, start):
    rows = predictions(classes)
    rows.loc[start:, ["y_pred", "sure"]] = 1
    found = evaluate(rows.to_csv(index=False), *FLAGS).model
    assert found["alarms"]
    assert any(shift["frozen"] for shift in found["shifts"])


def test_a_log_is_sorted_by_its_years(evaluate):
    rows = predictions().sort_values("site")
    rows["site"] += 2020
    assert evaluate(rows.to_csv(index=False), *FLAGS).model["alarms"]


def test_times_make_it_a_log(evaluate):
    rows = predictions().sort_values("site").assign(timestamp=1.7e9 + np.arange(SIZE) / 10)
    assert evaluate(rows.to_csv(index=False), *FLAGS).model["alarms"]


@pytest.mark.parametrize("step", ["10s", 100])
def test_one_call_in_python(step, caplog):
    evaluator, rows = Evaluator(drift_step=step), predictions().sort_values("y_true")
    evaluator.update_many(rows.y_true, rows.y_pred)
    assert evaluator.alarms == evaluator.shifts == []
    evaluator.update(0, 0)
    assert evaluator.alarms == evaluator.shifts == caplog.messages == []


def test_sorted_sets_of_tags():
    evaluator = Evaluator(multi_label=True, drift_step=100)
    evaluator.update_many(*sides(sorted(tagged(4000), key=lambda event: event["y_true"])))
    assert evaluator.alarms == evaluator.shifts == []


@pytest.mark.slow
def test_real_predictions(evaluate, real_file):
    assert incidents(evaluate(real_file("imagenet_val")).model) == []
    census = evaluate(real_file("census_ma_employment"), "--segment", "year").model
    assert ("miss", "1") in {(alarm["signal"], alarm["class"]) for alarm in census["alarms"]}
