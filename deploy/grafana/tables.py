"""Tables of instant queries.

A table's first query is never shown: it lists the rows, with labels to sort them by. That list is
sorted, and merging the other queries into it keeps its order.
"""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard, prometheus, table
from grafana_foundation_sdk.models import dashboard as parts
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.grafana import order
from deploy.grafana.panels import POINTS, RATIO, colors, described, properties, target, undefined

Style = Mapping[str, object]
#: A query, and its style.
Column = tuple[str, Style]

_ROW_LIST = "Order"


def _filled(*mappings: parts.ValueMap) -> Style:
    """The value's colour becomes the cell's background, so a missing value must have none."""
    return {
        "custom.cellOptions": {"type": "color-background", "mode": "basic"},
        "mappings": [*mappings, undefined("transparent")],
    }


def word_map(words: Mapping[int, tuple[str, str]]) -> parts.ValueMap:
    """Gives each number a text and a colour."""
    results = {
        str(number): parts.ValueMappingResult(text=text, color=color)
        for number, (text, color) in words.items()
    }
    return parts.ValueMap(options=results)


def worded(words: Mapping[int, tuple[str, str]]) -> Style:
    """Shows each number as a text on a colour."""
    return _filled(word_map(words))


#: Styles of columns.
SHARE: Style = {"unit": RATIO, "decimals": 1}
SCORE: Style = {"decimals": 3}
COUNT: Style = {"unit": "locale", "decimals": 0}
CHANGE: Style = {"unit": POINTS, "decimals": 1}
AGO: Style = {"unit": "dateTimeFromNow"}
#: A count that is red unless it is 0.
FLAGGED: Style = {**COUNT, **_filled(), "thresholds": colors("transparent", {1: "red"}).build()}


def _rows(ref: str, query: str) -> prometheus.Dataquery:
    return target(ref, query).instant().format(PromQueryFormat.TABLE)


def _value_field(ref: str) -> str:
    """The data source's name for a query's numbers, in a panel that has several queries."""
    return f"Value #{ref}"


def _transform(panel: table.Panel, name: str, **options: object) -> None:
    panel.with_transformation(parts.DataTransformerConfig(id_val=name, options=options))


def _list_rows(panel: table.Panel, query: str, label: str, first: Sequence[str] = ()) -> None:
    """Orders the query's rows by the fields `first`, and then naturally by `label`."""
    panel.with_target(_rows(_ROW_LIST, order.with_keys(query, label)))
    numbers = [{"targetField": key, "destinationType": "number"} for key in order.NUMERIC_KEYS]
    _transform(panel, "convertFieldType", conversions=numbers)
    # The transformation reads only one field. It is stable, so the one that decides goes last.
    for field in reversed([*first, *order.KEYS, label]):
        _transform(panel, "sortBy", sort=[{"field": field}])


def _add_columns(
    panel: table.Panel, labels: Mapping[str, str], columns: Mapping[str, Column]
) -> None:
    headings = dict(labels)
    for index, (heading, (query, style)) in enumerate(columns.items()):
        ref = chr(ord("A") + index)
        headings[_value_field(ref)] = heading
        panel.with_target(_rows(ref, query)).override_by_name(heading, properties(style))
    _transform(panel, "merge")
    _transform(
        panel,
        "organize",
        excludeByName=dict.fromkeys(["Time", _value_field(_ROW_LIST), *order.KEYS], True),
        indexByName={name: index for index, name in enumerate(headings)},
        renameByName=headings,
    )


def joined(
    title: str, text: str, labels: Mapping[str, str], columns: Mapping[str, Column], width: int = 24
) -> table.Panel:
    """A row for each value of the labels, which `labels` gives headings. The last is natural."""
    panel = described(table.Panel(), title, text, width, 8).min_width(80)
    *groups, name = labels
    every_row = " or ".join(f"({query})" for query, _ in columns.values())
    _list_rows(panel, every_row, name, groups)
    _add_columns(panel, labels, columns)
    return panel


def ranked(
    title: str, text: str, labels: Mapping[str, str], columns: Mapping[str, Column], ties: str
) -> table.Panel:
    """Like `joined`, with the first column's highest value on top.

    Ties go to the lowest value of the query `ties`, and then by the first label.
    """
    panel = described(table.Panel(), title, text, 24, 14).min_width(80)
    _list_rows(panel, ties, next(iter(labels)), [_value_field(_ROW_LIST)])
    _add_columns(panel, labels, columns)
    _transform(panel, "sortBy", sort=[{"field": next(iter(columns)), "desc": True}])
    return panel


def matrix(title: str, text: str, query: str, style: Style) -> table.Panel:
    """Rows are the label true_class, and columns predicted_class."""
    panel = described(table.Panel(), title, text, 12, 9).min_width(60)
    # Rows and columns each come in the order in which they are first met. With the diagonal listed
    # first that is the same order, even for names that Grafana can't tell apart, as "a" and "A".
    classes = f"group by (true_class) ({query})"
    _list_rows(panel, f'label_join({classes}, "predicted_class", "", "true_class")', "true_class")
    panel.with_target(_rows("A", query))
    _transform(panel, "merge")
    _transform(
        panel,
        "groupingToMatrix",
        rowField="true_class",
        columnField="predicted_class",
        valueField=_value_field("A"),
        emptyValue="null",
    )
    shades = dashboard.FieldColor().mode(parts.FieldColorModeId.CONTINUOUS_BLUES).build()
    cells = {**style, **_filled(), "color": shades, "min": 0}
    return panel.override_by_field_type("number", properties(cells))
