"""The search for causes, on simulated events into which a known cause was put."""

import numpy as np
import pytest

from benchmarks.explain import CAUSES, NO_CAUSES, SINCE, comes_first, simulate
from streameval.causes.search import Sample, explain
from streameval.causes.table import ABSENT, MAX_FIELDS, Column, Table


def column(name, values):
    values = values.astype(float) if values.dtype == object else values
    distinct, codes = np.unique(values, return_inverse=True)
    is_number = values.dtype.kind in "if"
    numbers = values.astype(float) if is_number else np.full(len(values), np.nan)
    hashes = np.where(np.isnan(numbers) & is_number, ABSENT, codes)
    return Column(name, hashes, numbers, dict(enumerate(distinct.tolist())))


def explained(fields):
    time, truth, prediction = map(fields.pop, ("ts", "y_true", "y_pred"))
    groups = 2 * (time >= SINCE) + (truth != prediction)
    sample = Sample(groups, np.ones(len(time)), truth, prediction)
    return explain(sample, (column(*item) for item in fields.items()))


def broken(fields, rows, share=0.5):
    is_hit = np.random.default_rng(0).random(len(rows)) < share
    is_hit &= rows & (fields["ts"] >= SINCE)
    return fields | {"y_pred": np.where(is_hit, (fields["y_true"] + 1) % 3, fields["y_pred"])}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", CAUSES)
def test_each_kind_of_cause_is_named_alone(kind, seed):
    found = explained(simulate(kind, seed))
    (cause,) = found.causes
    conditions = [condition._asdict() for condition in cause.conditions]
    assert comes_first(kind, {"causes": [{"conditions": conditions}]})
    assert set(found.skipped) == {"n", "h", "logged", "confidence", "decision"}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", NO_CAUSES)
def test_no_cause_is_invented(kind, seed):
    verdicts = {
        "no change": {"no_change"},
        "worse everywhere": {"worse_everywhere"},
        "a daily cycle": {"no_change", "worse_everywhere"},
        "a shift in the mix of classes": {"class_mix"},
    }
    assert explained(simulate(kind, seed)).verdict in verdicts[kind]


def test_independent_causes_come_best_first_and_a_copy_is_no_other():
    fields = simulate("a range", 0)
    fields["land"] = np.char.upper(fields["country"])
    first, second = explained(broken(fields, fields["country"] == "c3", 0.4)).causes
    assert first.conditions[0].field == "amount"
    assert second.conditions in ([("country", "=", "c3")], [("land", "=", "C3")])


def test_a_field_that_only_goes_with_a_failing_class_is_no_cause():
    fields = simulate("no change", 0)
    assert explained(broken(fields, fields["y_true"] == 2)).verdict == "worse_everywhere"


def test_a_slice_that_fails_in_one_class_is_a_cause():
    fields = simulate("no change", 0)
    found = explained(broken(fields, (fields["y_true"] == 2) & (fields["os"] == "ios"), 1))
    assert ("os", "=", "ios") in found.causes[0].conditions


def test_a_field_that_comes_in_bursts_is_no_time():
    fields = simulate("no change", 0)
    fields["host"] = np.repeat(np.random.default_rng(1).choice(list("abcdef"), 1000), 8)
    (cause,) = explained(broken(fields, fields["host"] == "c")).causes
    assert cause.conditions == [("host", "=", "c")]


def test_junk_keys_neither_fill_memory_nor_shut_a_late_field_out():
    table = Table(2000)
    for row in range(2000):
        junk = {f"{row}-{n}": n for n in range(4)}
        table.add(row, junk | ({"app": {"os": "x" * 999}} if row > 1900 else {}), True)
    columns = {each.name: each for each in table.columns()}
    assert (len(columns), table.is_cut) == (MAX_FIELDS, True)
    assert list(columns["app.os"].values.values()) == ["x" * 100]
