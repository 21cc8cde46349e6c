"""From what a program passes to `Evaluator`, to raw columns and specs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from datetime import date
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
    Grid,
    RawColumns,
    Values,
)
from streameval.events.tags.text import are_indicators
from streameval.events.times import one_time
from streameval.metrics.held_out import TestSet
from streameval.metrics.report import Report

_ARGUMENTS: dict[Column, str] = {Field.TRUTH: "y_true", Field.PREDICTION: "y_pred"}
_ROWS = np.arange(BATCH_SIZE)


def extras(
    score: Any,
    confidence: Any,
    weight: Any,
    value: Any,
    segments: Mapping[str, Any] | None,
    known: Sequence[str],
) -> dict[Column, Any]:
    """The optional arguments that are given, by their columns."""
    given: dict[Column, Any]
    given = {Field.SCORE: score, Field.CONFIDENCE: confidence, Field.WEIGHT: weight}
    given[Field.VALUE] = value
    for name, own in (segments or {}).items():
        if name not in known:
            raise UsageError(
                f"no segment {quote(name)} is kept; name it in Evaluator(segments=...)"
            )
        given[Attribute(name, "--segment")] = own
    return {column: own for column, own in given.items() if own is not None}


def of_releases(version: Any, challenger: Any) -> dict[Column, Any]:
    given: dict[Column, Any] = {Field.VERSION: version, Field.CHALLENGER: challenger}
    return {column: value for column, value in given.items() if value is not None}


def columns(given: Mapping[Column, Any], time: object) -> dict[Column, Values]:
    """Columns of one length. A time, weight, value, version or attribute may be one for all."""
    shared: dict[Column, Any] = {
        column: value
        for column, value in given.items()
        if _is_single(value)
        and (column in (*AMOUNTS, Field.VERSION) or isinstance(column, Attribute))
    }
    if given[Field.PREDICTION] is None and Field.SCORE in given:
        shared[Field.PREDICTION] = ABSENT  # it is derived from the score
    raw = {
        column: _column(values, column) for column, values in given.items() if column not in shared
    }
    size = len(next(iter(raw.values())))
    raw |= {column: [value] * size for column, value in shared.items()}
    if _is_single(time):
        raw[Field.TIME] = np.broadcast_to(one_time(time), size)
    elif time is not None:
        raw[Field.TIME] = _column(time, Field.TIME)
    if any(len(values) != size for values in raw.values()):
        lengths = ", ".join(f"{column} has {len(values)}" for column, values in raw.items())
        raise UsageError(f"the columns must be of one length, but {lengths}")
    return raw


def in_batches(columns: Mapping[Column, Values]) -> Iterator[RawColumns]:
    """A matrix of scores makes the batches shorter."""
    scores = columns.get(Field.SCORE)
    matrix = scores.numbers if isinstance(scores, Grid) else scores
    width = max((1, *getattr(matrix, "shape", ())[1:]))
    step = min(BATCH_SIZE, 1 + 8 * BATCH_SIZE // width)
    size = len(columns[Field.PREDICTION])
    for start in range(0, size, step):
        part = {column: values[start : start + step] for column, values in columns.items()}
        yield RawColumns(part, _ROWS[: min(step, size - start)])


def several(values: Any) -> Iterable[object]:
    """Of an argument that takes one value or more."""
    return [values] if _is_single(values) else values


def _is_single(value: object) -> bool:
    return isinstance(value, Number | str | date | np.generic)


def one_score(score: Any) -> Any:
    """A copy, since it waits to be counted. A row of a data frame is read by name."""
    is_named = hasattr(score, "to_dict") and not are_places(getattr(score, "index", ()))
    if is_named:
        return score.to_dict()
    return score.tolist() if hasattr(score, "to_dict") else copy(score)


def are_places(names: Any) -> bool:
    """Whether they are only the numbers that pandas gives to what has no names."""
    return type(names).__name__ == "RangeIndex"


def _column(values: Any, column: Column) -> Values:
    if isinstance(values, Grid):
        return values
    names = getattr(values, "columns", ())
    if column is Field.SCORE and len(names) > 1 and not are_places(names):
        return named_scores(np.asarray(values), list(names))
    if column in MAY_BE_SETS and len(getattr(values, "shape", ())) == 2:
        rows = np.asarray(values).tolist()
        if rows and hot_place(rows[0]) is not None:
            is_named = len(names) and not are_places(names)
            return [label_of(row, list(names)) for row in rows] if is_named else rows
    return sequence(values, _ARGUMENTS.get(column, str(column)), matrix=column is Field.SCORE)


def sequence(values: Any, name: str, matrix: bool = False) -> Values:
    """The values of the argument `name`. With `matrix`, each may be a row of numbers."""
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
    if isinstance(baseline, str | PathLike):
        from streameval.config.files.baseline_file import pick_test_set, read_test_sets

        return pick_test_set(Path(baseline), read_test_sets(Path(baseline)), model)
    return TestSet.of(baseline.to_dict() if isinstance(baseline, Report) else baseline)


def one_set(tags: Any) -> Any:
    """A copy, since it waits to be counted. A row of a data frame is read by name."""
    if hasattr(tags, "to_dict") and not are_places(getattr(tags, "index", ())):
        return tags.to_dict()
    return tags.tolist() if hasattr(tags, "tolist") else copy(tags)


def with_sets(given: Mapping[Column, Any], declared: Sequence[Any]) -> dict[Column, Any]:
    """An indicator matrix becomes a `Grid`. One without names has those of any other."""
    sides = {name: given[name] for name in MAY_BE_SETS if given.get(name) is not None}
    frames = (getattr(own, "columns", ()) for own in sides.values())
    names = declared or next((list(own) for own in frames if len(own) and not are_places(own)), ())
    return {**given, **{name: _sets(own, str(name), names) for name, own in sides.items()}}


def columns_of(given: Mapping[Column, Any]) -> Sequence[Any]:
    """The tags of the indicator matrices among some columns."""
    grids = (own for name in MAY_BE_SETS if isinstance(own := given.get(name), Grid))
    return list(dict.fromkeys(tag for grid in grids for tag in grid.keys or ()))


def _sets(values: Any, side: str, names: Sequence[Any]) -> Values:
    matrix = _matrix(values)
    if matrix is None:
        return sequence(values, side)
    if not are_indicators(matrix):
        return matrix.tolist()  # type: ignore[no-any-return]
    own = getattr(values, "columns", ())
    tags: list[Any] = list(
        own if len(own) and not are_places(own) else names or range(matrix.shape[1])
    )
    if len(tags) != matrix.shape[1]:
        raise UsageError(
            f"the {side} has {matrix.shape[1]} columns, for {len(tags)} tags; "
            "give a 0 or 1 for each, or a set of tags for each event"
        )
    return Grid(matrix, tags)


def _matrix(values: Any) -> Any:
    """None unless it has two dimensions. Lists must also be indicators, as scikit-learn's are."""
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if hasattr(values, "__array__"):
        matrix = np.asarray(values)
        if matrix.ndim == 2 and matrix.dtype == object:  # as of a frame with several types
            return found if (found := _matrix(matrix.tolist())) is not None else matrix
        return matrix if matrix.ndim == 2 else None
    first = values[0] if isinstance(values, list | tuple) and values else None
    if isinstance(first, list | tuple | np.ndarray) and len(first) > 1:
        with suppress(ValueError, TypeError):
            if set(first) <= {0, 1} and are_indicators(matrix := np.array(values)):
                return matrix
    return None
