"""The guide to adding a metric, followed on a copy of the package."""

import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

from tests.golden import ROOT

#: It prints every output. The service's have been through tallies, a saved state and a window.
PROGRAM = """
import json, tempfile
from streameval import Evaluator
from streameval.export import catalogue
from tests.services.program import call
from tests.tally.rig import ReaderRig, tallied

def evaluate(*flags):
    result = call("evaluate", "events.jsonl", "--score-field", "p", *flags)
    return result.stdout + result.stderr

events = list(map(json.loads, open("events.jsonl")))
outputs = {form: evaluate("--format", form) for form in ("json", "csv", "html", "prometheus")}
outputs |= {"terminal": evaluate(), "docs": catalogue.reference()}
for name in ("macro_jaccard", "mean_absolute_error"):
    outputs[f"gate {name}"] = evaluate("--format", "csv", "--fail-under", f"{name}=2")
evaluator = Evaluator()
for event in events:
    evaluator.update(event["true"], event["pred"], score=event["p"])
outputs |= {"report": repr(evaluator.report()), "notebook": evaluator.report()._repr_html_()}
settings = {"score_field": "p", "segment": ("region",)}
with tempfile.TemporaryDirectory() as directory:
    with ReaderRig(directory, **settings) as rig:
        rig.send(*tallied(events, **settings))
    with ReaderRig(directory, **settings) as rig:
        outputs |= {"service json": json.dumps(rig.document()), "service gauges": rig.text()}
print(json.dumps(outputs))
"""
_random = np.random.default_rng(0)
(TRUTH, PREDICTION), SCORE = _random.integers(0, 2, (2, 50)), _random.random(50)


def outputs_of(home):
    command = [sys.executable, "-B", "-c", PROGRAM]
    return json.loads(subprocess.check_output(command, cwd=home))


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """The outputs with the guide's metrics, and those after they are taken out again."""
    home = tmp_path_factory.mktemp("guide")
    shutil.copytree(ROOT / "streameval", home / "streameval")
    (home / "tests").symlink_to(ROOT / "tests")
    rows = zip(TRUTH.tolist(), PREDICTION.tolist(), SCORE.tolist(), strict=True)
    events = [{"true": t, "pred": p, "p": s, "region": "eu"} for t, p, s in rows]
    (home / "events.jsonl").write_text("\n".join(map(json.dumps, events)))
    guide = (ROOT / "docs" / "adding-a-metric.md").read_text()
    examples = re.findall(r"^```py (\S+)\n(.*?)^```", guide, re.S | re.M)
    assert len(examples) == 2, "each metric takes one file"
    for name, code in examples:
        with (home / name).open("a") as file:
            file.write(code)
    added = outputs_of(home)
    for name, code in examples:
        if rest := (home / name).read_text().removesuffix(code):
            (home / name).write_text(rest)
        else:
            (home / name).unlink()
    return added, outputs_of(home)


@pytest.mark.parametrize(
    ("name", "title", "expected"),
    [
        (
            "macro_jaccard",
            "Macro Jaccard",
            metrics.jaccard_score(TRUTH, PREDICTION, average="macro"),
        ),
        (
            "mean_absolute_error",
            "Absolute error",
            metrics.mean_absolute_error(TRUTH, SCORE),
        ),
    ],
)
def test_a_new_metric_is_in_every_output(outputs, name, title, expected):
    added, _ = outputs

    def found(output, pattern):
        return re.search(pattern, added[output], re.M)[1]

    [model] = json.loads(added["json"])["models"].values()
    [served] = json.loads(added["service json"])["models"].values()
    page = json.loads(found("html", r'id="data">(.*?)</script>'))
    values = [
        model["windows"]["all"][name],
        served["segments"]["region"]["eu"]["windows"]["5m"][name],
        next(csv.DictReader(added["csv"].splitlines()))[name],
        found("prometheus", rf"^streameval_{name}{{.*}} (\S+)"),
        found("service gauges", rf'^streameval_segment_{name}{{.*"5m".*}} (\S+)'),
        found(f"gate {name}", rf"{name} is (\S+), under 2"),
        found("report", rf"{name}=([\d.]+)"),
        page["views"][0]["metrics"][name],
    ]
    assert list(map(float, values)) == pytest.approx([expected] * len(values))
    assert found("terminal", rf"(?i){title} +(\S+)") == f"{expected:.4f}"
    assert found("html", rf"{title}</td><td[^>]*>([^<]+)") == f"{expected:.3f}"
    assert found("notebook", rf"{name}</bdi></th><td>([^<]+)") == f"{expected:.4g}"
    meaning = found("prometheus", rf"^# HELP streameval_{name} (.+)")
    assert f"- `streameval_{name}`: {meaning}" in found("docs", r"^`{model,window}`((?:\n.+)+)")
    assert f'{{"id":"{name}","title":"{title}","about":"{meaning}"' in added["html"]


def test_a_metric_that_is_taken_out_leaves_no_trace(outputs):
    _, removed = outputs
    for output, text in removed.items():
        if output.startswith("gate"):
            assert "no such metric" in text
        else:
            assert not re.search("(?i)jaccard|absolute.error", text), output
