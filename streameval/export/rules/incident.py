"""The alert `StreamevalIncident`, which stands for all the alerts about one model's quality.

Those may begin in any order, so no ranking among them could keep the later ones from notifying.
This one begins with the first of them and ends after the last, and Alertmanager mutes them for it.
"""

from collections.abc import Iterator

from streameval.export.next_steps import INCIDENT_ALERTS
from streameval.export.rules import promql
from streameval.export.rules.promql import SERVICE, Rule, RuleScope, page_link, per_result

#: A shift often comes just before the mistakes that page, so a warning waits this long for them.
#: The critical alert is held as long, so that a warning which outlasts it takes over without a gap.
_WARNING_WAIT = 600
#: The alert outlasts an incident's series by 40 minutes, and its summary must not go blank.
_LOOK_BACK = "45m"


def incident_rules(scope: RuleScope) -> Iterator[Rule]:
    def firing(severity: str) -> str:
        matchers = ", ".join([*scope.matchers, f'alertstate="firing", severity="{severity}"'])
        alerts = f'ALERTS{{alertname=~"{INCIDENT_ALERTS}", {matchers}}}'
        return f"max by ({SERVICE}, model) ({alerts})"

    name, critical, summary = "StreamevalIncident", firing("critical"), _summary(scope)
    warning = f"{firing('warning')}\nunless\n{critical}"
    yield Rule(name, "warning", warning, summary, wait=_WARNING_WAIT)
    yield Rule(name, "critical", critical, summary, hold=_WARNING_WAIT)


def _summary(scope: RuleScope) -> str:
    info = promql.series("incident_info", "%s")
    newest = f"topk(1, {info} or 0 * last_over_time({info}[{_LOOK_BACK}]))"

    def number(name: str, text: str) -> str:
        """All numbers are of the replica that the finding is from."""
        query = f"floor(0.5 + last_over_time({promql.series(name, '%s')}[{_LOOK_BACK}]))"
        return per_result(query, text, '(printf "%s,instance=%+q" $own .Labels.instance)')

    whole = '{{ printf "%.0f" .Value }}'
    finding = (
        " {{ .Labels.finding }}:"
        + number("incident_observed_events", f" {whole}")
        + number("incident_events", f" of {whole},")
        + number("incident_expected_events", f" where the baseline expects {whole}.")
        + number("incident_start_timestamp_seconds", " It began at {{ humanizeTimestamp .Value }}.")
    )
    targets = 'ALERTS{%s, alertstate="firing", alertname=~"Streameval.*BelowTarget"}'
    missed = (
        ' {{ reReplaceAll "^Streameval|BelowTarget$" "" .Labels.alertname }}'
        '{{ with .Labels.class }} of "{{ . }}"{{ end }}'
        " is below its target of {{ .Labels.target }}."
    )
    return (
        promql.bind("model")
        + 'Model "{{ $labels.model }}" has an incident.'
        + per_result(newest, finding)
        + per_result(f"topk by (alertname) (3, {targets})", missed)
        + page_link(scope, promql.own_latest("model_state"))
        + per_result(newest, '{{ with .Labels.command }}{{ "\\n" }}{{ . }}{{ end }}')
    )
