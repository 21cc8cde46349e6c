"""The rule for a join."""

from streameval.counts.windows.span import format_duration
from streameval.export.rules.promql import SERVICE, Scope
from streameval.export.rules.rule import Rule


def join_rules(scope: Scope, gap_seconds: int) -> list[Rule]:
    gap = format_duration(gap_seconds)
    matches, made = (scope.series(f"join_{name}_total") for name in ("matches", "predictions"))
    # The offset keeps a service that is younger than the gap from alerting.
    expr = f"""\
max by ({SERVICE}, model) (increase({matches}[{gap}])) == 0
and max by ({SERVICE}, model) (increase({made}[{gap}])) > 0
and max by ({SERVICE}, model) (last_over_time({made}[{gap}] offset {gap}))"""
    summary = (
        f'Model "{{{{ $labels.model }}}}" makes predictions, but none has got a label for {gap}.'
    )
    return [Rule("StreamevalLabelsNotJoining", "warning", expr, summary, wait=300)]
