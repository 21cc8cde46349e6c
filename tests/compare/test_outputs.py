"""The comparison of two commits must notice a change, and only a change."""

import pytest

from tests.compare.outputs import differences

REPORT = '{"a": {"events": 3, "f1": 0.5}}'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (REPORT, REPORT.replace("3", "4")),
        (REPORT, REPORT.replace("0.5", "0.500001")),
        (REPORT, REPORT.replace("f1", "f2")),
        ("x 0.5\ny 1", "x 0.6\ny 1"),
        ("x 0.5\ny 1", "y 1\nx 0.5"),
        ("x 0.5\ny 1", "x 0.5"),
        ({"rows": [1, 2]}, {"rows": [1, 2, 3]}),
    ],
)
def test_a_change_is_found(before, after):
    assert list(differences(before, after, "case"))


def test_the_last_digits_of_a_sum_are_no_change():
    assert not list(differences("x 0.30000000000000004", "x 0.3", "case"))
