"""Where models of both kinds are read: which rows' lists are batches of events, and not sets."""

from collections.abc import Sequence

import numpy as np

from streameval.arrays import Ints
from streameval.decode.batches import columns
from streameval.decode.fields import Tagged
from streameval.events.raw import ABSENT, Field, RawColumns


def batch_rows(raw: RawColumns, labels: Sequence[Field], tagged: Tagged) -> Ints:
    assert tagged.of_model
    size, absent = len(raw), columns.alike(ABSENT, len(raw))
    has_list = np.any([columns.where_list(raw.columns[name]) for name in labels], axis=0)
    if not size or not has_list.any():
        return np.zeros(0, np.int64)
    is_set = columns.where(columns.coded(raw.columns.get(Field.MODEL, absent)), tagged.of_model)
    if Field.ID in raw.columns:
        outputs = (raw.columns.get(name, absent) for name in (Field.PREDICTION, Field.SCORE))
        is_label = np.all([columns.where_is(own, ABSENT) for own in outputs], axis=0)
        is_set = np.where(is_label, tagged.of_labels, is_set)
        is_set &= ~columns.where_list(raw.columns[Field.ID])
    was_in_a_batch = ~columns.where_is(raw.columns.get(Field.POSITION, absent), ABSENT)
    return np.flatnonzero(has_list & ~is_set & ~was_in_a_batch)
