"""Parses any JSON that a producer may have written, including what strict parsers refuse."""

import json
from typing import Any

import msgspec

from streameval.errors import RejectError

_MAX_DIGITS = 4000  # int() refuses a little more than this.


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < _MAX_DIGITS else float(digits)


_strict = msgspec.json.Decoder().decode
_lenient = json.JSONDecoder(parse_int=_integer).decode


def parse_json(value: bytes) -> Any:
    """Parse a value. A bare NaN or a bad byte in one field is left to that field's validation."""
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
