import subprocess
import sys
from xml.etree import ElementTree

import pytest

from streameval import Evaluator

ODD = "<script>alert(1)</script> & $x$"


@pytest.fixture
def report():
    evaluator = Evaluator()
    evaluator.update_many(["cat", "cat", ODD], ["cat", "dog", "dog"], value=[1, 2, 4])
    return evaluator.report()


def tables(report):
    """By caption, the texts of the cells."""
    root = ElementTree.fromstring(report._repr_html_().replace("&ndash;", "-"))
    return {
        table.findtext("caption"): [
            ["".join(c.itertext()) for c in row] for row in table.iter("tr")
        ]
        for table in root.iter("table")
    }


def test_a_frame_has_a_row_for_each_class(report):
    frame = report.to_frame()
    assert list(frame.index) == report.classes
    assert frame.loc["cat", ["tp", "fn", "recall", "missed_value"]].tolist() == [1, 1, 0.5, 2]
    assert frame["recall"].isna().tolist() == [False, False, True]
    assert {kind.kind for kind in frame.dtypes} == {"i", "f"}


def test_the_view_has_the_numbers_and_names_stay_text(report):
    found = tables(report)
    assert ["accuracy", "0.3333"] in found["Overall"]
    assert [row[0] for row in found["Classes"][1:]] == [ODD, "cat", "dog"]
    assert found["Confusion matrix: rows are true, and columns predicted"][2] == ["cat", *"011"]


def test_an_empty_report():
    report = Evaluator().report()
    assert report.to_frame().empty
    assert ["events", "0"] in tables(report)["Overall"]


def test_many_classes_are_cut_to_the_worst():
    evaluator = Evaluator()
    evaluator.update_many([*range(300), 299], [*range(300), 298])
    rows = tables(evaluator.report())["The 50 of 300 classes with the most mistakes"]
    assert (len(rows), rows[1][0], rows[2][0]) == (51, "298", "299")


def test_pandas_is_optional():
    code = (
        "import sys; sys.modules['pandas'] = None; import streameval;"
        "report = streameval.Evaluator().report(); print(report._repr_html_()); report.to_frame()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "<table" in done.stdout
    assert "needs pandas; install it" in done.stderr
