"""What a person can paste or open after an alert: a command, lines of TOML, and a link.

A model's or a tag's name may be any text, so each is quoted for the place that it goes to.
"""

import json
import math
import shlex
import urllib.parse
from datetime import UTC, datetime

from streameval.drift.incident import Incident
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.snapshot import Snapshot

#: The alerts that the alert `StreamevalIncident` stands for, as a regular expression.
INCIDENT_ALERTS = "Streameval(DriftDetected|SegmentDrift|OutputFrozen|OutputShifted|.*BelowTarget)"


def explain_command(snapshot: Snapshot, model: str, incident: Incident) -> str | None:
    """Write the command that searches an incident's events for its cause, if they can be read."""
    if not snapshot.explain_flags:
        return None
    since, until = incident.time_to_explain()
    words = [*snapshot.explain_flags, "--model", model, "--since", _iso(math.floor(since))]
    words += ["--until", _iso(math.ceil(until))] if until < math.inf else []
    return shlex.join(["streameval", "explain", *words])


def accepting_lines(model: str, drift: DriftSnapshot, now: float) -> str:
    """Write the config file's lines that give a model a tag which it hasn't had."""
    tag = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%d}"
    while tag in (drift.tag, *drift.earlier_tags):
        tag += "+"
    return f"[models.{toml_string(model)}]\nbaseline-tag = {toml_string(tag)}"


def toml_string(text: str) -> str:
    """Quote text for TOML, which has JSON's escapes and needs one more."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def silence_link(alertmanager_url: str, model: str) -> str:
    """Link to Alertmanager's form for a new silence, filled in for a model's incident."""
    name = model.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    matchers = f'{{alertname=~"StreamevalIncident|{INCIDENT_ALERTS}",model="{name}"}}'
    query = urllib.parse.quote(matchers, safe="")
    return f"{alertmanager_url.rstrip('/')}/#/silences/new?filter={query}"


def _iso(time: int) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"
