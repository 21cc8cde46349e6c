"""The quick ways with a column of ids give what the plain ones do."""

import hashlib
from random import Random

import numpy as np
import pytest

from streameval.arrays import stable_order
from streameval.decode.schemas.logical_types import decimal
from streameval.events.checks.ids import id_key, plain_ids, read_ids
from streameval.events.raw import Field, InvalidRows, RawColumns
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


def test_oversized_decimals_are_rejected_and_never_share_an_id():
    ids = [
        decimal(0, b"\1" * 200),
        decimal(0, b"\7"),
        decimal(0, b"\2" * 200),
        decimal(5000, b"\3"),
    ]
    invalid = InvalidRows()
    keys = read_ids(RawColumns({Field.ID: ids}, np.arange(4)), invalid)
    assert keys.tolist() == [None, "7", None, None]
    assert [invalid[row].reason for row in (0, 2, 3)] == ["invalid_label"] * 3


@pytest.mark.parametrize(
    ("scale", "digits", "key"), [(10, 0, "0"), (-2, 1, "100"), (1, 70, "7"), (7, 1, "0.0000001")]
)
def test_a_decimal_matches_its_number_at_any_scale(scale, digits, key):
    assert id_key(decimal(scale, bytes([digits]))) == key


def test_equal_times_keep_their_order():
    times = np.random.default_rng(0).integers(0, 300, 5000) / 8
    assert stable_order(times).tolist() == times.argsort(kind="stable").tolist()
