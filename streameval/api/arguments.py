"""Turns the arguments of `Evaluator`, such as lists, arrays and data frames, into columns.

A column has one unvalidated value for each event. *Tags* are the labels of a multi-label model. An
*indicator matrix* has a row for each event, and a column of 0 and 1 for each tag.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import UTC, date, tzinfo
from numbers import Number
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from streameval.errors import UsageError, quote
from streameval.events.checks.numbers import named_scores
from streameval.events.events import BATCH_SIZE
from streameval.events.labels import hot_place, label_of
from streameval.events.raw import (
    ABSENT,
    AMOUNTS,
    MAY_BE_SETS,
    Attribute,
    Column,
    Field,
    NumberMatrix,
    RawColumns,
    Values,
)
from streameval.events.tags.parsing import are_indicators
from streameval.events.times import localized, one_time
from streameval.metrics.held_out import TestSet
from streameval.metrics.report import Report

_ARGUMENTS: dict[Column, str] = {Field.TRUTH: "y_true", Field.PREDICTION: "y_pred"}
#: The row numbers of any batch, made only once.
_ROWS = np.arange(BATCH_SIZE)


def extras(
    score: Any,
    confidence: Any,
    weight: Any,
    value: Any,
    segments: Mapping[str, Any] | None,
    known: Sequence[str],
) -> dict[Column, Any]:
    """Return the optional arguments that are given, by column. `known` names the segments."""
    given: dict[Column, Any] = {Field.SCORE: score, Field.CONFIDENCE: confidence}
    given |= {Field.WEIGHT: weight, Field.VALUE: value}
    for name, values in (segments or {}).items():
        if name not in known:
            raise UsageError(
                f"no segment {quote(name)} is kept; name it in Evaluator(segments=...)"
            )
        given[Attribute(name, "--segment")] = values
    return {column: values for column, values in given.items() if values is not None}


def of_releases(version: Any, challenger: Any) -> dict[Column, Any]:
    """Return the version and the challenger's prediction by column, where they are given."""
    given: dict[Column, Any] = {Field.VERSION: version, Field.CHALLENGER: challenger}
    return {column: value for column, value in given.items() if value is not None}


def columns(given: Mapping[Column, Any], time: object, zone: tzinfo) -> dict[Column, Values]:
    """Make columns of one length. A single time, weight, value, version or segment is repeated."""
    shared: dict[Column, Any] = {
        column: value
        for column, value in given.items()
        if _is_single(value)
        and (column in (*AMOUNTS, Field.VERSION) or isinstance(column, Attribute))
    }
    if given[Field.PREDICTION] is None and Field.SCORE in given:
        shared[Field.PREDICTION] = ABSENT  # The prediction is derived from the score later.
    raw = {name: _column(values, name) for name, values in given.items() if name not in shared}
    size = len(next(iter(raw.values())))
    raw |= {column: [value] * size for column, value in shared.items()}
    if _is_single(time):
        raw[Field.TIME] = np.broadcast_to(epoch_of(time, zone), size)
    elif time is not None:
        raw[Field.TIME] = localized(_column(time, Field.TIME), UTC if _has_zone(time) else zone)
    if any(len(values) != size for values in raw.values()):
        lengths = ", ".join(f"{column} has {len(values)}" for column, values in raw.items())
        raise UsageError(f"the columns must be of one length, but {lengths}")
    return raw


def zone_of(time_zone: object) -> tzinfo:
    if time_zone is None:
        return UTC
    from streameval.config.reading import ReadingConfig

    return ReadingConfig(time_zone=str(time_zone)).zone()


def epoch_of(time: object, zone: tzinfo) -> float:
    """Return one time in epoch seconds. If it has no zone, it is in this one."""
    return one_time(localized(time, zone), zone)


def _has_zone(times: Any) -> bool:
    """Tell whether a column of pandas, Polars or Arrow has a zone, which numpy would drop."""
    kind = getattr(times, "dtype", getattr(times, "type", None))
    return bool(getattr(kind, "tz", None) or getattr(kind, "time_zone", None))


def in_batches(columns: Mapping[Column, Values]) -> Iterator[RawColumns]:
    """Cut the columns into batches, which are shorter if there is a wide matrix of scores."""
    scores = columns.get(Field.SCORE)
    matrix = scores.numbers if isinstance(scores, NumberMatrix) else scores
    width = max((1, *getattr(matrix, "shape", ())[1:]))
    step = min(BATCH_SIZE, 1 + 8 * BATCH_SIZE // width)  # about 8 scores for each row of a batch
    size = len(columns[Field.PREDICTION])
    for start in range(0, size, step):
        part = {column: values[start : start + step] for column, values in columns.items()}
        yield RawColumns(part, _ROWS[: min(step, size - start)])


def several(values: Any) -> Iterable[object]:
    """Return the values of an argument that takes either one value or a list."""
    return [values] if _is_single(values) else values


def _is_single(value: object) -> bool:
    return isinstance(value, Number | str | date | np.generic)


def one_score(score: Any) -> Any:
    """Copy one event's score, as it is counted later. A pandas row with names becomes a dict."""
    if not hasattr(score, "to_dict"):
        return copy(score)
    return score.tolist() if _is_default(getattr(score, "index", ())) else score.to_dict()


def one_set(tags: Any) -> Any:
    """Copy one event's tags, as they are counted later. A pandas row with names becomes a dict."""
    if hasattr(tags, "to_dict") and not _is_default(getattr(tags, "index", ())):
        return tags.to_dict()
    return tags.tolist() if hasattr(tags, "tolist") else copy(tags)


def _is_default(index: Any) -> bool:
    """Tell whether an index is only the numbers that pandas gives to what has no names."""
    return type(index).__name__ == "RangeIndex"


def _names(values: Any) -> list[Any]:
    """Return a data frame's column names, unless they are only pandas' default numbers."""
    names = getattr(values, "columns", ())
    return [] if _is_default(names) else list(names)


def _column(values: Any, column: Column) -> Values:
    """Convert one argument. A data frame's columns name the classes of scores or one-hot rows."""
    if isinstance(values, NumberMatrix):
        return values
    if column is Field.SCORE and len(names := _names(values)) > 1:
        return named_scores(np.asarray(values), names)
    if column in MAY_BE_SETS and len(getattr(values, "shape", ())) == 2:
        rows = np.asarray(values).tolist()
        if rows and hot_place(rows[0]) is not None:
            return [label_of(row, names) for row in rows] if (names := _names(values)) else rows
    return sequence(values, _ARGUMENTS.get(column, str(column)), matrix=column is Field.SCORE)


def sequence(values: Any, name: str, matrix: bool = False) -> Values:
    """Return the argument `name` as a column. With `matrix`, each value may be a row of numbers."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UsageError(f"{name} must be a list, an array or a column, not {quote(values)}")
    # Lists never go through numpy, which would turn [1, "a"] into text and None into NaN.
    # Nor do pandas' own types and masked arrays, whose gaps it would fill.
    if not hasattr(values, "__array__"):
        return values if isinstance(values, list) else list(values)
    if hasattr(getattr(values, "dtype", None), "na_value") or hasattr(values, "filled"):
        return list(values.tolist())  # type: ignore[attr-defined]
    array = np.asarray(values)
    if array.ndim == 1 or array.shape[1:] == (1,):
        return array.ravel()
    if not matrix or array.ndim != 2:
        raise UsageError(f"{name} has the shape {array.shape}; give one label per event (argmax?)")
    return array


def read_baseline(baseline: object, model: str) -> TestSet:
    """Read a model's results on its test set, from a `Report`, its dictionary, or a file."""
    if isinstance(baseline, str | PathLike):
        from streameval.config.files.baseline_file import pick_test_set, read_test_sets

        return pick_test_set(Path(baseline), read_test_sets(Path(baseline)), model)
    return TestSet.of(baseline.to_dict() if isinstance(baseline, Report) else baseline)


def with_sets(given: Mapping[Column, Any], declared: Sequence[Any]) -> dict[Column, Any]:
    """Read indicator matrices as sets of tags. One without column names borrows another's."""
    sides = {name: given[name] for name in MAY_BE_SETS if given.get(name) is not None}
    names = declared or next(filter(None, map(_names, sides.values())), ())
    return {**given, **{name: _sets(side, str(name), names) for name, side in sides.items()}}


def columns_of(given: Mapping[Column, Any]) -> Sequence[Any]:
    """Return the tags that name the columns of any indicator matrices."""
    grids = (values for name in MAY_BE_SETS if isinstance(values := given.get(name), NumberMatrix))
    return list(dict.fromkeys(tag for grid in grids for tag in grid.keys or ()))


def _sets(values: Any, side: str, names: Sequence[Any]) -> Values:
    """Convert the truths or the predictions. `names` are the tags, if a matrix has no others."""
    matrix = _matrix(values)
    if matrix is None:
        return sequence(values, side)
    if not are_indicators(matrix):
        return matrix.tolist()  # type: ignore[no-any-return]
    tags: list[Any] = list(_names(values) or names or range(matrix.shape[1]))
    if len(tags) != matrix.shape[1]:
        raise UsageError(
            f"the {side} has {matrix.shape[1]} columns, for {len(tags)} tags; "
            "give a 0 or 1 for each, or a set of tags for each event"
        )
    return NumberMatrix(matrix, tags)


def _matrix(values: Any) -> Any:
    """Return two-dimensional values as an array, or else None. Lists must be all zeros and ones."""
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if hasattr(values, "__array__"):
        matrix = np.asarray(values)
        if matrix.ndim == 2 and matrix.dtype == object:  # A data frame of mixed types gives this.
            indicators = _matrix(matrix.tolist())
            return matrix if indicators is None else indicators
        return matrix if matrix.ndim == 2 else None
    first = values[0] if isinstance(values, list | tuple) and values else None
    if isinstance(first, list | tuple | np.ndarray) and len(first) > 1:
        with suppress(ValueError, TypeError):
            if set(first) <= {0, 1} and are_indicators(matrix := np.array(values)):
                return matrix
    return None
