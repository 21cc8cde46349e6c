"""Reading JSON files: JSON Lines, arrays of events, and tables as pandas' `to_json` writes them.

Each is cut into one JSON value for each event, which is then decoded as a Kafka message is. A
*table* is a file that is one JSON value with all events, such as `{"y_true": {"0": 1}, ...}`.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

import numpy as np

from streameval.decode.fields import Fields
from streameval.decode.messages.extractor import ExampleReader, Extractor
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.json_text import parse_json
from streameval.decode.suggest import FIRST_EVENTS
from streameval.errors import RejectError, UsageError, quote
from streameval.events.events import BATCH_SIZE
from streameval.events.raw import ABSENT, RawColumns
from streameval.events.samples import Example
from streameval.files.opener import MAX_LINE, TOO_LARGE, Text
from streameval.kafka.records import Getters, Records

#: A line's number, and a value that begins on it.
_Value = tuple[int, bytes]
#: A `_Value` as a record: it has no key, headers or time, and its line number is its offset.
_GETTERS = Getters(itemgetter(1), lambda _: None, lambda _: None, lambda _: 0, itemgetter(0), list)
#: A table is parsed whole, so its size is limited.
MAX_TABLE_MIB = 256
#: A pandas table begins like this: an object holding an object or array, or an array of rows.
_TABLE = re.compile(r'\{.*?"\s*:\s*[\[{]|\[\s*\[\s*[^\s{\]]', re.DOTALL)
_GAP = re.compile(r"[\s,\ufeff]*")
#: Returns the first JSON value at an index, and the index at which it ends.
_find_end = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_JsonRows = Iterator[dict[str, Any]]
#: An object of equally long lists is a table only above this length. With shorter lists it is
#: decoded as one message, where the decoder can notice if they are sets of tags.
_LONG = 1000


def read_json(text: Text, fields: Fields) -> Iterator[RawColumns]:
    extractor = Extractor(fields, Framing())
    examples = ExampleReader(fields.shown, Framing()) if fields.shown else None
    is_first, earlier = True, 0
    batches = _table_values(text, fields)
    for values in batches or (_lines(text) if _is_lines(text.peek()) else _values(text)):
        records = Records("", values, _GETTERS)
        raw = extractor.extract(records)
        for name in {*fields.needed, *fields.labels}:
            # If the field is not where it is looked for, advise from the first such event.
            rows = enumerate(islice(raw.columns[name], 100))
            row = next((n for n, value in rows if value is ABSENT or type(value) is dict), None)
            if row is not None:
                raw.advice[name] = extractor.advice(records, raw.origins[row], name)
        if is_first and len(raw):
            first = np.unique(raw.origins)[:FIRST_EVENTS].tolist()
            raw.first_events = extractor.first_events(records, first)
            is_first = False
        raw.caveats, raw.json_values = list(extractor.caveats()), values
        raw.value_numbers, earlier = earlier + raw.origins, earlier + len(values)
        if fields.whole:
            raw.whole_rows = partial(extractor.whole_rows, records, raw.origins)
        raw.origins = np.fromiter(map(itemgetter(0), values), np.int64)[raw.origins]
        raw.invalid = [  # a long line was cut, so its size is not known
            (values[index][0], TOO_LARGE if len(values[index][1]) > MAX_LINE else problem)
            for index, problem in raw.invalid
        ]
        if examples:
            raw.describer = partial(_describer, examples, records)
        yield raw


def _describer(examples: ExampleReader, records: Records, line: int) -> Callable[[], Example]:
    """Return a lookup of a line's id and fields, which is empty if the line has several values."""
    first = bisect_left(records.messages, line, key=itemgetter(0))
    is_alone = bisect_left(records.messages, line + 1, key=itemgetter(0)) == first + 1
    return examples.describer(records, first, Example()) if is_alone else Example


def _table_values(text: Text, fields: Fields) -> Iterator[list[_Value]] | None:
    """Return the rows of a file that is one JSON table, numbered in place of lines, or None."""
    head = text.peek().lstrip()
    if not _TABLE.match(head) or not _may_be_one_value(head):
        return None
    blocks = [text.read()]
    while blocks[-1] and len(blocks) <= MAX_TABLE_MIB:
        blocks.append(text.read())
    if blocks[-1]:
        raise UsageError(
            f"its first JSON value is over {MAX_TABLE_MIB} MiB; write an event on each line, "
            "as pandas does with to_json(orient='records', lines=True)"
        )
    whole, rows = "".join(blocks), None
    with suppress(RejectError):
        rows = _table_rows(parse_json(whole.encode()), fields)
    if rows is None:
        text.unread(whole)
        return None
    values = ((number, json.dumps(row).encode()) for number, row in enumerate(rows, 1))
    return iter(lambda: list(islice(values, BATCH_SIZE)), [])


def _may_be_one_value(head: str) -> bool:
    """Tell whether the first JSON value fills all of `head`, the start of the file."""
    try:
        return not head[_find_end(head)[1] :].strip()
    except json.JSONDecodeError as error:
        return "\n" not in head[error.pos :].strip()
    except RecursionError:
        return False


def _is_lines(head: str) -> bool:
    """Tell whether a file is JSON Lines: one of its first 20 lines is an object, or it is junk."""
    head = head.lstrip()
    lines = head.split("\n", 20)[:20]
    for line in () if head.startswith("[") else lines:
        with suppress(RejectError):
            if line.startswith("{") and parse_json(line.encode()):
                return True
    is_junk = not head.startswith(("[", "{"))
    # A line with only an opening brace shows that each event is spread over several lines.
    if is_junk and any(line.strip(" \t[") == "{" for line in lines):
        raise UsageError(
            f"it begins with {quote(lines[0])}, which is not JSON; remove what stands before and "
            "after the JSON, such as a Markdown fence or a comment"
        )
    return is_junk


def _lines(text: Text) -> Iterator[list[_Value]]:
    first_line = text.line
    while block := text.lines():
        lines = enumerate(block.encode().split(b"\n"), first_line)
        first_line = text.line
        yield [(number, value) for number, line in lines if (value := line.strip(b" \t,"))]


def _values(text: Text) -> Iterator[list[_Value]]:
    """Yield the items of top-level arrays, and other top-level values, in any layout."""
    block, line = "", text.line
    in_array = is_last = False
    while not is_last:
        more = text.read()
        block, is_last = block + more, not more
        values = []
        at = counted = 0  # `line` is the number of the line at the index `counted`
        while (at := _GAP.match(block, at).end()) < len(block):  # type: ignore[union-attr]
            line += block.count("\n", counted, at)
            counted = at
            if block[at] == ("]" if in_array else "["):
                in_array = not in_array
                at += 1
                continue
            try:
                end = _find_end(block, at)[1]
            except (ValueError, RecursionError) as error:
                if more and len(block) - at <= MAX_LINE:
                    break
                cause = getattr(error, "msg", "nested too deeply")
                raise UsageError(
                    f"the value on line {line} is not valid JSON ({cause}), is cut short, or is "
                    "over the limit of 1 MiB; write an array of events, or an event on each line"
                ) from None
            if more and end == len(block):  # A number may continue in the next block.
                break
            values.append((line, block[at:end].encode()))
            at = end
        line += block.count("\n", counted, at)
        block = block[at:]
        yield values
    if in_array:
        raise UsageError("the JSON array is cut short: it has no closing bracket")


def _table_rows(document: Any, fields: Fields) -> _JsonRows | None:
    """Return the rows of a table in any pandas orient but `records`, or None if it is none."""
    if isinstance(document, list):  # orient="values"
        if not all(isinstance(row, list) for row in document):
            return None
        return ({str(index): cell for index, cell in enumerate(row)} for row in document)
    if not isinstance(document, dict) or not document:
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(data, list) and isinstance(names, list):  # orient="split"
        is_whole = all(isinstance(row, list) and len(row) == len(names) for row in data)
        keys = list(map(str, names))
        return (dict(zip(keys, row, strict=True)) for row in data) if is_whole else None
    if isinstance(data, list) and isinstance(document.get("schema"), dict):  # orient="table"
        return iter(data)
    if rows := _rows_in_one_list(document, fields):
        return rows
    parts = list(document.values())
    objects = {key: part for key, part in document.items() if isinstance(part, dict)}
    if len(objects) == len(parts) or (len(objects) > 1 and not _is_one_event(document, fields)):
        return _rows_in_objects(objects, fields)
    if all(isinstance(part, list) and len(part) == len(parts[0]) > _LONG for part in parts):
        return (dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True))
    return None


def _rows_in_one_list(document: dict[str, Any], fields: Fields) -> _JsonRows | None:
    """Read `{"model": "m", "outputs": [{...}, ...]}`. The outer fields apply to every row."""
    lists = {
        key: part
        for key, part in document.items()
        if part and isinstance(part, list) and all(isinstance(row, dict) for row in part)
    }
    plan = fields.plan(document.keys() - lists.keys())
    if not lists or any(map(plan.get, fields.labels)):
        return None
    shared = {path[0]: document[path[0]] for paths in plan.values() for path in paths}
    complete = [key for key in lists if all(map(fields.plan(lists[key][0]).get, fields.needed))]
    key, *other_keys = complete or lists
    if other_keys:
        return None
    is_named = any(path.startswith(f"{key}.") for path in fields.given.values())
    return (shared | ({key: row} if is_named else {}) | row for row in lists[key])


def _rows_in_objects(document: dict[str, Any], fields: Fields) -> _JsonRows | None:
    """Read a table by column and then row, or the reverse. Return None for one nested event."""
    inner = list(dict.fromkeys(key for part in document.values() for key in part))
    if any(2 * len(part) <= len(inner) for part in document.values()):
        return None
    plan = fields.plan(document)
    if any(len(path) > 1 and path[1] in inner for paths in plan.values() for path in paths):
        return None

    def fit(keys: list[str]) -> tuple[int, bool]:
        """Rank keys as the names of columns: by the fields they name, then by being no numbers."""
        named = sum(bool(fields.plan(keys).get(name)) for name in fields.needed)
        return named, not all(map(str.isdecimal, keys))

    if fit(inner) > fit(list(document)):
        return iter(document.values())
    return ({name: cells.get(row) for name, cells in document.items()} for row in inner)


def _is_one_event(document: dict[str, Any], fields: Fields) -> bool:
    """Tell whether the document is one event, because a required field in it is no object."""
    plan = fields.plan(document)
    return any(
        not isinstance(document.get(path[0]), dict)
        for name in fields.needed
        for path in plan.get(name, ())[:1]
    )
