"""The tables as a user would read them: real Kafka, streameval and Prometheus, and Grafana's code.

They need node and npm, so the file has a name that pytest doesn't look for.
"""

import shutil
from random import Random

import pytest

from deploy.grafana import health
from tests.conftest import require
from tests.deploy import grafana_data
from tests.deploy.boards import BOARDS, filled, panels, tables
from tests.deploy.test_rollouts import MIXED, STABLE
from tests.deploy.test_rollouts import events as canary
from tests.services.topics import pairs
from tests.services.waiting import wait_for

#: Each model's classes, in the order in which they should show.
CLASSES = {
    "digits": [str(number) for number in range(13)],
    "signed": ["-10", "-2", "-0.5", "0", "0.25", "0.5", "2", "10", "123456789012"],
    "names": ["ant", "Bee", "cat", "émeu", "LABEL_2", "LABEL_10", "v1.2", "v1.10", "v2.1", "Zebra"],
    "mix": ["1", "2", "10", "11", "3 stars", "12 stars", "cat", 'o\'b "x" \\', "two\nlines"],
}
ALIKE = ["cat", "Cat", "CAT", "cät", "dog", "Dog"]
MATRICES = ["Share of each true class", "Events"]


@pytest.fixture(scope="module", autouse=True)
def _installed():
    require(shutil.which("node") and shutil.which("npm"), "node and npm")
    grafana_data.install()


class Stack:
    def __init__(self, kafka, launch, prometheus, events, *flags):
        self.topic = kafka.create()
        kafka.send(self.topic, events)
        where = ["--brokers", kafka.address, "--topic", self.topic, "--start", "earliest"]
        self.service = launch("run", *where, *flags).ready()
        self.server = prometheus(self.service)
        self.until(f"sum(streameval_consumed_messages_total) == {len(events)}")

    def until(self, query):
        wait_for(lambda: self.server.query(query), what=lambda: query)

    def table(self, view, title, model="", theme="dark"):
        """Prometheus promises no order of series, so they are shuffled."""
        panel, answers = tables(view)[title], {}
        for target in panel["targets"]:
            series = self.server.query(filled(target["expr"], model))
            answers[target["refId"]] = Random(target["refId"]).sample(series, len(series))
        return grafana_data.columns(panel, answers, theme)


@pytest.fixture
def stack(kafka, launch, prometheus):
    return lambda *arguments: Stack(kafka, launch, prometheus, *arguments)


def texts(cells):
    return [cell["text"] for cell in cells]


def always_right(model, classes):
    """The nth class has n events."""
    truths = [name for count, name in enumerate(classes, 1) for _ in range(count)]
    return pairs(truths, truths, model=model, amount=1)


def test_classes_are_in_natural_order_and_the_diagonal_is_one(stack):
    events = [event for model, classes in CLASSES.items() for event in always_right(model, classes)]
    events += always_right("alike", ALIKE)
    Random(1).shuffle(events)
    running = stack(events, "--value-field", "amount", "--text-labels")
    for model, classes in CLASSES.items():
        for title in ("Classes", "Value"):
            shown = running.table("model", title, model)
            assert texts(shown["Class"]) == classes
            counts = shown["Support" if title == "Classes" else "Total"]
            assert texts(counts) == [str(count) for count in range(1, len(classes) + 1)]
            assert not [heading for heading in shown if "order" in heading.lower()]
    for model, classes in (CLASSES | {"alike": ALIKE}).items():
        for title in MATRICES:
            (_, rows), *columns = running.table("model", title, model).items()
            assert [name for name, _ in columns] == texts(rows)
            assert texts(rows) == classes or model == "alike"
            for place, (name, cells) in enumerate(columns):
                right = str(classes.index(name) + 1) if title == "Events" else "100.0%"
                expected = ["0" if title == "Events" else "0.0%"] * len(classes)
                expected[place] = right
                assert texts(cells) == expected


def test_other_is_last_and_segments_are_in_order_too(stack):
    def events(classes):
        return [{"model": "m", "y_true": name, "y_pred": name, "shop": name} for name in classes]

    running = stack(events(["zebra", "10", "2", "ant"]), "--max-classes", "3", "--segment", "shop")
    classes = texts(running.table("model", "Classes", "m")["Class"])
    assert classes == ["2", "10", "zebra", "__other__"]
    assert texts(running.table("model", "Segments", "m")["Value"]) == ["2", "10", "ant", "zebra"]


@pytest.mark.parametrize("theme", ["dark", "light"])
def test_a_cell_without_a_value_has_no_background(stack, theme):
    events = pairs(["a", "a", "b"], ["a", "never true", "b"], model="m", shop="x")
    running = stack(events, "--no-drift", "--segment", "shop")
    for view, title in [
        ("model", "Share of each true class"),
        ("model", "Classes"),
        ("model", "Segments"),
    ]:
        cells = [cell for row in running.table(view, title, "m", theme).values() for cell in row]
        empty = {cell["background"] for cell in cells if cell["text"] == "n/a"}
        assert {is_transparent(color) for color in empty - {None}} == {True}, (title, empty)
    matrix = running.table("model", "Share of each true class", "m", theme)
    assert texts(matrix["b"]) == ["0.0%", "100.0%", "n/a"]
    assert [is_transparent(cell["background"]) for cell in matrix["b"]] == [False, False, True]


def is_transparent(color):
    return len(color) == 9 and color.endswith("00")


def test_the_fleet_is_worst_first_and_never_healthy_in_trouble(stack, kafka):
    def statuses():
        shown = running.table("fleet", "Models")
        return list(zip(texts(shown["Model"]), texts(shown["State"]), strict=True))

    def scored(model, right, wrong):
        truths = ["a", "b"] * ((right + wrong) // 2)
        predictions = truths[:right] + [{"a": "b", "b": "a"}[truth] for truth in truths[right:]]
        return pairs(truths, predictions, model=model)

    events = [
        *scored("model 10", 100, 0),
        *scored("model 2", 100, 0),
        *pairs(["cat", "dog"] * 100, [0, 1] * 100, model="misread"),
        *[{"model": "no labels & co", "y_pred": "a"}] * 100,
    ]
    running = stack(events, "--allow-unlabelled")
    running.until('streameval_warning_active{model="misread"}')
    assert statuses() == [
        ("misread", "misread"),
        ("no labels & co", "no_data"),
        ("model 2", "learning"),
        ("model 10", "learning"),
    ]
    shown = running.table("fleet", "Models")
    assert list(shown)[:5] == ["Model", "State", "Open incidents", "Accuracy", "Baseline"]
    assert texts(shown["Accuracy"]) == ["n/a", "n/a", "100.0%", "100.0%"]
    assert texts(shown["Open incidents"]) == ["0"] * 4
    (link,) = shown["Model"][1]["links"]
    assert link.startswith("/d/streameval-model?var-model=no%20labels%20%26%20co&")

    kafka.send(running.topic, [b"not JSON"] * 1000)
    running.until("sum(streameval_rejected_events_total) == 1000")
    running.until('count(streameval_model_state{state="misread"} == 1) == 4')
    assert [status for _, status in statuses()] == ["misread"] * 4

    running.service.stop()
    running.until("up == 0")
    assert [status for _, status in statuses()] == ["Down"] * 4
    alarms = running.table("fleet", "Models")["Open incidents"]
    assert {(cell["text"], is_transparent(cell["background"])) for cell in alarms} == {
        ("n/a", True)
    }


def test_a_service_without_models_has_a_row(stack):
    running = stack([b"not JSON"] * 200)
    running.until("streameval_warning_active")
    shown = running.table("fleet", "Models")
    assert (texts(shown["Service"]), texts(shown["State"])) == (["streameval"], ["Warning"])
    running.service.stop()
    running.until("up == 0")
    assert texts(running.table("fleet", "Models")["State"]) == ["Down"]


def test_the_row_of_a_service_stays_apart_from_the_models(stack):
    running = stack(pairs("ab", "ab", model="m"))
    panel = tables("fleet")["Models"]
    answers = {
        query["refId"]: running.server.query(filled(query["expr"])) for query in panel["targets"]
    }
    answers["A"].append(({"job": "streameval-workers"}, health.rank(health.STATUSES[0])))
    shown = grafana_data.columns(panel, answers)
    rows = zip(
        *(texts(shown[column]) for column in ("Model", "Service", "State", "Events")), strict=True
    )
    assert list(rows) == [("", "streameval-workers", "Down", "n/a"), ("m", "", "learning", "2")]


def test_a_service_that_is_not_ready_marks_its_models(stack, kafka):
    running = stack(pairs("ab", "ab", model="m"), "--topic", (second := kafka.create()))
    assert texts(running.table("fleet", "Models")["State"]) == ["learning"]
    kafka.delete(second)
    running.until("streameval_ready == 0")
    assert texts(running.table("fleet", "Models")["State"]) == ["Behind"]


def test_the_demo_puts_its_drifting_model_first(launch, prometheus):
    demo = launch("demo").listening()
    server = prometheus(demo)
    wait_for(
        lambda: server.query('streameval_model_state{model="pets",state="degraded"} == 1'),
        timeout=150,
    )
    panel = tables("fleet")["Models"]
    answers = {query["refId"]: server.query(filled(query["expr"])) for query in panel["targets"]}
    shown = grafana_data.columns(panel, answers)
    assert sorted(texts(shown["Model"])) == sorted(demo.report()["models"])
    assert texts(shown["State"])[0] == "degraded"
    assert texts(shown["State"])[texts(shown["Model"]).index("pets")] == "degraded"
    changes = [
        float(change.removesuffix(" points"))
        for status, change in zip(texts(shown["State"]), texts(shown["Change"]), strict=True)
        if status == "ok" and change != "n/a"
    ]
    assert len(changes) > 1
    assert changes == sorted(changes)

    def of_pets(title):
        panel = tables("model")[title]
        answers = {each["refId"]: server.query(filled(each["expr"])) for each in panel["targets"]}
        return {name: texts(cells) for name, cells in grafana_data.columns(panel, answers).items()}

    incident = of_pets("Open incidents")
    assert list(incident) == ["Model", "Finding", "Began", "Observed", "Baseline"]
    assert incident["Model"] == ["pets"]
    assert of_pets("Classes that fell")["Class"][0] == "cat"
    assert of_pets("Run this to find the cause")["Command"][0].startswith("streameval explain")


def test_a_comparison_shows_its_difference_and_the_lost_class(stack):
    running = stack(canary("m", {"v7": STABLE, "v8": MIXED}), "--champion", "v7")
    running.until('streameval_comparison_verdict{verdict="mixed"} == 1')
    (verdict,) = (panel for panel in panels(BOARDS["model"]) if panel["title"] == "Verdict")
    rank = running.server.value(filled(verdict["targets"][0]["expr"], "m@v8"))
    words = verdict["fieldConfig"]["defaults"]["mappings"][0]["options"]
    assert words[f"{rank:g}"]["text"] == "mixed"
    row = {name: texts(c)[0] for name, c in running.table("model", "Difference", "m@v8").items()}
    assert list(row.values())[:3] == ["m@v7", "accuracy", "12"]
    assert 0 < float(row["Difference ≥"]) < 12 < float(row["Difference ≤"])
    classes = running.table("model", "Classes that changed most", "m@v8")
    assert list(map(texts, classes.values())) == [
        ["fraud", "ok"],
        ["yes", "no"],
        ["-60.0 points", "30.0 points"],
    ]
