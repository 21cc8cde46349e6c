"""The quick ways to a report give what the plain way gives."""

import csv
import io
import json
import math
from random import Random

import pytest
from rich.console import Console

from streameval.counts import view
from streameval.export import csv_report
from streameval.export.terminal import text_report
from streameval.export.terminal.table import grid, plain
from streameval.metrics.report import overall, qualified
from tests.fake_kafka import NOW
from tests.rig import Rig

SHOPS = ['a,"b"', "c\nd", "e", "f", "g"]
#: Each kind of model has its number of classes and its settings.
KINDS = {
    "plain": (12, {}),
    "weighted": (12, {"weight_field": "w", "value_field": "v"}),
    "scored": (2, {"score_field": "p", "at_fpr": ("0.1",)}),
    "tags": (12, {"multi_label": True, "weight_field": "w"}),
    "too wide for rolling segments": (120, {"value_field": "v"}),
}


@pytest.fixture(params=KINDS)
def rig(request, monkeypatch):
    monkeypatch.setattr(view, "_BATCH_CELLS", 50)
    (classes, settings), random = KINDS[request.param], Random(0)

    def event(number):
        truth = number % classes
        score = random.random()
        prediction = int(score > 0.5) if classes == 2 else random.choice([truth, number % 5])
        if "multi_label" in settings:
            truth, prediction = [truth, random.randrange(classes)], [prediction]
        return {
            "y_true": truth,
            "y_pred": prediction,
            "p": score,
            "shop": SHOPS[number // 60],
            "w": random.choice([1e-6, 0.3, 2]),
            "v": random.choice([1e-7, 3.3, 1e18]),
            "timestamp": NOW - 600 + 2 * number,
        }

    return Rig(segment=("shop",), window=("5m",), **settings).send(*map(event, range(300)))


def test_the_json_of_a_segment_has_each_values_report_to_the_last_digit(rig):
    found = rig.document()["models"]["events"]["segments"]["shop"]
    for span, window in rig.snapshot().models["events"].windows.items():
        for shop, part in window.segment("shop").items():
            wanted = part.report(100).to_dict()
            assert json.dumps(found[shop]["windows"][span]) == json.dumps(wanted)


def test_the_csv_is_what_the_csv_module_writes_of_each_report(rig):
    text = b"".join(csv_report.render(rig.snapshot())).decode()
    wanted = io.StringIO()
    writer = csv.DictWriter(wanted, text.partition("\r")[0].split(","))
    writer.writeheader()
    for span, window in rig.snapshot().models["events"].windows.items():
        for shop, part in {"": window, **window.segment("shop")}.items():
            report, first = part.report(0), {"model": "events", "window": span}
            first |= {"segment": shop and "shop", "segment_value": shop}
            classes = ({"class": name, **vars(row)} for name, row in report.per_class.items())
            for row in (overall(report) | qualified(report), *classes):
                writer.writerow(first | {key: cell for key, cell in row.items() if cell == cell})
    assert text == wanted.getvalue()


@pytest.mark.parametrize("number", [1e-4, 9e-5, 1e-7, 1e15, 1e16, math.inf, -math.inf, 10**17])
def test_the_csv_has_pythons_numbers(number):
    assert csv_report._numbers([number, math.nan, 0.5]) == f"{number},,0.5"


def test_a_stack_of_periods_has_each_periods_numbers(rig):
    def numbers(summary):
        return [summary.accuracy, summary.size, summary.average("f1", summary.occurs), *summary.tn]

    window = rig.snapshot().models["events"].windows["5m"]
    found = [
        list(row)
        for s in window.confusions(window.periods)
        for row in zip(*numbers(s), strict=True)
    ]
    assert len(found) > 50
    assert found == [numbers(window.during(period).confusion(0)) for period in window.periods]


def test_a_table_without_styles_is_what_rich_writes():
    random, compared = Random(0), 0
    texts = ["", "a", "two words", "1,234.5", "[bold]", "x", "y", " z", "\N{SNOWMAN}"]
    for _ in range(200):
        table = grid([random.choice(texts)], [plain(random.choice(texts)), "number"])
        table.add_column("interval")
        for _ in range(random.randrange(4)):
            cells = map(plain, random.choices(texts, k=random.randint(1, 4)))
            table.add_row(*cells, end_section=random.random() < 0.3)
        console = Console(file=io.StringIO(), width=random.choice([36, 80]), force_terminal=False)
        console.print(table)
        unlimited = console.options.update_width(1000)
        assert text_report._full_width(table) == console.measure(table, options=unlimited).maximum
        if text := text_report._unstyled(table, console.width):
            assert text == console.file.getvalue()
            compared += 1
    assert compared > 30


def test_few_matrices_of_a_segment_are_in_memory_at_once():
    events = ({"y_true": n % 100, "y_pred": n % 7, "shop": n % 90} for n in range(900))
    window = Rig(segment=("shop",)).send(*events).snapshot().models["events"].windows["all"]
    arrays = [values["confusion"].base for values in window.segment_values("shop", 100)]
    assert len(arrays) == 90
    assert max(array.nbytes for array in arrays) < 2.2e6
