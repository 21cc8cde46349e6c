"""The dashboards as Grafana gets them."""

import json

from deploy.grafana import dashboards

BOARDS = {path.stem: json.loads(text) for path, text in dashboards().items()}


def filled(query, model="pets", window="5m"):
    """What Grafana sends. Any other use of a variable is left, and is then a syntax error."""
    values = {
        "$window": window,
        "$__rate_interval": "1m",
        "$__range": "30m",
        "${model:raw}": model,
    }
    for variable, value in values.items():
        query = query.replace(variable, value)
    return query


def panels(board):
    """All panels, as when every row is opened."""
    return [each for panel in board["panels"] for each in (panel, *panel.get("panels", ()))]


def tables(view):
    """By title."""
    return {panel["title"]: panel for panel in panels(BOARDS[view]) if panel["type"] == "table"}


def styles(panel):
    """The properties of each override, by the name or the type of the columns that get them."""
    return {
        override["matcher"]["options"]: {
            each["id"]: each["value"] for each in override["properties"]
        }
        for override in panel["fieldConfig"]["overrides"]
    }


def column_query(panel, heading):
    (organize,) = (step for step in panel["transformations"] if step["id"] == "organize")
    headings = organize["options"]["renameByName"]
    (target,) = (
        query for query in panel["targets"] if headings.get(f"Value #{query['refId']}") == heading
    )
    return target["expr"]
