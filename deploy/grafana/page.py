"""What the dashboards share: variables, links, layout and the JSON form."""

import json
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as parts

from deploy.grafana.panels import SOURCE, Panel
from deploy.grafana.queries import gauge, series

_VIEWS = ("fleet", "model", "pipeline")
#: The headings of the open rows, with which every dashboard begins.
QUESTIONS = ("Is something wrong?", "What, and since when?", "What should I do?")


def uid(view: str) -> str:
    return f"streameval-{view}"


def _label_variable(label: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({series('window_events')}, {label})")
        .refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(parts.VariableSort.ALPHABETICAL_ASC)
        .allow_custom_value(False)
    )


def model_variable() -> dashboard.QueryVariable:
    # A backtick is the one character that would end the raw string in queries.MODEL.
    return _label_variable("model").regex("/^([^`]*)$/")


def window_variable() -> dashboard.QueryVariable:
    return _label_variable("window").current(parts.VariableOption(text="5m", value="5m"))


def incident_regions(*matchers: str) -> dashboard.AnnotationQuery:
    """Grafana shades the times at which a series is above 0."""
    return (
        dashboard.AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .icon_color("red")
        .expr(gauge("incident_info", *matchers, by="model, finding"))
        .step("5s")
        .title_format("Incident of {{model}}")
        .text_format("{{finding}}")
    )


def page(
    view: str,
    text: str,
    answers: Sequence[Sequence[Panel]],
    details: Mapping[str, Sequence[Panel]],
    variables: Sequence[dashboard.QueryVariable] = (),
    annotations: Sequence[dashboard.AnnotationQuery] = (),
) -> str:
    """Write a dashboard: the panels that answer each question, then `details` in collapsed rows.

    Panels fill lines that are 24 wide, in order.
    """
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    board = (
        dashboard.Dashboard(f"streameval: {view}")
        .uid(uid(view))
        .description(text)
        .tags(["streameval"])
        .time("now-30m", "now")
        .refresh("30s")
        .tooltip(parts.DashboardCursorSync.CROSSHAIR)
        .variables([source, *variables])
        .annotations(list(annotations))
    )
    for other in _VIEWS:
        if other != view:
            link = dashboard.DashboardLink(other.capitalize()).url(f"/d/{uid(other)}")
            board.link(link.icon("dashboard").include_vars(True).keep_time(True))
    ids = count(1)
    for heading, panels in [*zip(QUESTIONS, answers, strict=True), *details.items()]:
        board.with_row(dashboard.Row(heading).id(next(ids)))
        for panel in panels:
            board.with_panel(panel.id(next(ids)))
    document = json.loads(json.dumps(board.build(), cls=JSONEncoder), object_hook=_in_sight)
    document["panels"] = _collapsed(document["panels"])
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def _collapsed(panels: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Move the panels of each row of details into that row, which is how Grafana collapses it."""
    shown: list[dict[str, Any]] = []
    for panel in panels:
        if panel["type"] == "row":
            shown.append(panel | {"collapsed": panel["title"] not in QUESTIONS, "panels": []})
        else:
            (shown[-1]["panels"] if shown[-1].get("collapsed") else shown).append(panel)
    return shown


def _in_sight(part: dict[str, object]) -> dict[str, object]:
    """The SDK tucks every link and annotation switch into a menu, and has no way to say no."""
    return {key: value for key, value in part.items() if value != "inControlsMenu"}
