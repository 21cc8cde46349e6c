import csv
import io
import json
import os
import pty
import subprocess
import time

import pytest
from sklearn import metrics

from tests.oracle import OVERALL, TEXTBOOK, close
from tests.reports import without_examples
from tests.services.program import COMMAND, Scrape, call
from tests.services.topics import pairs

TABLE = "True Label,Predicted Label\n" + "".join(
    f"{t},{p}\n" for t, p in zip(*TEXTBOOK, strict=True)
)


def test_the_textbook_table_needs_no_flag():
    done = call("evaluate", input=TABLE)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert (done.returncode, done.stderr) == (0, "")
    assert ["accuracy", "0.7000", "0.3968", "to", "0.8922"] in lines
    at = lines.index(["true", "\\", "predicted", "0", "1"])
    assert lines[at + 2 : at + 4] == [["0", "5", "1"], ["1", "2", "2"]]


def test_a_terminal_gets_a_progress_bar(save):
    ours, theirs = pty.openpty()
    command = [*COMMAND, "evaluate", save(TABLE), "--format", "json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    )
    assert b"reading" in os.read(ours, 65536)
    assert json.loads(done.stdout)["models"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["census_ma_employment", "cifar10_test", "imagenet_val"])
def test_real_predictions(evaluate, real_file, real_data, name):
    window, both = evaluate(real_file(name)).all, [real_data(name)[c] for c in ("y_true", "y_pred")]
    for metric, score in OVERALL.items():
        assert window[metric] == close(score(*both))
    assert window["macro"]["f1"] == close(metrics.f1_score(*both, average="macro"))
    assert window["confusion"] == metrics.confusion_matrix(*both, labels=window["classes"]).tolist()


def test_a_file_and_kafka_give_the_same_report(evaluate, kafka, service):
    start, events = time.time() - 1500, []
    for n in range(6000):
        wrong = n % (2 if n > 4000 else 11) == 0
        events += pairs([n % 3], ["x" if wrong else n % 3], model="m", ts=round(start + n / 5, 1))
    events.insert(7, {"y_true": None, "y_pred": 1})
    flags = [
        "--window",
        "1d",
        "--window",
        "500",
        "--baseline-events",
        "2000",
        "--drift-step",
        "100",
    ]
    topic = kafka.create()
    kafka.send(topic, events)
    run = service(topic, *flags)
    run.counted("m", 6000)
    reports = (
        run.report(),
        evaluate("\n".join(map(json.dumps, events)), *flags, name="a.jsonl").report,
    )
    for report in reports:
        del report["time"], report["latest_rejects"]
        del report["models"]["m"]["windows"]["1d"]["coverage"]
        (report["guessed"]["fields"],) = report["guessed"]["fields"].values()  # by topic or file
    assert without_examples(reports[0]) == without_examples(reports[1])
    assert reports[0]["models"]["m"]["alarms"]


@pytest.mark.parametrize(
    ("gate", "code", "words"),
    [
        ("--fail-under accuracy=0.7 --fail-under recall:true=0.5 --fail-over fp:1=1", 0, ""),
        ("--fail-under accuracy=0.9", 1, "accuracy is 0.7, under 0.9"),
        ("--fail-under macro.f1=0.9", 1, "macro_f1 is 0.67"),
        ("--fail-over false_positive_rate:0=0.1", 1, "of '0' is 0.5, over 0.1"),
        ("--fail-under recall:cat=0.1", 1, "has no class 'cat'"),
        ("--fail-under recall:2=0.1 --classes 0,1,2", 1, "undefined"),
        ("--fail-under f1=0.9", 2, "macro_f1 or f1:CLASS"),
        ("--fail-under acuracy=0.9", 2, "use one of"),
        ("--fail-under accuracy=nan", 2, "write it like"),
    ],
)
def test_gates(evaluate, gate, code, words):
    outcome = evaluate(TABLE, *gate.split())
    assert (outcome.code, bool(outcome.stdout)) == (code, code < 2)
    assert words in outcome.stderr


def test_the_report_is_a_baseline(evaluate, tmp_path):
    healthy = "a,a\nb,b\n" * 9 + "a,b\nb,a\n"
    evaluate("true,pred\n" + healthy * 200, "--output", tmp_path / "baseline.json")
    later = "true,pred\n" + healthy * 50 + "a,b\nb,b\n" * 500
    outcome = evaluate(later, "--model", "m", "--baseline", tmp_path / "baseline.json")
    assert outcome.model["baseline"]["accuracy"] == 0.9
    alarm = outcome.model["alarms"][0]
    assert 900 <= alarm["onset"] <= 1001 < alarm["detected"] <= 1400
    assert "since event" in alarm["message"]


def test_users_text_stays_text(evaluate):
    content = "true,pred\n=1+1,=1+1\n-2,@a\n[bold]x,\x1b[2J\n"
    rows = list(csv.DictReader(io.StringIO(evaluate(content, form="csv").stdout)))
    assert {row["class"] for row in rows} >= {"", "'=1+1", "-2", "'@a"}
    assert float(rows[0]["accuracy"]) == 1 / 3
    table = evaluate(content, form="table").stdout
    assert "[bold]x" in table
    assert "\x1b" not in table


def test_prometheus_text(evaluate, promtool):
    text = evaluate(TABLE + ",1\n", form="prometheus").stdout
    promtool("check", "metrics", input=text)
    assert Scrape(text).value("accuracy", model="default", window="all") == 0.7
    assert Scrape(text).value("rejected_events_total", reason="missing_field") == 1


def test_many_classes_show_their_worst(evaluate):
    content = "true,pred\n" + "".join(f"c{n},c{n}\n" for n in range(50)) + "c7,c9\n" * 3
    assert ["c7", "c9", "3"] in [
        line.split() for line in evaluate(content, form="table").stdout.splitlines()
    ]


def test_scores_segments_and_weights(evaluate):
    rows = ["1;0,8;eu;3", "0;0,6;eu;1", "0;0,1;=us;", '1;"[0.7, 0.3]";=us;2', "1;high;eu;1"]
    flags = [
        "--score-field",
        "p",
        "--threshold",
        "0.5",
        "--segment",
        "Region",
        "--weight-field",
        "w",
    ]
    content = "\n".join(["label;p;region;w", *rows])
    outcome = evaluate(content, *flags, "--fail-under", "roc_auc=0.7", "--fail-over", "log_loss=1")
    assert (outcome.all["confusion"], outcome.all["roc_auc"]) == ([[1, 1], [2, 3]], 0.8)
    assert outcome.model["segments"]["Region"]["eu"]["windows"]["all"]["accuracy"] == 0.75
    assert outcome.rejects == [(6, "invalid_score")]
    assert ",Region,'=us," in evaluate(content, *flags, form="csv").stdout
    assert "Region, worst first" in evaluate(content, *flags, form="table").stdout
    assert "no column has the segment shop" in evaluate(content, *flags, "--segment", "shop").stderr
