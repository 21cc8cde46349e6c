"""What a checkpoint costs while a backlog is read."""

import gc
import threading
import weakref
from itertools import count

import pytest

from streameval.state import checkpoint
from tests.fake_kafka import NOW
from tests.rig import Rig


def events(hour):
    """A hundred steps in the hour that begins so many hours before now."""
    start = NOW - 3600 * hour
    return [{"y_true": n % 3, "y_pred": n % 2, "timestamp": start + n} for n in range(1000)]


def detector_arrays(rig):
    bank = rig.engine.models["events"].detector._mistakes.bank
    return [weakref.ref(array) for array in (bank._cusums.since, bank.signals._hours._week.counts)]


@pytest.mark.parametrize("has_backlog", [True, False])
def test_a_slow_disk_keeps_no_old_tables_of_a_backlog(tmp_path, monkeypatch, has_backlog):
    with Rig(tmp_path, checkpoint_interval="1h") as rig:
        rig.send(*events(9), *events(8))
        saved, arrays, disk = rig.document(), detector_arrays(rig), threading.Event()
        write = rig.service._store.write
        monkeypatch.setattr(rig.service._store, "write", lambda *rows: disk.wait() and write(*rows))
        rig.service.checkpoints.save_every(0, has_backlog)
        rig.send(*events(7), *events(6)).status()
        gc.collect()
        are_kept = [array() is not None for array in arrays]
        disk.set()
        rig.service.checkpoints.wait()
        assert are_kept == [not has_backlog] * 2
        rig.service.checkpoints.begin = lambda: rig.service.checkpoints._writer.submit(int)
    with Rig(tmp_path) as restored:
        assert restored.document()["models"] == saved["models"]


def test_slow_packing_leaves_most_of_the_time_to_a_backlog(tmp_path, monkeypatch):
    with Rig(tmp_path, checkpoint_interval="1h") as rig:
        saved, checkpoints = rig.send(*events(1)).document(), rig.service.checkpoints
        pack, packed = checkpoint.pack, count()

        def slowly(value):
            if threading.current_thread() is threading.main_thread():
                next(packed)
                rig.clock.sleep(4)
            return pack(value)

        def is_saved_after(seconds):
            rig.clock.sleep(seconds)
            checkpoints.last_success = 0
            checkpoints.save_every(5, has_backlog=True)
            checkpoints.wait()
            return checkpoints.last_success > 0

        monkeypatch.setattr(checkpoint, "pack", slowly)
        assert is_saved_after(5)
        assert next(packed) == 3  # After ten seconds, the writer's thread packs the rest.
        assert [is_saved_after(40), is_saved_after(10)] == [False, True]
    with Rig(tmp_path) as restored:
        assert restored.document()["models"] == saved["models"]
