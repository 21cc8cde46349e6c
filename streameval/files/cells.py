"""Converting Arrow's columns, from CSV or Parquet, into columns that validation reads.

Pyarrow has no type annotations, so its arrays and batches are `Any`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from streameval.arrays import Array, Ints
from streameval.decode.fields import REPEATING, SAMPLED_ID, Path, follow, is_class_score
from streameval.decode.messages.extractor import shown
from streameval.events.raw import AMOUNTS, Attribute, Coded, Column, Field, Values
from streameval.events.samples import Example
from streameval.events.times import localized
from streameval.files.dialect import Dialect
from streameval.files.header import FieldColumn

_NUMBERS = (Field.SCORE, Field.CONFIDENCE, *AMOUNTS)
_DECIMAL_COMMA = re.compile(r"\s*-?(0|[1-9][0-9]*),[0-9]+([eE][+-]?[0-9]+)?\s*")
#: A number like `1,000`, whose comma may be either a decimal one or a thousands separator.
_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")
_SPACERS = " \xa0\u202f'"
#: A number with thousands separators and a decimal point, and the same with a decimal comma.
_GROUPED = [
    re.compile(rf"\s*-?([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{point}][0-9]+)?\s*")
    for group, point in ((f",{_SPACERS}", "."), (f".{_SPACERS}", ","))
]
_NUMPY = re.compile(r"-?[0-9]\.[0-9]+e[+-][0-9]{2}")
_INSTANT_TYPES, _LOCAL_TYPES = (pa.float64(), pa.timestamp("ns", "UTC")), (pa.timestamp("ns"),)


def from_text(name: Column, column: Any, delimiter: str, dialect: Dialect) -> Values:
    """Convert a column of a text file. Labels stay text, since `007` is not `7`."""
    if name == Field.TIME:
        for kinds, zone in (_INSTANT_TYPES, UTC), (_LOCAL_TYPES, dialect.zone):
            if (times := _cast(column, kinds)) is not None:
                return localized(times, zone)  # type: ignore[no-any-return]
    is_number = name in _NUMBERS or is_class_score(name)
    if is_number and (numbers := _cast(column, (pa.float64(),))) is not None:
        return numbers
    if name in (Field.ID, SAMPLED_ID):
        return column.to_pylist()  # type: ignore[no-any-return]
    values = _coded(column)
    is_attribute = isinstance(name, Attribute) and not is_number
    is_label = is_attribute or name in REPEATING  # the fields that have few distinct values
    if name in (Field.MODEL, Field.VERSION) or (is_label and dialect.commas_in_labels):
        return values
    texts = values.distinct
    if name in AMOUNTS:
        texts = _without_thousands(texts)
    if not is_attribute:
        is_decimal = delimiter == ";" or (is_number and name not in AMOUNTS)
        texts = [_with_point(text, is_decimal) for text in texts]
    return Coded(values.codes, list(map(_as_number, texts)))


def from_typed(name: Column, column: Any, keys: Path, zone: tzinfo = UTC) -> Values:
    """Convert a Parquet column, or the values at the path `keys` inside it.

    Timestamps that have no zone are read in `zone`.
    """
    kind = column.type
    if keys and pa.types.is_struct(kind) and kind.get_field_index(keys[0]) >= 0:
        return from_typed(name, compute.struct_field(column, [keys[0]]), keys[1:], zone)
    if keys or pa.types.is_nested(kind):
        values = [follow(row, keys) for row in column.to_pylist(maps_as_pydicts="lossy")]
        return localized(values, zone) if name == Field.TIME else values
    if pa.types.is_timestamp(kind) and name == Field.TIME:
        return localized(as_numpy(column), UTC if kind.tz else zone)  # type: ignore[no-any-return]
    column = _in_microseconds(column)
    is_whole = pa.types.is_integer(kind) and not column.null_count
    # A float keeps its width, since a float32's 0.7 is less than a float64's. Null becomes NaN.
    if is_whole or pa.types.is_floating(kind):
        return as_numpy(column)
    try:
        return _coded(column)
    except pa.ArrowNotImplementedError:  # an extension type, such as a tensor
        return column.to_pylist()  # type: ignore[no-any-return]


def as_numpy(column: Any) -> Array:
    """Convert numbers or times. If pandas is installed, `to_numpy` takes long to import it."""
    if column.null_count or not len(column):
        return column.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    kind, (_, data) = column.type, column.buffers()
    if pa.types.is_timestamp(kind):
        dtype = f"datetime64[{kind.unit}]"
    else:  # Arrow and numpy call integers alike, but Arrow's `float` has only 32 bits.
        dtype = f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind)
    return np.frombuffer(data, dtype, len(column), column.offset * kind.byte_width)


def first_events_of(batch: Any) -> list[dict[str, Any]]:
    """Return the rows of a small Arrow batch as dictionaries of plain values."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    return [{name: _value(columns[name], row) for name in columns} for row in range(len(batch))]


def whole_rows_of(columns: Mapping[str, Any], rows: Ints) -> list[dict[str, Any]]:
    """Return some rows of Arrow's columns as dictionaries of plain values."""
    cells = []
    for column in (column.take(pa.array(rows.tolist())) for column in columns.values()):
        column = _in_microseconds(column)
        try:
            cells.append(column.to_pylist(maps_as_pydicts="lossy"))
        except (ValueError, OverflowError):
            cells.append([_value(column, row) for row in range(len(column))])
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def describer_of(
    origins: Ints, arrays: Mapping[int, Any], columns: Mapping[Column, FieldColumn]
) -> Callable[[int], Callable[[], Example]]:
    """Return a lazy lookup of a row's id and fields by its line, for the examples of alarms.

    `origins` has each row's line, and `arrays` has the batch's columns by their numbers.
    """
    kept = {name: (arrays[number], keys) for name, (number, keys) in columns.items()}

    def describe(origin: int) -> Example:
        row = int(origins.searchsorted(origin))
        cells = {name: follow(_value(array, row), keys) for name, (array, keys) in kept.items()}
        return shown(cells)

    return lambda origin: partial(describe, origin)


def _in_microseconds(column: Any) -> Any:
    """Round any timestamps in nanoseconds, which nothing holds without pandas."""
    is_too_fine = pa.types.is_timestamp(column.type) and column.type.unit == "ns"
    return column.cast(pa.timestamp("us", column.type.tz), safe=False) if is_too_fine else column


def _coded(column: Any) -> Coded:
    column = column.dictionary_encode()
    distinct, codes = column.dictionary.to_pylist(), column.indices
    if codes.null_count:
        codes = compute.fill_null(codes.cast(pa.int32()), len(distinct))
        distinct.append(None)
    return Coded(as_numpy(codes), distinct)


def _value(column: Any, row: int) -> object:
    try:
        return column[row].as_py(maps_as_pydicts="lossy")
    except (ValueError, OverflowError):  # such as a date past the year 9999
        return None


def _cast(column: Any, kinds: tuple[Any, ...]) -> Values | None:
    for kind in kinds:
        with suppress(pa.ArrowInvalid):
            column[:1].cast(kind)  # One value first, since failing on a whole column is slow.
            return as_numpy(column.cast(kind))
    return None


def _as_number(text: str) -> str | float:
    """Read numpy's `1.000e+00` as a number. A label like `1e5` stays as it is."""
    return float(text) if _NUMPY.fullmatch(text) else text


def _with_point(text: str, is_decimal: bool) -> str:
    """Turn a decimal comma into a point. The ambiguous `1,000` changes only if `is_decimal`."""
    if "," not in text or not _DECIMAL_COMMA.fullmatch(text):
        return text
    return text if not is_decimal and _THOUSANDS.fullmatch(text) else text.replace(",", ".")


def _without_thousands(texts: Sequence[str]) -> Sequence[str]:
    """Remove thousands separators from amounts, if the column shows which mark is the decimal one.

    >>> _without_thousands(["1,000", "2.5"]), _without_thousands(["1.000", "1,000", "2,5"])
    (['1000', '2.5'], ['1000', '1.000', '2.5'])
    """
    with_point, with_comma = (set(filter(form.fullmatch, texts)) for form in _GROUPED)
    if with_point < with_comma:
        readable, separator = with_comma, "."
    elif with_comma < with_point:
        readable, separator = with_point, ","
    else:  # the column shows neither, so only spaces and apostrophes are removed
        readable, separator = {text for text in with_point & with_comma if "," not in text}, ","
    table = str.maketrans(",", ".", separator + _SPACERS)
    return [text.translate(table) if text in readable else text for text in texts]
