"""The open incidents: how many there are, what they found, and the command that explains each."""

from grafana_foundation_sdk.builders import table

from deploy.grafana.panels import properties
from deploy.grafana.queries import gauge
from deploy.grafana.tables import AGO, SHARE, Column, joined


def count(*matchers: str) -> str:
    """Count each model's open incidents. A model that is not reported now has no count."""
    started = gauge("incident_start_timestamp_seconds", *matchers)
    return f"count by (model) ({started}) or 0 * {gauge('evaluated_events_total', *matchers)}"


def findings(*matchers: str) -> table.Panel:
    events = gauge("incident_events", *matchers)
    shares = {
        heading: (f"{gauge(f'incident_{name}_events', *matchers)} / {events}", SHARE)
        for heading, name in (("Observed", "observed"), ("Baseline", "expected"))
    }
    text = (
        "Each incident's first finding. Observed is the share of the finding's events that were "
        "wrong, or that had the shifted output, and Baseline is that share before the incident."
    )
    return _table("Open incidents", text, "finding", shares, matchers)


def commands(*matchers: str) -> table.Panel:
    text = "This command reads the incident's events again, and says what sets them apart."
    return _table("Run this to find the cause", text, "command", {}, matchers)


def _table(
    title: str, text: str, label: str, more: dict[str, Column], matchers: tuple[str, ...]
) -> table.Panel:
    """Make a table with a row for each open incident, which has the text in `label`."""
    rows = gauge("incident_info", *matchers, by=f"model, {label}")
    began = f"1000 * {gauge('incident_start_timestamp_seconds', *matchers)}"
    columns = {
        heading: (f"{rows} * on (model) group_left () ({query})", {**style, "custom.width": 130})
        for heading, (query, style) in {"Began": (began, AGO), **more}.items()
    }
    return (
        joined(title, text, {"model": "Model", label: label.capitalize()}, columns)
        .height(4 if matchers else 7)
        .no_value("No open incident")
        .override_by_name("Model", properties({"custom.width": 160}))
        .override_by_name(label.capitalize(), properties({"custom.wrapText": True}))
    )
