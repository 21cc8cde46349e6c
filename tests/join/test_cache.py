"""The cache spares the disk, changes no result, and takes only what the models leave."""

import sqlite3
from random import Random

import pytest

from streameval.engine.engine import Engine
from streameval.join.entries import Entries, new_texts
from streameval.join.spec import MAX_CACHE_BYTES
from streameval.state import join_format, join_store
from streameval.state.join_store import SqliteEntryStore, temporary_database
from streameval.state.store import Store
from tests.fake_kafka import NOW
from tests.join.rig import DAY, JoinRig, label, prediction

BLOCK = 16


@pytest.fixture(autouse=True)
def reads(monkeypatch):
    """Blocks are small here. This has an item for each that is read from disk."""
    found, unpack = [], join_format.unpack_block
    monkeypatch.setattr(join_store, "BLOCK", BLOCK)
    monkeypatch.setattr(join_format, "unpack_block", lambda data: found.append(1) or unpack(data))
    return found


def room_for(blocks):
    """And for their names."""
    return blocks * 28 * BLOCK + 1500


def keys(numbers):
    return join_format.keys_of([str(number) for number in numbers], b"salt")


def add_waiting(store, numbers):
    entries, texts = Entries.blank(keys(numbers)), new_texts()
    entries.time[:], entries.model[:] = numbers, texts.code("m")
    entries.prediction[:] = texts.code("a")
    store.append(entries, texts)


def times(store, numbers):
    return store.find(keys(numbers), new_texts())[0].time.tolist()


def filled(blocks, nbytes):
    store = SqliteEntryStore(temporary_database())
    store.limit_cache(nbytes)
    add_waiting(store, range(blocks * BLOCK))
    return store


def cache_of(rig):
    (joiner,) = rig.engine.joins.joiners.values()
    return joiner.store.cache


def test_a_block_is_read_once(reads):
    store = filled(10, 1e6)
    assert store.cache.nbytes == 0
    for first in range(BLOCK):
        wanted = range(first, 10 * BLOCK, BLOCK)
        assert times(store, wanted) == list(wanted)
    assert len(reads) == 10


def test_labels_that_range_over_more_blocks_than_fit_leave_it_as_it_is(reads):
    store = filled(10, room_for(5))
    for first in range(BLOCK):
        times(store, range(first, 10 * BLOCK, BLOCK))
    assert len(reads) == 10 + 5 * (BLOCK - 1)


def test_blocks_that_are_no_longer_needed_make_room():
    store = filled(4, room_for(2))
    times(store, [0, BLOCK])
    assert set(store.cache.blocks) == {0, 1}
    for first in range(2 * BLOCK, 3 * BLOCK):
        assert times(store, [first, first + BLOCK]) == [first, first + BLOCK]
    assert set(store.cache.blocks) == {2, 3}


def test_labels_in_order_take_little_of_it():
    store = filled(50, 1e6)
    for number in range(0, 50 * BLOCK, BLOCK):
        times(store, [number])
    assert set(store.cache.blocks) == set(range(42, 50))


def test_a_block_may_grow_while_it_is_held():
    store = filled(0, 1e6)
    for number in range(BLOCK + 2):
        add_waiting(store, [number])
        assert times(store, range(BLOCK + 2)) == list(range(number + 1))


def test_many_ids_are_found_among_many():
    store = filled(0, 1e6)
    for start in range(0, 6000, 1500):
        add_waiting(store, range(start, start + 1500))
    assert times(store, range(0, 9000, 3)) == list(range(0, 6000, 3))


def test_both_sides_and_their_extras_give_what_the_disk_gives(reads):
    def run(nbytes):
        random, rig = Random(0), JoinRig(score_field="p", weight_field="w", segment=("region",))
        rig.engine.joins.cache_bytes = nbytes
        reads.clear()
        events = [label(key, random.choice("ab"), w=key % 3 or None) for key in range(100)]
        for key in range(100):
            scores = {"a": key / 100, "b": 1 - key / 100} if key % 4 else None
            events.append(prediction(key, random.choice("ab"), p=scores, region=key % 2))
        random.shuffle(events)
        for start in range(0, 200, 20):
            rig.send(*(event for event in events[start : start + 20] if "y_pred" in event))
            rig.label(*(event for event in events[start : start + 20] if "label" in event))
        assert rig.report().events == 100
        return repr(rig.document()), len(reads)

    (cached, fewer), (plain, more) = run(1e6), run(0)
    assert cached == plain
    assert fewer < more


@pytest.mark.slow
def test_it_is_given_up_before_anything_is_refused():
    rig = JoinRig(max_state_size="1MB", drift=False)
    rig.send(*(prediction(key, "a") for key in range(8000)))
    rig.label(*(label(key, "a") for key in range(0, 8000, BLOCK)))
    sizes = [cache_of(rig).nbytes]
    while not rig.snapshot().is_over_budget:
        assert not rig.rejected
        assert (
            cache_of(rig).nbytes + sum(model.nbytes for model in rig.engine.models.values()) <= 1e6
        )
        rig.send(prediction("more", "a", model=f"m{len(sizes)}"))
        rig.label(*(label(key, "a") for key in range(len(sizes), 8000, 2 * BLOCK + 1)))
        sizes.append(cache_of(rig).nbytes)
    assert sizes[0] > 200_000
    assert sizes[-1] == 0


def test_joins_share_it_equally_and_one_that_ends_gives_it_back():
    rig = JoinRig()
    engine, (spec,) = Engine(rig.engine.spec), rig.config.join_specs().values()
    engine.joins.cache_bytes = 2 * room_for(5)
    stores = [filled(20, 0), filled(20, 0)]
    engine.start_joins({"a": (spec, stores[0]), "b": (spec, stores[1])})
    for store in stores:
        times(store, range(20 * BLOCK))
    assert [len(store.cache.blocks) for store in stores] == [5, 5]
    engine.start_joins({"b": (spec, stores[1])})
    times(stores[1], range(20 * BLOCK))
    assert [len(store.cache.blocks) for store in stores] == [0, 13]


def test_it_goes_with_what_expires():
    rig = JoinRig(join_horizon="1h").send(*(prediction(key, "a") for key in range(100)))
    assert 0 < cache_of(rig.label(label(5, "a"))).nbytes < MAX_CACHE_BYTES
    assert cache_of(rig.reach(NOW + DAY)).nbytes == 0


def test_after_a_failed_checkpoint_a_restart_has_only_what_was_saved(tmp_path, monkeypatch):
    def fail(store, *_):
        store.connection().rollback()
        raise sqlite3.OperationalError("database or disk is full")

    rig = JoinRig(tmp_path).send(*(prediction(key, "a") for key in range(8))).save()
    rig.send(*(prediction(key, "b") for key in range(8, 16))).label(label(0, "a"), label(8, "a"))
    assert cache_of(rig).blocks
    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", fail)
        with pytest.raises(sqlite3.OperationalError):
            rig.save()
    rig.service._store.close()
    with JoinRig(tmp_path) as rig:
        rig.send(*(prediction(key, "c") for key in range(8, 16)))
        for key in range(16):
            rig.label(label(key, "a"))
        assert rig.report().classes == ["a", "c"]
        assert rig.report().confusion.tolist() == [[8, 8], [0, 0]]
