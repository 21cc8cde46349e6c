"""Reads KServe's inference logger, which writes a CloudEvent for each request and each response.

A CloudEvent's attributes, such as its id and type, are in the Kafka headers or in the value. They
name the service and its component: the predictor (the model), a transformer around it, or an
explainer. A row maps each field, such as the prediction or the time, to its raw value.
"""

import base64
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from streameval.caveat import FEW, Caveat
from streameval.decode.fields import EVENT_ID, Fields, find
from streameval.decode.messages.json_text import parse_json
from streameval.errors import RejectError, quote
from streameval.events.labels import hot_place
from streameval.events.raw import ABSENT, Column, Field
from streameval.kafka.records import Headers

TRANSFORMER = b"transformer"
_TYPE = "org.kubeflow.serving.inference."
_SERVICE = "inferenceservicename"
_ATTRIBUTES = {Field.ID: "id", Field.TIME: "time", Field.MODEL: _SERVICE}
_HEADERS = {
    f"ce_{name}": name for name in ("type", "component", "namespace", *_ATTRIBUTES.values())
}
#: The predictions are at these paths, in the V1 protocol and in V2.
_OUTPUTS = (("predictions",), ("outputs", "0", "data"))
#: A V1 prediction that is an object may have its class at these paths, besides the usual ones.
_CLASS_KEYS = (("label",), ("class",), ("classes",))
#: A flag with one of these paths shows that the user picks the component, or the namespace.
_COMPONENT = ("component", "@header.ce_component")
_NAMESPACE = ("namespace", "@header.ce_namespace", "service")
#: These bound the memory that junk names can take.
_MAX_SERVICES, _MAX_COUNTS_PER_SERVICE = 10_000, 100

Attributes = dict[str, Any]
_Row = dict[Column, Any]
_FindFields = Callable[[dict[str, Any]], _Row]
#: (name, namespace)
_Service = tuple[str, str]


def is_logged(headers: Headers) -> bool:
    """Tell whether a message is the logger's, with its CloudEvent attributes in the headers."""
    return (headers.get("ce_type") or b"").startswith(_TYPE.encode())


def in_headers(headers: Headers) -> Attributes | None:
    """Return the logger's CloudEvent attributes, if a message has them in its headers."""
    if not is_logged(headers):
        return None
    return {
        name: value.decode(errors="surrogateescape")
        for header, name in _HEADERS.items()
        if (value := headers.get(header))
    }


def in_value(data: Any) -> Attributes | None:
    """Return the logger's CloudEvent attributes, if a message has them in its value."""
    is_event = isinstance(data, dict) and "specversion" in data
    return data if is_event and str(data.get("type")).startswith(_TYPE) else None


def body_of(event: Attributes) -> Any:
    """Return the body of a response that has its attributes in its value."""
    try:
        if "data" in event:
            return event["data"]
        return parse_json(base64.b64decode(event["data_base64"]))
    except (KeyError, ValueError, TypeError):
        raise RejectError("malformed", "is a KServe response without readable data") from None


class InferenceLog:
    """Picks the responses to evaluate, and finds their predictions.

    If a service has a transformer, its response is used and the predictor's is not, since the
    transformer's is what the caller got.
    """

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._user_chooses = any(path in _COMPONENT for path in fields.given.values())
        self._tells_namespaces_apart = any(path in _NAMESPACE for path in fields.given.values())
        # A V2 body has an `id` too, but labels mostly refer to the event's.
        self._flagged = {n for n, path in fields.given.items() if path not in ("id", EVENT_ID)}
        self._transformed: set[_Service] = set()
        #: For each service name, its responses counted by (namespace, is from the predictor).
        self.responses: dict[str, Counter[tuple[str, bool]]] = defaultdict(Counter)

    def note_component(self, attributes: Attributes) -> None:
        is_relevant = attributes.get("component") == "transformer" and not self._user_chooses
        if is_relevant and len(self._transformed) < _MAX_SERVICES:
            self._transformed.add(_service_of(attributes))

    def accept(self, attributes: Attributes) -> bool:
        """Note a message of the logger, and tell whether it has predictions that count."""
        self.note_component(attributes)
        name, namespace = _service_of(attributes)
        is_predictor = attributes.get("component") == "predictor"
        is_inner = is_predictor and (name, namespace) in self._transformed
        is_explainer = attributes.get("component") == "explainer" and not self._user_chooses
        if attributes["type"] != _TYPE + "response" or is_inner or is_explainer:
            return False
        if name in self.responses or len(self.responses) < _MAX_SERVICES:
            counts, key = self.responses[name], (namespace, is_predictor)
            if key in counts or len(counts) < _MAX_COUNTS_PER_SERVICE:
                counts[key] += 1
        return True

    def caveats(self) -> Iterator[Caveat]:
        for name, counts in self.responses.items():
            common = [key for key, count in counts.items() if count > FEW * counts.total()]
            namespaces = sorted({namespace for namespace, _ in common})
            predictors = [namespace for namespace, is_predictor in common if is_predictor]
            if len(namespaces) > 1 and not self._tells_namespaces_apart:
                text = (
                    f"the service {quote(name)} is in the namespaces {quote(namespaces)}; add "
                    "--model-field service for a model each, or --where namespace=NAME for one"
                )
                yield Caveat("two_components", text, withholds="all")
            elif any((name, namespace) in self._transformed for namespace in predictors):
                text = (
                    f"responses of the predictor of {quote(name)} were counted before its "
                    "transformer was known; add --where component=transformer, or =predictor"
                )
                yield Caveat("two_components", text, withholds="all")

    def row(self, attributes: Attributes, body: Any, read: _FindFields) -> _Row:
        """Return a response's fields, with a list for those that differ between its predictions."""
        if not isinstance(body, dict):
            raise RejectError("malformed", "is a KServe response whose body is not an object")
        if isinstance(outputs := body.get("outputs"), list):
            body = body | {"outputs": list(map(_shaped, outputs))}
        event = {"data": body, "service": ".".join(filter(None, _service_of(attributes)))}
        event["component"] = attributes.get("component")
        event["namespace"] = attributes.get("namespace")
        row = read(event | body)
        output = find(body, _OUTPUTS)
        if _is_list_of(dict, output):
            output = _add_item_fields(output, row, read)
        # KServe's protocol implies these fields. They are used where no flag has found another.
        implied = {Field.MODEL: body.get("model_name", ABSENT), Field.PREDICTION: output}
        implied |= {name: attributes[key] for name, key in _ATTRIBUTES.items() if key in attributes}
        if _is_scores(output, may_be_whole=not self._fields.multi_label) or (
            isinstance(output, list) and row.get(Field.SCORE) is output
        ):
            implied[Field.PREDICTION] = [ABSENT] * len(output)  # Each is derived from its scores.
            if row.get(Field.SCORE, ABSENT) is ABSENT:
                row[Field.SCORE] = output
        for name, value in implied.items():
            may_fill = name not in self._flagged or row.get(name, ABSENT) is ABSENT
            if may_fill and name in self._fields.guessed:
                row[name] = value
        return row


def _add_item_fields(items: list[dict[str, Any]], row: _Row, read: _FindFields) -> list[Any]:
    """Add to a row the fields that only its items have, and return the items' predictions."""
    rows = [read({"predictions": item, **item}) for item in items]
    for name in {name for item_row in rows for name in item_row} - {Field.TRUTH}:
        values = [item_row.get(name, ABSENT) for item_row in rows]
        if row.get(name, ABSENT) is ABSENT and any(value is not ABSENT for value in values):
            row[name] = values
    predictions = [item_row.get(Field.PREDICTION, ABSENT) for item_row in rows]
    named = [
        find(item, _CLASS_KEYS) if value is ABSENT or value is item else value
        for item, value in zip(items, predictions, strict=True)
    ]
    is_unnamed = all(value is ABSENT for value in named)
    return items if is_unnamed and Field.SCORE not in row else named


def _service_of(attributes: Attributes) -> _Service:
    return str(attributes.get(_SERVICE))[:256], str(attributes.get("namespace", ""))[:256]


def _is_list_of(kind: type, items: Any) -> bool:
    if not (isinstance(items, list) and items and isinstance(items[0], kind)):
        return False
    return all(isinstance(item, kind) for item in items)


def _is_scores(output: Any, may_be_whole: bool) -> bool:
    """Tell whether each prediction is a list or map of scores. KServe's batcher writes 1.0 as 1."""
    if not (_is_list_of(list, output) or _is_list_of(dict, output)):
        return False
    rows = [list(item.values()) if isinstance(item, dict) else item for item in output]
    if any(type(number) is float for row in rows for number in row):
        return True
    return may_be_whole and all(hot_place(row) is not None for row in rows)


def _shaped(output: Any) -> Any:
    """Split a flat V2 tensor into the values of each prediction, as its shape says.

    >>> _shaped({"shape": [2, 2], "datatype": "FP32", "data": [0, 1, 0.5, 0.5]})["data"]
    [[0.0, 1.0], [0.5, 0.5]]
    """
    if not isinstance(output, dict) or not isinstance(data := output.get("data"), list):
        return output
    shape: Any = output.get("shape")
    if not _is_list_of(int, shape) or not 2 <= len(shape) <= 8 or min(shape) < 1:
        return output
    if _is_list_of(list, data):
        data = [number for item in data for number in item]
    if math.prod(shape) != len(data):
        detail = f"has a tensor of the shape {quote(shape)} with {len(data)} values"
        raise RejectError("malformed", detail)
    if (width := len(data) // shape[0]) == 1:
        return output | {"data": data}
    if str(output.get("datatype")).startswith(("FP", "BF")):
        data = [float(number) if number in (0, 1) else number for number in data]
    return output | {"data": [data[at : at + width] for at in range(0, len(data), width)]}
