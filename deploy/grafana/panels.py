"""Stats and graphs. Each takes a title, a description and its queries."""

from collections.abc import Mapping
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import text as markdown
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as parts

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
RATIO = "percentunit"
#: The unit of a difference of rates, whose query multiplies it by 100.
POINTS = "suffix:points"

Panel = stat.Panel | table.Panel | timeseries.Panel | markdown.Panel
_Kind = TypeVar("_Kind", stat.Panel, table.Panel, timeseries.Panel)


def undefined(color: str) -> parts.SpecialValueMap:
    """A ratio of no events is NaN, which must look neither good nor bad."""
    return parts.SpecialValueMap(
        options=parts.DashboardSpecialValueMapOptions(
            match=parts.SpecialValueMatch.NULL_AND_NAN,
            result=parts.ValueMappingResult(text="n/a", color=color),
        )
    )


def target(ref: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref).datasource(SOURCE).expr(query)


def described(panel: _Kind, title: str, text: str, width: int, height: int) -> _Kind:
    panel.title(title).description(text).span(width).height(height)
    return panel.datasource(SOURCE).mappings([undefined("text")])


def properties(values: Mapping[str, object]) -> list[parts.DynamicConfigValue]:
    return [parts.DynamicConfigValue(name, value) for name, value in values.items()]


def colors(first: str, above: Mapping[float, str] | None = None) -> dashboard.ThresholdsConfig:
    steps = [parts.Threshold(None, first)]
    steps += [parts.Threshold(value, color) for value, color in (above or {}).items()]
    return dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(steps)


def advice(*steps: str) -> markdown.Panel:
    """A list of what to do, in Markdown."""
    return markdown.Panel().span(24).height(5).content("\n".join(f"- {step}" for step in steps))


def number(title: str, text: str, query: str, unit: str = "short", width: int = 4) -> stat.Panel:
    """The value now. An instant query, so that an old value never stands in for a missing one."""
    return (
        described(stat.Panel(), title, text, width, 4)
        .with_target(target("A", query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .thresholds(colors("text"))
        .unit(unit)
    )


def graph(
    title: str, text: str, lines: Mapping[str, str], unit: str = "short", width: int = 12
) -> timeseries.Panel:
    """`lines` has a query for each legend."""
    legend = common.VizLegendOptions().show_legend(True).placement(kinds.LegendPlacement.BOTTOM)
    panel = (
        described(timeseries.Panel(), title, text, width, 8)
        .legend(legend.display_mode(kinds.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .show_points(kinds.VisibilityMode.NEVER)
        .unit(unit)
    )
    if unit in (RATIO, POINTS):
        panel.decimals(1)
    for index, (name, query) in enumerate(lines.items()):
        panel.with_target(target(chr(ord("A") + index), query).range().legend_format(name))
    return panel


def estimate(
    title: str, text: str, lines: Mapping[str, str], unit: str, width: int
) -> timeseries.Panel:
    """A graph that draws the line "baseline" dashed, and a band from "lower" to "upper"."""
    blue = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    edge = {**blue, "custom.lineWidth": 0}
    styles: dict[str, Mapping[str, object]] = {
        "measured": {**blue, "custom.lineWidth": 2},
        "lower": edge,
        "upper": {**edge, "custom.fillBelowTo": "lower", "custom.fillOpacity": 20},
        "baseline": {
            "color": {"mode": "fixed", "fixedColor": "orange"},
            "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
        },
    }
    panel = graph(title, text, lines, unit, width)
    for name in lines:
        panel.override_by_name(name, properties(styles[name]))
    return panel


def evidence(text: str, lines: Mapping[str, str]) -> timeseries.Panel:
    """Drift scores, under the line at which an alarm starts."""
    style = common.GraphThresholdsStyleConfig().mode(kinds.GraphThresholdsStyleMode.DASHED)
    panel = graph("Drift score", f"{text} An alarm starts at 1.", lines).min(0).axis_soft_max(1.2)
    return panel.thresholds(colors("transparent", {1: "red"})).thresholds_style(style)
