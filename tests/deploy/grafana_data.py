"""Grafana's own code for tables, from npm. It is installed into .cache on first use."""

import json
import os
import subprocess
from pathlib import Path

from tests.golden import ROOT

VERSION = "12.2.0"
_HOME = ROOT / ".cache" / f"grafana-data-{VERSION}"
_PACKAGES = [f"@grafana/data@{VERSION}", "jsdom@26", "react@18", "react-dom@18"]


def install():
    done = _HOME / ".installed"
    if not done.exists():
        _HOME.mkdir(parents=True, exist_ok=True)
        flags = ["--prefix", _HOME, "--no-package-lock", "--ignore-scripts", "--no-audit"]
        subprocess.run(["npm", "install", *flags, *_PACKAGES], check=True)
        done.touch()


def columns(panel, answers, theme="dark"):
    """The cells under each heading, given the (labels, value) of each query by its refId."""
    texts = {ref: [(labels, str(value)) for labels, value in rows] for ref, rows in answers.items()}
    done = subprocess.run(
        ["node", Path(__file__).with_name("panel.cjs")],
        input=json.dumps({"panel": panel, "answers": texts, "theme": theme}),
        env={**os.environ, "NODE_PATH": str(_HOME / "node_modules")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    (table,) = json.loads(done.stdout)
    return dict(table)
