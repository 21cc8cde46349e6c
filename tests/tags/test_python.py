import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from streameval import Evaluator
from tests.oracle import indicators
from tests.tags.streams import TAGS, assert_right, counts, sides, tagged

EVENTS = list(tagged(300))
COLUMNS = [*TAGS, "never"]
FORMS = {
    "array": np.array,
    "booleans": lambda matrix: matrix.astype(bool),
    "floats": lambda matrix: matrix.astype(np.float32),
    "lists": np.ndarray.tolist,
    "sparse": sparse.csr_matrix,
    "frame": pd.DataFrame,
}


def evaluator(**settings):
    return Evaluator(multi_label=True, **settings)


@pytest.mark.parametrize("form", [list, set, tuple, "|".join, np.array])
@pytest.mark.parametrize("column", [list, pd.Series])
def test_sets(form, column):
    found = evaluator()
    found.update_many(*(column(list(map(form, side))) for side in sides(EVENTS)))
    assert_right(found.report(), EVENTS)
    assert found.report().warnings == []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("classes", [(), COLUMNS])
def test_indicator_matrices_with_an_empty_column(form, classes):
    found = evaluator(classes=classes)
    found.update_many(*(FORMS[form](indicators(side, COLUMNS)) for side in sides(EVENTS)))
    names = dict(zip(COLUMNS, classes or "01234", strict=True))
    renamed = [{side: list(map(names.get, each)) for side, each in e.items()} for e in EVENTS]
    assert found.report().classes == list(names.values())
    assert_right(found.report(), renamed, are_declared=True)


def test_a_frame_names_the_columns_of_a_bare_matrix():
    truth, prediction = (indicators(side, COLUMNS) for side in sides(EVENTS))
    found = evaluator(threshold={"spam": 0.9})
    found.update_many(pd.DataFrame(truth, columns=COLUMNS)[:100], prediction[:100])
    scores = prediction[100:] * np.array([0.4, 0.5, 0.5, 0.5, 0.5]) + [0.5, 0, 0, 0, 0]
    found.update_many(pd.DataFrame(truth, columns=COLUMNS)[COLUMNS[::-1]][100:], score=scores)
    assert_right(found.report(), EVENTS, are_declared=True)


def test_a_matrix_of_the_wrong_width_is_refused():
    with pytest.raises(ValueError, match="3 columns, for 2 tags"):
        evaluator(classes=["a", "b"]).update_many(np.eye(3), np.eye(3))


def test_one_by_one_with_a_set_that_is_used_again():
    found, tags = evaluator(classes=["a", "b", "c"], threshold=0.5), {"a"}
    found.update(tags, tags)
    tags.add("b")
    found.update(tags, np.array([1, 0, 1]))
    found.update(pd.Series({"b": 1, "a": 0}), score={"b": 0.7})
    assert counts(found.report()) == {"a": (2, 0, 0), "b": (1, 0, 1), "c": (0, 1, 0)}


def test_adding_and_pickling():
    first, second = evaluator(windows=250), evaluator(windows=250)
    first.update_many(*sides(EVENTS[:100]))
    second.update_many(*sides(EVENTS[100:]))
    total = pickle.loads(pickle.dumps(first + second))
    assert_right(total.report(), EVENTS)
    assert_right(total.report(250), EVENTS[-250:])
    assert "samples" in total.report()._repr_html_()
    with pytest.raises(ValueError, match="the same way"):
        first + Evaluator(windows=250)
