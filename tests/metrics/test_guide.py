"""The guide to adding a metric, followed on a copy of the package."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics

from tests.golden import ROOT

GAUGES = '        window_events="Events in the window.",\n'
#: Counts go through a worker's tallies, a saved state, a time window and a segment to the outputs.
PROGRAM = """
import json, sys, tempfile
from tests.tally.rig import ReaderRig, tallied

settings = {"score_field": "p", "segment": ("region",)}
with tempfile.TemporaryDirectory() as directory:
    with ReaderRig(directory, **settings) as rig:
        rig.send(*tallied(json.loads(sys.argv[1]), **settings))
    with ReaderRig(directory, **settings) as rig:
        window = rig.document()["models"]["events"]["segments"]["region"]["eu"]["windows"]["5m"]
        print(rig.scrape().value("macro_jaccard", window="5m"), window["mean_absolute_error"])
"""


def follow_the_guide(home):
    guide = (ROOT / "docs" / "adding-a-metric.md").read_text()
    for name, code in re.findall(r"^```py (\S+)\n(.*?)^```", guide, re.S | re.M):
        file = home / name
        before = file.read_text() if file.exists() else ""
        is_catalogue = GAUGES in before
        file.write_text(before.replace(GAUGES, GAUGES + code) if is_catalogue else before + code)


def test_its_two_metrics_work_everywhere(tmp_path):
    shutil.copytree(ROOT / "streameval", tmp_path / "streameval")
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    follow_the_guide(tmp_path)
    random = np.random.default_rng(0)
    (truth, prediction), score = random.integers(0, 2, (2, 50)), random.random(50)
    rows = zip(truth.tolist(), prediction.tolist(), score.tolist(), strict=True)
    events = [{"true": t, "pred": p, "p": s, "region": "eu"} for t, p, s in rows]
    command = [sys.executable, "-c", PROGRAM, json.dumps(events)]
    jaccard, error = map(float, subprocess.check_output(command, cwd=tmp_path).split())
    assert jaccard == pytest.approx(metrics.jaccard_score(truth, prediction, average="macro"))
    assert error == pytest.approx(metrics.mean_absolute_error(truth, score))
