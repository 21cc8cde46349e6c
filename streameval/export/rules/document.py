"""Writes all alert rules as a rule file, or as a resource for the Prometheus Operator."""

import re
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from streameval.counts.windows.calendar import HOUR
from streameval.counts.windows.span import format_duration
from streameval.export.rules.incident import incident_rules
from streameval.export.rules.promql import Rule, RuleScope, string, while_serving
from streameval.export.rules.quality import drift_rules, worse_rule
from streameval.export.rules.targets import Targets, target_rules

Groups = Mapping[str, Sequence[Rule]]
_HEADER = "# Made by `streameval rules`. The runbook is docs/alerts.md.\n"
#: Finds a metric's name in PromQL, and its label matchers if it has any.
_SERIES = re.compile(r"streameval_(\w+)(?:\{(.*?)\})?")


def rule_groups(
    scope: RuleScope, targets: Targets, checkpoint_seconds: int, label_gap: int | None
) -> Groups:
    """Make all rules. Without a `label_gap`, the labels' rhythm tells when they have stopped."""
    others = [*target_rules(scope, targets), worse_rule(scope)]
    quality = [*drift_rules(scope), *(while_serving(scope, rule) for rule in others)]
    return {
        # A group's rules run in order, so the last ones see the alerts of the same evaluation.
        "quality": [*quality, *incident_rules(scope)],
        "pipeline": list(_pipeline_rules(scope, checkpoint_seconds, label_gap)),
    }


def _pipeline_rules(
    scope: RuleScope, checkpoint_seconds: int, label_gap: int | None
) -> Iterator[Rule]:
    text = files(__package__).joinpath("pipeline.yaml").read_text("utf-8")
    text = text.replace("<stale_seconds>", str(max(300, 2 * checkpoint_seconds)))
    for entry in yaml.safe_load(text.replace("<gap>", format_duration(label_gap or HOUR))):
        if (by_rhythm := entry.pop("expr_by_rhythm", None)) and label_gap is None:
            entry["expr"] = by_rhythm
        expr = _SERIES.sub(lambda match: scope.series(*filter(None, match.groups())), entry["expr"])
        skips_stopped = entry.pop("skips_stopped_versions", False)
        rule = Rule(**entry | {"expr": expr.replace("<up>", scope.up)})
        yield while_serving(scope, rule) if skips_stopped else rule


def rule_file(
    groups: Groups, name: str, labels: Mapping[str, str], runbook_url: str | None, as_resource: bool
) -> str:
    """Write the rules as YAML. `name` prefixes each group's name, and every alert gets `labels`."""
    document: dict[str, Any] = {"groups": []}
    for group, rules in groups.items():
        entries = [_entry(rule, labels, runbook_url) for rule in rules]
        document["groups"].append({"name": f"{name}-{group}", "rules": entries})
    if as_resource:
        document = {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": name, "labels": {"app.kubernetes.io/name": "streameval"}},
            "spec": document,
        }
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=90)
    return _HEADER + text


def _entry(rule: Rule, labels: Mapping[str, str], runbook_url: str | None) -> dict[str, Any]:
    # Receivers draw `runbook_url` as a link, so a bare path goes under another name.
    key, page = ("runbook_url", runbook_url) if runbook_url else ("runbook", "docs/alerts.md")
    return {
        "alert": rule.name,
        "expr": rule.expr,
        **({"for": format_duration(rule.wait)} if rule.wait else {}),
        **({"keep_firing_for": format_duration(rule.hold)} if rule.hold else {}),
        "labels": {"severity": rule.severity, **{k: _literal(v) for k, v in labels.items()}},
        "annotations": {"summary": rule.summary, key: f"{page}#{rule.name.lower()}"},
    }


def _literal(text: str) -> str:
    """Escape a label's value, since Prometheus runs it as a template."""
    return f"{{{{ {string(text)} }}}}" if "{{" in text else text


class _Dumper(yaml.SafeDumper):
    """Writes expressions and templates as blocks, which need no escapes."""


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else ">" if "{{" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)
