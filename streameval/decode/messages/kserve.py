"""KServe's inference logger: two CloudEvents for each call, of which the response predicts."""

import base64
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from streameval.caveat import FEW, Caveat
from streameval.decode.fields import EVENT_ID, Fields, find
from streameval.decode.messages.json_text import parse_json
from streameval.errors import RejectError, quote
from streameval.events.one_hot import hot_place
from streameval.events.raw import ABSENT, Column, Field
from streameval.kafka.records import Headers

TRANSFORMER = b"transformer"
_TYPE = "org.kubeflow.serving.inference."
_SERVICE = "inferenceservicename"
_ATTRIBUTES = {Field.ID: "id", Field.TIME: "time", Field.MODEL: _SERVICE}
_HEADERS = {
    f"ce_{name}": name for name in ("type", "component", "namespace", *_ATTRIBUTES.values())
}
#: In the V1 protocol, and in V2.
_OUTPUTS = (("predictions",), ("outputs", "0", "data"))
#: What a V1 prediction that is an object calls its class, besides the usual names.
_CLASS_KEYS = (("label",), ("class",), ("classes",))
#: The paths by which a user may pick a component, and those that tell namespaces apart.
_COMPONENT = ("component", "@header.ce_component")
_NAMESPACE = ("namespace", "@header.ce_namespace", "service")
_MAX_SERVICES = 10_000

Attributes = dict[str, Any]
_Row = dict[Column, Any]
#: A name and a namespace.
_Service = tuple[str, str]


def is_logged(headers: Headers) -> bool:
    """Whether a message is the logger's, in binary mode."""
    return (headers.get("ce_type") or b"").startswith(_TYPE.encode())


def in_headers(headers: Headers) -> Attributes | None:
    if not is_logged(headers):
        return None
    return {
        name: value.decode(errors="surrogateescape")
        for header, name in _HEADERS.items()
        if (value := headers.get(header))
    }


def in_value(data: Any) -> Attributes | None:
    """Of a message in structured mode."""
    is_event = isinstance(data, dict) and "specversion" in data
    return data if is_event and str(data.get("type")).startswith(_TYPE) else None


def body_of(event: Attributes) -> Any:
    """Of a message in structured mode."""
    try:
        return (
            event["data"] if "data" in event else parse_json(base64.b64decode(event["data_base64"]))
        )
    except (KeyError, ValueError, TypeError):
        raise RejectError("malformed", "is a KServe response without readable data") from None


class Inferences:
    """Where a service has a transformer, its answer is the one that the caller got."""

    def __init__(self, fields: Fields) -> None:
        self._fields = fields
        self._is_chosen_by_user = any(path in _COMPONENT for path in fields.given.values())
        self._tells_namespaces_apart = any(path in _NAMESPACE for path in fields.given.values())
        self._transformed: set[_Service] = set()
        #: By a service's name, its counted responses by namespace and by whether a predictor's.
        self._counted: dict[str, Counter[tuple[str, bool]]] = {}

    def meet(self, attributes: Attributes) -> None:
        is_news = attributes.get("component") == "transformer" and not self._is_chosen_by_user
        if is_news and len(self._transformed) < _MAX_SERVICES:
            self._transformed.add(_service_of(attributes))

    def counts(self, attributes: Attributes) -> bool:
        """Whether a message has predictions."""
        self.meet(attributes)
        component, (name, namespace) = attributes.get("component"), _service_of(attributes)
        is_inner = component == "predictor" and (name, namespace) in self._transformed
        is_left_out = is_inner or (component == "explainer" and not self._is_chosen_by_user)
        if attributes["type"] != _TYPE + "response" or is_left_out:
            return False
        if name in self._counted or len(self._counted) < _MAX_SERVICES:
            counted = self._counted.setdefault(name, Counter())
            if (key := (namespace, component == "predictor")) in counted or len(counted) < 100:
                counted[key] += 1
        return True

    def caveats(self) -> Iterator[Caveat]:
        for name, counted in self._counted.items():
            common = [key for key, count in counted.items() if count > FEW * counted.total()]
            namespaces = sorted({namespace for namespace, _ in common})
            if len(namespaces) > 1 and not self._tells_namespaces_apart:
                text = (
                    f"the service {quote(name)} is in the namespaces {quote(namespaces)}; add "
                    "--model-field service for a model each, or --where namespace=NAME for one"
                )
                yield Caveat("two_components", text, withholds="all")
            elif any(early and (name, space) in self._transformed for space, early in common):
                text = (
                    f"responses of the predictor of {quote(name)} were counted before its "
                    "transformer was known; add --where component=transformer, or =predictor"
                )
                yield Caveat("two_components", text, withholds="all")

    def row(
        self, attributes: Attributes, body: Any, read: Callable[[dict[str, Any]], _Row]
    ) -> _Row:
        """A response's fields, with a list for those that each prediction has for itself."""
        if not isinstance(body, dict):
            raise RejectError("malformed", "is a KServe response whose body is not an object")
        if isinstance(outputs := body.get("outputs"), list):
            body = body | {"outputs": list(map(_shaped, outputs))}
        event = {"data": body, "service": ".".join(filter(None, _service_of(attributes)))}
        event |= {key: attributes.get(key) for key in ("component", "namespace")} | body
        row, output = read(event), find(body, _OUTPUTS)
        if _is_list_of(dict, output):
            output = _from_objects(output, row, read)
        own = {Field.MODEL: body.get("model_name", ABSENT), Field.PREDICTION: output}
        own |= {name: attributes[key] for name, key in _ATTRIBUTES.items() if key in attributes}
        if _is_scores(output, may_be_whole=not self._fields.tagged) or (
            isinstance(output, list) and row.get(Field.SCORE) is output
        ):
            own[Field.PREDICTION] = [ABSENT] * len(output)  # each is derived from its scores
            if row.get(Field.SCORE, ABSENT) is ABSENT:
                row[Field.SCORE] = output
        for name, value in own.items():
            # A V2 body has an `id` too, but labels mostly refer to the event's.
            is_flagged = self._fields.given.get(name, "id") not in ("id", EVENT_ID)
            is_open = row.get(name, ABSENT) is ABSENT or not is_flagged
            if is_open and name in self._fields.guessed:
                row[name] = value
        return row


def _from_objects(
    items: list[dict[str, Any]],
    row: _Row,
    read: Callable[[dict[str, Any]], _Row],
) -> list[Any]:
    """Add to a row what only the items have, and give their predictions."""
    rows = [read({"predictions": item, **item}) for item in items]
    for name in {name for own in rows for name in own} - {Field.TRUTH}:
        values = [own.get(name, ABSENT) for own in rows]
        if row.get(name, ABSENT) is ABSENT and any(own is not ABSENT for own in values):
            row[name] = values
    predictions = [own.get(Field.PREDICTION, ABSENT) for own in rows]
    named = [
        find(item, _CLASS_KEYS) if own is ABSENT or own is item else own
        for item, own in zip(items, predictions, strict=True)
    ]
    is_unnamed = all(own is ABSENT for own in named)
    return items if is_unnamed and Field.SCORE not in row else named


def _service_of(attributes: Attributes) -> _Service:
    return str(attributes.get(_SERVICE))[:256], str(attributes.get("namespace", ""))[:256]


def _is_list_of(kind: type, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(own, kind) for own in value)


def _is_scores(output: Any, may_be_whole: bool) -> bool:
    """Whether each prediction has a list or a map of probabilities. The batcher writes 1.0 as 1."""
    if not (_is_list_of(list, output) or _is_list_of(dict, output)):
        return False
    rows = [list(item.values()) if isinstance(item, dict) else item for item in output]
    if any(type(number) is float for row in rows for number in row):
        return True
    return may_be_whole and all(hot_place(row) is not None for row in rows)


def _shaped(output: Any) -> Any:
    """A V2 tensor is flat, and its shape tells how many of its values each prediction has.

    >>> _shaped({"shape": [2, 2], "datatype": "FP32", "data": [0, 1, 0.5, 0.5]})["data"]
    [[0.0, 1.0], [0.5, 0.5]]
    """
    if not isinstance(output, dict) or not isinstance(data := output.get("data"), list):
        return output
    shape: Any = output.get("shape")
    if not _is_list_of(int, shape) or not 2 <= len(shape) <= 8 or min(shape) < 1:
        return output
    if _is_list_of(list, data):
        data = [own for item in data for own in item]
    if math.prod(shape) != len(data):
        detail = f"has a tensor of the shape {quote(shape)} with {len(data)} values"
        raise RejectError("malformed", detail)
    if (width := len(data) // shape[0]) == 1:
        return output | {"data": data}
    if str(output.get("datatype")).startswith(("FP", "BF")):
        data = [float(own) if own in (0, 1) else own for own in data]
    return output | {"data": [data[at : at + width] for at in range(0, len(data), width)]}
