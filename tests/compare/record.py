"""Runs under the commit that is compared: command lines from standard input, and the Python API.

It imports nothing of the tests, since that commit has its own. It prints the outputs as JSON.
"""

import json
import pickle
import runpy
import sys
import time

import numpy as np
from click.testing import CliRunner
from prometheus_client import CollectorRegistry, generate_latest


def command(arguments):
    sys.argv = ["streameval", *arguments]
    with CliRunner().isolation() as streams:
        try:
            runpy.run_module("streameval", run_name="__main__")
        except SystemExit as ending:
            code = ending.code
        sys.stdout.flush()
        stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
    return {"exit code": code, "stdout": stdout, "stderr": stderr}


def evaluators():
    from streameval import Evaluator  # only now, since it takes hold of the clock

    random = np.random.default_rng(0)
    truths = random.integers(3, size=3000)
    errors = random.random(3000) < np.where(np.arange(3000) < 2000, 0.1, 0.5)
    predictions = (truths + errors) % 3
    scores = np.eye(3)[predictions] * 0.4 + random.dirichlet([9, 9, 9], 3000) * 0.6
    more = {"time": time.time() - 3000 + np.arange(3000), "segments": {"shop": truths % 2}}
    usual = {"segments": "shop", "baseline_events": 1500, "windows": ["5m", 100]}

    scored = Evaluator(**usual, costs={0: {1: 5}})
    scored.update_many(truths, predictions, score=scores, weight=1 + truths, value=truths, **more)
    scored.add_predictions(predictions, score=scores, **more)
    yield "scored", scored
    yield "added", scored + pickle.loads(pickle.dumps(scored))
    single = Evaluator(**usual)
    for truth, prediction in zip([*truths[:200], None], [*predictions[:200], 1], strict=True):
        single.update(truth, prediction, challenger=truth, segments={"shop": "a"})
    yield "one by one", single
    canary = Evaluator(**usual, champion="0")
    canary.update_many(truths, predictions, version=np.arange(3000) % 2, **more)
    canary.update_many(truths[:99], predictions[:99], segments={"shop": "a"})
    yield "versions", canary
    tags = Evaluator(**usual, multi_label=True)
    tags.update_many(np.eye(3, dtype=int)[truths], np.eye(3, dtype=int)[predictions], **more)
    yield "tags", tags


def described(evaluator):
    registry = CollectorRegistry()
    registry.register(evaluator)
    report, by_shop = evaluator.report(), evaluator.segment_reports("shop")
    return {
        "reports": [evaluator.report(window).to_dict() for window in ("5m", 100, "all")],
        "segments": {value: each.to_dict() for value, each in by_shop.items()},
        "alarms": repr([evaluator.alarms, evaluator.shifts, evaluator.comparison]),
        "rejected": evaluator.rejected,
        "attributes": [name for name in dir(report) if not name.startswith("_")],
        "notebook": report._repr_html_(),
        "frame": report.to_frame().to_csv(),
        "gauges": generate_latest(registry).decode(),
    }


if __name__ == "__main__":
    now = float(sys.argv[1])
    time.time = lambda: now
    outputs = {name: command(line) for name, line in json.load(sys.stdin).items()}
    if "--python" in sys.orig_argv:
        outputs |= {f"Python, {name}": described(each) for name, each in evaluators()}
    print(json.dumps(outputs))
