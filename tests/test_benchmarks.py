"""What makes `make bench` fail, and that its messages are what they claim to be."""

import io
import json
import sys
from types import SimpleNamespace

import fastavro
import pytest

from benchmarks import command, payloads
from benchmarks.results import USUAL_MACHINE, Record, Row
from tests.services.registry import MockRegistry

PAGE = """\
## Fleet

The method.

Measure | Result
---|---
Rate | 0.5x (≥0.7) MISSED
... delay | 1,000 (≤2,000)
Size | - **(≤150)**

Recorded on this one.

A remark.

## Files
"""


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(command, "PAGE", tmp_path / "benchmarks.md")
    command.PAGE.write_text(PAGE, "utf-8")
    return command.PAGE


@pytest.fixture
def exit_code(page, monkeypatch):
    """Runs the command on a section that gives these results, and the next rate each time."""

    def exit_code(*flags, rates=(0.5,), delay=1000, size=120, machine="this one"):
        rates = iter(rates)

        def run(bench):
            bench.ratio("Rate", next(rates), at_least=0.7)
            bench.seeded("... delay", delay, "events", at_most=2000)
            bench.row("Size", size, "MB", at_most=150)

        monkeypatch.setitem(sys.modules, "benchmarks.fleet", SimpleNamespace(run=run))
        monkeypatch.setattr(command, "machine", lambda: machine)
        with pytest.raises(SystemExit) as ending:
            command.main(["fleet", *flags])
        return ending.value.code

    return exit_code


def test_a_missed_goal_is_shown_and_passes(exit_code, capsys, page):
    assert exit_code(rates=[0.4]) == 0
    assert "Rate | 0.4x (≥0.7) MISSED" in capsys.readouterr().out
    assert page.read_text("utf-8") == PAGE


@pytest.mark.parametrize(
    ("results", "failure"),
    [
        ({"rates": [0.3, 0.31]}, "Rate: 0.31, and 0.5 is recorded"),
        ({"rates": [0.2, 0.2], "machine": "another"}, "Rate: 0.2, and 0.5 is recorded"),
        ({"delay": 1200, "machine": "another"}, "Rate ... delay: 1,200, and 1,000 is recorded"),
        ({"size": 151}, "Size: misses its limit"),
        ({"rates": []}, "it ended with StopIteration"),
    ],
)
def test_a_regression_a_broken_promise_or_an_error_fails(exit_code, capsys, results, failure):
    assert exit_code(**results) == 1
    assert capsys.readouterr().out.endswith(f"\n\nFAILED fleet: {failure}\n")


def test_one_slow_moment_passes(exit_code):
    assert exit_code(rates=[0.3, 0.5]) == 0


def test_another_machine_has_a_wider_margin(exit_code):
    assert exit_code(rates=[0.3], machine="another") == 0


def test_recording_rewrites_only_the_table_and_later_runs_are_held_to_it(exit_code, page):
    assert exit_code("--record", rates=[0.9], machine="another") == 0
    expected = PAGE.replace("0.5x (≥0.7) MISSED", "0.9x (≥0.7)")
    expected = expected.replace("| - ", "| 120 MB ")
    assert page.read_text("utf-8") == expected.replace("this one", "another")
    assert exit_code(rates=[0.5, 0.5], machine="another") == 1


def test_cases_with_the_same_measures_are_a_grid_whose_cells_are_all_checked(page):
    def rows(factor):
        return [
            Row(measure, value * factor, "x", at_most=2, margin=1.4, is_timed=True)
            for case, value in (("A", 1), ("B", 2), ("C", 3))
            for measure in (f"{case}: time", "... again")
        ]

    Record(page).write("fleet", (), rows(1), USUAL_MACHINE)
    assert "\nC | 3x (≤2) MISSED | 3x (≤2) MISSED\n\nA remark." in page.read_text("utf-8")
    assert Record(page).regressions("fleet", rows(1.3), USUAL_MACHINE) == {}
    assert len(Record(page).regressions("fleet", rows(1.5), USUAL_MACHINE)) == 6
    assert Record(page).regressions("fleet", rows(1.5), "another") == {}


def test_recording_does_not_excuse_a_broken_promise(exit_code):
    assert exit_code("--record", size=151) == 1


@pytest.mark.parametrize("section", [each for each in command.SECTIONS if each != "release"])
def test_the_page_has_a_readable_table_for_each_section(section):
    assert Record(command.PAGE).regressions(section, [Row("New", 1, margin=2)], "any") == {}


def test_the_templates_write_the_same_features_in_each_format():
    flat = [json.loads(message) for message in payloads.flat(50, None)]
    features = [{name: event[name] for name in payloads.FEATURES} for event in flat]
    assert len({tuple(each.values()) for each in features}) == 50
    assert [json.loads(message)["features"] for message in payloads.nested(50, None)] == features
    with MockRegistry() as registry:
        messages = list(payloads.avro(payloads.FEATURES, 50, registry))
        schema = json.loads(registry.routes["/schemas/ids/1"]["schema"])
    for message, event in zip(messages, flat, strict=True):
        read = fastavro.schemaless_reader(io.BytesIO(message[5:]), schema)
        assert read.pop("timestamp").timestamp() == pytest.approx(event.pop("timestamp"), abs=60)
        assert read == event
