"""All the rules, as a rule file or as a PrometheusRule."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import yaml

from streameval.counts.windows.span import format_duration
from streameval.export.rules.drift import drift_rules
from streameval.export.rules.flow import flow_rules
from streameval.export.rules.join import join_rules
from streameval.export.rules.promql import Scope, string
from streameval.export.rules.releases import while_serving, worse_rule
from streameval.export.rules.rule import Rule
from streameval.export.rules.service import service_rules
from streameval.export.rules.targets import Targets, target_rules

Groups = Mapping[str, Sequence[Rule]]
_HEADER = "# Made by `streameval rules`. The runbook is docs/alerts.md.\n"


class Owner(NamedTuple):
    """What tells one team's rules from another's."""

    name: str
    labels: Mapping[str, str]
    runbook_url: str | None


def rule_groups(scope: Scope, targets: Targets, checkpoint_seconds: int, label_gap: int) -> Groups:
    quality = [*drift_rules(scope), *target_rules(scope, targets), worse_rule(scope)]
    return {
        "quality": [while_serving(scope, rule) for rule in quality],
        "pipeline": [
            *service_rules(scope, checkpoint_seconds),
            *flow_rules(scope),
            *join_rules(scope, label_gap),
        ],
    }


def rule_file(groups: Groups, owner: Owner) -> str:
    return _dump(_spec(groups, owner))


def prometheus_rule(groups: Groups, owner: Owner) -> str:
    return _dump(
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": owner.name, "labels": {"app.kubernetes.io/name": "streameval"}},
            "spec": _spec(groups, owner),
        }
    )


def _spec(groups: Groups, owner: Owner) -> dict[str, Any]:
    return {
        "groups": [
            {"name": f"{owner.name}-{name}", "rules": [_entry(rule, owner) for rule in rules]}
            for name, rules in groups.items()
        ]
    }


def _entry(rule: Rule, owner: Owner) -> dict[str, Any]:
    runbook_url, labels = owner.runbook_url, {k: _literal(v) for k, v in owner.labels.items()}
    # Receivers draw `runbook_url` as a link, so a bare path goes under another name.
    key, page = ("runbook_url", runbook_url) if runbook_url else ("runbook", "docs/alerts.md")
    return {
        "alert": rule.name,
        "expr": rule.expr,
        **({"for": format_duration(rule.wait)} if rule.wait else {}),
        **({"keep_firing_for": format_duration(rule.hold)} if rule.hold else {}),
        "labels": {"severity": rule.severity, **labels},
        "annotations": {"summary": rule.summary, key: f"{page}#{rule.name.lower()}"},
    }


def _literal(text: str) -> str:
    """Prometheus runs a label's value as a template."""
    return f"{{{{ {string(text)} }}}}" if "{{" in text else text


class _Dumper(yaml.SafeDumper):
    """Writes expressions and templates as blocks, which need no escapes."""


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text else ">" if "{{" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _text)


def _dump(document: Mapping[str, Any]) -> str:
    return _HEADER + yaml.dump(
        document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=90
    )
