"""A score for each class gives the same, whether it is read as a grid or row by row."""

import tracemalloc
from dataclasses import replace
from random import Random

import numpy as np
import pytest

from streameval.counts.index import Index, IndexSpec
from streameval.engine.engine import Engine
from streameval.engine.spec import EngineSpec, ModelSpec
from streameval.events.checks import scores
from streameval.events.events import merged
from streameval.events.labels import LabelSpec
from streameval.events.raw import ABSENT, Coded, Field, InvalidEvent, NumberMatrix, RawColumns
from streameval.events.validation import SourceSettings
from streameval.export import json_report
from tests.fake_kafka import NOW
from tests.reports import differences

SPECS = [
    LabelSpec(),
    LabelSpec(ignore_case=True, positive="cat"),
    LabelSpec(aliases={"fox": "dog", "2": "0"}),
    LabelSpec(classes=("fox", "cat", "dog"), positive="fox", threshold=0.5),
    LabelSpec(classes=("dog", "cat")),
    LabelSpec(text_labels=True, threshold=0.25),
]
#: A number stands for a list of that length.
KEYS = [
    *(0, 1, 2, 3, 25),
    ("dog", "cat"),
    ("fox", "cat", "dog"),
    ("owl", "Cat", "dog", "cat"),
    ("1", "0", "2"),
    ("1", "1.0"),
    ("cat", " "),
    ("cat", "dog", "cat"),
    ("owl",),
    tuple(f"c{number}" for number in range(25)),
]
LABELS = ["cat", "dog", "fox", "Cat", "owl", 0, 1, 2, "c7"]
ODD = [-0.001, 1.001, -1e-9, 1 + 1e-9, -0.0, -0.0011, 1.0011, 7, np.nan, np.inf, -np.inf]


def simulated(random):
    keys, size = random.choice(KEYS), random.choice([1, 2, 30])
    width, spoilt = keys if isinstance(keys, int) else len(keys), random.choice([0, 0.1])

    def score():
        return random.choice(ODD) if random.random() < spoilt else random.randrange(5) / 4

    def column(*choices):
        return random.choices(random.choice(choices), k=size)

    numbers = np.array([[score() for _ in range(width)] for _ in range(size)], float)
    blanks = [ABSENT, None, "", 0.5]
    return {
        Field.MODEL: column("a", "abc"),
        Field.TRUTH: column(LABELS[:3], LABELS[5:8], [*LABELS, None]),
        Field.PREDICTION: column(LABELS[:3], LABELS[5:8], [ABSENT], LABELS + blanks),
        Field.WEIGHT: column([1], [1, 0.5, 2, -1]),
        Field.SCORE: NumberMatrix(numbers, None if isinstance(keys, int) else keys),
    }


def engine_of(default, other=None, max_classes=1000):
    specs = [ModelSpec(IndexSpec(side, max_classes)) for side in (default, other or default)]
    return Engine(EngineSpec(specs[0], {"b": specs[1]} if other else {}))


def checked(engine, columns):
    raw = RawColumns(columns, np.arange(len(columns[Field.TRUTH])))
    return engine.check(raw, SourceSettings("a"), NOW)


def outcome(seed, form):
    """All that comes of some batches, which are merged before they are counted."""
    random, told, batches = Random(seed), [], []
    engine = engine_of(*random.choices(SPECS, k=2), random.choice([2, 4, 1000]))
    for _ in range(random.randint(1, 4)):
        columns = simulated(random)
        found = checked(engine, columns | {Field.SCORE: form(columns[Field.SCORE])})
        events = found.events[0]
        predictions = [events.labels[code] for code in events.prediction]
        told += [
            sorted(found.invalid),
            events.extras.score.tolist(),
            predictions,
            None if events.extras.vector is None else events.extras.vector.tolist(),
        ]
        batches.append(events)
    turns = [np.array([random.random() for _ in side.time]) for side in batches]
    engine.feed(list(merged(batches, turns)))
    return repr(told), json_report.document(engine.snapshot(NOW))


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 50, 100])
def test_a_grid_gives_what_its_rows_give(first, monkeypatch):
    seeds = range(first, first + 50)
    quick = [[outcome(seed, form) for form in (lambda grid: grid, list)] for seed in seeds]
    monkeypatch.setattr(scores, "as_grid", lambda _: None)
    for seed, outcomes in zip(seeds, quick, strict=True):
        wanted, report = outcome(seed, list)
        for told, document in outcomes:
            assert told == wanted, seed
            assert list(differences(document, report, 0)) == [], seed


def test_bad_rows_cost_only_themselves_and_a_tie_goes_to_the_first_class():
    numbers = np.array([[0.5, 0.5], [np.nan, 1], [2, -3], [np.inf, 0]])
    columns = {
        Field.TRUTH: ["cat"] * 4,
        Field.PREDICTION: [None, None, None, "dog"],
        Field.SCORE: NumberMatrix(numbers, ["dog", "cat"]),
    }
    found = checked(engine_of(LabelSpec()), columns)
    (events,) = found.events
    assert [events.labels[code] for code in events.prediction] == ["cat", "dog", "dog"]
    assert events.extras.vector.tolist() == [{"cat": 0.5, "dog": 0.5}, {"cat": -3, "dog": 2}, None]
    assert [(row, problem.reason) for row, problem in found.invalid] == [(1, "invalid_score")]
    assert np.isneginf(events.extras.score).tolist() == [False, False, True]


@pytest.mark.parametrize("blanks", [[ABSENT, None], Coded(np.array([0, 0]), [None])])
@pytest.mark.parametrize(
    "score", [[0.75, 0.25], NumberMatrix(np.array([[0.25, 0.75], [1, 0]]), None)]
)
def test_a_prediction_that_is_derived_never_has_a_fault(blanks, score, monkeypatch):
    monkeypatch.delattr(InvalidEvent, "of")
    columns = {Field.TRUTH: [1, 1], Field.PREDICTION: blanks, Field.SCORE: score}
    (events,) = checked(engine_of(LabelSpec(threshold=0.5)), columns).events
    assert [events.labels[code] for code in events.prediction] == ["1", "0"]


def test_many_events_rank_their_classes_as_few_do():
    random, reports = np.random.default_rng(0), []
    truth, numbers = random.integers(0, 4, 3000), random.dirichlet([1] * 4, 3000)
    for step in (3000, 500):
        engine = engine_of(LabelSpec())
        for part in (slice(start, start + step) for start in range(0, 3000, step)):
            columns = {Field.TRUTH: truth[part], Field.PREDICTION: numbers[part].argmax(axis=1)}
            engine.feed(checked(engine, columns | {Field.SCORE: numbers[part]}).events)
        reports.append(engine.snapshot(NOW).models["a"].windows["all"].report())
    assert 0.45 < reports[0].roc_auc == reports[1].roc_auc < 0.55


def wide():
    return NumberMatrix(np.full((1000, 1000), 0.001), [f"c{number}" for number in range(1000)])


def all_different():
    rows = [{f"c{row}-{place}": 0.1 for place in range(5)} for row in range(999)]
    return [*rows, dict.fromkeys(map(str, range(10_000)), 0.0)]


@pytest.mark.parametrize(("rows", "megabytes"), [(wide, 12), (all_different, 6)])
def test_memory_follows_the_number_of_scores(rows, megabytes):
    engine, labels = engine_of(LabelSpec()), ["c1"] * 1000
    columns = {Field.TRUTH: labels, Field.PREDICTION: [None] * 1000, Field.SCORE: rows()}
    tracemalloc.start()
    try:
        engine.feed(checked(engine, columns).events)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert engine.models["a"].pairs == 1000
    assert peak < megabytes * 1e6


@pytest.mark.parametrize("rows", [np.array([["a", "b"]]), [np.zeros((2, 2))], [np.array(["a"])]])
def test_an_array_of_other_things_is_a_bad_score(rows):
    columns = {Field.TRUTH: [0], Field.PREDICTION: [0], Field.SCORE: rows}
    assert checked(engine_of(LabelSpec()), columns).events[0].extras.score.tolist() == [-np.inf]


@pytest.mark.parametrize("max_classes", [2, 1000])
def test_scores_by_class_are_the_same_with_one_heading_as_with_several(max_classes):
    random, size = np.random.default_rng(0), 20_000
    columns = {
        Field.TRUTH: random.choice(["fox", "cat", "dog", "owl"], size),
        Field.PREDICTION: random.choice(["fox", "cat"], size),
        Field.SCORE: NumberMatrix(random.dirichlet([1, 1, 1], size), ["fox", "cat", "dog"]),
    }
    raw = RawColumns(columns, np.arange(size))
    (events,) = engine_of(LabelSpec()).check(raw, SourceSettings("a"), NOW).events
    vector = events.extras.vector
    unused_heading = replace(vector, headings=[*vector.headings, ("cat",)])
    several = replace(events, extras=replace(events.extras, vector=unused_heading))
    quick, general = (
        Index(IndexSpec(LabelSpec(), max_classes)).number(each).scores for each in (events, several)
    )
    assert quick.class_scores is not None
    np.testing.assert_equal(vars(quick), vars(general))
