"""The quick ways with a column of ids give what the plain ones do."""

import hashlib
from random import Random

import numpy as np
import pytest

from streameval.arrays import stable_order
from streameval.events.checks.ids import id_key, plain_ids
from streameval.state.join_format import keys_of


def plain_hash(key, salt):
    data = key.encode()
    factors = hashlib.shake_128(salt).digest(4 * len(data) + 16)
    halves = [0, 0]
    for start in range(0, len(data), 4):
        for half in (0, 1):
            factor = int.from_bytes(factors[4 * start + 8 * half :][:8], "little")
            halves[half] += factor * int.from_bytes(data[start : start + 4], "little")
    return [half % 2**64 for half in halves]


def test_an_id_has_one_hash_whatever_ids_come_with_it():
    random = Random(0)
    for _ in range(500):
        length, spread = random.randint(3, 9), random.choice([0, 2])
        lengths = [length + random.randint(-spread, spread) for _ in range(random.randint(1, 4))]
        ids = ["".join(random.choices(random.choice(["ab", "aé"]), k=size)) for size in lengths]
        found = keys_of(ids, b"salt").view(np.uint64).tolist()
        assert found == [plain_hash(key, b"salt") for key in ids]


@pytest.mark.parametrize("ids", [["a", "b" * 256], ["é", "a"], [1, -2], np.array([7, 8])])
def test_plain_ids_are_their_own_keys(ids):
    assert plain_ids(ids) == list(map(id_key, ids))


@pytest.mark.parametrize("odd", ["", " a", "a\nb", "\0", "\x7f", "7.0", "a" * 257, "é ", 7, None])
@pytest.mark.parametrize("place", range(3))
def test_an_odd_id_gets_a_closer_look(odd, place):
    ids = ["a", "b"]
    ids.insert(place, odd)
    assert plain_ids(ids) is None


def test_equal_times_keep_their_order():
    times = np.random.default_rng(0).integers(0, 300, 5000) / 8
    assert stable_order(times).tolist() == times.argsort(kind="stable").tolist()
