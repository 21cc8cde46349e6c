import json
import math
import re
import threading
from collections import Counter
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from deploy.grafana import DIRECTORY, dashboards, order
from tests.deploy.boards import BOARDS, column_query, filled, panels, styles, tables
from tests.golden import assert_current
from tests.join.days import backlog, simulate
from tests.services.waiting import wait_for

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def queries(board):
    """All PromQL of the panels, annotations and variables."""
    found = [target["expr"] for panel in panels(board) for target in panel.get("targets", [])]
    found += [annotation["expr"] for annotation in board["annotations"].get("list", [])]
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            found.append(f'max by ({label}) ({series}{{{label}!=""}})')
    return found


OF_SETTLED_DAY = {query for query in queries(BOARDS["model"]) if "settled" in query}


def test_the_json_is_current():
    for path, text in dashboards().items():
        assert_current(path, text)
    assert set(DIRECTORY.iterdir()) == set(dashboards())


@each_board
def test_panels_fill_the_grid_without_overlap(board):
    cells = Counter(
        (x, y)
        for box in (panel["gridPos"] for panel in panels(board))
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    )
    assert cells == {(x, y): 1 for x in range(24) for y in range(max(cells)[1] + 1)}


@each_board
def test_panels_are_core_described_and_follow_the_variables(board):
    assert len({panel["id"] for panel in panels(board)}) == len(panels(board))
    for panel in (panel for panel in panels(board) if panel["type"] not in ("row", "text")):
        assert panel["type"] in {"stat", "table", "timeseries"}
        assert panel["description"]
        assert {part["datasource"]["uid"] for part in [panel, *panel["targets"]]} == {
            "${datasource}"
        }
    used = set(re.findall(r"\$\{?([a-z]+)", json.dumps(board)))
    assert used == {variable["name"] for variable in board["templating"]["list"]}


@each_board
def test_three_questions_are_open_and_the_rest_is_collapsed(board):
    rows = [panel for panel in board["panels"] if panel["type"] == "row"]
    opened = ["Is something wrong?", "What, and since when?", "What should I do?"]
    assert [row["title"] for row in rows[:3]] == opened
    assert [row["collapsed"] for row in rows] == [False] * 3 + [True] * (len(rows) - 3)
    assert board["panels"][3 - len(rows) :] == rows[3:]
    assert all(row["panels"] for row in rows[3:])
    assert len(board["panels"]) - len(rows) <= 9


def test_uids_are_fixed_and_each_view_links_to_the_others():
    uids = {"streameval-fleet", "streameval-model", "streameval-pipeline"}
    assert {board["uid"] for board in BOARDS.values()} == uids
    for board in BOARDS.values():
        assert set(re.findall(r"/d/([\w-]+)", json.dumps(board))) == uids - {board["uid"]}


@each_board
def test_every_series_is_first_reduced_to_one_replica(board):
    reduced = r"(?:max|min)(?: by \([\w, ]+\) )?\((?:\w+\()?streameval_"
    for query in queries(board):
        uses = query.count("streameval_") - query.count("unless streameval_")
        assert len(re.findall(reduced, query)) == uses, query


@each_board
def test_a_missing_value_colours_no_background(board):
    def colors_of_missing(mappings):
        return [
            each["options"]["result"]["color"] for each in mappings if each["type"] == "special"
        ]

    for panel in (panel for panel in panels(board) if panel["type"] not in ("row", "text")):
        assert "background" not in json.dumps([panel["fieldConfig"]["defaults"], panel["options"]])
        if panel["type"] == "table":
            for style in styles(panel).values():
                if "custom.cellOptions" in style:
                    assert colors_of_missing(style["mappings"]) == ["transparent"]


@pytest.mark.parametrize("view", BOARDS)
def test_every_table_sorts_its_list_of_rows_before_it_merges(view):
    for panel in tables(view).values():
        assert all(f'"{key}"' in panel["targets"][0]["expr"] for key in order.KEYS)
        names = [step["id"] for step in panel["transformations"]]
        convert, *sorts = panel["transformations"][: names.index("merge")]
        numeric = [each["targetField"] for each in convert["options"]["conversions"]]
        fields = [step["options"]["sort"][0]["field"] for step in reversed(sorts)]
        assert numeric == list(order.NUMERIC_KEYS)
        assert [field for field in fields if field in order.KEYS] == list(order.KEYS)


def test_the_keys_put_classes_in_natural_order(promtool, tmp_path):
    keys = {
        "-10": ("-10", "x-", "010", "x", "0"),
        "0.25": ("0.25", "x", "00", "x.", "025"),
        "2": ("2", "x", "02", "x", "0"),
        "10": ("10", "x", "010", "x", "0"),
        "3 stars": ("1e300", "x", "03", "x stars", "0"),
        "cat": ("1e300", "xcat", "0", "x", "0"),
        "v1.2": ("1e300", "xv", "01", "x.", "02"),
        "v1.10": ("1e300", "xv", "01", "x.", "010"),
        "__other__": ("1e301", "x__other__", "0", "x", "0"),
    }

    def compared(name):
        pairs = zip(order.KEYS, keys[name], strict=True)
        return [float(value) if key in order.NUMERIC_KEYS else value for key, value in pairs]

    def series(name):
        labels = {"class": name} | dict(zip(order.KEYS, keys[name], strict=True))
        return "c{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"

    assert sorted(sorted(keys), key=compared) == list(keys)
    case = {
        "interval": "1m",
        "input_series": [{"series": f'c{{class="{name}"}}', "values": "1"} for name in keys],
        "promql_expr_test": [
            {
                "expr": order.with_keys("c", "class"),
                "exp_samples": [{"labels": series(name), "value": 1} for name in keys],
            }
        ],
    }
    (tmp_path / "case.yml").write_text(json.dumps({"tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


def test_two_replicas_and_an_awkward_name(promtool, tmp_path):
    name = r"""o'brien "v2" (a\b).*"""
    model = f"model={json.dumps(name)}"
    series = {
        f'window_events{{{model},window="5m",': "100x4",
        f"incident_start_timestamp_seconds{{{model},": "9x4",
        'kafka_consumer_lag_messages{topic="t",partition="0",': "3x4",
        'kafka_consumer_lag_messages{topic="t",partition="1",': "4x4",
    }
    expected = {
        ("model", "Events"): (f"{{{model}}}", 100),
        ("model", "Open incidents"): (f"{{{model}}}", 1),
        ("pipeline", "Lag"): ("{}", 7),
    }
    stats = {
        (view, panel["title"]): panel["targets"][0]["expr"]
        for view, board in BOARDS.items()
        for panel in panels(board)
        if panel["type"] == "stat"
    }
    case = {
        "interval": "15s",
        "input_series": [
            {"series": f'streameval_{start}instance="{replica}"}}', "values": values}
            for start, values in series.items()
            for replica in "ab"
        ],
        "promql_expr_test": [
            {
                "expr": filled(stats[stat], name),
                "eval_time": "1m",
                "exp_samples": [{"labels": labels, "value": value}],
            }
            for stat, (labels, value) in expected.items()
        ],
    }
    (tmp_path / "case.yml").write_text(json.dumps({"tests": [case]}))
    promtool("test", "rules", tmp_path / "case.yml")


def shown_with(query):
    """The demo's model that has what a query asks for."""
    if "comparison" in query:
        return "triage@v2"
    if re.search(r"cost|recall_at|_value\{|parity|_equal", query):
        return "fraud"
    return "moderation" if "hamming_loss" in query else "pets"


def test_every_query_returns_numbers_from_the_demo(launch, prometheus):
    demo = launch("demo").listening()
    server = prometheus(demo)
    demo.wait(lambda: demo.total("drift_active", model="pets"), timeout=100)
    empty = {query for board in BOARDS.values() for query in queries(board)} - OF_SETTLED_DAY

    def all_answered():
        for query in list(empty):
            found = server.query(filled(query, shown_with(query)))
            if any(math.isfinite(value) for _, value in found):
                empty.remove(query)
        return not empty

    assert wait_for(all_answered, what=lambda: "\n".join(empty))
    (annotation,) = BOARDS["model"]["annotations"]["list"]
    ((shaded, _),) = wait_for(lambda: server.query(filled(annotation["expr"]) + " > 0"))
    assert "cat" in shaded["finding"]
    commands = column_query(tables("model")["Run this to find the cause"], "Began")
    ((row, _),) = server.query(filled(commands))
    assert row["command"].startswith("streameval explain")


@pytest.fixture
def late_labels(tmp_path):
    """Serves the service's scrape after three simulated days of nightly labels."""
    (tmp_path / "metrics").write_text(backlog(simulate("next night", days=3)).text())
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield SimpleNamespace(port=server.server_port)
        server.shutdown()


def test_the_settled_day_is_shown_and_can_be_chosen(late_labels, prometheus):
    server = prometheus(late_labels)
    server.value("streameval_ready")
    for board in (BOARDS["model"], BOARDS["fleet"]):
        (choices,) = (query for query in queries(board) if 'window!=""' in query)
        assert "settled" in [labels["window"] for labels, _ in server.query(choices)]
    plain = (
        r"streameval_(accuracy|f1|mcc|window_|class_(recall|precision|f1)|join_labelled).*\$window"
    )
    chosen = {
        each for board in BOARDS.values() for each in queries(board) if re.search(plain, each)
    }
    assert len(chosen) > 20
    for query in chosen | OF_SETTLED_DAY:
        found = server.query(filled(query, "m", "settled"))
        assert any(math.isfinite(value) for _, value in found), query
