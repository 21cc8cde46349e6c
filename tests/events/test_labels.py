import math
from decimal import Decimal

import numpy as np
import pytest

from streameval import Evaluator


def seen(labels, **settings):
    evaluator = Evaluator([], **settings)
    evaluator.update_many(labels, labels)
    report = evaluator.report()
    return {name: c.support for name, c in report.per_class.items()}, evaluator.rejected


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("1", [1, 1.0, "1", "1.0", True, "True", "TRUE", " 1 ", np.int8(1), np.True_, Decimal(1)]),
        ("0", [0, -0.0, "0.00", "-0", False, "false", np.float32(0)]),
        ("-20", [-20, "-20", "-20.0"]),
        ("9007199254740993", [9007199254740993, "9007199254740993.0"]),
        ("caf\u00e9", ["caf\u00e9", "cafe\u0301", "\tcaf\u00e9\n", "caf\u00e9".encode()]),
    ],
)
def test_spellings_of_one_class(name, spellings):
    assert seen(spellings) == ({name: len(spellings)}, {})


def test_text_that_only_looks_like_a_number_is_kept():
    labels = ["7", "007", "1e3", "1000", "+7", "7.", "\u0667", "None", "NA", "null"]
    assert seen(labels) == (dict.fromkeys(labels, 1), {})


def test_leading_zeros_make_another_class():
    evaluator = Evaluator()
    evaluator.update_many(["7", "007", "x", "10"], ["7", "7", "x", "10"])
    report = evaluator.report()
    assert report.classes == ["7", "10", "007", "x"]
    assert (report.accuracy, report.macro.f1) == pytest.approx((0.75, 2 / 3))


@pytest.mark.parametrize("label", [None, math.nan, "NaN", "nan", "", "  ", np.float32("nan")])
def test_missing(label):
    assert seen([label, "a"]) == ({"a": 1}, {"missing_field": 1})


@pytest.mark.parametrize(
    "label",
    [0.73, "0.73", [1], {"a": 1}, (1,), "\ud800", b"\xff", "x" * 257, math.inf, 1e300, 10**5000],
    ids=lambda label: type(label).__name__,
)
def test_invalid(label):
    assert seen(["a", label, "x" * 256]) == ({"a": 1, "x" * 256: 1}, {"invalid_label": 1})


def test_declared_classes_keep_their_order_and_spelling():
    labels = [1, "false", 2.5, "2.50", "nan", "else", 0.3]
    assert seen(labels, classes=["True", "False", "2.50", "nan"]) == (
        {"True": 1, "False": 1, "2.50": 2, "nan": 1, "__other__": 1},
        {"invalid_label": 1},
    )


def test_text_labels():
    classes, _ = seen(["250.10", "250.1", "1.0", "true", 1], text_labels=True)
    assert classes == dict.fromkeys(["250.10", "250.1", "1.0", "true", "1"], 1)


def test_single_letters_and_exact_labels_keep_their_case():
    assert seen(["A", "a"])[0] == {"A": 1, "a": 1}
    assert seen(["Cat", "cat."], exact_labels=True)[0] == {"Cat": 1, "cat.": 1}


def test_ignore_case():
    assert seen(["Cat", "CAT"], ignore_case=True)[0] == {"cat": 2}
    assert seen(["cat", "CAT"], ignore_case=True, classes=["Cat"])[0] == {"Cat": 2}


def test_aliases_apply_before_right_and_wrong():
    evaluator = Evaluator(aliases={0: "ham", "LABEL_1": "spam"}, max_classes=1)
    evaluator.update_many(["ham", "spam", "spam"], [0, "LABEL_1", "0"])
    report = evaluator.report()
    assert (report.classes, report.accuracy) == (["ham", "__other__"], 2 / 3)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"classes": ["1", "1.0"]}, "same class"),
        ({"classes": ["a", ""]}, "is empty"),
        ({"classes": "abc"}, "must be a list"),
        ({"classes": ["a"], "aliases": {"x": "b"}}, "not a class"),
        ({"aliases": {"x": "y", "y": "z"}}, "not a class"),
        ({"max_classes": 0}, "between 1 and"),
    ],
)
def test_bad_settings(settings, says):
    with pytest.raises(ValueError, match=says):
        Evaluator(**settings)


@pytest.mark.slow
def test_endless_distinct_labels_fold_and_stay_right():
    evaluator = Evaluator([], max_classes=3)
    labels = [f"id-{n}" for n in range(150_000)]
    evaluator.update_many(labels, labels)
    evaluator.update_many(["id-1", "id-7"], ["id-1", "id-8"])
    report = evaluator.report()
    assert len(report.classes) == 4
    assert [c.tp for c in report.per_class.values()] == [1, 1, 1, 149_998]
