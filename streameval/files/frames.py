"""Tables that are one JSON document, as pandas' `to_json` writes them in each orient."""

from collections.abc import Iterator
from typing import Any

from streameval.decode.fields import Fields

Rows = Iterator[dict[str, Any]]
#: Shorter lists are read as one message's, which notices if they are sets of tags.
_LONG = 1000


def rows_of(document: Any, fields: Fields) -> Rows | None:
    """None if it is no such table. `records` needs nothing of this."""
    if isinstance(document, list):
        if not all(isinstance(row, list) for row in document):
            return None
        return ({str(place): cell for place, cell in enumerate(row)} for row in document)
    if not isinstance(document, dict) or not document:
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(data, list) and isinstance(names, list):
        is_whole = all(isinstance(row, list) and len(row) == len(names) for row in data)
        keys = list(map(str, names))
        return (dict(zip(keys, row, strict=True)) for row in data) if is_whole else None
    if isinstance(data, list) and isinstance(document.get("schema"), dict):
        return iter(data)
    if rows := _of_one_list(document, fields):
        return rows
    parts = list(document.values())
    objects = {key: part for key, part in document.items() if isinstance(part, dict)}
    if len(objects) == len(parts) or (len(objects) > 1 and not _has_labels(document, fields)):
        return _of_objects(objects, fields)
    is_long = all(isinstance(part, list) and len(part) == len(parts[0]) > _LONG for part in parts)
    return (
        (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
        if is_long
        else None
    )


def _of_one_list(document: dict[str, Any], fields: Fields) -> Rows | None:
    """As in `{"model": "m", "outputs": [{...}, ...]}`. The fields outside are every row's."""
    lists = {
        key: part
        for key, part in document.items()
        if part and isinstance(part, list) and all(isinstance(row, dict) for row in part)
    }
    plan = fields.plan(document.keys() - lists.keys())
    if not lists or any(map(plan.get, fields.labels)):
        return None
    shared = {path[0]: document[path[0]] for paths in plan.values() for path in paths}
    found = {key: list(map(fields.plan(rows[0]).get, fields.needed)) for key, rows in lists.items()}
    if len(fitting := [key for key in lists if all(found[key])] or list(lists)) > 1:
        return None
    (key,) = fitting
    is_named = any(path.startswith(f"{key}.") for path in fields.given.values())
    return (shared | ({key: row} if is_named else {}) | row for row in lists[key])


def _of_objects(document: dict[str, Any], fields: Fields) -> Rows | None:
    """By column and then by row, or the other way round. Or else it is one event with objects."""
    inner = list(dict.fromkeys(key for part in document.values() for key in part))
    if any(2 * len(part) <= len(inner) for part in document.values()):
        return None
    plan = fields.plan(document)
    if any(len(path) > 1 and path[1] in inner for paths in plan.values() for path in paths):
        return None
    by_column, by_row = (
        (sum(bool(fields.plan(keys).get(name)) for name in fields.needed), not _are_numbers(keys))
        for keys in (list(document), inner)
    )
    if by_row > by_column:
        return iter(document.values())
    return ({name: cells.get(row) for name, cells in document.items()} for row in inner)


def _has_labels(document: dict[str, Any], fields: Fields) -> bool:
    """Whether it is one event: a field that is needed is no object."""
    plan = fields.plan(document)
    return any(
        not isinstance(document.get(path[0]), dict)
        for name in fields.needed
        for path in plan.get(name, ())[:1]
    )


def _are_numbers(keys: list[str]) -> bool:
    return all(key.isdecimal() for key in keys)
