"""The general way to decode JSON: slower, for any text that a producer may have written."""

import json
from typing import Any

import msgspec

from streameval.errors import RejectError

_MAX_DIGITS = 4000  # int() refuses a little more than this


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < _MAX_DIGITS else float(digits)


_strict = msgspec.json.Decoder().decode
_lenient = json.JSONDecoder(parse_int=_integer).decode


def parse_json(value: bytes) -> Any:
    """What is wrong inside one field (a bare NaN, a bad byte) is left for that field's reader."""
    try:
        try:
            return _strict(value)
        except ValueError:
            return _lenient(value.decode("utf-8-sig", "surrogateescape"))
    except RecursionError:
        raise RejectError("malformed", "is nested too deeply") from None
    except ValueError as error:
        detail = f"is not JSON ({error})" if value.strip() else "is empty"
        raise RejectError("malformed", detail) from None


def decoded_again(data: Any) -> Any:
    """Some producers encode a message twice."""
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        return parse_json(data.encode(errors="surrogatepass"))
    return data
