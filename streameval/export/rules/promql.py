"""An alert rule, and helpers that write the PromQL of its condition and of its summary."""

import json
from dataclasses import dataclass, replace
from typing import Literal

from streameval.export.catalogue import CATALOGUE, PREFIX

DEFAULT_JOB = ".*streameval.*"
#: Replicas of one service share these labels. Alerts drop the labels that tell them apart.
SERVICE = "namespace, job"


@dataclass(frozen=True)
class Rule:
    """An alert. `wait` is Prometheus's `for`, and `hold` its `keep_firing_for` (seconds)."""

    #: The name is also the heading of the rule's section in the runbook, docs/alerts.md.
    name: str
    severity: Literal["critical", "warning"]
    expr: str
    #: A Go template. Users' text reaches it only through labels, so that text is never executed.
    summary: str
    wait: int = 0
    hold: int = 0


def string(text: str) -> str:
    r"""Write a string literal.

    >>> print(string('a "b"\n'))
    "a \"b\"\n"
    """
    # JSON leaves some line breaks as they are, and YAML readers would fold them.
    return "".join(
        char if char.isprintable() else f"\\U{ord(char):08x}"
        for char in json.dumps(text, ensure_ascii=False)
    )


def escaped(text: str) -> str:
    r"""Write a regular expression that matches exactly this text.

    >>> print(escaped("a-b.c"))
    a-b\x{2e}c
    """
    return "".join(
        c if c.isascii() and (c.isalnum() or c in "_-") else f"\\x{{{ord(c):x}}}" for c in text
    )


def matcher(label: str, value: str, *, equal: bool = True) -> str:
    """Write a label matcher for exactly this value, or for all other values."""
    if "\ufffd" in value:
        # Prometheus prints a rule and parses it again, and then takes U+FFFD for broken UTF-8.
        pattern = escaped(value)
        return label + ("=~" if equal else "!~") + string(pattern)
    return label + ("=" if equal else "!=") + string(value)


def series(name: str, *matchers: str) -> str:
    """Write a selector. It raises `KeyError` for a metric that is not exported."""
    return PREFIX + CATALOGUE[name].name + (f"{{{', '.join(matchers)}}}" if matchers else "")


def own_latest(name: str, *matchers: str) -> str:
    """Select, within a query of `per_result`, the last value of the alert's own series."""
    return latest(series(name, "%s", *matchers))


def latest(selector: str) -> str:
    """Select a series' last value, so that a failed scrape or a restart doesn't end an alert."""
    return f"last_over_time({selector}[5m])"


@dataclass(frozen=True)
class RuleScope:
    """The scrape jobs that the rules watch."""

    job: str = DEFAULT_JOB
    #: Alerts link to the service's page here. By default, they link to the scraped address.
    page_url: str | None = None

    @property
    def up(self) -> str:
        return f"up{{job=~{string(self.job)}}}"

    @property
    def matchers(self) -> list[str]:
        # Only `up` needs the default job pattern. Other series match any job, whatever its name.
        return [] if self.job == DEFAULT_JOB else [f"job=~{string(self.job)}"]

    def series(self, name: str, *matchers: str) -> str:
        return series(name, *self.matchers, *matchers)


def while_serving(scope: RuleScope, rule: Rule) -> Rule:
    """Silence a rule for a version that was replaced or rolled back, but keeps its state."""
    stopped = f"max by ({SERVICE}, model) ({latest(scope.series('version_serving'))}) == 0"
    return replace(rule, expr=f"(\n{rule.expr}\n)\nunless on ({SERVICE}, model) {stopped}")


def bind(*labels: str) -> str:
    """Start a summary by setting `$own` to matchers for the alert's service and these labels."""
    names = [*SERVICE.split(", "), *labels]
    matchers = ",".join(f"{name}=%+q" for name in names)
    values = " ".join(f"$labels.{name}" for name in names)
    return f'{{{{ $own := printf "{matchers}" {values} }}}}'


def per_result(query: str, text: str, matchers: str = "$own") -> str:
    """Write a template that shows `text` for each result of `query`, whose `%s` is `matchers`."""
    pattern = query.replace("%s", "%[1]s")
    return f"{{{{ range query (printf `{pattern}` {matchers}) }}}}{text}{{{{ end }}}}"


def page_link(scope: RuleScope, replicas: str) -> str:
    """Write a link to the model's page: at the address given, or else at one of the `replicas`."""
    model = "#model={{ urlquery $labels.model }}"
    if scope.page_url:
        return f" See {scope.page_url}{model}"
    given = latest(series("page_info", "%[2]s"))
    # Nobody outside a Kubernetes cluster reaches a pod's address.
    scraped = (
        "{{ if .Labels.pod }} After kubectl port-forward -n {{ $labels.namespace }}"
        ' {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance }},'
        " see http://localhost:8464/{{ else }} See http://{{ .Labels.instance }}/{{ end }}"
    )
    return per_result(
        f"topk(1, 2 * max by (url) ({given}) or max by (instance, pod) ({replicas}))",
        "{{ if .Labels.url }} See {{ .Labels.url }}{{ else }}" + scraped + "{{ end }}" + model,
        '$own (printf "namespace=%+q,job=%+q" $labels.namespace $labels.job)',
    )
