"""Gives the wrong events of an evaluation whole, for `evaluate --mistakes`."""

from collections.abc import Iterator

import numpy as np

from streameval.decode.fields import follow
from streameval.events.labels import MISSING
from streameval.events.places import WholeRow
from streameval.events.raw import ABSENT, Field
from streameval.runtime.replay.evaluation import Evaluation

#: A row that lacks one of its labels, as after --default-label or --threshold, gets it here.
_KEYS = {Field.TRUTH: "y_true", Field.PREDICTION: "y_pred"}


def mistakes(evaluation: Evaluation) -> Iterator[WholeRow]:
    """Give each wrong event in the input's order, with where it came from in `source_…` fields.

    A model whose numbers are withheld has none, since its labels may be misread.
    """
    assert evaluation.events
    models, places = evaluation.snapshot.models, [np.zeros((2, 0), np.int64)]
    names: list[str] = []
    labels: dict[Field, list[str]] = {side: [] for side in _KEYS}
    for logged in evaluation.events.pairs():
        if not models[logged.model].is_withheld:
            wrong = logged.take(~logged.right())
            places.append(wrong.places)
            names += [wrong.model] * len(wrong.events)
            for side, codes in zip(
                _KEYS, (wrong.events.truth, wrong.events.prediction), strict=True
            ):
                labels[side] += map(wrong.events.labels.__getitem__, codes.tolist())
    for index, row in evaluation.replay.whole_rows(np.hstack(places)):
        fields = dict(row.fields)
        for side, key in _KEYS.items():
            path, label = row.paths.get(side, (key,)), labels[side][index]
            if follow(fields, path) in (ABSENT, None, "") and label != MISSING:
                fields[path[0] if len(path) == 1 else key] = label
        source = row.source | ({"model": names[index]} if len(models) > 1 else {})
        yield row._replace(fields=fields | {f"source_{key}": at for key, at in source.items()})
